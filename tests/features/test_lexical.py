import numpy as np
import pandas as pd
import pytest
import Stemmer
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

from helpful import InputError, LexicalFeatures, load_model, save_model
from helpful.corpus.encoding import encode_reviews
from helpful.features import reduction

WORDS = [
    "the",
    "of",
    "running",
    "runs",
    "run",
    "battery",
    "batteries",
    "sturdy",
    "broke",
    "Lamp",
    "lamp",
]
WORDS += [f"w{number}" for number in range(60)]


@pytest.fixture(scope="module")
def reviews():
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(3, len(WORDS) + 3)
    texts = [
        rng.choice(WORDS, rng.integers(25), p=frequencies / frequencies.sum()) for _ in range(400)
    ]
    return pd.DataFrame({"text": map(" ".join, texts), "user": range(400)})


@pytest.fixture(scope="module")
def y(reviews):
    noise = np.random.default_rng(1).normal(0, 0.2, len(reviews))
    y = reviews.text.str.count("sturdy") - reviews.text.str.count("broke") + noise
    return y.mask(y.index % 4 == 0)


def make_lasso_features():
    return LexicalFeatures(reduce="lasso", use_idf=False, norm=None, random_state=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 3), "min_df": 3, "sublinear_tf": True},
        {"ngram_range": (2, 2), "min_df": 0.01, "use_idf": False, "norm": None},
        {"ngram_range": (1, 2), "max_df": 0.2, "stop_words": "english", "norm": None},
        {"ngram_range": (3, 3), "stop_words": ["lamp", "w1"], "use_idf": False},
    ],
)
def test_matches_scikit_learn(reviews, options):
    features, reference = (
        LexicalFeatures(**options),
        TfidfVectorizer(**options).fit(reviews.text[:300]),
    )
    names = features.fit(reviews[:300]).get_feature_names_out()
    assert sorted(names) == sorted(reference.vocabulary_)
    expected = reference.transform(reviews.text)[:, [reference.vocabulary_[name] for name in names]]
    np.testing.assert_allclose(features.transform(reviews).toarray(), expected.toarray(), rtol=1e-5)


def test_stemming_runs_after_stop_word_removal(reviews):
    stem = Stemmer.Stemmer("porter").stemWords
    word_lists = [
        [word for word in text.lower().split() if word not in ENGLISH_STOP_WORDS]
        for text in reviews.text
    ]
    stemmed = reviews.assign(text=[" ".join(stem(words)) for words in word_lists])
    options = {"ngram_range": (1, 2), "sparse_output": False}
    features = LexicalFeatures(stem=True, stop_words="english", **options).set_output(
        transform="pandas"
    )
    unstemmed = LexicalFeatures(**options).set_output(transform="pandas")
    pd.testing.assert_frame_equal(features.fit_transform(reviews), unstemmed.fit_transform(stemmed))
    new_row = features.transform(pd.DataFrame({"text": ["The lamps aren't; the lamp's"]})).iloc[0]
    assert set(new_row.index[new_row > 0]) == {"lamp", "lamp lamp"}


def test_pca_matches_full_svd(reviews):
    dense = LexicalFeatures().fit_transform(reviews).toarray()
    actual = LexicalFeatures(reduce="pca", n_components=8, random_state=0).fit_transform(reviews)
    expected = PCA(8, svd_solver="full").fit_transform(dense)
    np.testing.assert_allclose(actual.var(axis=0), expected.var(axis=0), rtol=0.05)
    # Later axes have nearly equal variances, so a randomised method mixes them.
    error = np.linalg.norm(actual - expected, axis=0) / np.linalg.norm(expected, axis=0)
    assert (error[:3] < 0.05).all()
    small_fit = LexicalFeatures(reduce="pca").fit(reviews[:5])
    assert (
        small_fit.transform(reviews).shape
        == (400, len(small_fit.get_feature_names_out()))
        == (400, 5)
    )


def test_lasso_matches_scikit_learn():
    rng = np.random.default_rng(0)
    matrix = sparse.csc_matrix(rng.poisson(0.3, (300, 40)).astype(float))
    y = matrix[:, :3] @ [1, -1, 0.5] + rng.normal(2, 0.5, 300)
    weight, fold = rng.uniform(0.5, 1, 300), np.arange(300) % 5
    max_penalty = (
        np.abs(matrix.T @ (weight * (y - np.average(y, weights=weight)))).max() / weight.sum()
    )
    reference = LassoCV(
        alphas=max_penalty * np.geomspace(1, 0.001, 31), cv=PredefinedSplit(fold), tol=1e-8
    )
    reference.fit(matrix.toarray(), y, weight)
    coefficients, intercept = reduction.fit_lasso(matrix, y, weight, fold)
    np.testing.assert_allclose(coefficients, reference.coef_, atol=0.005)
    assert intercept == pytest.approx(reference.intercept_, abs=0.005)


def test_lasso_finds_planted_terms(reviews, y):
    features = make_lasso_features().fit(reviews, y)
    names = list(features.get_feature_names_out())
    assert {"sturdy", "broke"} <= set(names)
    assert len(names) < len(features.terms_) / 2
    assert 0.03 < features.validation_mse_ < 0.06  # The noise has variance 0.04.
    column = features.transform(reviews)[:, names.index("sturdy")].toarray().ravel()
    assert np.array_equal(column, reviews.text.str.count("sturdy"))


def test_lasso_selection_excludes_the_votes_of_the_same_fold(reviews, y):
    in_fold = encode_reviews(reviews).table.fold == 2
    changed_y = y.mask(in_fold, 30.0 * reviews.text.str.count(r"\bw7\b")).where(y.notna())
    features = make_lasso_features().set_params(sparse_output=False).set_output(transform="pandas")
    before, after = (features.fit_transform(reviews, target) for target in (y, changed_y))
    before, after = before.align(after, fill_value=0)
    assert np.array_equal(before[in_fold], after[in_fold])
    assert not np.array_equal(before[~in_fold], after[~in_fold])


@pytest.mark.parametrize("reduce", ["lasso", "pca"])
def test_reduction_is_invariant_to_threads_row_order_and_saving(reviews, y, reduce, tmp_path):
    features = make_lasso_features().set_params(
        reduce=reduce, stem=True, sparse_output=False, n_jobs=1
    )
    expected = features.fit(reviews, y).transform(reviews)
    save_model(features.set_params(n_jobs=2).fit(reviews[::-1], y[::-1]), tmp_path / "model")
    assert np.array_equal(load_model(tmp_path / "model").transform(reviews), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"ngram_range": (1, 4)},
        {"ngram_range": 2},
        {"min_df": -1},
        {"max_df": 1.5},
        {"max_features": 0},
        {"stop_words": "french"},
        {"norm": "l1"},
        {"reduce": "svd"},
        {"n_components": 0},
    ],
)
def test_invalid_parameter_is_named_in_the_error(reviews, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LexicalFeatures(**options).fit(reviews)


def test_reduction_without_votes_or_terms(reviews):
    with pytest.raises(InputError, match="with a `y`"):
        make_lasso_features().fit(reviews)
    with pytest.raises(InputError, match="no term passes"):
        LexicalFeatures(min_df=1000, reduce="pca").fit(reviews)
    assert make_lasso_features().fit_transform(reviews, np.ones(400)).shape == (400, 0)
