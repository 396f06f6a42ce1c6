from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import lightgbm
import numpy as np

from helpful.trees.boosting import fit_boosted_trees

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + RNG.normal(size=600)
WEIGHT = RNG.random(600) + 0.5


def test_early_stopping_returns_the_best_iteration_of_lightgbm():
    is_validation = np.arange(len(Y)) % 4 == 0
    result = fit_boosted_trees(
        X, Y, WEIGHT, 500, thread_count=1, validation_mask=is_validation, learning_rate=0.2
    )
    dataset = lightgbm.Dataset(X, Y, weight=WEIGHT, params={"verbose": -1})
    train, validation = (
        dataset.subset(np.flatnonzero(mask).tolist()) for mask in (~is_validation, is_validation)
    )
    parameters = {"learning_rate": 0.2, "verbose": -1, "num_threads": 1, "early_stopping": 20}
    reference = lightgbm.train(parameters, train, 500, [validation])
    assert 1 < result.tree_count == reference.best_iteration < 100
    expected = reference.predict(X, num_threads=1)
    np.testing.assert_allclose(result.forest.predict(X), expected, atol=1e-5)


def test_concurrent_boosters_share_one_thread_count():
    def get_used_thread_count(requested_count, barrier):
        used_counts = []

        def record_thread_count(state):
            used_counts.append(state.params["num_threads"])
            barrier.wait(timeout=60)

        fit_boosted_trees(
            X, Y, WEIGHT, 1, thread_count=requested_count, callbacks=[record_thread_count]
        )
        return used_counts[0]

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(get_used_thread_count, [1, 2], [Barrier(2)] * 2))) == 1
    assert [get_used_thread_count(count, Barrier(1)) for count in (1, 2)] == [1, 2]
