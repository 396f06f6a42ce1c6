"""Example reviews: a synthetic corpus, and the public Amazon data sets."""

from helpful.datasets.synthetic import make_reviews, review_blocks
lazy from helpful.datasets.fetch import fetch_amazon

__all__ = ["fetch_amazon", "make_reviews", "review_blocks"]
