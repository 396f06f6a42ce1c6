import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import helpful
from helpful.models.default.padding import PaddingFilter
from helpful.models.votes import fit_votes
from helpful.text import hash_strings, tokenize
from tests.estimators import create_test_estimator

NO_WORDS = np.empty(0, np.uint64)
KEEP_ALL_WORDS = PaddingFilter(NO_WORDS)
GIBBERISH = " ".join(f"qz{index}x" for index in range(60))


def filter_words(text, padding_filter=KEEP_ALL_WORDS, title=""):
    tokens = padding_filter.filter_tokens(tokenize([text], [title]))
    return " ".join(tokens.words.take(tokens.ids).to_pylist())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Great product. Love it. " * 15, "great product love it"),
        ("blah " * 50, "blah"),
        ("the case is thin and the case is thin", "the case is thin and"),
        ("the end. " + "the lid fits well. " * 9, "the end the lid fits well"),
        ("very very good, the lid and the lid", "very very good the lid and the lid"),
        ("", ""),
    ],
)
def test_repeated_passages_are_removed(text, expected):
    assert filter_words(text) == expected


def test_a_title_may_repeat_the_first_sentence():
    assert filter_words("a b c d e", title="a b c d") == "a b c d a b c d e"


def test_only_passages_of_unknown_words_are_removed():
    padding_filter = PaddingFilter(np.sort(hash_strings(["it", "fits"])))
    assert filter_words(f"it fits, fits it {GIBBERISH} it", padding_filter) == "it fits fits it it"
    assert filter_words("it fits my Acme X2", padding_filter) == "it fits my acme x2"


@given(st.lists(st.lists(st.sampled_from("abcdef"), max_size=40), min_size=1, max_size=5))
def test_each_text_is_a_bounded_subsequence_that_ignores_the_other_texts(rows):
    texts = [" ".join(row) for row in rows]
    tokens = KEEP_ALL_WORDS.filter_tokens(tokenize(texts))
    filtered = np.split(tokens.words.take(tokens.ids).to_numpy(False), tokens.offsets[1:-1])
    for text, words in zip(texts, filtered, strict=True):
        assert " ".join(words) == filter_words(text)
        assert len(words) <= 3 * len(set(text.split()))
        remaining = iter(text.split())
        assert all(word in remaining for word in words)


def test_padding_does_not_raise_a_score():
    reviews = helpful.datasets.make_reviews(1500, voted_share=0.8)
    model = fit_votes(create_test_estimator("HelpfulnessRegressor"), reviews)
    short = reviews[reviews.text.str.len() < 80].assign(time=pd.Timestamp("2030-01-01"))
    expected = model.predict(short).mean()
    for text in ((short.text + " ") * 15, short.text + " " + GIBBERISH):
        assert model.predict(short.assign(text=text)).mean() < expected + 0.01
    long_texts = reviews.text[reviews.text.str.len() > 500][: len(short)].to_numpy()
    assert model.predict(short.assign(text=long_texts)).mean() > expected + 0.05
