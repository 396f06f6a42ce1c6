"""The estimators that take a frame of reviews, with settings that make them quick to test."""

from helpful.models.registry import get_class

REGRESSORS = ["HelpfulnessRegressor", "HMMLDAHelpfulnessRegressor", "FeatureTreesRegressor"]
PAPER_VARIANT = "paper"
TRANSFORMERS = [
    "ConsistencyFeatures",
    "ContextFeatures",
    "InteractionFeatures",
    "LexicalFeatures",
    "MetaFeatures",
    "StructuralFeatures",
]
_TEST_PARAMETERS = {"random_state": 0, "n_facets": 4, "n_levels": 3, "max_iter": 3}


def create_test_estimator(name, **settings):
    """Return the estimator `name`, with those of the settings that it has."""
    if name == PAPER_VARIANT:
        return create_test_estimator("HMMLDAHelpfulnessRegressor", variant="paper", **settings)
    estimator = get_class(name)()
    known = estimator.get_params()
    return estimator.set_params(
        **{k: v for k, v in (_TEST_PARAMETERS | settings).items() if k in known}
    )
