import multiprocessing
from concurrent.futures import CancelledError
from threading import Event

import lightgbm
import numpy as np
import pytest

import helpful
from helpful.runtime.threads import get_thread_count, map_threads
from helpful.trees import ensemble


def test_thread_count_follows_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [get_thread_count(n_jobs) for n_jobs in (None, -1, -2, -9, 5)] == [3, 3, 2, 1, 5]


def test_interrupt_cancels_running_tasks():
    started, outcomes = Event(), []

    def run_task(index):
        if index == 0:
            started.wait()
            raise KeyboardInterrupt
        try:
            map_threads(lambda _: started.set() or Event().wait(0.01), range(3000), 1)
        except CancelledError:
            outcomes.append("cancelled")

    with pytest.raises(KeyboardInterrupt):
        map_threads(run_task, range(2), 2)
    assert outcomes == ["cancelled"]


def fit_tree_models():
    X = np.random.default_rng(0).random((2000, 10))
    boosted = helpful.TreeEnsembleRegressor(20, n_extra_trees=2, n_jobs=4, random_state=0)
    reviews = helpful.datasets.make_reviews(200)
    regressor = helpful.HelpfulnessRegressor(4, 2, n_jobs=2, random_state=0)
    scores = regressor.fit(reviews, helpful.helpfulness(reviews)).oof_prediction_
    return np.append(scores, boosted.fit(X, X[:, 0]).predict(X))


def test_forked_child_fits_after_parent_used_openmp(monkeypatch):
    monkeypatch.setattr(ensemble, "_MIN_ROWS_FOR_THREADS", 0)
    lightgbm.LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1).fit(np.eye(50), np.arange(50))
    expected = fit_tree_models()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_tree_models).get(120), expected)
