import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from helpful.runtime.partitions import Partitions
from helpful.text import Terms, Vocabulary, tokenize

texts = st.lists(st.text("abcdef", max_size=12).map(" ".join), min_size=1, max_size=12)
ngram_ranges = st.sampled_from([(1, 1), (1, 2), (2, 2), (1, 3), (2, 3), (3, 3)])


def make_partitions(texts, partition_count=1):
    return Partitions(
        [tokenize(list(batch)) for batch in np.array_split(texts, partition_count)], n_jobs=2
    )


def extract_ngrams(text, ngram_range=(1, 1)):
    return CountVectorizer(token_pattern=r"\S+", ngram_range=ngram_range).build_analyzer()(text)


@given(texts, st.integers(1, 3), st.integers(1, 4))
def test_vocabulary_counts_and_encodes(texts, min_df, partition_count):
    vocabulary = Vocabulary.fit(make_partitions(texts, partition_count), min_df, stop_words=["A"])
    document_counts = Counter(word for text in texts for word in set(text.split()))
    expected = {word: n for word, n in document_counts.items() if n >= min_df and word != "a"}
    assert dict(zip(vocabulary.words, vocabulary.document_counts, strict=True)) == expected
    assert vocabulary.counts.tolist() == ["".join(texts).count(w) for w in vocabulary.words]
    unpartitioned = Vocabulary.fit(
        make_partitions(texts[::-1]), min_df, max_size=3, stop_words=["a"]
    )
    assert list(unpartitioned.words) == list(vocabulary.words[:3])
    ids, offsets = vocabulary.encode(tokenize(texts))
    for row, text in enumerate(texts):
        decoded = vocabulary.words[ids[offsets[row] : offsets[row + 1]]]
        assert list(decoded) == [word for word in text.split() if word in expected]


@given(texts, texts, ngram_ranges, st.integers(1, 3), st.integers(2, 12), st.integers(1, 4))
def test_terms_match_reference_counts(
    texts, new_texts, ngram_range, min_df, max_df, partition_count
):
    terms = Terms.fit(make_partitions(texts, partition_count), ngram_range, min_df, max_df)
    document_counts = Counter(
        ngram for text in texts for ngram in set(extract_ngrams(text, ngram_range))
    )
    expected = {ngram: n for ngram, n in document_counts.items() if min_df <= n <= max_df}
    assert dict(zip(terms.get_names(), terms.document_counts, strict=True)) == expected
    new_texts = [text.replace("f", "unseen") for text in new_texts]
    counts = terms.build_matrix(tokenize(new_texts), False, False, False).toarray()
    assert counts.tolist() == [
        [extract_ngrams(t, ngram_range).count(n) for n in terms.get_names()] for t in new_texts
    ]


@given(texts, ngram_ranges, st.integers(1, 20), st.integers(2, 12))
def test_max_features_keeps_the_most_frequent_terms_for_any_partitioning(
    texts, ngram_range, size, max_df
):
    limited = Terms.fit(
        make_partitions(texts[::-1], 3), ngram_range, max_df=max_df, max_features=size
    )
    assert (
        limited.get_names()
        == Terms.fit(make_partitions(texts), ngram_range, max_df=max_df).get_names()[:size]
    )


def test_sample_is_bounded_and_independent_of_partitioning():
    texts = [f"common w{n} x{n % 7} y" for n in range(2000)]
    one, many = (Terms.fit(make_partitions(texts, n), (1, 2), sample_words=800) for n in (1, 5))
    assert 150 < one.n_documents < 250
    assert one.get_names() == many.get_names()


def test_sublinear_weights_are_correct_and_survive_pickling():
    terms = Terms.fit(make_partitions(["a b", "a"]))
    tokens = tokenize(["a " * 1000 + "b"])
    first = terms.build_matrix(tokens, normalise=False).toarray()
    np.testing.assert_allclose(first, [[1 + np.log(1000), 1 + np.log(1.5)]], rtol=1e-6)
    copy = pickle.loads(pickle.dumps(terms))
    assert np.array_equal(copy.build_matrix(tokens, normalise=False).toarray(), first)


def test_vocabulary_size_is_limited():
    with pytest.raises(ValueError, match="max_size == 2000000, must be <= 1000000"):
        Vocabulary.fit(make_partitions(["a"]), max_size=2_000_000)


def test_validate_state_rejects_inconsistent_arrays():
    terms = Terms.fit(make_partitions(["a b c", "a b"]), (1, 2), stop_words="english")
    vocabulary = terms.vocabulary
    for valid, changes, message in [
        (terms, {"document_counts": terms.document_counts[1:]}, "document_counts must have shape"),
        (terms, {"keys": terms.keys + np.uint64(99)}, "keys' words must be in"),
        (terms, {"ngram_range": (1, 4)}, "ngram_range"),
        (terms, {"stop_word_hashes": terms.stop_word_hashes[::-1]}, "strictly increasing"),
        (vocabulary, {"spellings": "b"}, "line count of spellings must be 2"),
        (vocabulary, {"counts": -vocabulary.counts}, "counts must be in"),
    ]:
        valid.validate_state()
        with pytest.raises(ValueError, match=message):
            replace(valid, **changes).validate_state()
