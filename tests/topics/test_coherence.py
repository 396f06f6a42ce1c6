from itertools import combinations
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful.topics.coherence import compute_npmi


@given(st.lists(st.lists(st.integers(0, 5), max_size=8), min_size=1, max_size=12))
def test_npmi_matches_its_definition(documents):
    def get_probability(*words):
        return np.mean([set(words) <= set(document) for document in documents])

    def compute_pair_npmi(first, second):
        joint = get_probability(first, second)
        if joint in (0, 1):
            return 2 * joint - 1
        return log(joint / get_probability(first) / get_probability(second)) / -log(joint)

    top_words = [[0, 1, 2], [5, 3, 0], [4, 9, 1]]
    expected = [
        np.mean([compute_pair_npmi(*pair) for pair in combinations(topic, 2)])
        for topic in top_words
    ]
    offsets = np.cumsum([0, *map(len, documents)])
    words = np.concatenate(documents).astype(int)
    np.testing.assert_allclose(compute_npmi(top_words, offsets, words), expected, atol=1e-12)


def test_a_single_top_word_raises():
    with pytest.raises(ValueError, match="at least 2 columns"):
        compute_npmi([[0]], [0, 1], [0])
