"""Facets ignore item-specific words and Chinese fragments; tested on planted structure."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import normalized_mutual_info_score

from helpful.corpus.encoding import encode_reviews
from helpful.models.hmm_lda.training import fit_latent
from helpful.models.hmm_lda.word_selection import compute_item_lift

N_ASPECTS = 4


def make_aspect_reviews(size, seed):
    """Return reviews with 10 words of a random aspect and 20 words of their item."""
    rng = np.random.default_rng(seed)
    items, aspects = rng.integers(0, 8, size), rng.integers(0, N_ASPECTS, size)
    texts = [
        " ".join(
            [f"aspect{aspect}word{word}" for word in rng.integers(0, 12, 10)]
            + [f"item{item}word{word}" for word in rng.integers(0, 12, 20)]
        )
        for item, aspect in zip(items, aspects, strict=True)
    ]
    return pd.DataFrame({"text": texts, "item": items.astype(str)}), aspects


def fit_facets(reviews, n_facets=8):
    corpus = encode_reviews(reviews).with_target(np.full(len(reviews), 0.5))
    sizes = {"n_facets": n_facets, "n_levels": 2, "max_iter": 5, "max_tokens": 10**6}
    return fit_latent(corpus, np.zeros(len(reviews)), seed=0, **sizes)


def infer_shares(latent, reviews):
    return encode_reviews(reviews).map_rows(latent.infer_shares)


def test_new_reviews_get_the_facet_of_their_aspect_and_not_of_their_item():
    reviews, _ = make_aspect_reviews(600, seed=0)
    new_reviews, aspects = make_aspect_reviews(400, seed=1)
    main_facets = infer_shares(fit_facets(reviews), new_reviews).argmax(axis=1)
    assert normalized_mutual_info_score(main_facets, aspects) > 0.7
    assert normalized_mutual_info_score(main_facets, new_reviews.item) < 0.1
    # Without the item column, the items' words are indistinguishable from aspects.
    main_facets = infer_shares(fit_facets(reviews[["text"]]), new_reviews).argmax(axis=1)
    assert normalized_mutual_info_score(main_facets, new_reviews.item) > 0.7


@pytest.mark.parametrize("item", ["only", None])
def test_no_word_is_specific_to_a_single_or_missing_item(item):
    reviews, _ = make_aspect_reviews(200, seed=0)
    assert fit_facets(reviews.assign(item=item)).facet_word_mask.all()


def test_item_lift_is_the_ratio_of_the_rates_inside_and_outside_the_item():
    rng = np.random.default_rng(0)
    items = np.arange(40_000) % 2
    rates = np.full((2, 20), 0.5)
    rates[:, :2] = [[0.6, 0.2], [0.2, 0.6]]
    occurrences = csr_array(rng.random((len(items), 20)) < rates[items], dtype=np.float32)
    lift = compute_item_lift(occurrences, csr_array(np.eye(2)[items].T))
    expected = (0.6 * 0.6 + 0.2 * 0.2) / (0.6 * 0.2 + 0.2 * 0.6)
    np.testing.assert_allclose(lift, [expected] * 2 + [1] * 18, rtol=0.03)


def test_the_vocabulary_holds_chinese_words_and_no_fragments():
    words = [
        "电影",
        "剧情",
        "音乐",
        "画面",
        "演员",
        "导演",
        "结局",
        "特效",
        "节奏",
        "台词",
        "好看",
        "无聊",
    ]
    tokens = np.random.default_rng(0).choice([*words, "的", "但是"], (600, 20))
    latent = fit_facets(pd.DataFrame({"text": map("".join, tokens)}))
    assert set(latent.vocabulary.words) == set(words)
