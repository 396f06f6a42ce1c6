"""The voted reviews that trees are fitted on: all of them, or a sample of a large table's."""

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.runtime.hashing import sample_by_hash

MAX_ROWS, MAX_WORDS = 300_000, 30_000_000


def sample_training_reviews(corpus: Corpus, context: Table) -> Corpus:
    """Return at most MAX_ROWS distinct voted reviews of `corpus`, with under MAX_WORDS words."""
    sample = sample_by_hash(
        context.key, MAX_ROWS, mask=context.voted, costs=context.length, max_cost=MAX_WORDS
    )
    last_key = context.key[sample].max(initial=0)
    return corpus.select(corpus.table.voted & (corpus.table.key <= last_key))
