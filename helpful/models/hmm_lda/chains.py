"""Authors' histories as Markov chains in which the level stays or rises by one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from helpful.corpus.table import Table, fill_missing_dates
from helpful.features.aggregates import find_run_boundaries
from helpful.features.consistency import MIN_USER_REVIEWS
from helpful.models.hmm_lda._chains import decode_chains
from helpful.persistence.validation import check_array

MAX_LEVELS = 20


def get_authors(table: Table) -> np.ndarray:
    """Return each review's user hash. An anonymous review, with its copies, is its own author."""
    return np.where(table.user != 0, table.user, table.duplicate_key)


class ChainPriors(NamedTuple):
    """The priors of some chains. Authors with the same review count form one group."""

    groups: np.ndarray  # int64, shape (n_chains,).
    log_transitions: np.ndarray  # Shape (n_groups, n_levels, 2): to stay and to rise.
    bias_rows: np.ndarray  # uint8, shape (n_groups,): 0 for background users, else 1.
    n_initial_levels: int


@dataclass(frozen=True)
class Transitions:
    """The transition counts of all authors, and the constants of an author's activity rate."""

    counts: np.ndarray  # Shape (n_levels, 2): the stays and the rises from each level.
    mean_reviews: float  # Per author.
    background_reviews: float  # The total of all authors with under MIN_USER_REVIEWS reviews.
    max_transition_penalty: float | None  # The most by which a rise scores below a stay.
    n_initial_levels: int  # A chain starts at one of this many lowest levels.

    def compute_log_probabilities(self, review_counts: np.ndarray) -> np.ndarray:
        """Return equation 5.6 for authors with `review_counts`: shape (n_authors, n_levels, 2)."""
        is_background = review_counts < MIN_USER_REVIEWS
        review_counts = np.where(is_background, self.background_reviews, review_counts)
        activity = (review_counts / (review_counts + self.mean_reviews))[:, None, None]
        is_stay = np.array([1, 0])
        totals = self.counts.sum(axis=1, keepdims=True) + is_stay + len(self.counts) * activity
        log_probabilities = np.log((self.counts + is_stay + activity) / totals)
        if self.max_transition_penalty is not None:
            stay, rise = np.moveaxis(log_probabilities, 2, 0)
            np.maximum(rise, stay - self.max_transition_penalty, out=rise)
        return log_probabilities

    def build_priors(self, review_counts: np.ndarray) -> ChainPriors:
        """Return the priors of the chains whose authors have `review_counts`."""
        is_present = np.bincount(review_counts) > 0
        distinct_counts = np.flatnonzero(is_present)
        return ChainPriors(
            groups=(np.cumsum(is_present) - 1)[review_counts],
            log_transitions=self.compute_log_probabilities(distinct_counts),
            bias_rows=(distinct_counts >= MIN_USER_REVIEWS).astype(np.uint8),
            n_initial_levels=self.n_initial_levels,
        )

    def validate_state(self) -> None:
        n_levels = len(check_array("counts", self.counts, np.integer, (None, 2), low=0))
        check_scalar(n_levels, "len(counts)", int, min_val=1, max_val=MAX_LEVELS)
        check_scalar(self.n_initial_levels, "n_initial_levels", int, min_val=1, max_val=n_levels)
        for name in ("mean_reviews", "background_reviews"):
            check_array(name, np.array(getattr(self, name)), np.float64, (), low=1)
        if (penalty := self.max_transition_penalty) is not None:
            check_array("max_transition_penalty", np.array(penalty), np.float64, (), low=0)


class Chains:
    """Reviews sorted by author and date. An author's reviews of one date are one step.

    A step has one level, so no level depends on the order of reviews with equal dates.
    """

    def __init__(self, authors: np.ndarray, dates: np.ndarray) -> None:
        self.dates = dates
        self.offsets = find_run_boundaries(authors)
        self.lengths = np.diff(self.offsets)
        self._transition_rows = np.flatnonzero(
            (authors[1:] == authors[:-1]) & (dates[1:] != dates[:-1])
        )

    def decode(
        self,
        scores: np.ndarray,
        priors: ChainPriors,
        level_biases: np.ndarray | None = None,
        *,
        greedy: bool = False,
    ) -> np.ndarray:
        """Return each review's level on the Viterbi path, for `scores` by review and level.

        With `greedy`, each step takes the better of staying and rising, as in equation 5.8.
        """
        if level_biases is None:
            level_biases = np.zeros((2, scores.shape[1]))
        scores = np.ascontiguousarray(scores, float)
        return decode_chains(scores, self.dates, self.offsets, priors, level_biases, greedy)

    def compute_max_marginals(
        self, scores: np.ndarray, priors: ChainPriors, level_biases: np.ndarray
    ) -> np.ndarray:
        """Return the score of the best path through each review and level, for float64 `scores`."""
        max_marginals = np.empty(scores.shape)
        decode_chains(scores, self.dates, self.offsets, priors, level_biases, False, max_marginals)
        return max_marginals

    def count_transitions(self, levels: np.ndarray, n_levels: int) -> np.ndarray:
        """Return the number of stays and of rises from each level: shape (n_levels, 2)."""
        before, after = levels[self._transition_rows], levels[self._transition_rows + 1]
        return np.bincount(2 * before + (after > before), minlength=2 * n_levels).reshape(-1, 2)


class Histories:
    """An index of a table by author and date.

    The rows of `authors[i]` are `order[offsets[i]:offsets[i + 1]]`; `positions` inverts `order`.
    """

    def __init__(self, table: Table) -> None:
        authors = get_authors(table)
        self.order = np.lexsort((fill_missing_dates(table.time), authors))
        self.positions = np.empty_like(self.order)
        self.positions[self.order] = np.arange(len(table))
        sorted_authors = authors[self.order]
        self.offsets = find_run_boundaries(sorted_authors)
        self.authors = sorted_authors[self.offsets[:-1]]
        self.max_length = int(np.diff(self.offsets).max(initial=1))
