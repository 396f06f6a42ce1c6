"""Save small fitted estimators, with their inputs and outputs, for later releases to load.

Run this once before a release that changes the contents of a model file, and commit the new
directory. Files that a release wrote are never regenerated.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_regressor

import helpful
from helpful.models.votes import fit_votes

TRAIN_ROWS = slice(0, 120)
TEST_ROWS = slice(100, 150)  # 20 training reviews and 30 new ones.
UPDATE_ROWS = slice(110, 135)  # New votes on 10 training reviews, and 15 new reviews.
MATRIX_ESTIMATORS = ("GibbsLDA", "TreeEnsembleRegressor")


def make_table():
    """Return reviews with every optional column. `select_inputs` drops some for each case."""
    reviews = helpful.datasets.make_reviews(150, random_state=1, mean_words=12, vocabulary_size=80)
    user, item = (pd.factorize(reviews[name])[0] for name in ("user", "item"))
    return reviews.assign(
        review_id=[f"r{index}" for index in range(len(reviews))],
        user__fans=user % 7,
        user__review_count=user % 11 + 3,
        user__helpful_votes=user % 13,
        user__badges=np.array(["gold", "silver,gold", "bronze"])[user % 3],
        item__price=item * 2.5,
        item__categories=np.array(["a,b", "b", "c,a"])[item % 3],
    )


def make_estimators():
    """Return the estimator of each case. The words of a case's name also select its columns."""
    latent = {"n_facets": 3, "n_levels": 3, "random_state": 0}
    lasso = helpful.LexicalFeatures(reduce="lasso", max_features=40, random_state=0)
    pca = helpful.LexicalFeatures((1, 2), max_features=60, reduce="pca", n_components=3)
    trees = helpful.TreeEnsembleRegressor(8, min_samples_leaf=5, n_extra_trees=2, random_state=0)
    meta = helpful.MetaFeatures(max_labels=2)

    def make_hmm_lda(**params):
        return helpful.HMMLDAHelpfulnessRegressor(max_iter=2, **latent, **params)

    def make_trees(**params):
        return helpful.FeatureTreesRegressor(trees=trees, random_state=0, **params)

    return {
        "default-side-ids": helpful.HelpfulnessRegressor(**latent),
        "default-count-side": helpful.HelpfulnessRegressor(as_of="2030-01-01", **latent),
        "hmm-linear-ids": make_hmm_lda(),
        "hmm-rbf-count": make_hmm_lda(kernel="rbf", as_of=pd.Timestamp("2030-01-01")),
        "hmm-poly": make_hmm_lda(kernel="poly"),
        "hmm-paper": make_hmm_lda(variant="paper"),
        "hmm-paper-poly-count-ids": make_hmm_lda(variant="paper", kernel="poly"),
        "trees-side-ids": make_trees(),
        "trees-lasso-pca-count-side": make_trees(lexical=[lasso, pca], as_of="2030-01-01"),
        "trees-paper-count-side": make_trees(paper_features=True),
        "consistency-ids": helpful.ConsistencyFeatures(min_user_reviews=2),
        "interaction-side": helpful.InteractionFeatures(2, meta=meta, random_state=0),
        "meta-side": helpful.MetaFeatures(as_of="2030-01-01"),
        "structural": helpful.StructuralFeatures(as_of="2030-01-01"),
        "structural-latest-date": helpful.StructuralFeatures(),
        "lexical": helpful.LexicalFeatures(max_features=40, stop_words="english", stem=True),
        "lexical-lasso": lasso,
        "lexical-pca": pca,
        "lda": helpful.GibbsLDA(3, max_iter=5, random_state=0),
        "ensemble": trees,
    }


def select_inputs(table, case):
    """Return the columns of `table` that `case` is fitted on."""
    patterns = {"side": "__", "ids": "review_id"}
    words = case.split("-")
    dropped = [pattern for word, pattern in patterns.items() if word not in words]
    dropped += ["total_votes"] if "count" in words else []
    return table[[name for name in table if not any(pattern in name for pattern in dropped)]]


def compute_target(reviews):
    """Return an explicit `y` and weights, which do not depend on the library's vote rules."""
    weight = 0.5 + np.arange(len(reviews)) % 3 / 4
    if "total_votes" not in reviews:
        return reviews.helpful_votes.to_numpy(float), weight
    total = reviews.total_votes.where(reviews.total_votes >= 3)
    return (reviews.helpful_votes / total).to_numpy(), weight


def count_letters(reviews):
    return np.array([[text.count(letter) for letter in "aeioustn"] for text in reviews.text], float)


def fit_case(estimator, reviews):
    reviews = reviews[TRAIN_ROWS]
    if type(estimator).__name__ in MATRIX_ESTIMATORS:
        return estimator.fit(count_letters(reviews), reviews.rating)
    if is_regressor(estimator):
        return fit_votes(estimator, reviews)
    return estimator.fit(reviews, *compute_target(reviews))


def compute_output(model, reviews):
    """Return the predictions or features of the test rows as a dense array."""
    X = reviews[TEST_ROWS]
    if type(model).__name__ in MATRIX_ESTIMATORS:
        X = count_letters(X)
    output = model.predict(X) if is_regressor(model) else model.transform(X)
    return output.toarray() if sparse.issparse(output) else np.asarray(output)


def compute_results(model, reviews):
    """Return every recorded output of `model`, which is updated in place."""
    results = {"output": compute_output(model, reviews)}
    if type(model).__name__ in MATRIX_ESTIMATORS:
        return results
    if is_regressor(model):
        training = reviews[TRAIN_ROWS]
        voted = training[training.total_votes >= 5] if "total_votes" in training else training
        results["oof_prediction"] = model.oof_prediction_
        results["out_of_fold"] = model.predict_out_of_fold(voted)
        results["out_of_fold_at_age"] = model.predict_out_of_fold(voted, age=100)
        explanations = {
            "explanation": model.explain(reviews[TEST_ROWS]),
            "out_of_fold_explanation": model.explain(voted[:20], out_of_fold=True),
        }
        for name, frame in explanations.items():
            # Format 1 has no such group, and no case has `extra_features`.
            numeric = frame.select_dtypes("number").drop(columns="extra features", errors="ignore")
            results[name] = numeric.to_numpy()
            results[f"{name}_columns"] = np.array(numeric.columns, str)
    else:
        results["feature_names"] = model.get_feature_names_out().astype(str)
    model.partial_fit(reviews[UPDATE_ROWS], *compute_target(reviews[UPDATE_ROWS]))
    results["updated_output"] = compute_output(model, reviews)
    return results


def write_cases(output_directory):
    output_directory.mkdir()
    table = make_table()
    table.to_parquet(output_directory / "reviews.parquet")
    for case, estimator in make_estimators().items():
        reviews, path = select_inputs(table, case), output_directory / f"{case}.helpful"
        helpful.save_model(fit_case(clone(estimator), reviews), path)
        results = compute_results(helpful.load_model(path), reviews)
        np.savez_compressed(path.with_suffix(".npz"), **results)


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
