import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import entropy
from sklearn.feature_extraction.text import CountVectorizer

import helpful
from helpful import explain
from helpful.corpus.encoding import encode_reviews
from helpful.datasets import phrases
from helpful.evaluation import decile_lift
from helpful.explain import latent, votes
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator


def test_paper_variant_divergences_match_scipy(reviews):
    model = fit_votes(
        create_test_estimator("HMMLDAHelpfulnessRegressor", variant="paper"), reviews[:500]
    )
    theta, phi = model.latent_.theta, model.latent_.phi.astype(float)
    facets, language = (explain.level_divergence(model, of) for of in ("facets", "language"))
    for i, j in np.ndindex(3, 3):
        assert facets.iloc[i, j] == pytest.approx(entropy(theta[i], theta[j]), abs=1e-9)
        assert language.iloc[i, j] == pytest.approx(entropy(phi[i], phi[j]).mean(), abs=1e-5)


def test_language_divergence_matches_empirical_word_counts(model, reviews):
    occurrences = CountVectorizer(vocabulary=model.latent_.vocabulary.words).transform(reviews.text)
    by_level = np.eye(3)[model.predict_levels(reviews)].T @ occurrences + 1
    expected = [[entropy(first, second) for second in by_level] for first in by_level]
    np.testing.assert_allclose(explain.level_divergence(model), expected, rtol=0.25)


def test_level_words_correlate_with_planted_level_and_helpfulness(model, reviews):
    words = explain.level_words(model, reviews, n_words=8)
    for group, sign in (latent.EXPERTS, 1), (latent.AMATEURS, -1):
        group_words = words.word[words.group == group]
        word_masks = [reviews.text.str.contains(rf"\b{word}\b", case=False) for word in group_words]
        truth = reviews[["true_level", "true_helpfulness"]]
        differences = sign * pd.DataFrame(
            [truth[occurrences].mean() - truth.mean() for occurrences in word_masks]
        )
        assert (
            len(group_words) == 8
            and (differences.true_helpfulness > 0).all()
            and differences.true_level.mean() > 0.2
        )


def test_delivery_facet_has_lowest_effect(model, reviews):
    facets = explain.facet_effects(model, reviews)
    delivery = " ".join(phrases.FACETS["delivery"]).replace("|", " ").split()
    assert len(set(facets.words[facets.effect.idxmin()].split(", ")) & set(delivery)) > 3
    assert facets.reviews.sum() == pytest.approx(1)
    assert (facets.reviews * facets.effect).sum() == pytest.approx(0, abs=1e-9)


def test_level_path_is_sorted_by_time(model, reviews):
    user_reviews = reviews[reviews.user == "user-0"]
    path = explain.level_path(model, reviews[::-1], user="user-0")
    assert path.time.tolist() == user_reviews.time.tolist()
    assert path.level.tolist() == sorted(path.level) == model.predict_levels(user_reviews).tolist()
    np.testing.assert_array_equal(path.helpfulness, helpful.helpfulness(user_reviews))


def test_level_path_defaults_to_user_with_widest_level_range(model, reviews, monkeypatch):
    user_reviews = reviews[reviews.user == reviews.user.value_counts().index[5]]
    late_keys = encode_reviews(user_reviews[3:]).table.key
    monkeypatch.setattr(
        latent, "_predict_levels", lambda _, corpus: 2 * np.isin(corpus.table.key, late_keys)
    )
    assert explain.level_path(model, reviews).time.tolist() == user_reviews.time.tolist()


def test_lift_and_calibration_use_out_of_fold_scores(model, reviews):
    y, scores = helpful.helpfulness(reviews), model.oof_prediction_
    lift, calibrated = explain.lift_by_decile(model, reviews), explain.calibration(model, reviews)
    assert lift.lift[1] == pytest.approx(decile_lift(y, scores), abs=0.01)
    assert np.average(calibrated.predicted, weights=calibrated.reviews) == pytest.approx(
        scores[y.notna()].mean()
    )
    assert (calibrated.predicted - calibrated.observed).abs().max() < 0.15
    without_votes = reviews.drop(columns=["helpful_votes", "total_votes"])
    pd.testing.assert_frame_equal(explain.lift_by_decile(model, without_votes, y), lift)


def test_tied_scores_have_unit_lift_and_counts_are_calibrated_on_log_scale():
    assert votes.compute_lift(np.arange(50), np.ones(50)).lift.tolist() == [1]
    assert votes.compute_calibration([0, 8], [2, 2], log=True).observed.item() == pytest.approx(2)


def test_votes_are_counted_by_number_and_by_age(model, reviews):
    histogram = explain.vote_distribution(model, reviews)
    bin_reviews = reviews[reviews.helpful_votes.between(3, 4)]
    assert histogram.loc["3–4"].tolist() == [len(bin_reviews), len(bin_reviews)]
    assert histogram.learned_from.sum() == (reviews.total_votes > 0).sum()
    assert histogram.reviews.sum() == len(reviews)
    youngest, newest = explain.votes_by_age(model, reviews).iloc[0], reviews[-150:]
    assert youngest["mean"] == pytest.approx(newest.helpful_votes.mean())
    age = (newest.time.max() - newest.time).mean() / pd.Timedelta(days=1)
    assert youngest.age == pytest.approx(age)


def test_importances_are_normalised_and_descending(model, reviews):
    shares = explain.feature_importances(model, reviews).importance
    assert shares.sum() == pytest.approx(1) and shares.is_monotonic_decreasing
    groups = explain.reason_importances(model, reviews).importance
    expected = model.explain(reviews, out_of_fold=True)[groups.index].abs().mean()
    np.testing.assert_allclose(groups, expected)


@pytest.mark.parametrize("name", [name for name in explain.__all__ if name.endswith("Display")])
def test_every_display_draws_on_given_axes(model, reviews, name):
    data = () if name in ("LogLikelihoodDisplay", "LevelDivergenceDisplay") else (reviews[:400],)
    ax = Figure().subplots()
    display = getattr(explain, name).from_estimator(model, *data, ax=ax)
    assert display.ax_ is ax and display.figure_ is ax.figure
    assert len(display.frame) and ax.has_data() and ax.get_xlabel()


def test_level_path_display_draws_bounded_points_with_every_level():
    time = pd.date_range("2020", periods=200_000, freq="min")
    frame = pd.DataFrame({"time": time, "level": np.repeat([0, 1, 2], [100_001, 1, 99_998])})
    (line,) = explain.LevelPathDisplay(frame).plot(Figure().subplots()).ax_.lines
    assert len(line.get_ydata()) < 210 and set(line.get_ydata()) == {0, 1, 2}


def test_display_creates_figure_without_axes(model):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    display = explain.LogLikelihoodDisplay.from_estimator(model)
    np.testing.assert_array_equal(display.ax_.lines[0].get_ydata(), model.latent_.log_likelihoods)
    plt.close(display.figure_)


def test_missing_input_raises_specific_error(get_fitted_model, reviews):
    model = get_fitted_model("HelpfulnessRegressor")
    unvoted = reviews.drop(columns=["helpful_votes", "total_votes"])
    for call, message in [
        (lambda: explain.log_likelihood(get_fitted_model("FeatureTreesRegressor")), "no facets"),
        (lambda: explain.level_path(model, reviews, user="nobody"), "no review by 'nobody'"),
        (lambda: explain.level_path(model, reviews.assign(user=None)), "has a user"),
        (lambda: explain.calibration(model, unvoted), "enough votes"),
        (lambda: explain.vote_distribution(model, unvoted), "helpful_votes"),
        (lambda: explain.votes_by_age(model, reviews.assign(time=None)), "need dates"),
    ]:
        with pytest.raises(helpful.InputError, match=message):
            call()
