import html
import pickle
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpful.text import COUNTS, hash_strings, tokenize

FRAGMENTS = [
    *"aZé я好 .,'!<>&;#/=\n\r3",
    "\u0301",
    "<br",
    "<a ",
    "&amp",
    "&#x",
    "www.",
    "http://",
    "x" * 15,
]
edge_case_texts = st.lists(
    st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=40
).map("".join)


def decode_reviews(tokens):
    words = tokens.words.take(tokens.ids).to_pylist()
    return [words[a:b] for a, b in zip(tokens.offsets, tokens.offsets[1:], strict=False)]


def split_words(text):
    return decode_reviews(tokenize([text]))[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't, DON’T; 'quoted' dogs'", "don't don't quoted dogs"),
        ("3.5 stars, 1,000 mp3s.Next 4.", "3.5 stars 1,000 mp3s next 4"),
        ("one<br />two<BR>three</p><a href='x y'>four</a> f<b>i</b>ve", "one two three four five"),
        ("I <3 it, a < b, <grin> x <b and c> d", "i 3 it a b grin x b and c d"),
        ("caf&eacute; &#34;it&#x27;s&quot; R&D &bogus; &amp;", "café it's r d bogus"),
        ("CAFÉ cafe\u0301 Straße STRASSE ﬁne Ｗｉｄｅ", "café café strasse strasse fine wide"),
        ("ΟΔΟΣ οδος Книга किताब 좋은 책", "οδοσ οδοσ книга किताब 좋은 책"),
        ("这本书，好 iPhone手机", "这本 本书 好 iphone 手机"),
        ("ｶﾞｲﾄﾞ ガイド", "ガイ イド ガイ イド"),
        ("ดีมาก", "ดีม มา าก"),
        ("see HTTP://a.com/b?c=d, or www.a.com. www", "see url or url www"),
        ("soft\u00adhyphen well-made snake_case 👍", "softhyphen well made snake case"),
    ],
)
def test_word_splitting(text, words):
    assert split_words(text) == words.split()


def test_character_and_sentence_counts():
    text = 'Mr. Li paid $3.50 (SO cheap)!!<br>Why, though? "See" www.a.io\r\n\r\nFine'
    tokens = tokenize([text], ["A title"])
    assert {name: tokens.count(name)[0] for name in COUNTS} == {
        "characters": len(text.replace("<br>", "\n").replace("\r", "")),
        "letters": 31,
        "capitals": 7,
        "digits": 3,
        "numbers": 1,
        "capitalised_words": 6,
        "all_caps_words": 1,
        "urls": 1,
        "sentences": 4,
        "lines": 3,
        "paragraphs": 2,
        "symbols": 1,
        "punctuation": 9,
        "quotes": 2,
        "commas": 1,
        "brackets": 2,
        "exclamations": 2,
        "questions": 1,
        "title_characters": 7,
    }
    assert decode_reviews(tokens)[0][:3] == ["a", "title", "mr"]
    assert tokens.title_lengths[0] == 2


@settings(max_examples=200)
@given(st.lists(st.text("abAZ    .,'!-07", max_size=60), max_size=5))
def test_ascii_matches_a_regular_expression(texts):
    pattern = r"[a-z0-9]+(?:'[a-z][a-z0-9]*|(?<=\d)[.,]\d[a-z0-9]*)*"
    tokens = tokenize(texts)
    assert decode_reviews(tokens) == [re.findall(pattern, text.lower()) for text in texts]
    for name, count_pattern in {
        "characters": ".",
        "letters": "[a-zA-Z]",
        "capitals": "[A-Z]",
    }.items():
        assert tokens.count(name).tolist() == [
            len(re.findall(count_pattern, text)) for text in texts
        ]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"яЯЖςΣשبéßȺſa1 .'\u0301", "ю" * 7, "Д" * 47]), max_size=20))
def test_two_byte_letters_match_their_html_entities(fragments):
    """An entity always takes the general path."""
    text = "".join(fragments)
    padding = "я" * 60  # The four-letter path reads past the end of the word.
    escaped = tokenize([text.encode("ascii", "xmlcharrefreplace"), padding])
    unescaped = tokenize([text, padding])
    assert decode_reviews(unescaped) == decode_reviews(escaped)
    assert np.array_equal(unescaped.word_hashes, escaped.word_hashes)
    assert np.array_equal(unescaped.counts, escaped.counts)


@settings(max_examples=200)
@given(st.lists(edge_case_texts, min_size=1, max_size=5))
def test_tokens_are_independent_of_adjacent_reviews(texts):
    """Alone and short, a text takes the general path; followed by more, the eight-byte one."""
    batch = tokenize(pa.array(["ab", *texts, "abcdefgh" * 4], pa.large_string())[1:-1])
    batch.words.validate(full=True)
    assert np.array_equal(hash_strings(batch.words), batch.word_hashes)
    assert len(set(batch.words.to_pylist())) == len(batch.words)
    for row, text in enumerate(texts):
        single = tokenize([text])
        assert decode_reviews(single)[0] == decode_reviews(batch)[row]
        assert np.array_equal(single.counts[0], batch.counts[row])
        assert single.digest[0] == batch.digest[row]


@given(st.text("aéÅßñçЙё가한ガぱ書 .'\"<&", max_size=30))
def test_tokens_are_invariant_to_unicode_form_and_escaping(text):
    text = text.replace("<", "< ")
    assert split_words(unicodedata.normalize("NFD", text)) == split_words(text)
    assert split_words(
        html.escape(text).encode("ascii", "xmlcharrefreplace").decode()
    ) == split_words(text)


def test_all_code_points_give_valid_words():
    codes = [*range(0xD800), *range(0xE000, 0x20100), 0x10FFFF]
    tokens = tokenize([chr(code) for code in codes[::3]] + ["&#xD800;a&#1114112;&#0;"])
    tokens.words.validate(full=True)
    assert not any(re.search(r"\s", word) for word in tokens.words.to_pylist())


def test_bytes_of_null_values_are_ignored():
    _, offsets, data = pa.array(["kept", "hidden"], pa.large_string()).buffers()
    strings = pa.LargeStringArray.from_buffers(2, offsets, data, pa.py_buffer(b"\x01"))
    assert decode_reviews(tokenize(strings, pa.chunked_array([[None], ["t"]], pa.string()))) == [
        ["kept"],
        ["t"],
    ]
    assert hash_strings(strings)[1] == hash_strings([""])[0] == 0
    assert len(tokenize([])) == 0
    with pytest.raises(ValueError, match="`title` must have 2 rows; got 1"):
        tokenize(strings, ["t"])


def test_large_input_widens_the_arrays():
    words = [f"w{number}" for number in range(70_000)]
    tokens = tokenize([" ".join(words), "é" * 10_000, "好" + "\u0301" * 10_000 + "好"])
    assert decode_reviews(tokens)[:2] == [words, ["é" * 48]]
    assert tokens.count("characters")[0] == len(" ".join(words))
    assert tokenize(["small"]).ids.dtype == np.uint16


def test_take_and_pickle():
    texts, titles = np.array([["a b.", "", "c! d e"], ["t", "u v", ""]], object)
    for rows in ([2, 0, 2], [1], []):
        taken = pickle.loads(pickle.dumps(tokenize(texts, titles).take(np.array(rows, int))))
        expected = tokenize(texts[rows], titles[rows])
        assert decode_reviews(taken) == decode_reviews(expected)
        for name in ("title_lengths", "counts", "digest"):
            assert np.array_equal(getattr(taken, name), getattr(expected, name))


def test_similar_strings_have_distinct_hashes():
    strings = [f"{n}" for n in range(200_000)] + [c * n for c in "a\0" for n in range(1, 300)]
    strings += ["a" * n + "b" + "a" * (299 - n) for n in range(300)]
    assert len(np.unique(hash_strings(strings))) == len(strings)


def test_hashes_never_change():
    """Model files store them."""
    assert hash_strings(["a", "a longer name", "long " * 40]).tolist() == [
        17162089864094452391,
        14690358241952579350,
        12598095542064077694,
    ]
