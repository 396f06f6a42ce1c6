"""The statements of fact that can stand for each feature group, and the figures that they quote."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from helpful.corpus.encoding import Corpus
from helpful.explain.inputs import select_rows
from helpful.explain.templates import Fields
from helpful.features import reasons
from helpful.models.base import ReviewRegressor
from helpful.models.context_summary import ContextSummary
from helpful.models.words import join_names
from helpful.schema import FEATURE_PREFIX
from helpful.text import Tokens
lazy from helpful.models.default.padding import PaddingFilter

_MIN_ITEM_SIZE = 5  # A smaller item's median length is not quoted.
_MIN_LENGTH_RATIO = 1.2  # Lengths that are closer count as equal.
_MIN_PADDING_SHARE = 0.45
_MIN_CAPITAL_SHARE, _MIN_CAPITAL_COUNT = 0.5, 10
_MIN_EXCLAMATION_COUNT = 3
_MIN_UNATTRIBUTED_WORDING = 0.05  # A smaller contribution needs a significant term.
_LISTED_WORD_COUNT = 3
_MAX_EXTRA_COLUMNS, _MAX_EXTRA_LENGTH = 4, 30
_TEXT_COUNTS = ("sentences", "exclamations", "capitals", "letters")
_MAX_STARS = 10


class Fact(NamedTuple):
    """A statement for `group`. A review gets the group's first fact whose `mask` includes it."""

    group: str
    mask: np.ndarray | bool
    template: str


def compute_figures(
    model: ReviewRegressor, summary: ContextSummary, corpus: Corpus
) -> dict[str, Any]:
    """Return the fields that describe each review, its item, its author and the whole context."""
    table = corpus.table
    padding_filter = getattr(model, "padding_filter_", None)
    unpadded, sentences, exclamations, capitals, letters = corpus.map_rows(
        _count_text_features, padding_filter
    ).T
    capital_share = capitals / np.maximum(letters, 1)
    is_padded = table.length - unpadded >= np.maximum(_MIN_PADDING_SHARE * table.length, 1)
    figures: dict[str, Any] = summary.look_up(table)
    return figures | {
        "length": table.length,
        "effective_length": np.where(is_padded, unpadded, table.length),
        "is_padded": is_padded,
        "median_length": summary.median_length,
        "sentences": sentences,
        "exclamations": exclamations,
        "has_exclamations": exclamations >= _MIN_EXCLAMATION_COUNT,
        "capital_share": capital_share,
        "has_capitals": (capital_share > _MIN_CAPITAL_SHARE) & (capitals >= _MIN_CAPITAL_COUNT),
    }


def list_length_comparisons(figures: Fields) -> Iterator[tuple[np.ndarray, str]]:
    """Yield the sign of each length minus a typical one, and the template that compares them."""
    for name, scope, is_defined in (
        ("item_length", "for this item", figures["item_size"] >= _MIN_ITEM_SIZE),
        ("median_length", "overall", True),
    ):
        length, typical = figures["effective_length"], np.round(figures[name])
        is_different = np.maximum(length, typical) >= _MIN_LENGTH_RATIO * np.minimum(
            length, typical
        )
        yield (
            np.sign(length - typical) * (is_defined & is_different),
            f"against {{{name}:,.0f}} {scope}",
        )


class FactTable:
    """The `facts` of a corpus, and the `fields` of their templates.

    `contributions` has an array for each group. A comparison is stated only if it points
    the same way, so that "22 words, against 55" never accompanies a gain where length helps.
    """

    def __init__(
        self,
        model: ReviewRegressor,
        summary: ContextSummary,
        corpus: Corpus,
        contributions: dict[str, np.ndarray],
        out_of_fold: bool,
    ) -> None:
        self._model, self._corpus, self._contributions = model, corpus, contributions
        self._signs = {group: np.sign(values) for group, values in contributions.items()}
        self._summary = summary
        self.fields = compute_figures(model, summary, corpus)
        self.facts = [
            *self._describe_author(),
            *self._describe_item(),
            *self._describe_rating(),
            *self._describe_timing(),
            *self._describe_structure(),
            *self._describe_wording(out_of_fold),
            *self._describe_latent_variables(),
            *self._describe_extra_columns(),
        ]

    def _describe_author(self) -> Iterator[Fact]:
        fields, group = self.fields, reasons.RECORD
        yield from self._describe_votes(group, "user", "author")
        fields["user_other_count"] = fields["user_size"] - 1
        fields["mean_user_size"] = self._summary.mean_user_size
        if any(name.startswith("user__") for name in self._model.columns_):
            template = "the author's profile and {user_other_count:other review|other reviews}"
        else:
            template = "{user_size:review|reviews} by this author, against {mean_user_size:,.1f}"
            template += " on average"
        yield Fact(group, (self._corpus.table.user != 0) & (fields["mean_user_size"] > 0), template)

    def _describe_item(self) -> Iterator[Fact]:
        fields, group = self.fields, reasons.ITEM
        yield from self._describe_votes(group, "item", "item")
        fields["mean_item_size"] = self._summary.mean_item_size
        has_item = (self._corpus.table.item != 0) & (fields["mean_item_size"] > 0)
        template = "{item_size:review|reviews} of this item, against {mean_item_size:,.1f}"
        yield Fact(group, has_item, f"{template} on average")

    def _describe_votes(self, group: str, owner: str, noun: str) -> Iterator[Fact]:
        self.fields["mean_y"] = mean_y = self._summary.mean_y
        if self._model.target_ == "ratio":
            digits, reviews = 2, "other voted review was|other voted reviews were"
            outcome = f"{{{owner}_y:.0%}} helpful, against {{mean_y:.0%}} overall"
        else:
            digits, reviews = 1, "other review got|other reviews averaged"
            outcome = f"{{{owner}_y:,.1f}} votes, against {{mean_y:,.1f}} overall"
        difference = self.fields[f"{owner}_y"].round(digits) - np.round(mean_y, digits)
        template = f"the {noun}'s {{{owner}_voted_count:{reviews}}} {outcome}"
        yield Fact(group, np.sign(difference) == self._signs[group], template)

    def _describe_rating(self) -> Iterator[Fact]:
        fields, summary, rating = self.fields, self._summary, self._corpus.table.rating
        lowest, highest = summary.rating_scale
        fields |= {"rating": rating.astype(float).round(2), "mean_rating": summary.mean_rating}
        is_rated = ~np.isnan(rating + summary.mean_rating)
        for name, mask, subject, owner in (
            (
                "item_rating",
                is_rated & (fields["item_size"] > 1),
                "the item averages",
                "the item's",
            ),
            ("mean_rating", is_rated, "all reviews average", "all"),
        ):
            if summary.has_binary_ratings:
                fields[f"{name}_share"] = (fields[name] - lowest) / (highest - lowest)
                typical = f"{{{name}_share:.0%}} of {owner} ratings are positive"
                for value, word in (lowest, "negative"), (highest, "positive"):
                    template = f"a {word} rating, where {typical}"
                    yield Fact(reasons.AGREEMENT, mask & (rating == value), template)
            else:
                is_stars = lowest >= 0 and highest <= _MAX_STARS
                own = "{rating:star|stars}" if is_stars else "rated {rating:g}"
                yield Fact(reasons.AGREEMENT, mask, f"{own}, where {subject} {{{name}:.1f}}")

    def _describe_timing(self) -> Iterator[Fact]:
        fields, model, table = self.fields, self._model, self._corpus.table
        fields |= {"time": table.time, "median_time": self._summary.median_time}
        is_dated = ~np.isnan(table.time + fields["median_time"])
        if model.target_ == "count":
            snapshot_day = model.context_.get_snapshot_day(model.get_params()["as_of"])
            fields["age"] = np.floor(table.compute_age(snapshot_day))
            fields["median_age"] = np.floor(max(snapshot_day - fields["median_time"], 0))
            mask = np.sign(fields["age"] - fields["median_age"]) == self._signs[reasons.TIMING]
            template = "{age:day|days} old, against {median_age:,.0f} overall"
            yield Fact(reasons.TIMING, mask, template)
        template = (
            "posted {time:date}, review {item_position:,.0f} of {item_size:,.0f} for this item"
        )
        yield Fact(reasons.TIMING, is_dated & (fields["item_size"] > 1), template)
        template = "posted {time:date}, where the median date is {median_time:date}"
        yield Fact(reasons.TIMING, is_dated, template)

    def _describe_structure(self) -> Iterator[Fact]:
        fields, group = self.fields, reasons.STRUCTURE
        for sign, comparison in list_length_comparisons(fields):
            mask = sign * self._summary.length_sign == self._signs[group]
            template = "{length:word|words} but {effective_length:,.0f} without padding"
            yield Fact(group, mask & fields["is_padded"], f"{template}, {comparison}")
            yield Fact(group, mask, f"{{length:word|words}}, {comparison}")
        is_loss = self._signs[group] < 0
        yield Fact(group, is_loss & fields["has_capitals"], "{capital_share:.0%} capital letters")
        yield Fact(group, is_loss & fields["has_exclamations"], "{exclamations} exclamation marks")
        yield Fact(group, True, "style: {length:word|words} in {sentences:sentence|sentences}")

    def _describe_wording(self, out_of_fold: bool) -> Iterator[Fact]:
        if effects := self._model.word_effects:
            terms = effects.find_terms(self._corpus, out_of_fold, _LISTED_WORD_COUNT)
            is_gain = self._signs[reasons.WORDING] > 0
            terms = np.where(is_gain[:, None], terms[:, 0], terms[:, 1])
            self.fields["terms"] = join_names(effects.names, terms)
            yield Fact(reasons.WORDING, terms[:, 0] >= 0, "wording such as: {terms}")
        is_large = abs(self._contributions[reasons.WORDING]) >= _MIN_UNATTRIBUTED_WORDING
        yield Fact(reasons.WORDING, is_large, "the wording as a whole")

    def _describe_latent_variables(self) -> Iterator[Fact]:
        model: Any = self._model
        if not hasattr(model, "latent_"):
            return
        terms = model.facet_words.find_terms(self._corpus, _LISTED_WORD_COUNT)
        self.fields["facet_terms"] = join_names(model.facet_words.names, terms)
        yield Fact(reasons.FACETS, terms[:, 0] >= 0, "discusses: {facet_terms}")

        self.fields["level"] = lambda rows: model.predict_levels(select_rows(self._corpus, rows))
        noun = "writing style" if model.latent_.levels_describe_style else "expertise"
        template = f"{noun} level {{level}}, on a scale of 0 to {len(model.latent_.theta) - 1}"
        yield Fact(reasons.EXPERTISE, True, template)

    def _describe_extra_columns(self) -> Iterator[Fact]:
        side = self._corpus.side
        names = [name for name in side if name.startswith(FEATURE_PREFIX)][:_MAX_EXTRA_COLUMNS]
        for index, name in enumerate(names):
            column = side[name].round(2) if side[name].dtype.kind == "f" else side[name]
            values = column.astype("str").str.removesuffix(".0").str[:_MAX_EXTRA_LENGTH]
            text = f"{name.removeprefix(FEATURE_PREFIX)} is " + values.fillna("missing")
            strings = text.str.replace(";", ",").to_numpy()
            self.fields[f"extra_{index}"] = pa.array(strings, pa.large_string())
        if names:
            template = ", ".join(f"{{extra_{index}}}" for index in range(len(names)))
            yield Fact(reasons.EXTRA, True, f"data: {template}")


def _count_text_features(tokens: Tokens, padding_filter: PaddingFilter | None) -> np.ndarray:
    """Return a row per review: its length without padding, and then `_TEXT_COUNTS`."""
    length = padding_filter.count_words(tokens) if padding_filter else np.diff(tokens.offsets)
    return np.column_stack([length, *map(tokens.count, _TEXT_COUNTS)])
