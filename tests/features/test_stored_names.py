"""A saved estimator's output must not depend on the current feature lists or constants."""

import numpy as np
import pytest

import helpful
from helpful.features import consistency, interaction, meta, profile_leaks, reasons, structural

X = helpful.datasets.make_reviews(200, n_users=20, n_items=8, mean_words=12)
X = X.assign(user__fans=np.arange(200) % 7)
Y = np.random.default_rng(0).random(len(X))
ESTIMATORS = [
    helpful.ConsistencyFeatures(),
    helpful.StructuralFeatures(),
    helpful.MetaFeatures(),
    helpful.InteractionFeatures(random_state=0),
    helpful.FeatureTreesRegressor(cross_fit=False, n_jobs=1, random_state=0),
]


def reverse_dict(mapping):
    return dict(reversed(mapping.items()))


def patch_constants(monkeypatch):
    derive_statistics = structural._derive_statistics
    monkeypatch.setattr(
        structural,
        "_derive_statistics",
        lambda counts, sums: derive_statistics(counts, sums) | {"added": counts["words"] + 1},
    )
    monkeypatch.setattr(structural, "STATISTICS", ("added", *structural.STATISTICS[::-1]))
    monkeypatch.setattr(consistency, "REQUIRED_COLUMNS", reverse_dict(consistency.REQUIRED_COLUMNS))
    combinations = {"length*stars": reasons.STRUCTURE} | reverse_dict(interaction.COMBINATIONS)
    monkeypatch.setattr(interaction, "COMBINATIONS", combinations)
    monkeypatch.setattr(meta, "MEASURES", reverse_dict(meta.MEASURES))
    monkeypatch.setattr(meta, "PRIOR_WEIGHT", 50.0)
    monkeypatch.setattr(profile_leaks, "PROFILE_VOTES", ("fans",))


def compute_output(estimator):
    return estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_changed_constants_affect_only_new_fits(estimator, monkeypatch, tmp_path):
    expected = compute_output(estimator.fit(X, Y))
    helpful.save_model(estimator, tmp_path / "model")
    patch_constants(monkeypatch)
    np.testing.assert_array_equal(compute_output(helpful.load_model(tmp_path / "model")), expected)
    assert not np.array_equal(compute_output(estimator.fit(X, Y)), expected)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_unknown_stored_name_fails_validation(estimator):
    estimator.fit(X, Y).validate_state()
    names = estimator.combinations_ if hasattr(estimator, "meta_") else estimator.feature_names_
    names[0] = "unknown"
    with pytest.raises(ValueError, match="got 'unknown'"):
        estimator.validate_state()
