"""The frame of `explain`: contributions by feature group, main facets and the strongest terms."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from helpful.corpus.encoding import Corpus
from helpful.features.reasons import REASONS
from helpful.models.words import FacetWords, WordEffects, join_names
from helpful.text import Tokens
lazy from helpful.models.hmm_lda.latent import LatentModel

_LISTED_TERM_COUNT = 4  # In each of `words_for` and `words_against`.
_MAIN_FACET_COUNT = 2
_MIN_RELATIVE_SHARE = 0.5  # A second facet is listed if it has this fraction of the first's share.


class Explainable(Protocol):
    """The part of `ReviewRegressor` that `build_explanation` uses."""

    target_: str

    @property
    def word_effects(self) -> WordEffects | None: ...

    @property
    def facet_words(self) -> FacetWords: ...

    def apply_out_of_fold(
        self, function: Callable[[Corpus, bool], np.ndarray], corpus: Corpus
    ) -> np.ndarray: ...

    def compute_contributions(self, corpus: Corpus, out_of_fold: bool) -> dict[str, np.ndarray]: ...


def build_explanation(model: Explainable, corpus: Corpus, out_of_fold: bool) -> pd.DataFrame:
    """Return the frame of `ReviewRegressor.explain`."""
    values = compute_clipped_contributions(model, corpus, out_of_fold)
    facets = words_for = words_against = join_names([], np.full((len(corpus), 1), -1))
    if hasattr(model, "latent_"):
        facets = join_names(model.facet_words.labels, find_main_facets(model, corpus), "; ")
    if effects := model.word_effects:
        terms = effects.find_terms(corpus, out_of_fold, _LISTED_TERM_COUNT)
        words_for, words_against = (join_names(effects.names, terms[:, side]) for side in (0, 1))
    return pd.DataFrame(values, columns=["baseline", *REASONS]).assign(
        main_facets=facets.to_pandas(),
        words_for=words_for.to_pandas(),
        words_against=words_against.to_pandas(),
    )


def compute_clipped_contributions(
    model: Explainable, corpus: Corpus, out_of_fold: bool
) -> np.ndarray:
    """Return the baseline and then each of `REASONS`, in columns that sum to the prediction.

    If the prediction is clipped, all of the review's contributions are scaled by one factor.
    """

    def stack_contributions(reviews: Corpus, is_out_of_fold: bool) -> np.ndarray:
        columns = model.compute_contributions(reviews, is_out_of_fold)
        zeros = np.zeros(len(reviews))
        arrays = [columns.get(name, zeros) for name in ("baseline", *REASONS)]
        return np.stack(arrays, axis=1, dtype=float)

    if out_of_fold:
        values = model.apply_out_of_fold(stack_contributions, corpus)
    else:
        values = stack_contributions(corpus, False)
    upper_bound = 1 if model.target_ == "ratio" else None
    total = values[:, 1:].sum(axis=1)
    baseline = values[:, 0].clip(0, upper_bound)
    clipped_total = (values[:, 0] + total).clip(0, upper_bound) - baseline
    factors = np.divide(clipped_total, total, np.ones(len(total)), where=abs(total) > 1e-9)
    values[:, 1:] *= factors[:, None]
    values[:, 0] = baseline
    return values


def find_main_facets(model: Any, corpus: Corpus) -> np.ndarray:
    """Return the indices of each review's largest facets, in descending share, padded with -1."""
    latent = model.latent_
    levels = model.predict_levels(corpus) if latent.paper else np.zeros(len(corpus), np.uint8)
    return corpus.map_rows(_rank_facets, corpus.split(levels), latent)


def _rank_facets(tokens: Tokens, levels: np.ndarray, latent: LatentModel) -> np.ndarray:
    shares = latent.infer_shares(tokens, levels)
    order = np.argsort(-shares, axis=1, kind="stable")[:, :_MAIN_FACET_COUNT]
    top_shares = np.take_along_axis(shares, order, axis=1)
    has_words = np.diff(latent.vocabulary.encode(tokens)[1]) > 0
    is_listed = (top_shares >= _MIN_RELATIVE_SHARE * top_shares[:, :1]) & has_words[:, None]
    return np.where(is_listed, order, -1)
