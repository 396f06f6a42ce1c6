"""The rows and profiles that a request to remove users, items or reviews selects."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.matching import ReviewMatcher
from helpful.corpus.table import Table
from helpful.errors import InputError, InputWarning
from helpful.text import hash_strings
lazy from helpful.io import column_to_arrow, normalize_ids


@dataclass(frozen=True)
class Removal:
    """The sorted keys of the reviews to delete, and the hashes of the profiles to delete."""

    keys: np.ndarray
    users: np.ndarray
    items: np.ndarray

    @classmethod
    def from_ids(
        cls, context: Table, matcher: ReviewMatcher, users: Any, items: Any, review_ids: Any
    ) -> Removal:
        """Resolve the arguments of `remove_reviews`. Warn of ids that `context` does not hold."""
        is_removed, owners = np.zeros(len(context), bool), {}
        for role, values in (("user", _to_list(users)), ("item", _to_list(items))):
            owners[role] = hashes = _hash_ids(values)
            is_selected = np.isin(getattr(context, role), hashes)
            _warn_of_unknown(role, values, np.isin(hashes, getattr(context, role)[is_selected]))
            is_removed |= is_selected
        if values := _to_list(review_ids):
            indices = _find_reviews(matcher, values)
            _warn_of_unknown("review_id", values, indices >= 0)
            is_removed[indices[indices >= 0]] = True
        if is_removed.all():
            raise InputError("cannot remove every review of a model; delete the model instead")
        for role, hashes in owners.items():
            column = getattr(context, role)
            without_reviews = np.setdiff1d(column[is_removed], column[~is_removed])
            owners[role] = np.union1d(hashes, without_reviews)
        return cls(context.key[is_removed], owners["user"], owners["item"])


def _to_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _hash_ids(values: list[Any]) -> np.ndarray:
    if not values:
        return np.empty(0, np.uint64)
    hashes = hash_strings(normalize_ids(column_to_arrow(pd.Series(values, dtype=object))))
    if not hashes.all():  # 0 would select every anonymous review.
        raise InputError(f"an id to remove must not be empty; got {values[hashes.argmin()]!r}")
    return hashes


def _find_reviews(matcher: ReviewMatcher, values: list[Any]) -> np.ndarray:
    """Return the context index of each id or `(item, id)` pair, or -1."""
    is_pair = np.array([isinstance(value, tuple) for value in values])
    review_ids = _hash_ids([value[1] if isinstance(value, tuple) else value for value in values])
    items, users = np.zeros((2, len(values)), np.uint64)
    items[is_pair] = _hash_ids([value[0] for value in values if isinstance(value, tuple)])
    return matcher.find_by_id(review_ids, items, users, np.full(len(values), np.nan))


def _warn_of_unknown(role: str, values: list[Any], is_known: np.ndarray) -> None:
    if not is_known.all():
        others = f", nor with {count:,} more" if (count := (~is_known).sum() - 1) else ""
        message = f"the model holds no review with the {role} {values[is_known.argmin()]!r}{others}"
        warnings.warn(message, InputWarning, stacklevel=4)
