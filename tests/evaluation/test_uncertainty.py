import numpy as np
import pytest
from scipy import stats

from helpful import evaluation as ev
from helpful.evaluation.resamples import ResampledMetrics, RowGroups, ScoredRows
from helpful.evaluation.uncertainty import expand_confidence


def make_predictions(seed=0, items=30, item_size=8):
    """Return targets, scores and items, with errors that are correlated within items."""
    rng = np.random.default_rng(seed)
    item = np.repeat(np.arange(items), item_size)
    y = rng.integers(10, size=len(item)) / 10
    return y, (y + rng.normal(0, 0.3, items)[item] + rng.normal(0, 0.1, len(y))).round(1), item


def test_t_test_matches_scipy():
    y, score, _ = make_predictions()
    other = np.full(len(y), 0.45)
    expected = stats.ttest_rel((y - score) ** 2, (y - other) ** 2)
    assert ev.paired_t_test(y, score, other) == pytest.approx(tuple(expected))
    assert np.isnan(ev.paired_t_test(y, score, score)).all()


@pytest.mark.parametrize("name", ev.METRICS)
def test_resample_equals_metric_of_repeated_items(name):
    y, score, item = make_predictions()
    rng = np.random.default_rng(1)
    multiplicities, weight = rng.poisson(1, (30, 3)), rng.uniform(0.2, 1, len(y))
    scored_rows = ScoredRows(y, score, weight, RowGroups(item))
    actual = ResampledMetrics(scored_rows, multiplicities.astype(float)).compute_metric(name)
    for value, counts in zip(actual, multiplicities.T, strict=True):
        rows = np.concatenate([np.flatnonzero(item == i) for i in np.repeat(np.arange(30), counts)])
        items = [np.arange(len(rows)) // 8] if name in ("within_item_spearman", "ndcg") else []
        expected = getattr(ev, name)(y[rows], score[rows], *items, sample_weight=weight[rows])
        assert value == pytest.approx(expected)


def test_item_bootstrap_has_nominal_coverage_and_review_bootstrap_undercovers():
    def compute_coverage(by_item):
        is_covered = []
        for seed in range(60):
            y, score, item = make_predictions(seed, items=80, item_size=12)
            options = {"metrics": ["mse"], "n_resamples": 100, "random_state": seed}
            samples = ev.bootstrap(y, {"a": score}, item if by_item else None, **options)
            low, high = ev.interval(samples["a"]["mse"])
            is_covered.append(low < 0.3**2 + 0.1**2 + 0.1**2 / 12 < high)
        return np.mean(is_covered)

    assert compute_coverage(by_item=True) > 0.83
    assert compute_coverage(by_item=False) < 0.7


def test_resamples_are_shared_and_independent_of_thread_count():
    y, score, item = make_predictions(items=300)
    models = {"a": score, "b": score}
    serial, parallel = (ev.bootstrap(y, models, item, n_resamples=120, n_jobs=n) for n in (1, 2))
    for metric in ev.METRICS:
        assert serial["a"][metric].std() > 0
        np.testing.assert_array_equal(serial["a"][metric], parallel["b"][metric])


def test_with_few_items_reviews_are_resampled():
    y, score, item = make_predictions(items=1, item_size=50)
    samples = ev.bootstrap(y, {"a": score}, item, n_resamples=50)["a"]
    low, high = ev.interval(samples["mse"])
    assert low < ev.mse(y, score) < high
    assert np.isnan(ev.interval(samples["ndcg"])).all()


def test_t_test_ignores_float32_rounding():
    y = np.linspace(0.1, 0.9, 50)
    assert np.isnan(ev.paired_t_test(y, y, y.astype(np.float32))).all()


def test_expanded_percentile_interval_of_a_mean_matches_t_interval():
    rng = np.random.default_rng(0)
    values = stats.norm.ppf(np.linspace(0.05, 0.95, 12))
    means = rng.choice(values, (50_000, 12)).mean(axis=1)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert ev.interval(means, expand_confidence(12)) == pytest.approx(tuple(expected), rel=0.03)
