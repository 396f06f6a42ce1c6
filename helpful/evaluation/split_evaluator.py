"""Fit models on the training side of a split, and predict the test side."""

from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from threadpoolctl import threadpool_limits
lazy import narwhals as nw

from helpful.corpus.leakage import find_vote_columns
from helpful.corpus.votes import VotedCorpus
from helpful.errors import InputError
from helpful.evaluation.baselines import FeatureBaseline
from helpful.evaluation.catalog import create_model, is_external_estimator
from helpful.evaluation.orders import Order, convert_scores
from helpful.evaluation.result import ModelPredictions
from helpful.evaluation.splits import MIN_VOTED_ROWS, Split, clear_profile_leaks, require_votes
from helpful.models.base import ReviewRegressor
from helpful.models.voted_rows import accepts_unvoted_rows, build_weight_params
from helpful.runtime.progress import listen_to_progress
from helpful.runtime.threads import get_thread_count, map_in_pool, raise_if_cancelled

# Above this many training rows, models are fitted one at a time, each on every core.
_MAX_CONCURRENT_FIT_ROWS = 250_000


class SplitEvaluator:
    """One split of a table. No estimator receives a test review's votes.

    Attributes
    ----------
    y : ndarray
        The target; NaN for rows that are only context.
    weight : ndarray or None
        Each row's weight, or None for counts and for an unweighted evaluation.
    is_scored : ndarray
        The mask of the voted test rows.
    target : {"ratio", "count"}
    """

    def __init__(
        self, frame: Any, voted: VotedCorpus, split: Split, context: bool, weighted: bool
    ) -> None:
        votes = require_votes(voted.votes)
        corpus, self._profile_leaks = clear_profile_leaks(voted)
        y = split.compute_target(votes)
        masks = split.compute_masks(corpus.with_target(y).table, votes.total, MIN_VOTED_ROWS)
        self.y = np.where(masks.context_only, np.nan, y)
        self.weight = votes.compute_target()[1] if weighted and votes.kind == "ratio" else None
        self.is_scored = masks.test & ~np.isnan(self.y)
        self._train_y = np.where(masks.train, self.y, np.nan)
        if votes.total is None and not (self._train_y > 0).any():
            raise InputError(
                f"none of the {masks.train.sum():,} training reviews has a helpful vote"
            )
        self._frame, self._corpus, self._masks, self.target = frame, corpus, masks, votes.kind
        self._train_corpus = corpus.select(masks.train)
        self._scored_corpus = corpus.select(self.is_scored)
        self._test_context = corpus.select(masks.test) if context else None

    def count_rows(self) -> dict[str, int]:
        items = self._scored_corpus.table.item
        return {
            "reviews": len(self.y),
            "train": len(self._train_corpus),
            "train_voted": int((~np.isnan(self._train_y)).sum()),
            "test": int(self._masks.test.sum()),
            "test_voted": len(items),
            "test_items": len(np.unique(items[items != 0])),
        }

    def run_models(
        self, models: Mapping[str, Any], n_jobs: int | None, **model_params: Any
    ) -> Iterator[tuple[str, ModelPredictions]]:
        """Yield each model's predictions. On a small table, named models run concurrently."""

        def run_model(name: str, thread_count: int | None) -> tuple[str, ModelPredictions]:
            model = models[name]
            if isinstance(model, str):
                model = create_model(model, n_jobs=thread_count, **model_params)
            # Each progress report becomes a cancellation point, and is not displayed.
            with listen_to_progress(raise_if_cancelled):
                return name, self._fit_and_predict(name, model)

        def run_single_threaded(name: str) -> tuple[str, ModelPredictions]:
            with threadpool_limits(1, "openmp"):
                return run_model(name, 1)

        named = [name for name, model in models.items() if isinstance(model, str)]
        threaded_count = sum(hasattr(create_model(models[name]), "n_jobs") for name in named)
        concurrent = []
        if threaded_count > 2 and len(self._train_corpus) <= _MAX_CONCURRENT_FIT_ROWS:
            concurrent = named
            # OpenMP's limit is per thread. That of BLAS is global, so it encloses all the fits.
            with threadpool_limits(1, "blas"):
                yield from map_in_pool(run_single_threaded, named, get_thread_count(n_jobs))
        yield from (run_model(name, n_jobs) for name in models if name not in concurrent)

    def _fit_and_predict(self, name: str, model: Any) -> ModelPredictions:
        """Fit a clone of `model`, and return its scores for the voted test rows."""
        if not hasattr(model, "fit"):
            scores = convert_scores(name, model, len(self.y))
            return ModelPredictions(scores[self.is_scored], True, 0.0, 0.0)
        model = clone(model)
        rows, test_context = self._masks.train, self._test_context
        X_train, X_test = self._train_corpus, self._scored_corpus
        if is_external_estimator(model):
            rows, test_context = (
                rows if accepts_unvoted_rows(model) else ~np.isnan(self._train_y),
                None,
            )
            X_train, X_test = self._select_frame_rows(rows, self.is_scored)
        elif test_context is not None and isinstance(model, FeatureBaseline):
            # Adding the test rows after the fit would shift its review-count features.
            rows, test_context = rows | self._masks.test, None
            X_train = self._corpus.select(rows)
        fit_params = build_weight_params(model, None if self.weight is None else self.weight[rows])
        if isinstance(model, ReviewRegressor):
            model.set_params(target=self.target)
            model.cross_fit = False  # No training row is scored.

        start_time = perf_counter()
        with config_context(enable_metadata_routing=False):
            model.fit(X_train, self._train_y[rows], **fit_params)
        fit_end_time = perf_counter()
        if test_context is not None:
            model.partial_fit(test_context)
        scores = np.asarray(model.predict(X_test), float).ravel()
        if not np.isfinite(scores).all():
            raise InputError(f"{name} predicted NaN or infinity")
        seconds = fit_end_time - start_time, perf_counter() - fit_end_time
        return ModelPredictions(scores, isinstance(model, Order), *seconds)

    def _select_frame_rows(self, *masks: np.ndarray) -> list[Any]:
        """Return the frame's rows in each mask, without any column that reveals their votes."""
        frame = nw.from_native(self._frame, eager_only=True).drop(find_vote_columns(self._frame))
        if leaks := [name for name in self._profile_leaks if name in frame.columns]:
            frame = frame.with_columns(**dict.fromkeys(leaks, nw.lit(np.nan)))
        return [frame[np.flatnonzero(mask)].to_native() for mask in masks]
