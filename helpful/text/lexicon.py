"""English parts of speech and sentiment, from the word lists that TextBlob installs.

The lists are read as data, because importing TextBlob takes longer than most commands do. The tags
are those of Brill's tagger and the sentiment scores are from the Pattern library.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.runtime.hashing import find_indices
from helpful.text._profile import SUMS, WORD_DTYPE, compute_profiles, count_syllables
from helpful.text.tokens import Tokens, get_string_buffers, hash_strings

# Grammatical roles, with their Penn Treebank tags.
_TAGS = {
    "noun": "NN NNS",
    "name": "NNP NNPS",
    "verb": "VB VBP VBZ",
    "participle": "VBD VBG VBN",
    "adjective": "JJ",
    "comparative": "JJR JJS",
    "adverb": "RB RBR RBS",
    "modal": "MD",
}
# Roles of closed word classes, each named after the class or one of its words.
_CLOSED_CLASSES = {
    "auxiliary": "am is are was were be been being has have had do does did it's that's there's "
    "he's she's what's who's here's let's they're they've",
    "determiner": "a an the its their every",
    "subject": "he she they who he'll she'll they'll they'd",
    "i": "i we i'll we'll i'd we'd",
    "i'm": "i'm i've we're we've",
    "me": "me us myself ourselves mine ours",
    "my": "my our",
    "you": "you your yours yourself you're you'll you've you'd",
    "not": "no not never cannot can't couldn't shouldn't won't wouldn't",
    "isn't": "ain't aren't didn't doesn't don't hadn't hasn't haven't isn't wasn't weren't",
}
ROLES = ("other", *_TAGS, *_CLOSED_CLASSES)
_UNTAGGED = len(ROLES)
# An untagged word in Latin letters is a noun, unless it matches. Later patterns take precedence.
_SUFFIX_PATTERNS = {
    "participle": "(ed|ing)$",
    "adverb": "ly$",
    "adjective": "([ai]ble|ful|ish|ive|less|ous|ic|ical|esque)$",
}
_LATIN_LEAD_BYTE_LIMIT = 0xCA  # As the first byte of a character in UTF-8.
# Each rule is (previous word's roles, default role, replacement role).
_CONTEXT_RULES = (
    ("determiner my adjective", "verb", "noun"),
    ("determiner my", "participle", "adjective"),
    ("modal subject i isn't", "noun", "verb"),
)
_BATCH_SIZE = 4000  # The sums of this many reviews fit in the CPU cache.


def iter_word_profiles(tokens: Tokens) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
    """Yield batches of reviews, with each text's count of each of ROLES and sums over its words."""
    lexicon_hashes, entries = _load_lexicon()
    words = entries.take(find_indices(lexicon_hashes, tokens.word_hashes))
    untagged = words["role"] == _UNTAGGED
    words["role"] *= ~untagged
    word_data, word_offsets = get_string_buffers(tokens.words)
    lead_bytes = word_data[word_offsets[:-1]]
    if len(
        latin := np.flatnonzero(
            untagged & (lead_bytes >= ord("a")) & (lead_bytes < _LATIN_LEAD_BYTE_LIMIT)
        )
    ):
        words["role"][latin] = _guess_roles(tokens.words.take(latin))
    words["syllables"] = count_syllables(word_data, word_offsets)
    for first_row in range(0, len(tokens), _BATCH_SIZE):
        rows = slice(first_row, first_row + _BATCH_SIZE)
        offsets, title_lengths = tokens.offsets[first_row:], tokens.title_lengths[rows]
        words["last_review"] = 0
        sums = compute_profiles(tokens.ids, offsets, title_lengths, words, _build_context_rules())
        yield rows, dict(zip(SUMS + ROLES, sums, strict=True))


def _guess_roles(words: pa.Array) -> np.ndarray:
    roles = np.full(len(words), ROLES.index("noun"))
    for role, pattern in _SUFFIX_PATTERNS.items():
        matches = pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
        roles[matches] = ROLES.index(role)
    return roles


def _read_word_list(name: str) -> str:
    """Return one of TextBlob's English data files."""
    spec = find_spec("textblob")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("text statistics need the textblob package", name="textblob")
    return (Path(spec.origin).parent / "en" / name).read_text("utf-8")


@cache
def _build_context_rules() -> np.ndarray:
    """Return a word's role, indexed by the previous word's role and its default role."""
    rules = np.tile(np.arange(len(ROLES), dtype=np.uint8), (len(ROLES), 1))
    for previous_roles, default_role, new_role in _CONTEXT_RULES:
        for role in previous_roles.split():
            rules[ROLES.index(role), ROLES.index(default_role)] = ROLES.index(new_role)
    return rules


@cache
def _load_lexicon() -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted hashes of the listed words and their entries, with an empty one last."""
    (tagged, roles), (rated, scores) = _load_tags(), _load_sentiments()
    untagged_hashes = rated[find_indices(tagged, rated) < 0]
    positions = tagged.searchsorted(untagged_hashes)
    lexicon_hashes = np.insert(tagged, positions, untagged_hashes)
    entries = np.zeros(len(lexicon_hashes) + 1, WORD_DTYPE)
    entries["role"] = np.insert(roles, [*positions, len(roles)], _UNTAGGED)
    entries["negates"] = np.isin(entries["role"], [ROLES.index("not"), ROLES.index("isn't")])
    rated_indices = lexicon_hashes.searchsorted(rated)
    entries["rated"][rated_indices] = True
    entries["polarity"][rated_indices], entries["subjectivity"][rated_indices] = scores
    return lexicon_hashes, entries


def _load_tags() -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted hashes of the tagged words, and their default roles."""
    entries = _read_word_list("en-lexicon.txt").rpartition(";;;")[2].strip()
    fields = pc.ascii_split_whitespace(pa.array([entries], pa.large_string())).values
    tags = fields[1::2].dictionary_encode()
    role_by_tag = {tag: ROLES.index(role) for role, names in _TAGS.items() for tag in names.split()}
    roles = np.array([role_by_tag.get(tag, 0) for tag in tags.dictionary.to_pylist()], np.uint8)
    roles = roles[tags.indices.to_numpy()]
    hashes, lowered = hash_strings(fields)[::2], hash_strings(pc.ascii_lower(fields))[::2]
    closed = {
        word: ROLES.index(role) for role, words in _CLOSED_CLASSES.items() for word in words.split()
    }
    # Precedence among a word's entries: closed classes, then lower case, then any other.
    order = np.argsort(hashes != lowered, kind="stable")
    unique_hashes, first = np.unique(
        np.append(hash_strings(list(closed)), lowered[order]), return_index=True
    )
    roles = np.append(np.array(list(closed.values()), np.uint8), roles[order])[first]
    return unique_hashes, roles


def _load_sentiments() -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted hashes of rated words, and their mean polarity and subjectivity."""
    pattern = r'<word form="([^"]+)".* polarity="([^"]+)" subjectivity="([^"]+)"'
    forms, *scores = zip(*re.findall(pattern, _read_word_list("en-sentiment.xml")), strict=True)
    unique_hashes, word = np.unique(hash_strings(forms), return_inverse=True)
    means = [np.bincount(word, np.array(values, float)) / np.bincount(word) for values in scores]
    return unique_hashes, np.array(means, np.float32)
