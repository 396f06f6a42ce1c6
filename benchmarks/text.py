"""Time the text pass and its two transformers beside scikit-learn and pandas, on one thread.

usage: python benchmarks/text.py [MEGABYTES]    of each kind of text; 8 by default
"""

import string
import sys

import pandas as pd
from common import load_table, measure_seconds, print_table
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from helpful import LexicalFeatures, StructuralFeatures
from helpful.text import tokenize

CYRILLIC = "абцдефгхийклмнопярстувшжыз"


def load_samples(size):
    """Return real texts, whole and truncated, and the whole ones transliterated to Cyrillic."""
    reviews = load_table("imdb").text.sample(frac=1, random_state=0, ignore_index=True)

    def take_characters(texts, size):
        return texts[texts.str.len().cumsum() <= size]

    transliteration = str.maketrans(string.ascii_letters, CYRILLIC + CYRILLIC.upper())
    return {
        "long": take_characters(reviews, size),
        "short": take_characters(reviews.str[:80], size),
        "Cyrillic": take_characters(reviews, size / 1.8).str.translate(transliteration),
    }


def count_with_pandas(text):
    """Return Kumar and Upadhyay's counts, except tags, readability and sentiment."""
    patterns = (r"\S+", r"[.!?]+", r"\n|<br", r"[^\w\s]", r"\d+", r"\b[A-Z]\w*", r"https?://|www\.")
    return pd.concat([text.str.len(), *(text.str.count(pattern) for pattern in patterns)], axis=1)


def iter_cases(text):
    frame = text.to_frame("text")
    yield "`tokenize`", lambda: tokenize(text), lambda: CountVectorizer().fit_transform(text)
    yield (
        "`StructuralFeatures`",
        lambda: StructuralFeatures(n_jobs=1).fit_transform(frame),
        lambda: count_with_pandas(text),
    )
    for high in (1, 2, 3):
        options = {"ngram_range": (1, high), "min_df": 3}
        yield (
            f"`LexicalFeatures`, n ≤ {high}",
            lambda options=options: LexicalFeatures(n_jobs=1, **options).fit_transform(frame),
            lambda options=options: TfidfVectorizer(**options).fit_transform(text),
        )


def main(megabytes=8):
    rows = {}
    for kind, text in load_samples(float(megabytes) * 1e6).items():
        size = text.str.encode("utf-8").map(len).sum() / 1e6
        for task, ours, peer in iter_cases(text):
            elapsed = measure_seconds(ours, repeats=5)
            cell = f"{size / elapsed:.0f} MB/s, {measure_seconds(peer, repeats=5) / elapsed:.1f}×"
            rows.setdefault(task, {"task": task})[kind] = cell
    print_table(list(rows.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
