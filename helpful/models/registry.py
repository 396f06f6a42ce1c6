"""Model names: the public estimators, the classes that a file may hold, and the regressor aliases.

Importing this module loads no library: each class is imported when its entry is first called.
Files store the name alone, so a class may move. Renaming one needs a migration.
"""

from collections.abc import Callable
from typing import Any

lazy from helpful.corpus.table import Table
lazy from helpful.features.consistency import ConsistencyFeatures
lazy from helpful.features.context import ContextStatistics
lazy from helpful.features.context_features import ContextFeatures
lazy from helpful.features.extra_columns import CategoryColumn, ExtraColumns, NumericColumn
lazy from helpful.features.interaction import InteractionFeatures
lazy from helpful.features.lexical import LexicalFeatures
lazy from helpful.features.meta import MetaFeatures
lazy from helpful.features.side_columns import Profiles, SideColumns
lazy from helpful.features.structural import StructuralFeatures
lazy from helpful.models.default.drift import DriftSample
lazy from helpful.models.default.ensemble import FoldEnsemble
lazy from helpful.models.default.ngram_ridge import NgramRidge
lazy from helpful.models.default.padding import PaddingFilter
lazy from helpful.models.default.prior import Prior
lazy from helpful.models.default.regressor import HelpfulnessRegressor
lazy from helpful.models.default.ridge import RidgeModel
lazy from helpful.models.feature_trees import FeatureTreesRegressor
lazy from helpful.models.hmm_lda.chains import Transitions
lazy from helpful.models.hmm_lda.latent import LatentModel
lazy from helpful.models.hmm_lda.levels import AnnotatedTable, LevelModel
lazy from helpful.models.hmm_lda.regression import Basis, Regression
lazy from helpful.models.hmm_lda.regressor import HMMLDAHelpfulnessRegressor
lazy from helpful.models.hmm_lda.training import SweepState
lazy from helpful.models.summary import FitSummary
lazy from helpful.text.terms import Terms
lazy from helpful.text.vocabulary import Vocabulary
lazy from helpful.topics.lda import GibbsLDA
lazy from helpful.trees.ensemble import TreeEnsembleRegressor
lazy from helpful.trees.forest import Forest

ESTIMATORS: dict[str, Callable[[], type]] = {
    "ConsistencyFeatures": lambda: ConsistencyFeatures,
    "ContextFeatures": lambda: ContextFeatures,
    "FeatureTreesRegressor": lambda: FeatureTreesRegressor,
    "GibbsLDA": lambda: GibbsLDA,
    "HMMLDAHelpfulnessRegressor": lambda: HMMLDAHelpfulnessRegressor,
    "HelpfulnessRegressor": lambda: HelpfulnessRegressor,
    "InteractionFeatures": lambda: InteractionFeatures,
    "LexicalFeatures": lambda: LexicalFeatures,
    "MetaFeatures": lambda: MetaFeatures,
    "StructuralFeatures": lambda: StructuralFeatures,
    "TreeEnsembleRegressor": lambda: TreeEnsembleRegressor,
}
SAVED_CLASSES: dict[str, Callable[[], type]] = {
    **ESTIMATORS,
    "AnnotatedTable": lambda: AnnotatedTable,
    "Basis": lambda: Basis,
    "CategoryColumn": lambda: CategoryColumn,
    "ContextStatistics": lambda: ContextStatistics,
    "DriftSample": lambda: DriftSample,
    "ExtraColumns": lambda: ExtraColumns,
    "FitSummary": lambda: FitSummary,
    "FoldEnsemble": lambda: FoldEnsemble,
    "Forest": lambda: Forest,
    "LatentModel": lambda: LatentModel,
    "LevelModel": lambda: LevelModel,
    "NgramRidge": lambda: NgramRidge,
    "NumericColumn": lambda: NumericColumn,
    "PaddingFilter": lambda: PaddingFilter,
    "Prior": lambda: Prior,
    "Profiles": lambda: Profiles,
    "Regression": lambda: Regression,
    "RidgeModel": lambda: RidgeModel,
    "SideColumns": lambda: SideColumns,
    "SweepState": lambda: SweepState,
    "Table": lambda: Table,
    "Terms": lambda: Terms,
    "Transitions": lambda: Transitions,
    "Vocabulary": lambda: Vocabulary,
}
# The aliases that the commands and `evaluate` accept. Each factory takes the class's parameters.
REGRESSORS: dict[str, Callable[..., Any]] = {
    "default": lambda **params: HelpfulnessRegressor(**params),
    "hmm-lda": lambda **params: HMMLDAHelpfulnessRegressor(**params),
    "hmm-lda-paper": lambda **params: HMMLDAHelpfulnessRegressor(variant="paper", **params),
    "trees": lambda **params: FeatureTreesRegressor(**params),
}


def register_class(name: str, load_class: Callable[[], type]) -> None:
    """Allow model files to hold a class from a higher layer. The package root calls this."""
    SAVED_CLASSES[name] = load_class


def get_class(name: str) -> type:
    """Return the saved class called `name`. Raise `KeyError` if it is not registered."""
    return SAVED_CLASSES[name]()


def get_class_name(cls: type) -> str:
    """Return the name under which files store `cls`. Raise `TypeError` if it is not registered."""
    if cls.__name__ not in SAVED_CLASSES or get_class(cls.__name__) is not cls:
        raise TypeError(
            f"a model file cannot hold a {cls.__module__}.{cls.__qualname__}; "
            "it holds only this library's own estimators, with plain values as parameters"
        )
    return cls.__name__
