from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpful.evaluation.tuning import Blend
from helpful.trees.forest import Forest

X = np.random.default_rng(0).gamma(2, size=(300, 3))
Y, WEIGHT = np.log(X[:, 0]) + np.sin(X[:, 1]), X[:, 2]


def test_blend_without_validation_rows_matches_scikit_learn_ridge():
    blend = Blend.fit(X, Y, WEIGHT, np.zeros(300, bool), 1)
    pipeline = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 13)))
    pipeline.fit(np.arcsinh(X), Y, ridgecv__sample_weight=WEIGHT)
    np.testing.assert_allclose(blend.predict(X, 1), pipeline.predict(np.arcsinh(X)))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("fill_values", np.zeros(2)),
        ("coefficients", np.full(3, np.nan)),
        ("intercept", np.inf),
        ("forest_weight", 2.0),
        ("forest", Forest.constant(0.0, 4)),
    ],
)
def test_validate_state_rejects_inconsistent_fields(field, value):
    blend = Blend.fit(X, Y, WEIGHT, np.arange(300) % 5 == 0, 1)
    blend.validate_state()
    with pytest.raises(ValueError, match=field):
        replace(blend, **{field: value}).validate_state()
