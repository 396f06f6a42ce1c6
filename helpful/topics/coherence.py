"""Topic coherence: normalised pointwise mutual information (NPMI) of each topic's top words."""

import numpy as np
from scipy.sparse import csr_array

from helpful.persistence.validation import check_array


def compute_npmi(top_words: np.ndarray, offsets: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Return each topic's mean NPMI over the pairs of its top words, by document co-occurrence.

    A pair scores -1 if it never co-occurs, 0 if its words are independent, and 1 if they only
    occur together.

    Parameters
    ----------
    top_words : int array of shape (n_topics, n_top_words)
        The word ids of each topic; at least two.
    offsets, words : int arrays
        Document `d` contains `words[offsets[d]:offsets[d + 1]]`, as in a CSR matrix's `indptr` and
        `indices`. Repeated words count once.

    Examples
    --------
    >>> compute_npmi([[0, 1], [1, 2]], offsets=[0, 2, 3], words=[0, 1, 2])
    array([ 1., -1.])
    """
    top_words = check_array("top_words", np.asarray(top_words), np.integer, (None, None), low=0)
    if top_words.shape[1] < 2:
        raise ValueError(f"`top_words` must have at least 2 columns; got shape {top_words.shape}")
    n_documents = len(offsets) - 1
    n_words = max(np.max(words, initial=0), top_words.max(initial=0)) + 1
    occurrences = csr_array((np.ones(len(words), bool), words, offsets), (n_documents, n_words))
    occurrences.check_format()
    by_word = occurrences.T.tocsr()
    by_word.sum_duplicates()  # A logical or, since the entries are Boolean.

    first, second = np.triu_indices(top_words.shape[1], 1)
    coherence = np.empty(len(top_words))
    for topic, word_ids in enumerate(top_words):
        rows = by_word[word_ids].astype(np.int64)
        probabilities = (rows @ rows.T).toarray() / max(n_documents, 1)
        joint, marginal = probabilities[first, second], probabilities.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(marginal[first] * marginal[second]) / np.log(joint) - 1
        coherence[topic] = np.select([joint == 0, joint == 1], [-1, 1], npmi).mean()
    return coherence
