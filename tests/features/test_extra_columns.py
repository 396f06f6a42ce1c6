import numpy as np
import pandas as pd
import polars as pl
import pytest

from helpful import InputError
from helpful.corpus.encoding import encode_batches, encode_reviews
from helpful.features.extra_columns import ExtraColumns

ROW_COUNT = 300
RNG = np.random.default_rng(0)
Y = RNG.random(ROW_COUNT)
FLAG = RNG.random(ROW_COUNT) < 0.3
DATES = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(ROW_COUNT), "D"))


def build_frame(values):
    return pd.DataFrame({"text": [f"review {index}" for index in range(len(values))], "x": values})


def fit_columns(values, y=Y):
    corpus = encode_reviews(build_frame(values), 1, ["x"]).with_target(y)
    return ExtraColumns.fit(corpus, ["x"]), corpus


def compute_features(columns, values):
    return pd.DataFrame(columns.compute_features(encode_reviews(build_frame(values), 1, ["x"]), 0))


BOOLEAN_FORMS = {
    "bool": FLAG,
    "nullable": pd.array(FLAG, "boolean"),
    "int": FLAG.astype(int),
    "float": FLAG.astype(float),
    "digits": np.where(FLAG, "1", "0"),
    "true": np.where(FLAG, "TRUE", "false"),
    "yes": np.where(FLAG, " yes", "No"),
    "initial": np.where(FLAG, "Y", "N"),
}


@pytest.mark.parametrize("fitted_form", BOOLEAN_FORMS)
def test_boolean_has_one_encoding_in_every_dtype(fitted_form):
    columns, _ = fit_columns(BOOLEAN_FORMS[fitted_form])
    for values in BOOLEAN_FORMS.values():
        np.testing.assert_array_equal(compute_features(columns, values), FLAG[:, None])


def test_batches_may_differ_in_dtype():
    frame = build_frame(FLAG)
    batches = [frame[:100], frame[100:200].astype({"x": float}), frame[200:].astype({"x": "str"})]
    corpus = encode_batches([*batches[:2], pl.from_pandas(batches[2])], 1, ["x"])
    features = ExtraColumns.fit(corpus, ["x"]).compute_features(corpus, 0)
    np.testing.assert_array_equal(features["feature__x"], FLAG)


def test_number_is_its_quantile_and_is_bounded():
    values = RNG.lognormal(0, 3, ROW_COUNT)
    columns, _ = fit_columns(values)
    for form in (values, values.astype(str)):
        actual = compute_features(columns, form)["feature__x"]
        np.testing.assert_allclose(actual, pd.Series(values).rank(pct=True), atol=0.01)
    actual = compute_features(columns, [-1e200, 1e200, np.inf, np.nan])["feature__x"]
    np.testing.assert_allclose(actual, [0, 1, 0.5, 0.5], atol=0.01)


def test_missing_number_gets_an_indicator():
    values = np.where(FLAG, np.nan, Y)
    features = compute_features(fit_columns(values)[0], values)
    np.testing.assert_array_equal(features["feature__x:missing"], FLAG)
    assert np.isfinite(features).all(axis=None)


def test_date_has_one_encoding_in_every_dtype():
    forms = DATES, DATES.dt.date, DATES.dt.tz_localize("UTC"), DATES.dt.strftime("%Y-%m-%dT%H:%MZ")
    for fitted_form in forms:
        columns, _ = fit_columns(fitted_form)
        for form in forms:
            actual = compute_features(columns, form)["feature__x"]
            np.testing.assert_allclose(actual, DATES.rank(pct=True), atol=0.01)


def test_category_with_missing_and_unseen_labels():
    columns, _ = fit_columns(np.resize(["Linux", "mac", None], ROW_COUNT))
    features = compute_features(columns, ["linux ", "mac", "", None, "amiga"])
    assert features.to_dict("list") == {
        "feature__x:missing": [0, 0, 1, 1, 0],
        "feature__x=linux": [1, 0, 0, 0, 0],
        "feature__x=mac": [0, 1, 0, 0, 0],
    }


def test_categorical_integers_match_later_floats():
    columns, _ = fit_columns(pd.Categorical(np.resize([7, 20, 300], ROW_COUNT)))
    np.testing.assert_array_equal(compute_features(columns, [20.0, 300.0, 7.0]), np.eye(3))


def test_category_mean_excludes_the_own_fold():
    labels = np.char.add("c", RNG.integers(40, size=ROW_COUNT).astype(str))
    columns, corpus = fit_columns(labels)
    fold = corpus.table.fold
    actual = columns.compute_features(corpus, corpus.table.fold_mask)["feature__x:helpfulness"]
    for index in range(20):
        others = fold != fold[index]
        centred = (Y - Y[others].mean())[others & (labels == labels[index])]
        assert actual[index] == pytest.approx(centred.sum() / (len(centred) + 3), abs=1e-6)
    assert not compute_features(columns, ["unseen"]).to_numpy().any()


def test_unique_labels_give_no_feature():
    assert fit_columns([f"order-{index}" for index in range(ROW_COUNT)])[0].names == []


@pytest.mark.parametrize("value", [None, 3.0, "same"])
def test_constant_column_gives_finite_features(value):
    columns, _ = fit_columns([value] * ROW_COUNT)
    columns.validate_state()
    columns.columns[0].validate_state()
    assert np.isfinite(compute_features(columns, [None, 5.0])).all(axis=None)
    assert compute_features(columns, []).empty


def test_column_of_another_kind_is_refused():
    with pytest.raises(InputError, match=r"'x' must hold numbers or booleans.*got 'red'"):
        compute_features(fit_columns(Y)[0], ["red"] * 50)
    with pytest.raises(InputError, match="'x' must hold dates"):
        compute_features(fit_columns(DATES)[0], Y)
    with pytest.raises(InputError, match="got lists or records"):
        fit_columns([{"a": 1}] * ROW_COUNT)
