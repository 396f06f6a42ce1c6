"""Assign roles (text, rating, votes and so on) to columns by their names and values."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf

import numpy as np

from helpful.errors import InputError
from helpful.io.column_names import (
    MIN_ROLE_SCORE,
    classify_words,
    get_role_score,
    has_word_class,
    normalize_name,
)
from helpful.io.inference.numbers import parse_rating, parse_votes
from helpful.io.inference.samples import (
    MIN_EVIDENCE_ROWS,
    UNUSUAL,
    ColumnSample,
    compute_value_penalty,
    could_have_role,
)
from helpful.io.layouts import Layout, find_layout
from helpful.io.output import escape_for_terminal
from helpful.schema import IMPUTED_VOTES_COLUMN, SIDE_PREFIXES

# In order of assignment. The last two supply other roles, and their columns also pass through.
ROLES = (
    *("text", "review_id", "item", "user", "time", "helpful_votes", "rating", "title"),
    *("total_votes", "unhelpful_votes", "scrape_time"),
)
_KEY_ROLES = ("review_id", "user", "item")
_SUGGESTED_ROLES = ("item", "rating", "time", "helpful_votes")
_KEYWORD_CLASSES = {
    "item": ("product", "item", "business"),
    "rating": ("rating", "star", "score"),
    "helpful_votes": ("helpful", "helpfulness", "upvote", "like", "vote"),
}
_CANONICAL_SCORE = 150  # Of a column that is named exactly as the role.
_AMBIGUITY_MARGIN = 2
_MIN_SUGGESTION_SCORE = 35
_SPARSE_PENALTY = 25
_ONE_DAY = np.timedelta64(1, "D")

type Overrides = Mapping[str, tuple[str, ...]]  # An empty tuple disables the role.


@dataclass(frozen=True)
class RoleAssignment:
    layout: Layout
    columns: dict[str, tuple[str, ...]]  # Role to column names. Only "text" can have several.

    def get_name(self, role: str) -> str | None:
        return self.columns[role][0] if role in self.columns else None

    def get_assigned_names(self) -> set[str]:
        return {name for names in self.columns.values() for name in names}


def parse_overrides(columns: Mapping[str, str | Sequence[str] | None] | None) -> Overrides:
    """Validate the `columns` parameter of `read_reviews`."""
    overrides = {}
    for role, value in (columns or {}).items():
        if role not in ROLES:
            raise InputError(
                f"{role!r} is not a role in `columns`; the roles are {', '.join(ROLES)}"
            )
        names = value if isinstance(value, list | tuple) else [] if value in (None, "") else [value]
        overrides[role] = tuple(dict.fromkeys(map(str, names)))
        if len(overrides[role]) > 1 and role != "text":
            raise InputError(f"only text can have several columns in `columns`; {role} has {names}")
    return overrides


def format_override(role: str, name: str) -> str:
    """Return the `columns` argument that selects `name`, as it appears in messages."""
    return f"`columns={json.dumps({role: escape_for_terminal(name)}, ensure_ascii=False)}`"


def assign_roles(
    source: object, samples: Mapping[str, ColumnSample], overrides: Overrides, require_text: bool
) -> RoleAssignment:
    """Assign each role by `overrides`, else by the public layout, else by the highest score."""
    return _RoleAssigner(source, samples, overrides).assign(require_text)


def suggest_columns(
    samples: Mapping[str, ColumnSample], assignment: RoleAssignment, overrides: Overrides
) -> dict[str, list[str]]:
    """Return the unused columns that could have each missing role, likeliest first."""
    assigned_names, suggestions = assignment.get_assigned_names(), {}
    unused = {name: s for name, s in samples.items() if s.count and name not in assigned_names}
    for role in _SUGGESTED_ROLES:
        if role in assignment.columns or role in overrides:
            continue
        names = [
            name
            for name, sample in unused.items()
            if _is_plausible(role, name, sample) and not _is_reserved(name)
        ]
        if names:
            suggestions[role] = sorted(names, key=lambda name: -get_role_score(name, role))
    return suggestions


def _is_plausible(role: str, name: str, sample: ColumnSample) -> bool:
    score = get_role_score(name, role)
    if role != "item" and score >= _MIN_SUGGESTION_SCORE:
        return compute_value_penalty(role, score, sample) < UNUSUAL
    if role == "time":  # Any date may be the only one that a table has.
        is_related = not has_word_class(name, "scraped")
    else:
        has_keyword = has_word_class(name, *_KEYWORD_CLASSES[role])
        has_keyword &= not has_word_class(name, "other", "user", "unhelpful", "downvote")
        is_related = has_keyword or score >= _MIN_SUGGESTION_SCORE or _is_opaque(name)
    return is_related and could_have_role(role, sample)


def _is_reserved(name: str) -> bool:
    return name == IMPUTED_VOTES_COLUMN or name.startswith(SIDE_PREFIXES)


def _is_opaque(name: str) -> bool:
    """Return whether no word of `name` indicates a meaning."""
    return all(classes & {"unknown", "filler", "count"} for classes in classify_words(name))


class _RoleAssigner:
    def __init__(
        self, source: object, samples: Mapping[str, ColumnSample], overrides: Overrides
    ) -> None:
        self.source, self.samples, self.overrides = source, samples, overrides
        self.layout = find_layout(samples)
        self.columns = {
            role: tuple(map(self._resolve_name, names))
            for role, names in overrides.items()
            if names
        }

    def assign(self, require_text: bool) -> RoleAssignment:
        for role, expected_name in self.layout.columns.items():
            if self._is_open(role) and (role == expected_name or role not in self.samples):
                for name in self._get_unused_names():
                    is_match = normalize_name(name) == normalize_name(expected_name)
                    if is_match and self.samples[name].count:
                        self.columns.setdefault(role, (name,))
        for role in ROLES:
            is_dependent = role in ("total_votes", "unhelpful_votes")
            if self._is_open(role) and (not is_dependent or "helpful_votes" in self.columns):
                self._assign_best(role)
            if role == "helpful_votes" and self._is_open(role):
                self._assign_vote_phrases()
            if role == "text" and role not in self.overrides:
                self._add_pros_and_cons()
        if "text" not in self.overrides:
            self._assign_unnamed_text()
        if "text" not in self.columns:
            self._handle_missing_text(require_text)
        self._assign_title_as_item()
        self._swap_title_and_text()
        self._reconcile_votes()
        return RoleAssignment(self.layout, self.columns)

    def _resolve_name(self, expected_name: str) -> str:
        if expected_name in self.samples:
            return expected_name
        matches = [n for n in self.samples if normalize_name(n) == normalize_name(expected_name)]
        if len(matches) != 1:
            names = _format_names(self.samples)
            raise InputError(f"{self.source} has no column {expected_name!r}; it has {names}")
        return matches[0]

    def _is_open(self, role: str) -> bool:
        return role not in self.columns and role not in self.overrides

    def _get_unused_names(self) -> list[str]:
        assigned = {name for names in self.columns.values() for name in names}
        return [name for name in self.samples if name not in assigned and not _is_reserved(name)]

    def _find_candidate_names(self, role: str) -> list[str]:
        names = self._get_unused_names()
        return [name for name in names if get_role_score(name, role) >= MIN_ROLE_SCORE]

    def _score_column(self, role: str, name: str) -> float:
        name_score, sample = get_role_score(name, role), self.samples[name]
        # A bare `title` may be the item's, so it never outranks `review_title`.
        is_canonical = name in (role, f"{role} (2)") and role != "title"
        if not sample.count or not sample.values:
            # An empty column keeps its role only if no other column has values for it.
            return MIN_ROLE_SCORE - 0.5 + (name_score + 50 * is_canonical) / 160
        penalty = compute_value_penalty(role, name_score, sample)
        # A column that was flattened into `name.key` keeps only its values of other types.
        is_remainder = any(
            other.startswith(f"{name}.") and other[-1].isalpha() for other in self.samples
        )
        if is_canonical and not is_remainder and (penalty < UNUSUAL or role.endswith("_votes")):
            return _CANONICAL_SCORE
        if is_remainder or (role in _KEY_ROLES and sample.filled_share < 0.5):
            penalty += min(_SPARSE_PENALTY, max(name_score - 60, 0))
        penalty += (1 - sample.filled_share) * (name_score > 60)  # Breaks ties.
        if role == "user" and name_score < 96 and self._is_constant_per_item(name):
            penalty += 40  # A book's author.
        if role == "rating" and len(self._find_candidate_names(role)) > 1:
            penalty += 10 * self._is_constant_per_item(name)  # A hotel's stars.
        if role == "total_votes" and name_score < 90 and self._is_below_helpful_votes(name):
            return -inf
        if is_canonical and (penalty < inf or role != "time"):
            return max(name_score - penalty, MIN_ROLE_SCORE + 1)
        return name_score - penalty

    def _rank_columns(self, role: str) -> list[tuple[float, str]]:
        scores = [
            (self._score_column(role, name), name) for name in self._find_candidate_names(role)
        ]
        accepted = [(score, name) for score, name in scores if score >= MIN_ROLE_SCORE]
        return sorted(accepted, key=lambda candidate: -candidate[0])

    def _assign_best(self, role: str) -> None:
        if role != "time" and self._find_candidate_names(role) == [role]:
            self.columns[role] = (role,)  # No value could change this, so none is parsed.
            return
        if not (candidates := self._rank_columns(role)):
            return
        best_score, best_name = candidates[0]
        ties = [
            name
            for score, name in candidates[1:]
            if best_score - score <= _AMBIGUITY_MARGIN
            and self.samples[name].values
            and not self._are_equivalent(role, best_name, name)
        ]
        if ties and role != "scrape_time":
            # Several weak names are no reading at all: `suggest_columns` reports them.
            if role != "text" and get_role_score(best_name, role) < 62:
                return
            raise InputError(
                f"{self.source}: {role} could be {' or '.join(map(repr, [best_name, *ties]))}; "
                f"choose with {format_override(role, best_name)}"
            )
        self.columns[role] = (best_name,)

    def _pair_cells(self, first: str, second: str) -> list[tuple[str | None, str | None]]:
        """Return the two columns' values by row, or nothing if their samples are of other rows."""
        left, right = self.samples[first], self.samples[second]
        if left.first_row is None or left.first_row != right.first_row:
            return []
        return list(zip(left.cells, right.cells, strict=True))

    def _are_equivalent(self, role: str, first: str, second: str) -> bool:
        """Return whether either column would give the same result for `role`."""
        if not (pairs := set(filter(all, self._pair_cells(first, second)))):
            return False
        if role in _KEY_ROLES:
            return len(pairs) == len(dict(pairs)) == len({right for _, right in pairs})
        if role == "time":
            differences = abs(self.samples[first].times[:, None] - self.samples[second].times)
            is_near, is_far = differences <= _ONE_DAY, differences > _ONE_DAY
            if (is_near.any(axis=2) & ~is_far.any(axis=2)).any():
                return True
        parse = parse_rating if role == "rating" else str
        return all(parse(left) == parse(right) for left, right in pairs)

    def _is_constant_per_item(self, name: str) -> bool:
        if "item" not in self.columns:
            return False
        item_name = self.columns["item"][0]
        if not self.samples[item_name].has_repeated_keys(0.34):
            return False
        pairs = set(self._pair_cells(item_name, name))
        return bool(pairs) and len(pairs) == len(dict(pairs))

    def _parse_counts(self, role: str, name: str) -> np.ndarray:
        """Return the counts of `role`'s column and of `name`, with shape (2, n_rows)."""
        pairs = self._pair_cells(self.columns[role][0], name)
        counts = [[parse_votes(cell or "")[0] for cell in pair] for pair in pairs]
        return np.array(counts, float).reshape(-1, 2).T

    def _is_below_helpful_votes(self, name: str) -> bool:
        helpful, total = self._parse_counts("helpful_votes", name)
        return (helpful > total).sum() > max(1, 0.2 * (helpful > 0).sum())

    def _add_pros_and_cons(self) -> None:
        """Join pros and cons to the text, in file order, unless a column is named `text`."""
        text_names = self.columns.get("text", ())
        pros, cons = (
            [name for _, name in self._rank_columns(role) if self.samples[name].values][:1]
            for role in ("pros", "cons")
        )
        if text_names != ("text",) and pros and cons:
            names = {*text_names, *pros, *cons}
            self.columns["text"] = tuple(name for name in self.samples if name in names)

    def _assign_vote_phrases(self) -> None:
        """Use a column of any name whose values read `12 people found this helpful`."""
        for name in self._get_unused_names():
            if self.samples[name].has_vote_phrases():
                self.columns.setdefault("helpful_votes", (name,))

    def _assign_unnamed_text(self) -> None:
        """Without text, use the only column of prose whose name has no other meaning."""
        text_names = self.columns.get("text", ())
        samples = [self.samples[name] for name in text_names]
        if text_names == ("text",) or any(
            sample.count and not sample.is_numeric() for sample in samples
        ):
            return
        names = [
            name
            for name in self._get_unused_names()
            if (_is_opaque(name) or get_role_score(name, "text", "pros", "cons"))
            and self.samples[name].is_prose()
        ]
        title_names = self.columns.get("title", ())
        if len(names) == 1:
            self.columns["text"] = (names[0],)
        elif names:
            self.columns.pop(
                "text", None
            )  # An empty or numeric column must not hide the ambiguity.
        elif not text_names and title_names and self._is_prose_summary(title_names[0]):
            self.columns["text"] = self.columns.pop("title")

    def _is_prose_summary(self, name: str) -> bool:
        is_summary = self._is_inferred("title", name) and has_word_class(name, "summary")
        return is_summary and self.samples[name].is_prose()

    def _handle_missing_text(self, require_text: bool) -> None:
        if require_text:
            prose = [name for name in self._get_unused_names() if self.samples[name].is_prose()]
            raise InputError(
                f"{self.source} has no column of review text among {_format_names(self.samples)}; "
                f"select it with {format_override('text', prose[0] if prose else 'COLUMN')}"
            )
        # In a table of votes alone, a bare `id` can only identify the review.
        for name in self.samples if self._is_open("review_id") else ():
            if normalize_name(name) == "id" and (name,) not in self.overrides.values():
                self.columns = {r: names for r, names in self.columns.items() if names != (name,)}
                self.columns["review_id"] = (name,)

    def _assign_title_as_item(self) -> None:
        """Use a bare `title` as the item if the review has another title, or it repeats as one."""
        names = [name for name in self.samples if normalize_name(name) == "title"]
        if not names or not self._is_open("item") or self.layout.signature:
            return
        if names[0] in self._get_unused_names():
            if self.samples[names[0]].has_repeated_keys(0.7):
                self.columns["item"] = (names[0],)
        elif self._is_inferred("title", names[0]) and self._has_item_titles(names[0]):
            self.columns["item"] = self.columns.pop("title")
            self._assign_best("title")

    def _is_inferred(self, role: str, name: str) -> bool:
        return role not in self.overrides and self.columns.get(role) == (name,)

    def _has_item_titles(self, name: str) -> bool:
        """Generated titles such as `Five Stars` repeat too, but by rating and not in runs."""
        sample = self.samples[name]
        if self.columns.get("text") == ("text",) or not sample.has_repeated_keys(0.25):
            return False
        distinct_count, run_count = len(set(sample.cells)), len(list(groupby(sample.cells)))
        pairs = set(self._pair_cells(name, self.columns.get("rating", (name,))[0]))
        is_by_rating = "rating" in self.columns and len(pairs) == len(dict(pairs))
        return not is_by_rating and (distinct_count <= 3 or run_count <= 2 * distinct_count)

    def _swap_title_and_text(self) -> None:
        """Correct a `Review` that is a short title beside a `Summary` that is the text."""
        title_name, text_name = (self.columns.get(role, ("",))[0] for role in ("title", "text"))
        if not (self._is_inferred("text", text_name) and self._is_prose_summary(title_name)):
            return
        title, text = self.samples[title_name], self.samples[text_name]
        is_longer = text.count >= MIN_EVIDENCE_ROWS and title.mean_length > 2 * text.mean_length
        if is_longer and not has_word_class(text_name, "text"):
            self.columns |= {"text": (title_name,), "title": (text_name,)}

    def _reconcile_votes(self) -> None:
        """Keep one source of totals: a column of totals, or the matching down votes."""
        columns = self.columns
        if "helpful_votes" not in columns:
            columns.pop("unhelpful_votes", None)
        if "unhelpful_votes" not in columns:
            return
        if "unhelpful_votes" not in self.overrides and self._belongs_to_other_upvotes():
            del columns["unhelpful_votes"]
        elif "total_votes" in columns:
            total_name = columns["total_votes"][0]
            is_total_preferred = "total_votes" in self.overrides or (
                "unhelpful_votes" not in self.overrides
                and self.samples[total_name].count
                and get_role_score(total_name, "total_votes") >= 90
            )
            del columns["unhelpful_votes" if is_total_preferred else "total_votes"]

    def _belongs_to_other_upvotes(self) -> bool:
        """Return whether the down votes pair with an unused column, as dislikes do with likes."""
        family = _get_vote_family(self.columns["unhelpful_votes"][0])
        if family == _get_vote_family(self.columns["helpful_votes"][0]):
            return False
        return any(
            _get_vote_family(name) == family for _, name in self._rank_columns("helpful_votes")
        )


def _get_vote_family(name: str) -> str:
    match = re.search("helpful|useful|like|thumb", normalize_name(name))
    return match[0] if match else "vote"


def _format_names(names: Collection[str]) -> str:
    formatted = [repr(name[:40]) for name in list(names)[:20]]
    return ", ".join(formatted + ["..."] * (len(names) > len(formatted))) or "no columns"
