"""A model recognises the reviews that it holds, and no others."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.models.votes import fit_votes, update_votes
from tests.estimators import REGRESSORS, create_test_estimator
from tests.persistence.archives import KEPT_DIRECTORY
from tests.persistence.kept import write

REEXPORTS = {
    "white space": lambda X: X.assign(text=" " + X.text.str.replace(" ", "  ") + "\r\n"),
    "time zone": lambda X: X.assign(time=X.time + pd.Timedelta(hours=1)),
    "dates only": lambda X: X.assign(time=X.time.dt.floor("D")),
    "ids added": lambda X: X.assign(review_id=[f"new-{index}" for index in range(len(X))]),
}
REEXPORTS["all"] = lambda X: X.pipe(REEXPORTS["white space"]).pipe(REEXPORTS["time zone"])


def assert_recognised(model, originals, versions):
    expected, actual = (model.encode_fitted(X).table for X in (originals, versions))
    assert np.isin(expected.key, model.context_.key).all()
    np.testing.assert_array_equal(actual.key, expected.key)
    np.testing.assert_array_equal(actual.fold, expected.fold)
    previous = model.context_
    for _ in range(2):
        np.testing.assert_array_equal(model.partial_fit(versions).context_.key, previous.key)
        np.testing.assert_array_equal(model.context_.y, previous.y)


@pytest.mark.parametrize("case", REEXPORTS)
@pytest.mark.parametrize("name", REGRESSORS)
def test_reexports_are_recognised(get_model, reviews, name, case):
    assert_recognised(get_model(name), reviews, REEXPORTS[case](reviews))


@pytest.mark.parametrize("case", ["white space", "time zone", "ids added"])
@pytest.mark.parametrize("changes", [{"user": None}, {"user": None, "text": "Great!"}])
def test_anonymous_reexports_are_recognised(reviews, changes, case):
    table = reviews.assign(**changes)
    model = helpful.ConsistencyFeatures().fit(table, helpful.helpfulness(table))
    assert_recognised(model, table, REEXPORTS[case](table))


def test_ranking_a_reexport_leaks_no_votes(reviews):
    noise = np.random.default_rng(0).integers(0, 21, len(reviews))
    table = reviews.assign(helpful_votes=noise, total_votes=20)
    model = fit_votes(create_test_estimator("HelpfulnessRegressor"), table)
    for reexport in REEXPORTS.values():
        assert np.corrcoef(helpful.rank_reviews(reexport(table), model).score, noise)[0, 1] < 0.12


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X.assign(text="Edited: " + X.text, rating=6 - X.rating),
        lambda X: X.assign(text="Edited: " + X.text, time=X.time + pd.Timedelta(days=30)),
        lambda X: X.assign(user="[deleted]"),
        lambda X: X.assign(user=None, time=pd.NaT),
        lambda X: X.assign(item=None),
        lambda X: X.drop(columns="review_id"),
    ],
    ids=["edited", "edited later", "renamed", "anonymised", "no item", "no ids"],
)
def test_reviews_with_ids_are_recognised_after_a_change(get_model, numbered_reviews, change):
    assert_recognised(get_model(has_ids=True), numbered_reviews, change(numbered_reviews))


@pytest.mark.parametrize("absent", [[], ["user"], ["item"], ["user", "item"]])
def test_ids_may_restart_in_each_file(absent):
    table = helpful.datasets.make_reviews(400, n_users=5, n_items=3).drop(columns=absent)
    table = table.assign(review_id=np.arange(400) % 100)
    files = [table[start : start + 100] for start in range(0, 400, 100)]
    y = np.arange(400.0).reshape(4, 100)
    model = helpful.ConsistencyFeatures().fit(files[0], y[0])
    for index in (1, 2, 3, 1, 0, 3):
        model.partial_fit(files[index], y[index])
    np.testing.assert_array_equal(np.sort(model.context_.y), y.ravel())


def test_restarting_ids_without_other_evidence_are_refused(reviews):
    table = reviews[["text"]].assign(review_id=np.arange(len(reviews)) % 300)
    model = helpful.ConsistencyFeatures().fit(table[:300])
    with pytest.raises(helpful.InputError, match="review_id"):
        model.partial_fit(table[300:])
    assert model.partial_fit(table[300:303]).n_reviews_ == 300  # A few are edits.


def test_other_reviews_are_not_taken_for_known_ones(get_model, numbered_reviews):
    reposts = numbered_reviews.assign(review_id=numbered_reviews.review_id + 1000)
    assert get_model(has_ids=True).partial_fit(reposts).n_reviews_ == 2 * len(reposts)
    short = numbered_reviews.drop(columns=["user", "review_id"]).assign(text="Great!")
    later = short.assign(time=short.time + pd.Timedelta(minutes=7))
    assert helpful.ConsistencyFeatures().fit(short).partial_fit(later).n_reviews_ == 2 * len(short)


def test_a_copy_of_an_edited_review_joins_its_fold(get_model, numbered_reviews):
    edits = numbered_reviews.assign(text="Edited: " + numbered_reviews.text)
    model = get_model(has_ids=True).partial_fit(edits)
    copies = edits.assign(user="someone", review_id=edits.review_id + 1000)
    np.testing.assert_array_equal(*(model.encode_fitted(X).table.fold for X in (edits, copies)))


def test_recognition_does_not_depend_on_the_other_rows(get_model, numbered_reviews):
    model, rows = get_model(has_ids=True), numbered_reviews[:8]
    edits = rows.assign(text="Edited", time=rows.time + pd.Timedelta(days=9))
    batch = pd.concat([rows, edits, edits.assign(user="someone"), rows.assign(review_id=None)])
    together = model.encode_fitted(batch).table.key
    assert [model.encode_fitted(batch[i : i + 1]).table.key[0] for i in range(32)] == list(together)


def load_format_1(case):
    directory = KEPT_DIRECTORY / "format-1-release-0.1.0-variants"
    reviews = write.select_inputs(pd.read_parquet(directory / "reviews.parquet"), case)
    return helpful.load_model(directory / f"{case}.helpful"), reviews[write.TRAIN_ROWS]


@pytest.mark.parametrize("case", ["white space", "time zone", "ids added", "all"])
@pytest.mark.parametrize("file", ["default-count-side", "trees-paper-count-side"])
def test_format_1_recognises_reexports(file, case):
    model, reviews = load_format_1(file)
    reviews = reviews[reviews.user.notna() & reviews.time.notna() & reviews.item.notna()]
    assert_recognised(model, reviews, REEXPORTS[case](reviews))


@pytest.mark.parametrize("file", ["default-side-ids", "trees-side-ids", "hmm-linear-ids"])
def test_format_1_recognises_ids(file):
    model, reviews = load_format_1(file)
    review_count = model.n_reviews_
    votes = reviews[["review_id"]].dropna()[:5].assign(helpful_votes=1, total_votes=7)
    assert (update_votes(model, votes).context_.y == 1 / 7).sum() >= 5
    assert_recognised(model, reviews[:9], reviews[:9].assign(text="Edited"))
    others = reviews[9:40].assign(user="someone", item="something", text="Another review")
    assert model.partial_fit(others).n_reviews_ == review_count + len(others)
    assert model.remove_reviews(users="someone").n_reviews_ == review_count
