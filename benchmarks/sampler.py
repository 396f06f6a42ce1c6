"""Time for GibbsLDA to reach the held-out perplexity of other LDA libraries.

    python benchmarks/sampler.py                 # 50 topics, against tomotopy
    python benchmarks/sampler.py all             # every case; takes about half an hour
    python benchmarks/sampler.py warp-200 warp-1000 --threads 1 --peer-sweeps 1000
    python benchmarks/sampler.py --steps         # the cost of each step, for each instruction set

A peer's time excludes loading its documents. GibbsLDA's is a whole `fit` on the count matrix, with
the smallest of SWEEP_COUNTS that scores at least as well as the peer.
"""

import argparse
import logging
import time
from functools import cache, partial

import numpy as np
from common import load_table, measure_seconds, print_table
from scipy.sparse import csr_array
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
lazy import lda
lazy import tomotopy
lazy import topica

from helpful import GibbsLDA, _gibbs
from helpful.topics import sampler

DOC_PRIOR, WORD_PRIOR = 0.1, 0.01
SWEEP_COUNTS = (5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 130, 160, 200, 300, 400)
CORPORA = {  # The table, its column, and the number of training rows.
    "IMDb": ("imdb", "text", 24_000),
    "IMDb, medium": ("imdb", "text", 8_000),
    "IMDb, small": ("imdb", "text", 2_000),
    "IMDb titles": ("imdb", "title", 220_000),
    "books": ("books", "text", 10_000),
}

load_cached = cache(load_table)


@cache
def load_counts(name):
    """Return the training counts, and two random halves of each held-out document."""
    table, column, size = CORPORA[name]
    texts = load_cached(table)[column].fillna("").sample(size + size // 10, random_state=1)
    texts = texts.str.replace("<br ?/>", " ", regex=True)
    vectorizer = CountVectorizer(stop_words="english", min_df=5)
    train = csr_array(vectorizer.fit_transform(texts.iloc[:size]))
    test = csr_array(vectorizer.transform(texts.iloc[size:]))
    observed = test.copy()
    observed.data = np.random.default_rng(0).binomial(observed.data, 0.5)
    return train[train.sum(axis=1) > 0], observed, test - observed


def compute_perplexity(topics, observed, held_out):
    """Score topics-by-words weights: fit shares on half of a document, and predict the rest."""
    phi = np.ascontiguousarray((topics / topics.sum(axis=1, keepdims=True)).T)
    log_likelihood = 0.0
    for row in range(observed.shape[0]):
        given, target = (
            slice(half.indptr[row], half.indptr[row + 1]) for half in (observed, held_out)
        )
        rows, shares = phi[observed.indices[given]], np.ones(len(topics))
        for _ in range(30):
            shares = DOC_PRIOR + shares * (observed.data[given] / (rows @ shares) @ rows)
        probabilities = phi[held_out.indices[target]] @ (shares / shares.sum())
        log_likelihood += held_out.data[target] @ np.log(probabilities)
    return np.exp(-log_likelihood / held_out.sum())


def measure_times(call):
    """Return the wall time and the CPU time of `call`."""
    start = time.process_time()
    return measure_seconds(call), time.process_time() - start


def to_token_lists(counts):
    tokens = np.repeat(counts.indices, counts.data).astype(str)
    return [document.tolist() for document in np.split(tokens, counts.sum(axis=1).cumsum()[:-1])]


def fit_tomotopy(train, n_topics, thread_count, sweep_count):
    model = tomotopy.LDAModel(k=n_topics, alpha=DOC_PRIOR, eta=WORD_PRIOR, seed=0)
    model.optim_interval = 0  # Keep the priors fixed.
    for document in to_token_lists(train):
        model.add_doc(document)
    model.train(0, workers=thread_count)
    times = measure_times(partial(model.train, sweep_count, workers=thread_count))
    topics = np.array([model.get_topic_word_dist(topic) for topic in range(n_topics)], float)
    return times, topics[:, np.argsort(list(map(int, model.used_vocabs)))]


def fit_warplda(train, n_topics, thread_count, sweep_count):
    corpus = topica.Corpus.from_documents(to_token_lists(train))
    model = topica.LDA(
        n_topics,
        alpha_sum=DOC_PRIOR * n_topics,
        beta=WORD_PRIOR,
        optimize_interval=0,
        seed=0,
        num_threads=thread_count,
        sampler="warp",
    )
    options = {"num_samples": 1, "sample_interval": 1, "keep_theta_draws": False, "progress": False}
    times = measure_times(partial(model.fit, corpus, iters=sweep_count, **options))
    return times, np.asarray(model.topic_word)[:, np.argsort(list(map(int, model.vocabulary)))]


def fit_lda(train, n_topics, thread_count, sweep_count):
    logging.disable(logging.INFO)
    model = lda.LDA(
        n_topics, sweep_count, DOC_PRIOR, WORD_PRIOR, random_state=0, refresh=sweep_count
    )
    return measure_times(partial(model.fit, train.toarray())), model.topic_word_


def fit_sklearn(train, n_topics, thread_count, sweep_count):
    model = LatentDirichletAllocation(
        n_topics,
        doc_topic_prior=DOC_PRIOR,
        topic_word_prior=WORD_PRIOR,
        n_jobs=thread_count,
        random_state=0,
    )
    return measure_times(partial(model.fit, train)), model.components_


CASES = {
    "50": (fit_tomotopy, "IMDb", 50),
    "10": (fit_tomotopy, "IMDb, medium", 10),
    "200": (fit_tomotopy, "IMDb, medium", 200),
    "500": (fit_tomotopy, "IMDb, small", 500),
    "short": (fit_tomotopy, "IMDb titles", 50),
    "books": (fit_tomotopy, "books", 50),
    "lda": (fit_lda, "IMDb, small", 50),
    "sklearn": (fit_sklearn, "IMDb, small", 50),
    **{f"warp-{count}": (fit_warplda, "IMDb, medium", count) for count in (50, 200, 500, 1000)},
}


def compare_with_peer(fit_peer, corpus, n_topics, thread_count, peer_sweeps):
    train, *halves = load_counts(corpus)
    peer_times, topics = fit_peer(train, n_topics, thread_count, peer_sweeps)
    peer_perplexity = compute_perplexity(topics, *halves)
    model = GibbsLDA(
        n_topics,
        doc_topic_prior=DOC_PRIOR,
        topic_word_prior=WORD_PRIOR,
        n_jobs=thread_count,
        random_state=0,
    )
    for sweep_count in SWEEP_COUNTS:
        times = measure_times(partial(model.set_params(max_iter=sweep_count).fit, train))
        if (perplexity := compute_perplexity(model.components_, *halves)) <= peer_perplexity:
            speedups = np.divide(peer_times, times).tolist()
            break
    else:
        speedups = ["not reached"] * 2
    return {
        "corpus": corpus,
        "tokens": f"{train.sum():,}",
        "topics": n_topics,
        "threads": thread_count,
        "peer": fit_peer.__name__.removeprefix("fit_"),
        "peer's perplexity": round(peer_perplexity),
        "peer's s": peer_times[0],
        "sweeps": sweep_count,
        "perplexity": round(perplexity),
        "s": times[0],
        "speed-up": speedups[0],
        "in CPU time": speedups[1],
    }


def measure_throughput(target, n_topics):
    """Return each step's millions of tokens a second, on one thread."""
    _gibbs.use_target(target)
    train = load_counts("IMDb")[0]
    offsets = np.r_[0, train.sum(axis=1).cumsum()]
    words = np.repeat(train.indices, train.data)
    documents = sampler.Documents.from_words(offsets, words, np.arange(train.shape[0]))
    topics = sampler.initialize_topics(documents, n_topics, 0)
    count = partial(sampler.count_topics, documents, topics, None, (1, train.shape[1], n_topics))
    theta = np.full((1, n_topics), 1 / n_topics)
    model = sampler.TopicModel.from_counts(count(), WORD_PRIOR, theta, DOC_PRIOR * n_topics)
    calls = {
        "sweep": partial(sampler.run_sweep, documents, topics, None, model, 0, 0),
        "count": count,
        "infer": partial(sampler.infer_shares, documents, None, model),
    }
    rates = {name: len(words) / measure_seconds(call, 3) / 1e6 for name, call in calls.items()}
    return {"instruction set": target, "topics": n_topics, **rates}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=["50"], help=f"all, or some of {list(CASES)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--peer-sweeps", type=int, default=200)
    parser.add_argument("--steps", action="store_true")
    options = parser.parse_args()
    if options.steps:
        targets = _gibbs.TARGETS
        print_table(
            [measure_throughput(target, count) for target in targets for count in (10, 50, 200)]
        )
    else:
        print_table(
            [
                compare_with_peer(*CASES[name], thread_count, options.peer_sweeps)
                for name in (CASES if options.cases == ["all"] else options.cases)
                for thread_count in options.threads
            ]
        )
