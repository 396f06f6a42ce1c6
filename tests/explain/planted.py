"""Reviews whose helpfulness depends on one feature group alone."""

from functools import cache

import numpy as np
import pandas as pd

from helpful.features import reasons
from tests.estimators import REGRESSORS, create_test_estimator

DEFAULT, HMM, TREES = REGRESSORS
_SHARED_GROUPS = reasons.RECORD, reasons.ITEM, reasons.AGREEMENT, reasons.TIMING, reasons.STRUCTURE
PLANTED_CASES = [
    *((name, cause) for name in REGRESSORS for cause in _SHARED_GROUPS),
    (DEFAULT, reasons.WORDING),
    (TREES, reasons.WORDING),
    (HMM, reasons.FACETS),
]


def make_planted_reviews(cause):
    """Return reviews whose target depends on `cause` alone, the target, and its binary signal."""
    rng = np.random.default_rng(0)
    size = 900
    user, item, day = rng.integers(30, size=size), rng.integers(6, size=size), rng.random(size)
    is_helpful = {reasons.RECORD: user < 15, reasons.ITEM: item < 3, reasons.TIMING: day < 0.3}.get(
        cause, rng.random(size) < 0.6
    )
    lengths = np.where(is_helpful, 60, 15) if cause == reasons.STRUCTURE else np.full(size, 25)
    topics = is_helpful if cause == reasons.FACETS else np.zeros(size, int)
    vocabularies = [[a + b + c for b in "aeiou" for c in "dgklmp"] for a in ("br", "st")]
    words = [
        list(rng.choice(vocabularies[int(t)], n)) for t, n in zip(topics, lengths, strict=True)
    ]
    if cause == reasons.WORDING:
        for review_words, is_helpful_review in zip(words, is_helpful, strict=True):
            review_words[rng.integers(25)] = "handle" if is_helpful_review else "parcel"
    X = pd.DataFrame(
        {
            "user": user.astype(str),
            "item": item.astype(str),
            "rating": np.where(is_helpful, 5, 1) if cause == reasons.AGREEMENT else 4,
            "text": map(" ".join, words),
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * day, "D"),
        }
    )
    return X, 0.3 + 0.4 * is_helpful + rng.normal(0, 0.03, size), is_helpful


@cache
def fit_planted_model(name, cause):
    """Return a fitted model, its reviews and their binary signal. Tests must not modify them."""
    X, y, is_helpful = make_planted_reviews(cause)
    return create_test_estimator(name).fit(X, y), X, is_helpful
