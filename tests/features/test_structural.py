import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful import StructuralFeatures
from helpful.features.structural import STATISTICS, compute_text_statistics
from helpful.text import tokenize


def compute_statistics(text, title=None):
    return dict(zip(STATISTICS, compute_text_statistics(tokenize([text], [title]))[0], strict=True))


def test_parts_of_speech_use_context_and_spelling():
    actual = compute_statistics(
        "I love the look. We don't snorfle really zorbish lamps", "Nice title"
    )
    assert [actual[name] for name in ("verbs", "nouns", "adjectives", "adverbs")] == [3, 2, 1, 1]
    assert actual["first_person_share"] == pytest.approx(2 / 10)
    assert actual["negation_share"] == pytest.approx(1 / 10)
    assert compute_statistics("очень хорошая книга 123")["nouns"] == 0


def test_readability_follows_the_published_formulas():
    actual = compute_statistics("The little cat liked boxes. The animal wanted cake.")
    words, sentences, syllables, polysyllables, letters = 9, 2, 14, 1, 41
    expected = {
        "flesch_reading_ease": 206.835 - 1.015 * words / sentences - 84.6 * syllables / words,
        "flesch_kincaid_grade": 0.39 * words / sentences + 11.8 * syllables / words - 15.59,
        "gunning_fog": 0.4 * (words / sentences + 100 * polysyllables / words),
        "smog": 1.043 * (polysyllables * 30 / sentences) ** 0.5 + 3.1291,
        "coleman_liau": 0.0588 * 100 * letters / words - 0.296 * 100 * sentences / words - 15.8,
        "automated_readability": 4.71 * letters / words + 0.5 * words / sentences - 21.43,
        "distinct_share": 8 / 9,
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("text", ["A wonderful but boring film", "It is not a good lamp", "A lamp"])
def test_sentiment_matches_textblob(text):
    from textblob import TextBlob

    actual = compute_statistics(text)
    assert (actual["polarity"], actual["subjectivity"]) == pytest.approx(TextBlob(text).sentiment)


@given(st.lists(st.text(max_size=30) | st.sampled_from(["not", "good the", "look"]), max_size=6))
def test_rows_are_finite_and_independent(texts):
    matrix = compute_text_statistics(tokenize(texts))
    assert np.isfinite(matrix).all()
    for row, text in zip(matrix, texts, strict=True):
        assert np.array_equal(row, compute_text_statistics(tokenize([text]))[0])


def test_statistics_do_not_depend_on_chunk_boundaries():
    texts = ["Not a good lamp.", "", "It broke, it really broke!"]
    small, large = (
        compute_text_statistics(tokenize(texts * repeats, ["A title"] * 3 * repeats))
        for repeats in (1, 3000)
    )
    assert np.array_equal(large, np.tile(small, (3000, 1)))


def test_stars_and_age():
    dates = pd.to_datetime(["2020-01-01", "2020-01-11", None])
    reviews = pd.DataFrame({"text": ["a", None, ""], "rating": [1, None, 5], "time": dates})
    features = StructuralFeatures().set_output(transform="pandas")
    actual = features.fit_transform(reviews)
    np.testing.assert_array_equal(actual[["stars", "age"]], [[1, 10], [3, 0], [5, 5]])
    assert not actual.loc[1:, "words":"negative_share"].to_numpy().any()
    later_reviews = reviews.assign(time=pd.Timestamp("2020-01-31"))
    assert features.transform(later_reviews).age.tolist() == [0, 0, 0]
    assert features.partial_fit(later_reviews).transform(reviews).age[0] == 30
    assert features.set_params(as_of="2020-01-05").fit_transform(reviews).age[:2].tolist() == [4, 0]


def test_features_of_absent_columns_are_omitted():
    reviews = pd.DataFrame({"text": ["Good."], "title": ["Very good"], "rating": [5]})
    features = StructuralFeatures().fit(reviews[["text"]])
    names = set(features.get_feature_names_out())
    assert names == set(STATISTICS) - {"title_words", "title_characters"}
    assert features.transform(reviews).shape == (1, len(names))


def test_as_of_takes_effect_without_a_refit():
    reviews = pd.DataFrame({"text": "a", "time": pd.to_datetime(["2020-01-01", "2020-01-11"])})
    features = StructuralFeatures(as_of="2020-01-21").set_output(transform="pandas").fit(reviews)
    for as_of, expected in ("2020-01-31", [30, 20]), ("2020-01-05", [4, 0]), (None, [10, 0]):
        assert features.set_params(as_of=as_of).transform(reviews).age.tolist() == expected
