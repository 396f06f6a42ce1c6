"""Compare `StructuralFeatures` with spaCy's tagger, and its sentiment with TextBlob's.

usage: python benchmarks/text_agreement.py [SEED]    needs spaCy and its en_core_web_sm
"""

import html
import re
import sys

import numpy as np
import pandas as pd
import spacy
from common import TABLES, load_table, print_table
from textblob import TextBlob

from helpful import StructuralFeatures

REVIEWS_PER_TABLE = 150
TAGS = {"nouns": "NN", "verbs": "VB", "adjectives": "JJ"}


def compute_reference(texts):
    rows = []
    for document in spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"]).pipe(texts):
        tags = [token.tag_[:2] for token in document]
        counts = {name: tags.count(tag) for name, tag in TAGS.items()}
        sentiment = TextBlob(document.text).sentiment._asdict()
        rows.append({**counts, "sentences": len(list(document.sents)), **sentiment})
    return pd.DataFrame(rows)


def main(seed=0):
    texts = pd.concat(
        load_table(name).text.sample(REVIEWS_PER_TABLE, random_state=int(seed)) for name in TABLES
    )
    frame = texts.reset_index(drop=True).to_frame()
    features = StructuralFeatures().set_output(transform="pandas").fit_transform(frame)
    reference = compute_reference(html.unescape(re.sub(r"<br ?/?>", "\n", text)) for text in texts)
    rows = []
    for name in reference:
        actual, expected = features[name].astype(float), reference[name]
        row = {"column": name, "correlation": actual.corr(expected), "per word": "", "error": ""}
        if name not in ("polarity", "subjectivity"):
            row["per word"] = (actual / features.words).corr(expected / features.words)
            row["error"] = f"{np.abs(actual - expected).sum() / expected.sum():.1%}"
        rows.append({**row, "mean": actual.mean(), "reference mean": expected.mean()})
    print_table(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
