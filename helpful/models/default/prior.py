"""The prior: a linear model of helpfulness that holds on any site, before any vote is seen.

Its terms are independent of the language, the rating scale and the table's size. Each is centred
on the table's mean, and those that describe the text are divided by its standard deviation.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from helpful.errors import InputError
from helpful.features.aggregates import compute_nanmean
from helpful.features.context import Columns
from helpful.features.reasons import AGREEMENT, RECORD, STRUCTURE, TIMING
from helpful.persistence.validation import check_array, check_type

BUILT_IN_PRIOR = Path(__file__).with_name("prior.json")
# The prior enters the model as one feature for each explanation group.
PRIOR_FEATURES = {
    "prior_agreement": AGREEMENT,
    "prior_timing": TIMING,
    "prior_record": RECORD,
    "prior_structure": STRUCTURE,
}
_TEXT_TERMS = (
    *("words", "title_words", "sentence_length", "word_length", "capital_share"),
    *("punctuation_share", "exclamations", "questions", "numbers", "commas"),
)
TERMS = {
    **dict.fromkeys(
        (
            *("rating", "rating_extremity", "rating_deviation", "rating_distance"),
            *("same_side_share", "rating*item_rating", "rating*words"),
        ),
        "prior_agreement",
    ),
    **dict.fromkeys(("position_share", "earliness"), "prior_timing"),
    "user_reviews": "prior_record",
    **dict.fromkeys((*_TEXT_TERMS, "brevity", "length_against_item"), "prior_structure"),
}
_MAX_DEVIATIONS = 2.5
# The mean `y` of a site without votes, and its weight in reviews.
_DEFAULT_MEANS = {"ratio": (0.65, 5.0), "count": (0.5, 20.0)}


@dataclass(frozen=True, eq=False)
class Prior:
    """The coefficients, and the fitted table's statistics that standardise their terms."""

    coefficients: dict[str, float]
    text_means: np.ndarray  # By text term.
    text_deviations: np.ndarray
    term_means: np.ndarray  # In the order of `coefficients`.

    @classmethod
    def fit(cls, coefficients: dict[str, float], sample: Columns) -> Prior:
        """Standardise on the context and text features of a sample of the table's reviews."""
        text = np.column_stack([sample[name] for name in _TEXT_TERMS])
        means, deviations = text.mean(axis=0, dtype=float), text.std(axis=0, dtype=float)
        uncentred = cls(coefficients, means, deviations, np.zeros(len(coefficients)))
        terms = np.column_stack(list(uncentred.compute_terms(sample, np.nan).values()))
        return cls(coefficients, means, deviations, compute_nanmean(terms))

    def compute_terms(self, features: Columns, fill_value: float = 0.0) -> Columns:
        """Return each term of `coefficients`, centred; `fill_value` where an input is missing."""
        terms = dict(features)
        for name, mean, deviation in zip(
            _TEXT_TERMS, self.text_means.tolist(), self.text_deviations.tolist(), strict=True
        ):
            standardised = (features[name] - mean) / (deviation if deviation > 1e-6 else np.inf)
            terms[name] = standardised.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        rating = features["rating"]
        terms |= {
            "rating_extremity": np.abs(2 * rating - 1),
            "rating*item_rating": (rating - 0.5) * (features["item_rating"] - 0.75),
            "rating*words": (rating - 0.75) * terms["words"],
            "brevity": np.minimum(terms["words"], 0),
            "earliness": np.exp(-features["position"] / 2),
            "user_reviews": np.minimum(features["user_reviews"], 3),
            "length_against_item": features["length_against_item"].clip(-3, 3),
        }
        return {
            name: np.nan_to_num(terms[name] - mean, nan=fill_value)
            for name, mean in zip(self.coefficients, self.term_means.tolist(), strict=True)
        }

    def compute_features(self, features: Columns) -> Columns:
        """Return PRIOR_FEATURES. Their sum is the prior's score, in `compute_prior_unit`s."""
        sums = {name: np.zeros(len(features["rating"]), np.float32) for name in PRIOR_FEATURES}
        for name, values in self.compute_terms(features).items():
            sums[TERMS[name]] += self.coefficients[name] * values
        return sums

    def validate_state(self) -> None:
        _check_coefficients(self.coefficients)
        check_array("text_means", self.text_means, np.float64, (len(_TEXT_TERMS),))
        check_array("text_deviations", self.text_deviations, np.float64, (len(_TEXT_TERMS),))
        check_array("term_means", self.term_means, np.float64, (len(self.coefficients),))


def estimate_mean(y: np.ndarray, weight: np.ndarray, target: str) -> float:
    """Return the weighted mean of `y`, shrunk toward that of a typical site."""
    default_mean, default_weight = _DEFAULT_MEANS[target]
    total = np.sum(y * weight, dtype=float) + default_weight * default_mean
    return float(total / (weight.sum(dtype=float) + default_weight))


def compute_prior_unit(mean_y: float, target: str) -> float:
    """Return the change in `y` per unit of the prior's score, on a site with this mean."""
    if target == "ratio":
        return (mean_y * (1 - mean_y)) ** 0.5
    return mean_y * min(0.6, 1.5 / (1 + mean_y))  # The factor keeps low counts above 0.


def load_coefficients(target: str) -> dict[str, float]:
    """Return the coefficients in the file that HELPFUL_PRIOR names, or else the built-in ones."""
    path = Path(os.environ.get("HELPFUL_PRIOR") or BUILT_IN_PRIOR)
    try:
        coefficients = json.loads(path.read_bytes())[target]
        _check_coefficients(coefficients)
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error} coefficients" if isinstance(error, KeyError) else error
        raise InputError(f"cannot use the prior {path} (HELPFUL_PRIOR): {cause}") from error
    return {name: float(value) for name, value in coefficients.items()}


def _check_coefficients(coefficients: dict[str, float]) -> None:
    check_type("the coefficients", coefficients, dict)
    if not coefficients:
        raise ValueError("there must be at least one coefficient")
    for name, value in coefficients.items():
        if name not in TERMS:
            raise ValueError(f"{name!r} is not a term; choose from {', '.join(TERMS)}")
        if not (isinstance(value, int | float) and abs(value) <= 10):
            raise ValueError(f"the coefficient of {name} must be from -10 to 10; got {value!r}")
