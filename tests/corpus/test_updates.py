"""Votes that are replaced, withdrawn or left blank, and reviews that are removed."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.models.votes import fit_votes, update_votes
from helpful.text import hash_strings
from tests.estimators import REGRESSORS, create_test_estimator

VOTE_COLUMNS = ["helpful_votes", "total_votes"]


def update_as_in_the_readme(model, table):
    return model.partial_fit(table, helpful.helpfulness(table), helpful.compute_vote_weights(table))


@pytest.mark.parametrize("update", [update_votes, update_as_in_the_readme])
@pytest.mark.parametrize("name", REGRESSORS)
def test_only_a_stated_zero_withdraws_votes(get_model, reviews, name, update):
    model, zeros = get_model(name), reviews.assign(helpful_votes=0, total_votes=0)
    expected = model.context_.y
    blanks = reviews.assign(helpful_votes=np.nan, total_votes=np.nan)
    for table in blanks, zeros.assign(votes_imputed=True):
        np.testing.assert_array_equal(update(model, table).context_.y, expected)
    assert not update(model, pd.concat([zeros, blanks])).context_.voted.any()
    assert np.isfinite(model.predict_out_of_fold(reviews[:9])).all()


@pytest.mark.parametrize("name", ["HMMLDAHelpfulnessRegressor", "ContextFeatures"])
def test_an_imputed_count_is_stored_for_a_new_review_only(reviews, name):
    table = reviews[:200].drop(columns="total_votes")
    model = create_test_estimator(name).fit(table[:150], helpful.helpfulness(table[:150]))
    expected = model.context_.y.sum()
    update_as_in_the_readme(model, table.assign(helpful_votes=0, votes_imputed=True))
    assert model.context_.y.sum() == pytest.approx(expected) and model.context_.voted.all()
    assert update_as_in_the_readme(model, table.assign(helpful_votes=0)).context_.y.sum() == 0


def test_an_update_keeps_the_fitted_min_votes(reviews):
    model = fit_votes(
        create_test_estimator("HMMLDAHelpfulnessRegressor"), reviews[:300], min_votes=5
    )
    assert update_votes(model, reviews).context_.voted.sum() == (reviews.total_votes >= 5).sum()
    reduced = reviews.assign(helpful_votes=1, total_votes=2)
    assert not update_votes(model, reduced).context_.voted.any()


def test_as_of_expires_when_later_reviews_arrive(reviews):
    model = fit_votes(
        create_test_estimator("HMMLDAHelpfulnessRegressor", as_of=reviews.time[310]), reviews[:300]
    )
    assert update_votes(model, reviews[:305]).as_of == reviews.time[310]
    assert update_votes(model, reviews[:400]).as_of is None
    assert update_votes(model, reviews, as_of="2020-01-01").as_of == "2020-01-01"


@pytest.mark.parametrize("name", REGRESSORS)
def test_ids_and_votes_update_as_whole_rows_do(get_model, numbered_reviews, name):
    table = numbered_reviews[::2].assign(helpful_votes=1, total_votes=lambda X: X.review_id % 6)
    table.loc[table.total_votes == 0, "helpful_votes"] = 0
    expected = update_votes(get_model(name, True), table)
    votes = table[["review_id", *VOTE_COLUMNS]]
    for update in votes, pd.concat([table[:0], votes]):
        actual = update_votes(get_model(name, True), update)
        np.testing.assert_array_equal(actual.context_.y, expected.context_.y)
        np.testing.assert_array_equal(actual.predict(table), expected.predict(table))


def test_an_id_that_items_share_needs_its_item(reviews):
    table = reviews.assign(review_id=reviews.groupby("item").cumcount())
    model = helpful.ConsistencyFeatures().fit(table)
    for call in (
        lambda: model.partial_fit(table[["review_id"]], np.ones(len(table))),
        lambda: model.remove_reviews(review_ids=[0]),
    ):
        with pytest.raises(helpful.InputError, match="give its item"):
            call()
    model.partial_fit(table[["review_id", "item"]], table.rating)
    np.testing.assert_array_equal(model.context_.y, model.context_.rating)
    assert model.remove_reviews(review_ids=[(table.item[0], 0)]).n_reviews_ == len(table) - 1


def test_votes_on_an_unknown_id_are_skipped(get_model):
    model = get_model(has_ids=True)
    votes = pd.DataFrame({"review_id": [3, 9999], "helpful_votes": 1, "total_votes": 997})
    with pytest.warns(helpful.InputWarning, match="1 of 2 rows"):
        update_votes(model, votes)
    assert model.n_reviews_ == 600 and (model.context_.y == 1 / 997).sum() == 1
    with pytest.raises(helpful.InputError, match="'text'"):
        model.predict(votes)
    with pytest.raises(helpful.InputError, match="review_id of any"):
        update_votes(get_model(has_ids=False), votes)


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_removed_user_leaves_no_hash_in_the_file(numbered_reviews, name, tmp_path):
    table = numbered_reviews[:300].assign(user__fans=lambda X: X.user.str.len())
    model, user = fit_votes(create_test_estimator(name), table), table.user.mode()[0]
    rows = model.encode_fitted(table[table.user == user]).table
    hashes = np.concatenate(
        [rows.user, rows.key, rows.duplicate_key, rows.review_id, rows.text_hash]
    )

    def count_saved_hashes():
        helpful.save_model(model, tmp_path / "model")
        with zipfile.ZipFile(tmp_path / "model") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        return sum(value.tobytes() in content for value in hashes)

    assert count_saved_hashes() == len(hashes)
    model.predict(table)  # Fills its caches.
    assert model.remove_reviews(users=[user]).n_reviews_ == len(table) - len(rows)
    assert count_saved_hashes() == 0 and not hasattr(model, "oof_prediction_")
    loaded = helpful.load_model(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(table), loaded.predict(table))


def test_removal_reports_what_it_cannot_do(get_model, reviews):
    model = get_model()
    with pytest.warns(helpful.InputWarning, match="user 'nobody'"):
        model.remove_reviews(users="nobody")
    for arguments in ({"items": reviews.item}, {"users": [None]}):
        with pytest.raises(helpful.InputError):
            model.remove_reviews(**arguments)
    assert model.n_reviews_ == len(reviews)


@pytest.mark.filterwarnings("ignore:the model holds no review")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", REGRESSORS)
def test_random_operations_match_a_dictionary(get_model, numbered_reviews, name, seed, tmp_path):
    random, model = np.random.default_rng(seed), get_model(name, True)
    expected = {row["review_id"]: row for row in numbered_reviews.to_dict("records")}
    new_reviews = helpful.datasets.make_reviews(200, random_state=seed + 1, mean_words=20)
    new_rows = iter(new_reviews.assign(review_id=range(1000, 1200)).to_dict("records"))
    operations = ["add", "edit", "vote", "withdraw", "blank", "user", "item", "review_id", "save"]
    for operation in random.permutation(operations * 3):
        rows = [expected[key] for key in random.choice(list(expected), 5, replace=False)]
        if operation == "save":
            helpful.save_model(model, tmp_path / "model")
            model = helpful.load_model(tmp_path / "model")
        elif operation in ("user", "item", "review_id"):
            value = rows[0][operation]
            model.remove_reviews(**{f"{operation}s": [value]})
            expected = {key: row for key, row in expected.items() if row[operation] != value}
        else:
            if operation == "add":
                rows += [next(new_rows) for _ in range(8)]
            changes = {
                "edit": {"text": f"Changed {random.random()}", "rating": random.integers(1, 6)},
                "vote": {"helpful_votes": random.integers(9), "total_votes": 9},
                "withdraw": {"helpful_votes": 0, "total_votes": 0},
            }.get(operation, {})
            expected |= {row["review_id"]: row | changes for row in rows}
            update = pd.DataFrame(rows).assign(**changes)
            if operation in ("edit", "blank"):
                update[VOTE_COLUMNS] = np.nan
            if operation in ("vote", "withdraw", "blank") and random.random() < 0.5:
                update = update[["review_id", *VOTE_COLUMNS]]
            update_votes(model, update)
        assert_context_equals(model.context_, pd.DataFrame(expected.values()))


def assert_context_equals(context, table):
    ids = hash_strings(table.review_id.astype(str))
    table, context = table.iloc[np.argsort(ids)], context.take(np.argsort(context.review_id))
    np.testing.assert_array_equal(context.review_id, np.sort(ids))
    np.testing.assert_array_equal(context.user, hash_strings(table.user))
    np.testing.assert_array_equal(context.item, hash_strings(table.item))
    np.testing.assert_array_equal(context.rating, table.rating)
    np.testing.assert_array_equal(context.y, table.helpful_votes / table.total_votes)
    np.testing.assert_allclose(context.weight, table.total_votes / (table.total_votes + 4), 1e-6)
