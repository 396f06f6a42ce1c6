"""The data of the report's section on what makes a review helpful."""

from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.corpus.votes import VotedCorpus
from helpful.explain import importances, latent
from helpful.explain.labels import GROUP_LABELS, WRITING_GROUPS, get_feature_label
from helpful.models.base import ReviewRegressor

_MAX_FACETS = 16
_MAX_FEATURES = 10
_MAX_TERMS = 14  # For each sign.
_LENGTH_QUANTILES = (0.2, 0.4, 0.6, 0.8)
_MIN_BIN_SIZE = 20
_MIN_IMPORTANCE = 0.0005


def collect_findings(model: ReviewRegressor, voted: VotedCorpus) -> dict[str, Any]:
    """Return the template variables of the section. `voted.corpus` holds the target."""
    sample, contributions = importances.compute_sample_contributions(model, voted)
    sizes = importances.compute_reason_importances(contributions)["importance"]
    return {
        "groups": [
            {"label": GROUP_LABELS[name], "size": size, "is_writing": name in WRITING_GROUPS}
            for name, size in sizes[sizes >= _MIN_IMPORTANCE].items()
        ],
        "lengths": _summarize_lengths(voted.corpus.table),
        "features": _list_features(model),
        "facets": _list_facets(model, sample, contributions),
        "terms": _list_terms(model),
    }


def _summarize_lengths(table: Table) -> list[dict[str, Any]]:
    """Return the weighted mean target of the voted reviews in each quintile of their lengths."""
    voted = table.take(table.voted)
    if len(voted) < _MIN_BIN_SIZE * (len(_LENGTH_QUANTILES) + 1) or not voted.y.any():
        return []
    edges = np.unique(np.quantile(voted.length, _LENGTH_QUANTILES))
    bins = edges.searchsorted(voted.length)
    masks = (bins == index for index in np.unique(bins))
    return [
        {
            "shortest": int(voted.length[mask].min()),
            "longest": int(voted.length[mask].max()),
            "mean": np.average(voted.y[mask], weights=voted.weight[mask]),
        }
        for mask in masks
    ]


def _list_features(model: ReviewRegressor) -> list[tuple[str, float]]:
    if not hasattr(model, "feature_importances_"):
        return []
    shares = importances.feature_importances(model)["importance"]
    shares = shares.groupby(get_feature_label).sum().nlargest(_MAX_FEATURES)
    return list(shares[shares > 0].items())


def _list_facets(
    model: ReviewRegressor, sample: Corpus, contributions: pd.DataFrame
) -> list[dict[str, Any]]:
    if not hasattr(model, "latent_"):
        return []
    facets = latent.compute_facet_effects(model, sample, contributions).dropna(subset="effect")
    facets = facets.nlargest(_MAX_FACETS, "reviews")
    return facets.sort_values("effect", ascending=False, kind="stable").to_dict("records")


def _list_terms(model: ReviewRegressor) -> dict[str, list[str]]:
    """Return the significant terms with the largest weights, by sign."""
    if not (effects := model.word_effects):
        return {}
    weights = effects.weights[:, 0]
    order = np.argsort(-abs(weights), kind="stable")
    return {
        side: effects.names.take(indices).to_pylist()
        for side, sign in (("gain", 1), ("loss", -1))
        if len(indices := order[sign * weights[order] > 0][:_MAX_TERMS])
    }
