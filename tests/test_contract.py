"""What every estimator on a frame of reviews promises."""

import copy
import pickle
from functools import cache

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.ensemble import StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import helpful
from helpful.corpus.encoding import encode_batches, encode_reviews
from tests import estimators
from tests.estimators import TRANSFORMERS, create_test_estimator

REGRESSORS = [*estimators.REGRESSORS, estimators.PAPER_VARIANT]
TABLE = helpful.datasets.make_reviews(
    460, random_state=0, n_users=40, n_items=15, mean_words=25, voted_share=0.7
).sample(frac=1, random_state=0)
X, NEW = TABLE[:400], TABLE[400:]
Y = helpful.helpfulness(X)
VOTED = Y.notna()
WEIGHT = (X.total_votes / (X.total_votes + 4)).to_numpy()

every = pytest.mark.parametrize("name", REGRESSORS + TRANSFORMERS)
regressors = pytest.mark.parametrize("name", REGRESSORS)
transformers = pytest.mark.parametrize("name", TRANSFORMERS)


@cache
def get_fitted(name):
    return create_test_estimator(name).fit(X, Y)


def copy_fitted(name):
    return copy.deepcopy(get_fitted(name))


def to_dense(values):
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def compute_output(estimator, reviews=NEW):
    return to_dense(
        (estimator.predict if is_regressor(estimator) else estimator.transform)(reviews)
    )


def fit_out_of_fold(name, y):
    if name in REGRESSORS:
        return create_test_estimator(name).fit(X, y).oof_prediction_
    return to_dense(create_test_estimator(name).fit_transform(X, y))


def assert_same(estimator, name):
    np.testing.assert_array_equal(compute_output(estimator), compute_output(get_fitted(name)))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


# No review sees its own votes.


@every
def test_vote_columns_are_never_read(name):
    without_votes = X.drop(columns=["helpful_votes", "total_votes"])
    estimator = create_test_estimator(name).fit(without_votes, Y)
    with_votes = NEW.assign(helpful_votes=99, total_votes=99, funny=7, cool=7, useful=7)
    np.testing.assert_array_equal(
        compute_output(estimator, with_votes), compute_output(get_fitted(name))
    )


@transformers
def test_features_ignore_the_votes_of_their_fold(name):
    own = encode_reviews(X).table.fold == 0
    assert_close(fit_out_of_fold(name, Y.where(~own, 1 - Y))[own], fit_out_of_fold(name, Y)[own])


@regressors
def test_out_of_fold_scores_have_no_skill_on_noise(name):
    noise = np.random.default_rng(0).random(len(X))
    assert np.corrcoef(fit_out_of_fold(name, noise), noise)[0, 1] < 3 / np.sqrt(len(X))


@regressors
def test_out_of_fold_scores_have_skill_and_are_reproducible(name):
    model = get_fitted(name)
    assert np.corrcoef(model.oof_prediction_[VOTED], Y[VOTED])[0, 1] > 0.3
    assert_close(model.predict_out_of_fold(X[::-3]), model.oof_prediction_[::-3])


# `y` may be NaN, and weights count.


@regressors
def test_score_skips_unvoted_rows(name):
    model, y = get_fitted(name), helpful.helpfulness(NEW)
    assert y.isna().any()
    expected = 1 - ((model.predict(NEW) - y) ** 2).mean() / y.var(ddof=0)
    assert model.score(NEW, y) == pytest.approx(expected)


@every
def test_a_row_of_no_weight_is_unvoted(name):
    assert_same(
        create_test_estimator(name).fit(X, Y.fillna(0.123), sample_weight=VOTED * 1.0), name
    )


@regressors
def test_weights_pull_the_predictions(name):
    y = np.random.default_rng(0).integers(0, 2, len(X)) * 0.6 + 0.2
    high, low = (
        create_test_estimator(name).fit(X, y, np.where(y == each, 9.0, 1)) for each in (0.8, 0.2)
    )
    assert high.predict(NEW).mean() > low.predict(NEW).mean() + 0.15


@regressors
def test_counts_are_predicted_as_counts(name):
    model = create_test_estimator(name).fit(X, 20 + X.rating)
    assert model.target_ == "count"
    assert model.predict(NEW).mean() == pytest.approx(20 + NEW.rating.mean(), abs=1)


@regressors
def test_a_target_that_cannot_be_used_is_refused(name):
    for y in (
        None,
        Y - 2,
        Y[:10],
        Y * np.inf,
        *[Y * np.nan] * create_test_estimator(name).requires_votes,
    ):
        with pytest.raises(helpful.InputError):
            create_test_estimator(name).fit(X, y)


# Rows are independent, and the context is a set.


@every
def test_a_row_does_not_depend_on_the_others(name):
    estimator, rows = get_fitted(name), pd.concat([NEW[:20], X[:20]])
    together = compute_output(estimator, rows)
    assert_close(compute_output(estimator, rows[::-1]), together[::-1])
    for index in (0, 7, 30):
        assert_close(
            compute_output(estimator, rows[index : index + 1]), together[index : index + 1]
        )


@every
@pytest.mark.parametrize("y", [None, helpful.helpfulness(NEW)], ids=["unvoted", "voted"])
def test_adding_rows_twice_changes_nothing(name, y):
    estimator = copy_fitted(name).partial_fit(NEW, y)
    once = compute_output(estimator, TABLE)
    assert_close(compute_output(estimator.partial_fit(NEW, y), TABLE), once)
    assert_close(compute_output(estimator.partial_fit(NEW[::2]), TABLE), once)


@every
def test_adding_the_training_rows_changes_nothing(name):
    assert_close(
        compute_output(copy_fitted(name).partial_fit(X[:100]), TABLE),
        compute_output(get_fitted(name), TABLE),
    )


@regressors
def test_new_votes_move_the_model(name):
    low, high = (copy_fitted(name).partial_fit(X, np.full(len(X), each)) for each in (0.1, 0.9))
    assert high.predict(NEW).mean() > low.predict(NEW).mean()


# One seed, one result.


@every
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_threads_and_partitions_change_nothing(name, n_jobs):
    corpus = encode_batches([X[:1], X[1:150], X[150:]] if n_jobs > 1 else [X])
    assert_same(create_test_estimator(name, n_jobs=n_jobs).fit(corpus, Y), name)


@every
def test_a_refit_forgets_the_last_fit(name):
    estimator = create_test_estimator(name).fit(NEW, helpful.helpfulness(NEW))
    compute_output(estimator)
    assert_same(estimator.fit(X, Y), name)


# The scikit-learn contract.


@every
def test_parameters_are_left_as_given(name):
    assert joblib.hash(clone(get_fitted(name))) == joblib.hash(create_test_estimator(name))
    assert set(vars(create_test_estimator(name))) == set(
        create_test_estimator(name).get_params(deep=False)
    )
    with pytest.raises(NotFittedError):
        compute_output(clone(get_fitted(name)))
    tags = sklearn.utils.get_tags(create_test_estimator(name))
    assert tags.input_tags.allow_nan and (tags.estimator_type == "regressor") == (
        name in REGRESSORS
    )


@every
def test_pickles_and_model_files_are_exact(name, tmp_path):
    estimator, path = copy_fitted(name), tmp_path / "model"
    compute_output(estimator)  # Fills its caches.
    assert_same(pickle.loads(pickle.dumps(estimator)), name)
    helpful.save_model(estimator, path)
    loaded = helpful.load_model(path)
    assert_same(loaded, name)
    np.testing.assert_array_equal(
        *(compute_output(each.partial_fit(NEW)) for each in (loaded, estimator))
    )


@every
def test_input_and_state_may_be_read_only(name, tmp_path):
    joblib.dump((X, Y.to_numpy(), WEIGHT, copy_fitted(name)), tmp_path / "dump")
    reviews, y, weight, estimator = joblib.load(tmp_path / "dump", mmap_mode="r")
    assert_same(estimator, name)
    estimator.partial_fit(NEW)
    create_test_estimator(name).fit(reviews, y, weight)
    pd.testing.assert_frame_equal(reviews.copy(), X)


@every
def test_polars_gives_the_same(name):
    reviews = pl.from_pandas(X)
    estimator = create_test_estimator(name).fit(reviews, pl.from_pandas(Y))
    np.testing.assert_array_equal(
        compute_output(estimator, pl.from_pandas(NEW)), compute_output(get_fitted(name))
    )


@pytest.mark.parametrize("name", [*TRANSFORMERS, "HMMLDAHelpfulnessRegressor"])
def test_outputs_are_named(name):
    estimator = create_test_estimator(name, sparse_output=False).set_output(transform="pandas")
    frame = estimator.fit_transform(X, Y)
    assert frame.index.equals(X.index) and frame.columns.is_unique
    assert list(frame.columns) == list(estimator.get_feature_names_out())
    assert estimator.transform(NEW).index.equals(NEW.index)
    assert estimator.set_output(transform="polars").transform(NEW).columns == list(frame.columns)


@every
def test_a_pipeline_routes_weights(name):
    reviews, y, weight = X[VOTED], Y[VOTED], WEIGHT[VOTED]
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [create_test_estimator(name).set_fit_request(sample_weight=True)]
        if name in TRANSFORMERS:
            steps.append(Ridge().set_fit_request(sample_weight=False))
        pipeline = make_pipeline(*steps).fit(reviews, y, sample_weight=weight)
        assert np.isfinite(pipeline.predict(NEW)).all()
    np.testing.assert_array_equal(
        compute_output(pipeline[0]),
        compute_output(create_test_estimator(name).fit(reviews, y, weight)),
    )


def test_a_parallel_search_takes_unvoted_rows():
    grid = {"model": [create_test_estimator(name) for name in REGRESSORS]}
    pipeline = sklearn.pipeline.Pipeline([("model", create_test_estimator(REGRESSORS[0]))])
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
    assert (search.cv_results_["mean_test_score"] > 0).all()


def test_all_can_be_stacked():
    members = [(name, create_test_estimator(name)) for name in REGRESSORS]
    members += [
        (name, make_pipeline(create_test_estimator(name), Ridge())) for name in TRANSFORMERS
    ]
    stack = StackingRegressor(members, cv=2).fit(X[VOTED], Y[VOTED])
    known = helpful.helpfulness(NEW).dropna()
    assert stack.score(NEW.loc[known.index], known) > 0


# Tables as they come.

EDGE_CASES = {
    "empty text": {"text": "", "title": ""},
    "missing text": {"text": None, "title": None},
    "unknown words": {"text": "zqx 日本語 🙂 \0", "title": "qqq"},
    "anonymous": {"user": None},
    "unseen user and item": {"user": "nobody", "item": "nothing"},
    "no rating or date": {"rating": np.nan, "time": pd.NaT},
    "far dates": {"time": pd.Timestamp("2200-01-01"), "rating": 5},
}


def assert_usable(estimator, reviews):
    values = compute_output(estimator, reviews)
    assert len(values) == len(reviews) and np.isfinite(values).all()
    if is_regressor(estimator):
        assert values.shape == (len(reviews),) and ((values >= 0) & (values <= 1)).all()


@every
@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_case_reviews_get_finite_numbers(name, case):
    reviews = NEW.assign(**EDGE_CASES[case])
    assert_usable(get_fitted(name), reviews)
    assert_usable(copy_fitted(name).partial_fit(reviews), reviews)
    assert_usable(create_test_estimator(name).fit(reviews, helpful.helpfulness(NEW)), TABLE)


@every
def test_only_text_is_required(name):
    assert_usable(create_test_estimator(name).fit(X[["text"]], Y), NEW)
    with pytest.raises(helpful.InputError, match=r"user|rating|title"):
        compute_output(get_fitted(name), NEW[["text"]])
    assert_usable(get_fitted(name), NEW.assign(**dict.fromkeys(NEW.columns.drop("text"))))
    with pytest.raises(helpful.InputError, match="text"):
        create_test_estimator(name).fit(X.drop(columns="text"), Y)


@every
def test_tables_of_few_rows_or_none(name):
    assert_usable(get_fitted(name), NEW[:0])
    assert_usable(create_test_estimator(name).fit(X[:3], [0.2, np.nan, np.nan]), NEW)
    with pytest.raises(helpful.InputError, match="no reviews"):
        create_test_estimator(name).fit(X[:0], Y[:0])


@every
def test_anonymous_reviewers_are_not_one_person(name):
    """The anonymous reviews are the best; a shared identity would pass that on to a new one."""
    estimator = create_test_estimator(name).fit(X.assign(user=X.user.where(Y.median() > Y)), Y)
    anonymous, unseen = (NEW[:1].assign(user=user, review_id="new") for user in (None, "nobody"))
    if is_regressor(estimator):
        # Word scores for levels come from a fold of authors, so only the record must be equal.
        records = [estimator.explain(row)["reviewer's record"] for row in (anonymous, unseen)]
        np.testing.assert_allclose(*records, atol=5e-3)
        pooled = create_test_estimator(name).fit(
            X.assign(user=X.user.where(Y.median() > Y, "one")), Y
        )
        pooled_record = pooled.explain(anonymous.assign(user="one"))["reviewer's record"]
        assert pooled_record.item() > records[0].item() + 0.02
    else:
        assert_close(compute_output(estimator, anonymous), compute_output(estimator, unseen))
