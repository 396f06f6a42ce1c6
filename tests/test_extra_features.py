"""Each regressor recovers effects that are planted in a table's own columns."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import helpful
from helpful.cli.app import app
from helpful.features.reasons import EXTRA
from tests.estimators import REGRESSORS, create_test_estimator

ROW_COUNT = 900
RNG = np.random.default_rng(0)
COLUMNS = {
    "has_photo": RNG.random(ROW_COUNT) < 0.4,
    "playtime": np.where(RNG.random(ROW_COUNT) < 0.1, np.nan, RNG.lognormal(2, 2, ROW_COUNT)),
    "platform": RNG.choice(["linux", "mac", "windows", None], ROW_COUNT),
}
SHARE = (
    0.15
    + 0.2 * COLUMNS["has_photo"]
    + 0.3 * pd.Series(COLUMNS["playtime"]).rank(pct=True).fillna(0.5)
    + 0.2 * (COLUMNS["platform"] == "mac")
)
TABLE = helpful.datasets.make_reviews(ROW_COUNT, mean_words=12).assign(
    **COLUMNS, total_votes=30, helpful_votes=RNG.binomial(30, SHARE)
)
OLD, NEW = TABLE[:800], TABLE[800:]
# Two values of each column, whose planted effects differ by about 0.2.
CONTRASTS = {"has_photo": (False, True), "playtime": (1, 50), "platform": ("linux", "mac")}

regressors = pytest.mark.parametrize("name", REGRESSORS)


@cache
def fit_model(name):
    return create_test_estimator(name, extra_features=list(COLUMNS)).fit(
        OLD, helpful.helpfulness(OLD)
    )


def assert_effects_are_recovered(predict):
    for column, values in CONTRASTS.items():
        low, high = (predict(NEW.assign(**{column: value})).mean() for value in values)
        assert high - low == pytest.approx(0.2, abs=0.07), column


@regressors
def test_effects_survive_saving_and_updating(name, tmp_path):
    assert_effects_are_recovered(fit_model(name).predict)
    helpful.save_model(fit_model(name), tmp_path / "model")
    loaded = helpful.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(NEW), fit_model(name).predict(NEW))
    assert_effects_are_recovered(loaded.partial_fit(NEW, helpful.helpfulness(NEW)).predict)


@regressors
def test_explanation_has_a_group_for_them(name):
    explanation = fit_model(name).explain(NEW)
    assert explanation[EXTRA].corr(SHARE) > 0.9
    total = explanation.select_dtypes("number").sum(axis=1)
    np.testing.assert_allclose(total, fit_model(name).predict(NEW), atol=1e-5)


@regressors
def test_later_table_may_have_other_dtypes_and_values(name):
    model = fit_model(name)
    as_text = NEW.assign(
        has_photo=np.where(NEW.has_photo, "yes", "no"), playtime=NEW.playtime.map(str)
    )
    np.testing.assert_allclose(model.predict(as_text), model.predict(NEW), atol=1e-6)
    unseen = NEW.assign(has_photo=None, playtime=1e30, platform="amiga")
    assert np.isfinite(model.predict(unseen)).all()


@regressors
def test_dask_frame_gives_the_same_model(name):
    frame = dd.from_pandas(OLD, npartitions=3)
    model = create_test_estimator(name, extra_features=list(COLUMNS)).fit(
        frame, helpful.helpfulness(frame)
    )
    actual = model.predict(dd.from_pandas(NEW, npartitions=2))
    np.testing.assert_allclose(actual, fit_model(name).predict(NEW), atol=1e-6)


@regressors
@pytest.mark.parametrize("is_planted", [True, False])
def test_category_of_many_labels_has_skill_only_if_planted(name, is_planted):
    rng = np.random.default_rng(1)
    codes = rng.integers(120, size=ROW_COUNT)
    y = 0.3 * rng.random(ROW_COUNT) + 0.5 * rng.random(120)[codes] * is_planted
    model = create_test_estimator(name, extra_features=["seller"]).fit(
        TABLE.assign(seller=[f"s{code}" for code in codes]), y
    )
    correlation = np.corrcoef(model.oof_prediction_, y)[0, 1]
    assert correlation > 0.6 if is_planted else correlation < 3 / np.sqrt(ROW_COUNT)


@pytest.mark.parametrize("estimator", ["default", "hmm-lda", "trees"])
def test_commands_recover_the_effects(estimator, tmp_path):
    model, reviews, scores = (tmp_path / name for name in ("model", "reviews.csv", "scores.csv"))

    def run_command(frame, *arguments):
        frame.to_csv(reviews, index=False)
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def predict_scores(frame):
        run_command(frame, "predict", model, reviews, "-o", scores)
        return pd.read_csv(scores).score

    flags = [f"--feature={name}" for name in COLUMNS]
    run_command(OLD[:700], "fit", reviews, "--estimator", estimator, *flags, "-o", model)
    run_command(OLD[700:], "update", model, reviews, "-o", model)
    assert_effects_are_recovered(predict_scores)
