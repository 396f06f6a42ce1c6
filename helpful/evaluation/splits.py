"""Three ways to hold out reviews, as scikit-learn splitters that yield one split each."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from helpful.corpus.encoding import Corpus, encode_reviews
from helpful.corpus.table import Table
from helpful.corpus.votes import VotedCorpus, Votes
from helpful.errors import InputError
from helpful.features.profile_leaks import find_profile_leaks
from helpful.runtime.hashing import draw_seed, hash_to_uniform
from helpful.schema import MIN_VOTES, compute_target

MIN_VOTED_ROWS = 10  # What `evaluate` requires on each side of a split.


class SplitMasks(NamedTuple):
    """Boolean masks over a table's rows."""

    train: np.ndarray
    test: np.ndarray
    context_only: np.ndarray  # Rows on either side whose votes are neither fitted nor scored.


class Split(BaseCrossValidator):
    """One split of a frame of reviews. Copies of a review are never on both sides."""

    name: str
    min_votes: int
    has_weighted_metrics = True  # Whether `evaluate` weights a test share by its number of votes.
    _suggestions: tuple[str, ...]  # What to change if a side has too few voted reviews.

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of the training rows and of the test rows, once.

        A row is voted where `y` is not NaN. If `y` is None, the vote columns of `X` give it.
        """
        corpus, votes = encode_reviews(X), Votes.from_frame(X)
        if y is None:
            y = self.compute_target(votes) if votes else np.zeros(len(corpus))
        masks = self.compute_masks(corpus.with_target(y).table, votes.total if votes else None)
        # A search would fit and score the `y` of context-only rows, so they are omitted.
        is_used = ~masks.context_only
        yield np.flatnonzero(masks.train & is_used), np.flatnonzero(masks.test & is_used)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1

    def compute_target(self, votes: Votes) -> np.ndarray:
        """Return each review's target; NaN where it has too few votes for either side."""
        return compute_target(votes.helpful, votes.total, self.min_votes)

    def compute_masks(
        self, table: Table, total_votes: np.ndarray | None, min_voted_rows: int = 1
    ) -> SplitMasks:
        """Split `table`; raise `InputError` if a side has under `min_voted_rows` voted rows."""
        is_voted = table.voted
        masks = SplitMasks(is_voted, is_voted, is_voted)
        if is_voted.any():
            masks = self._assign_rows(table, total_votes)
        test = masks.test & ~_find_copies(table, masks.train)
        is_labelled = is_voted & ~masks.context_only
        train_count, test_count = (masks.train & is_labelled).sum(), (test & is_labelled).sum()
        if min(train_count, test_count) >= min_voted_rows:
            return masks._replace(test=test)

        has_threshold = total_votes is not None and self.min_votes > 1
        suggestions = [*self._suggestions] if is_voted.sum() >= 2 * min_voted_rows else []
        suggestions += ["a lower `min_votes`"] if has_threshold else []
        raise InputError(
            f"too few voted reviews for the {self.name} split: {is_voted.sum():,} of "
            f"{len(table):,} have {f'{self.min_votes} or more ' if has_threshold else ''}votes, "
            f"which leaves {train_count:,} to train on and {test_count:,} to test on, and each "
            f"side needs {min_voted_rows}; "
            f"try {', '.join(suggestions)}{' or ' if suggestions else ''}more reviews"
        )

    def _assign_rows(self, table: Table, total_votes: np.ndarray | None) -> SplitMasks:
        raise NotImplementedError

    def _require_column(self, column: str, is_present: np.ndarray) -> None:
        if not is_present.any():
            raise InputError(
                f"the {self.name} split needs a {column} for the voted reviews, and none has one; "
                f'try `protocol="random"`, or name the column with `columns={{"{column}": "NAME"}}`'
            )


class RandomSplit(Split):
    """Hold out reviews at random, as Kumar and Upadhyay do. Row order has no effect.

    Parameters
    ----------
    test_size : float, default=0.15
        The share of the voted reviews to hold out. Unvoted ones are held out at the same rate.
    min_votes : int, default=1
        A share of fewer votes is neither fitted nor scored.
    random_state : int, default=0
    """

    name = "random"
    _suggestions = ("another `test_size`",)

    def __init__(
        self, test_size: float = 0.15, *, min_votes: int = MIN_VOTES, random_state: Any = 0
    ) -> None:
        self.test_size = test_size
        self.min_votes = min_votes
        self.random_state = random_state

    def _assign_rows(self, table: Table, total_votes: np.ndarray | None) -> SplitMasks:
        uniforms = hash_to_uniform(table.duplicate_key, draw_seed(self.random_state))
        test = uniforms > _compute_cutoff(uniforms[table.voted], self.test_size)
        return SplitMasks(~test, test, np.zeros(len(table), bool))


class TimeSplit(Split):
    """Hold out the newest reviews: every test row is later than every training row.

    Undated reviews, and copies of a training review dated after the cutoff, are on neither side.

    Parameters
    ----------
    test_size : float, default=0.2
        The share of the voted reviews to hold out; less if many have the last training date.
    min_votes : int, default=1
        A share of fewer votes is neither fitted nor scored.
    """

    name = "time"
    _suggestions = ("another `test_size`", '`protocol="random"`')

    def __init__(self, test_size: float = 0.2, *, min_votes: int = MIN_VOTES) -> None:
        self.test_size = test_size
        self.min_votes = min_votes

    def _assign_rows(self, table: Table, total_votes: np.ndarray | None) -> SplitMasks:
        is_dated = table.voted & ~np.isnan(table.time)
        self._require_column("time", is_dated)
        cutoff = _compute_cutoff(table.time[is_dated], self.test_size)
        return SplitMasks(table.time <= cutoff, table.time > cutoff, np.zeros(len(table), bool))


class LatestPerUserSplit(Split):
    """Test on each user's latest voted reviews, as Mukherjee, Popat and Weikum do.

    The training targets are those of the other reviews with `min_train_votes` votes. `evaluate`
    keeps every remaining review as unvoted context; `split` omits them. Anonymous and undated
    reviews are no user's latest. The thresholds read the ``total_votes`` column of `X`, so they do
    not apply to counts.

    Parameters
    ----------
    n_latest : int, default=3
        The number of each user's reviews to test on. Copies of one review count once.
    min_votes : int, default=5
        The votes that a test review needs.
    min_train_votes : int, default=20
        The votes that a training review needs. The paper lowers this to 5 for food.
    """

    name = "latest-per-user"
    has_weighted_metrics = False
    _suggestions = ('`protocol="time"`', "a lower `min_train_votes`", "a lower `n_latest`")

    def __init__(self, n_latest: int = 3, *, min_votes: int = 5, min_train_votes: int = 20) -> None:
        self.n_latest = n_latest
        self.min_votes = min_votes
        self.min_train_votes = min_train_votes

    def compute_target(self, votes: Votes) -> np.ndarray:
        return compute_target(votes.helpful, votes.total, min(self.min_votes, self.min_train_votes))

    def _assign_rows(self, table: Table, total_votes: np.ndarray | None) -> SplitMasks:
        check_scalar(self.n_latest, "n_latest", Integral, min_val=1)
        has_user, is_dated = table.user != 0, ~np.isnan(table.time)
        self._require_column("user", table.voted & has_user)
        self._require_column("time", table.voted & is_dated)
        is_testable, is_trainable = table.voted & has_user & is_dated, table.voted
        if total_votes is not None:
            is_testable &= total_votes >= self.min_votes
            is_trainable &= total_votes >= self.min_train_votes
        rows = np.flatnonzero(is_testable)
        rows = rows[np.lexsort((table.key[rows], -table.time[rows], table.user[rows]))]
        rows = rows[np.sort(np.unique(table.duplicate_key[rows], return_index=True)[1])]
        users = table.user[rows]
        latest_rows = rows[np.arange(len(rows)) - np.searchsorted(users, users) < self.n_latest]
        test = _find_copies(table, latest_rows)
        return SplitMasks(
            ~_find_copies(table, test), test, ~np.where(test, is_testable, is_trainable)
        )


def require_votes(votes: Votes | None) -> Votes:
    """Return `votes`; raise `InputError` if the table has no vote column."""
    if votes is None:
        raise InputError(
            "the table has no votes to evaluate against: it needs a helpful_votes column "
            '(name yours with `columns={"helpful_votes": "NAME"}`)'
        )
    return votes


def clear_profile_leaks(voted: VotedCorpus) -> tuple[Corpus, list[str]]:
    """Return the corpus with NaN in the profile columns that include its votes, and their names.

    A model tests its profile columns against its training votes only, which can miss a column that
    includes the held-out votes.
    """
    corpus, leaks = voted.corpus, find_profile_leaks(voted)
    return replace(corpus, side=corpus.side.assign(**dict.fromkeys(leaks, np.nan))), leaks


def check_test_size(test_size: float) -> None:
    if not 0 < test_size < 1:
        raise InputError(f"`test_size` must be a share between 0 and 1; got {test_size!r}")


def _compute_cutoff(values: np.ndarray, test_size: float) -> float:
    check_test_size(test_size)
    return float(np.quantile(values, 1 - test_size))


def _find_copies(table: Table, rows: np.ndarray) -> np.ndarray:
    """Return the mask of `rows`, their copies (equal `duplicate_key`) and edits (equal `key`)."""
    is_copy, is_edit = (
        pd.Series(keys).isin(keys[rows]).to_numpy() for keys in (table.duplicate_key, table.key)
    )
    return is_copy | is_edit
