"""Level decoding against exhaustive enumeration of the paths."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful.models.hmm_lda.chains import ChainPriors, Chains, Transitions
from helpful.models.hmm_lda.levels import AnnotatedTable, LevelDecoder, LevelModel

random_cases = given(seed=st.integers(0, 2**32), n_levels=st.integers(1, 4))


def make_chains(seed, n_levels):
    """Return three authors' reviews, some with equal dates, with random scores and priors."""
    rng = np.random.default_rng(seed)
    authors = np.repeat(np.arange(3), rng.integers(1, 5, 3))
    dates = rng.integers(0, 5, len(authors)).astype(float)
    dates = dates[np.lexsort((dates, authors))]
    log_transitions = np.log(rng.random((3, n_levels, 2)))
    n_initial_levels = int(rng.integers(1, n_levels + 1))
    priors = ChainPriors(np.arange(3), log_transitions, np.zeros(3, np.uint8), n_initial_levels)
    return authors, dates, rng.normal(size=(len(authors), n_levels)), priors


def make_table(rng, keys, users, n_levels):
    size = len(keys)
    return AnnotatedTable(
        key=keys.astype(np.uint64),
        duplicate_key=rng.integers(100, 2**62, size).astype(np.uint64),
        review_id=np.zeros(size, np.uint64),
        text_hash=np.zeros(size, np.uint64),
        user=users.astype(np.uint64),
        item=np.zeros(size, np.uint64),
        rating=np.zeros(size, np.float32),
        time=rng.choice([0, 1, 2, np.nan], size),
        length=np.zeros(size, np.int32),
        y=np.zeros(size),
        weight=rng.choice([0, 0.5, 2], size).astype(np.float32),
        wording=rng.normal(size=(size, n_levels)).astype(np.float16),
        residual=rng.normal(size=size).astype(np.float16),
    )


def enumerate_paths(dates, scores, log_transitions, n_initial_levels):
    """Yield the score and the levels of each allowed path. Reviews of one date share a level."""
    distinct_dates, steps = np.unique(dates, return_inverse=True)
    for first, *rises in product(range(n_initial_levels), *[(0, 1)] * (len(distinct_dates) - 1)):
        path = np.cumsum([first, *rises])
        if path[-1] < scores.shape[1]:
            emissions = scores[np.arange(len(steps)), path[steps]]
            yield emissions.sum() + log_transitions[path[:-1], np.diff(path)].sum(), path[steps]


def enumerate_best_path(*arguments):
    return max(enumerate_paths(*arguments), key=lambda path: path[0])[1]


@random_cases
def test_viterbi_path_matches_enumeration(seed, n_levels):
    authors, dates, scores, priors = make_chains(seed, n_levels)
    biases = np.random.default_rng(seed).random((2, n_levels))
    expected = [
        enumerate_best_path(
            dates[authors == author],
            scores[authors == author] + biases[0],
            priors.log_transitions[author],
            priors.n_initial_levels,
        )
        for author in range(3)
    ]
    levels = Chains(authors, dates).decode(scores, priors, biases)
    np.testing.assert_array_equal(levels, np.concatenate(expected))


@random_cases
def test_max_marginals_match_enumeration(seed, n_levels):
    authors, dates, scores, priors = make_chains(seed, n_levels)
    expected = np.full(scores.shape, -np.inf)
    for author in range(3):
        rows = np.flatnonzero(authors == author)
        arguments = priors.log_transitions[author], priors.n_initial_levels
        for score, levels in enumerate_paths(dates[rows], scores[rows], *arguments):
            expected[rows, levels] = np.maximum(expected[rows, levels], score)
    actual = Chains(authors, dates).compute_max_marginals(scores, priors, np.zeros((2, n_levels)))
    np.testing.assert_allclose(actual, expected)


@random_cases
def test_decoder_matches_enumeration_for_stored_and_new_reviews(seed, n_levels):
    rng = np.random.default_rng(seed)
    context = make_table(rng, np.arange(1, 17), rng.choice([1, 1, 1, 2, 3], 16), n_levels)
    new_rows = make_table(rng, np.arange(20, 26), rng.integers(1, 5, 6), n_levels)
    n_initial_levels = int(rng.integers(1, n_levels + 1))
    transitions = Transitions(rng.integers(0, 9, (n_levels, 2)), 3.0, 40.0, 1.0, n_initial_levels)
    means, biases = np.linspace(-1, 1, n_levels), rng.random((2, n_levels))
    model = LevelModel(
        np.zeros((5, 0, n_levels), np.float32), True, means, 0.7, biases, transitions
    )
    rows = AnnotatedTable.concatenate([context, new_rows])
    masks = rng.integers(0, 32, len(rows)).astype(np.uint8)

    expected = []
    for row in range(len(rows)):
        members = np.flatnonzero(context.user == rows.user[row])
        history = rows.take(np.append(members[members != row], row))
        weights = history.weight * (history.fold_mask & masks[row] == 0) * (history.key < 20)
        scores = -0.5 * 0.7 * weights[:, None] * (history.residual[:, None] - means) ** 2
        scores += history.wording + biases[int(len(members) >= 10)]
        log_transitions = transitions.compute_log_probabilities(np.array([len(members)]))[0]
        path = enumerate_best_path(history.time, scores, log_transitions, n_initial_levels)
        expected.append(path[-1])
    np.testing.assert_array_equal(LevelDecoder(model, context).decode(rows, masks), expected)


@random_cases
def test_equation_5_8_takes_the_better_of_staying_and_rising(seed, n_levels):
    authors, _, scores, priors = make_chains(seed, n_levels)
    expected, counts = [], np.zeros((n_levels, 2), int)
    for row, author in enumerate(authors):
        if row == 0 or authors[row - 1] != author:
            expected.append(scores[row, : priors.n_initial_levels].argmax())
            continue
        previous = expected[-1]
        options = scores[row, previous : previous + 2]
        rise = (options + priors.log_transitions[author, previous, : len(options)]).argmax()
        counts[previous, rise] += 1
        expected.append(previous + rise)
    chains = Chains(authors, np.arange(len(authors), dtype=float))
    levels = chains.decode(scores, priors, greedy=True)
    assert list(levels) == expected
    np.testing.assert_array_equal(chains.count_transitions(levels, n_levels), counts)


def test_max_transition_penalty_bounds_the_cost_of_a_rise():
    counts, review_counts = np.array([[900, 0], [10, 8]]), np.array([20])
    expected, capped = (
        Transitions(counts, 6, 120, penalty, 2).compute_log_probabilities(review_counts)
        for penalty in (None, 1)
    )
    expected[0, 0, 1] = expected[0, 0, 0] - 1
    np.testing.assert_array_equal(capped, expected)


@pytest.mark.parametrize(
    ("review_count", "effective_count"), [(10, 10), (300, 300), (9, 120), (1, 120)]
)
def test_equation_5_6_with_a_background_user(review_count, effective_count):
    counts = np.array([[7, 2], [4, 1], [3, 0]])
    transitions = Transitions(counts, 6.0, 120.0, None, 3)
    actual = np.exp(transitions.compute_log_probabilities(np.array([review_count])))[0]
    activity = effective_count / (effective_count + 6)
    for level, rise in np.ndindex(3, 2):
        is_stay = rise == 0
        total = counts[level].sum() + is_stay + 3 * activity
        expected = (counts[level, rise] + is_stay + activity) / total
        assert actual[level, rise] == pytest.approx(expected)
