"""Word statistics that keep the facets on aspects: background words and Chinese fragments."""

import re

import numpy as np
from scipy.sparse import csr_array

from helpful.corpus.table import Table
from helpful.models.hmm_lda.levels import build_token_matrix
from helpful.text import Vocabulary

_MAX_ITEM_LIFT = 3.0
# A generic word is in this share of the reviews, and in this leading share of the vocabulary.
_GENERIC_REVIEW_SHARE, _GENERIC_VOCABULARY_SHARE = 0.25, 0.005
# An item's weight saturates at this many words, and one chance occurrence in as many is the prior.
_ITEM_PRIOR_WORDS = 2000
_HAN_PAIR = re.compile("[\u3400-\u9fff]{2}")
_MAX_FRAGMENT_SHARE = 0.5  # Of a pair's occurrences; see `find_chinese_non_words`.
# Pronouns, determiners, conjunctions and auxiliaries: the counterpart of the English stop words.
_CHINESE_STOP_WORDS = """
    一下 一个 一些 一样 一次 一款 一点 一直 一种 一般 不会 不到 不是 不能 不要 不过 与其 之前 之后
    也是 什么 以及 但是 其实 只是 只有 只能 只要 可以 可是 可能 各种 因为 如果
    对于 就是 已经 应该 当然 很多 怎么 或者 所以 所有 时候 有些 有点 比较 毕竟 没有 然后 然而
    现在 由于 而且 自己 虽然 还是 还有 这个 这么 这些 这是 这样 这款 这种 那个 那么 那些 都是
    非常 是个 来说 也不 也很 也有 都不 都很 都有 会有 并不 十分 几个 两个 每个
"""
# Also a pair with a pronoun or a particle, except for the words "purpose", "indeed", "understand".
_CHINESE_STOP_PATTERN = re.compile(
    "|".join([*_CHINESE_STOP_WORDS.split(), "(?!目的|的确|了解)(?=.?[的了我你他她它吧呢吗]).."])
)


def build_item_membership(table: Table) -> csr_array:
    """Return the item-by-review indicator matrix. A review without an item is its own item."""
    items, codes = np.unique(np.where(table.item != 0, table.item, table.key), return_inverse=True)
    offsets = np.arange(len(codes) + 1)
    return build_token_matrix(codes.astype(np.int32), offsets, len(items)).T.tocsr()


def select_facet_words(tokens: csr_array, membership: csr_array) -> np.ndarray:
    """Return the mask of the words that the facets model, for a review-by-word token matrix.

    The others are background: specific to items, like a cast's names, or generic, like "movie".
    """
    occurrences = tokens.T.tocsr()  # The transposition sorts the indices in linear time.
    occurrences.sum_duplicates()
    occurrences.data[:] = 1
    n_reviews, n_words = tokens.shape
    is_generic = np.diff(occurrences.indptr) >= _GENERIC_REVIEW_SHARE * n_reviews
    is_generic[int(_GENERIC_VOCABULARY_SHARE * n_words) :] = False
    return ~is_generic & (compute_item_lift(occurrences.T.tocsr(), membership) <= _MAX_ITEM_LIFT)


def compute_item_lift(occurrences: csr_array, membership: csr_array) -> np.ndarray:
    """Return how item-specific each word is, given the binary review-by-word `occurrences`.

    For the reviews that contain the word, this is its rate in the same item's other reviews over
    its rate in other items' reviews. It is 1 if no item has two reviews, or if there is one item.
    """
    lengths = np.diff(occurrences.indptr).astype(float)
    item_totals = membership @ lengths
    # The expected word count of an item's other reviews, for a random one of its words.
    sibling_totals = item_totals - membership @ lengths**2 / np.maximum(item_totals, 1)
    outside_totals = item_totals.sum() - item_totals
    counts = (membership @ occurrences).tocoo()
    n_words, items, words = occurrences.shape[1], counts.row, counts.col
    item_weights = sibling_totals / (sibling_totals + _ITEM_PRIOR_WORDS) * (outside_totals > 0)
    weights = counts.data * item_weights[items]
    sibling_rates = (counts.data - 1) / np.maximum(sibling_totals, 1)[items]
    outside_counts = np.bincount(words, counts.data, n_words)[words] - counts.data
    outside_rates = outside_counts / np.maximum(outside_totals, 1)[items]
    observed, expected = (
        np.bincount(words, weights * rates, n_words) + 1 / _ITEM_PRIOR_WORDS
        for rates in (sibling_rates, outside_rates)
    )
    return observed / expected


def find_chinese_non_words(vocabulary: Vocabulary, words: np.ndarray) -> np.ndarray:
    """Return the mask of the Han character pairs that are stop words or cross a word boundary.

    The tokeniser emits every overlapping pair: 好看的电影 gives 好看, 看的, 的电 and 电影.
    A pair is a word if, in most of its occurrences in the token sequence `words`, its characters
    are more strongly associated than those of both overlapping neighbours.
    """
    if not _HAN_PAIR.search(vocabulary.spellings):
        return np.zeros(len(vocabulary), bool)
    is_pair = np.array([bool(_HAN_PAIR.fullmatch(word)) for word in vocabulary.words])
    characters = np.zeros((len(vocabulary), 2), np.int32)  # 0 for any other word.
    characters[is_pair] = vocabulary.words[is_pair].astype("U2").view(np.int32).reshape(-1, 2)
    counts = np.bincount(words, minlength=len(vocabulary)).clip(1).astype(float)
    character_counts = np.bincount(characters.ravel(), counts.repeat(2))
    association = counts**2 / character_counts[characters].prod(axis=1)

    overlaps = characters[words[:-1], 1] == characters[words[1:], 0]
    differences = np.diff(association[words]) * overlaps
    is_weaker = np.append(differences > 0, False) | np.append(False, differences < 0)
    is_fragment = np.bincount(words, is_weaker, len(vocabulary)) > _MAX_FRAGMENT_SHARE * counts
    is_stop_word = [bool(_CHINESE_STOP_PATTERN.fullmatch(word)) for word in vocabulary.words]
    return is_pair & (is_fragment | is_stop_word)


def select_words(vocabulary: Vocabulary, mask: np.ndarray) -> Vocabulary:
    """Return the words of `vocabulary` where `mask` is true."""
    arrays = vocabulary.hashes, vocabulary.document_counts, vocabulary.counts
    return Vocabulary("\n".join(vocabulary.words[mask]), *(values[mask] for values in arrays))
