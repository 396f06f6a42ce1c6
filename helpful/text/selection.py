"""Filters on words and terms: stop words, and bounds on document frequency."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from helpful.text.tokens import tokenize

StopWords = str | Collection[str] | None

# scikit-learn's list assumes a tokeniser that splits words at the apostrophe.
_CONTRACTIONS = (
    "aren't can't couldn't didn't doesn't don't hadn't hasn't haven't he'd he'll he's here's i'd "
    "i'll i'm i've isn't it'll it's let's she'd she'll she's shouldn't that's there's they'd "
    "they'll they're they've wasn't we'd we'll we're we've weren't what's who's won't wouldn't "
    "you'd you'll you're you've"
)


def hash_stop_words(stop_words: StopWords) -> np.ndarray:
    """Return the sorted hashes of `stop_words`: `"english"`, a collection or None."""
    if isinstance(stop_words, str):
        if stop_words != "english":
            raise ValueError(f"`stop_words` must be 'english', a list or None; got {stop_words!r}")
        stop_words = [*ENGLISH_STOP_WORDS, _CONTRACTIONS]
    return np.sort(tokenize([] if stop_words is None else list(stop_words)).word_hashes)


def resolve_document_count(name: str, bound: float, n_documents: int) -> float:
    """Return `min_df` or `max_df` as a document count. A float is a fraction of `n_documents`."""
    if isinstance(bound, Integral) and bound >= 1:
        return bound
    if isinstance(bound, Real) and 0 <= bound <= 1:
        return bound * n_documents
    raise ValueError(f"`{name}` must be a positive integer or a float in [0, 1]; got {bound!r}")
