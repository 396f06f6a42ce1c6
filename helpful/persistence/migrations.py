"""Migrations of saved state from earlier formats. They edit records, and import no model.

Every name and constant here describes a released format, so none may follow a change of the code.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

FORMAT_VERSION = 2


@dataclass(eq=False)
class Record:
    """A saved instance as data. Attributes hold plain values, arrays and other records."""

    class_name: str
    attributes: dict[str, Any]


def migrate_records(records: list[Record], version: int) -> None:
    """Upgrade `records`, listed children first, in place from format `version` to the current."""
    for source_version in range(version, FORMAT_VERSION):
        for record in records:
            _MIGRATIONS[source_version](record)


# Format 1 to 2. The four tables apply in this order; the last three use format 2's class names.
_CLASS_RENAMES = {
    "Learner": "FoldEnsemble",
    "Linear": "RidgeModel",
    "Scales": "ContextStatistics",
    "WordModel": "NgramRidge",
}
_ATTRIBUTE_RENAMES = {
    ("ConsistencyFeatures", "typical_"): "fill_values_",
    ("ContextStatistics", "helpfulness"): "mean_y",
    ("ContextStatistics", "highest"): "highest_rating",
    ("ContextStatistics", "length"): "mean_log_length",
    ("ContextStatistics", "lowest"): "lowest_rating",
    ("ContextStatistics", "rating"): "mean_rating",
    ("ContextStatistics", "weight"): "mean_weight",
    ("HMMLDAHelpfulnessRegressor", "expectation_"): "baseline_regression_",
    ("HelpfulnessRegressor", "learners_"): "ensembles_",
    ("HelpfulnessRegressor", "scales_"): "statistics_",
    ("HelpfulnessRegressor", "words_"): "ngram_ridge_",
    ("InteractionFeatures", "axes_"): "cluster_features_",
    ("InteractionFeatures", "typical_"): "fill_values_",
    ("LevelModel", "handicaps"): "level_biases",
    ("LexicalFeatures", "centre_"): "projected_mean_",
    ("LexicalFeatures", "chosen_without_"): "selection_masks_",
    ("MetaFeatures", "typical_"): "fill_values_",
    ("Profiles", "held"): "label_matrix",
    ("Profiles", "numbers"): "numeric_columns",
    ("RidgeModel", "slopes"): "coefficients",
    ("StructuralFeatures", "snapshot_"): "latest_time_",
    ("Table", "twin"): "duplicate_key",
    ("Terms", "reviews"): "n_documents",
    ("Terms", "stops"): "stop_word_hashes",
    ("Transitions", "dearest_rise"): "max_transition_penalty",
}
_REGRESSORS = "FeatureTreesRegressor", "HMMLDAHelpfulnessRegressor", "HelpfulnessRegressor"
# Parameters and attributes that format 1 lacks, with the value that reproduces its behaviour.
# A fitted attribute, whose name ends in "_", is not added to an unfitted estimator.
_ADDED_ATTRIBUTES: dict[tuple[str, str], Any] = {
    ("HelpfulnessRegressor", "drift_"): None,
    ("HelpfulnessRegressor", "padding_filter_"): None,
    ("HelpfulnessRegressor", "prior_"): None,
    ("RidgeModel", "limits"): np.array([[-4], [4]], np.float32),
    ("LatentModel", "n_inference_steps"): 5,
    ("LatentModel", "word_prior"): 0.05,
    ("Profiles", "leaking_columns"): [],
    **{(name, "extra_features"): None for name in _REGRESSORS},
    **{(name, "extra_"): Record("ExtraColumns", {"columns": []}) for name in _REGRESSORS},
}


def _convert_table(record: Record) -> None:
    """Replace the `extra` dictionary by the fields of `AnnotatedTable`; mark the rows as old."""
    for name in ("review_id", "text_hash"):
        record.attributes[name] = np.zeros_like(record.attributes["key"])
    if extra := record.attributes.pop("extra"):
        record.class_name = "AnnotatedTable"
        record.attributes |= extra


def _add_review_state(record: Record) -> None:
    """Add what every fitted estimator of reviews stores. Format 1 had `min_votes=5`."""
    model = record.attributes
    model["frame_columns_"] = list(model["columns_"])
    owner = model["interaction_"].attributes["meta_"].attributes if "forests_" in model else model
    if "context_" not in owner:
        return
    context = owner["context_"].attributes
    if "review_id" in model["columns_"]:
        context["review_id"] = context["key"]
    if "target_" in model:
        days = context["time"][~np.isnan(context["time"])]
        is_voted = context["y" if model["target_"] == "count" else "weight"] > 0
        summary = {
            "review_count": len(model.get("oof_prediction_", context["key"])),
            "voted_count": int(is_voted.sum()),
            "first_day": float(days.min()) if len(days) else None,
            "last_day": float(days.max()) if len(days) else None,
            "mse": None,
            "bias": None,
            "update_count": 0,
        }
        model["fit_summary_"], model["min_votes_"] = Record("FitSummary", summary), 5


def _add_default_feature_names(record: Record) -> None:
    """Store the columns that format 1's default model read by position."""
    model = record.attributes
    date_name = "age" if model["target_"] == "count" else "date"
    # `size`, unlike `shape[1]`, is bounded by the file's size before validation.
    facet_count = model["latent_"].attributes["theta"][0].size
    model["feature_names_"] = [
        *(date_name if name == "date" else name for name in _CONTEXT_COLUMNS.split()),
        *_list_side_columns(model["side_"].attributes),
        *_TEXT_COLUMNS.split(),
        *(f"facet{facet}" for facet in range(facet_count)),
        "word_score",
    ]


def _add_initial_level_count(record: Record) -> None:
    """In format 1, a user could start at any level."""
    record.attributes["n_initial_levels"] = len(record.attributes["counts"])


def _add_latent_constants(record: Record) -> None:
    latent = record.attributes
    transitions = latent["level_model"].attributes["transitions"].attributes
    latent["facet_word_mask"] = np.ones(latent["vocabulary"].attributes["hashes"].size, bool)
    latent["concentration"], latent["sharing"] = (math.inf, 0.0) if latent["paper"] else (5.0, 0.5)
    # Format 1 has no diagnostics: coherence is unknown, and this share is a lower bound.
    latent["coherence"] = np.full(latent["theta"][0].size, np.nan)
    latent["single_review_share"] = max(0.0, 2.0 - transitions["mean_reviews"])


def _add_hmm_lda_constants(record: Record) -> None:
    """Store the features and constants that format 1 derived from `paper_`."""
    model = record.attributes
    is_paper = model.pop("paper_")
    model["min_user_reviews_"], model["smoothing_"] = (10, 0.0) if is_paper else (1, 3.0)
    model["feature_names_"] = [
        *_CONSISTENCY_COLUMNS.split(),
        *(["log_age"] if model["target_"] == "count" else []),
        *([] if is_paper else _IMPROVED_VARIANT_COLUMNS.split()),
    ]


def _add_consistency_feature_names(record: Record) -> None:
    """Replace the mask over format 1's six features, and their fill values, by names."""
    model = record.attributes
    if "kept_" in model:
        columns = _CONSISTENCY_COLUMNS.split(), model["fill_values_"], model.pop("kept_")
        rows = zip(*columns, strict=True)
        model["fill_values_"] = {name: float(value) for name, value, is_used in rows if is_used}
        model["feature_names_"] = list(model["fill_values_"])


def _add_structural_feature_names(record: Record) -> None:
    model = record.attributes
    if "columns_" in model:
        required = {"title_words": "title", "title_characters": "title"}
        required |= {"stars": "rating", "age": "time"}
        model["feature_names_"] = [
            name
            for name in (*_TEXT_COLUMNS.split(), "stars", "age")
            if required.get(name, "text") in model["columns_"]
        ]


def _add_meta_feature_names(record: Record) -> None:
    model = record.attributes
    if "sources_" not in model:
        return
    columns = model["input_columns_"] = sorted(model.pop("sources_"))
    side = model["side_"].attributes
    users, items = side["users"].attributes, side["items"].attributes
    owners = [owner for owner in ("user", "item") if owner in columns]
    names = []
    for owner in owners:
        names.append(f"{owner}_reviews")
        for measure, column in (("length", "text"), ("age", "time"), ("stars", "rating")):
            if column in columns:
                names += [f"{owner}_{measure}_mean", f"{owner}_{measure}_spread"]
    if len(owners) == 2:
        names += ["user_items", "item_users"]
    if "user" in owners and any(column == "item__categories" for column, _ in items["labels"]):
        names.append("user_categories")
    if model["mean_y_"] is not None:
        names += [f"{owner}_helpfulness" for owner in owners]
    if users["numeric_columns"]:
        names.append("user_private")
    for profiles in (users, items):
        labels = profiles["labels"][: side["max_labels"]]
        names += [*profiles["numeric_columns"], *map("=".join, labels)]
    model["feature_names_"], model["prior_weight_"] = names, 3.0


def _add_combinations(record: Record) -> None:
    model = record.attributes
    if "meta_" in model:
        operands = {*model["fill_values_"], *model["meta_"].attributes["feature_names_"]}
        model["combinations_"] = [
            name
            for name in _COMBINATION_COLUMNS.split()
            if operands.issuperset(name.replace("/", "*").split("*"))
        ]


def _add_vote_columns(record: Record) -> None:
    vote_names = "helpful_votes", "total_votes", "funny", "cool"
    record.attributes["vote_columns"] = [
        name
        for name in record.attributes["numeric_columns"]
        if name.partition("__")[2].removesuffix("_per_review") in vote_names
    ]


# Changes that are more than a rename or a constant.
_CONVERTERS: list[tuple[str, Callable[[Record], None]]] = [
    ("HMMLDAHelpfulnessRegressor", _add_hmm_lda_constants),
    ("HelpfulnessRegressor", _add_default_feature_names),
    ("LatentModel", _add_latent_constants),
    ("ConsistencyFeatures", _add_consistency_feature_names),
    ("InteractionFeatures", _add_combinations),
    ("MetaFeatures", _add_meta_feature_names),
    ("Profiles", _add_vote_columns),
    ("StructuralFeatures", _add_structural_feature_names),
    ("Table", _convert_table),
    ("Transitions", _add_initial_level_count),
]


def _migrate_format_1(record: Record) -> None:
    class_name = record.class_name = _CLASS_RENAMES.get(record.class_name, record.class_name)
    record.attributes = {
        _ATTRIBUTE_RENAMES.get((class_name, name), name): value
        for name, value in record.attributes.items()
    }
    is_fitted = any(name.endswith("_") for name in record.attributes)
    for (owner, name), value in _ADDED_ATTRIBUTES.items():
        if owner == class_name and (is_fitted or not name.endswith("_")):
            record.attributes[name] = deepcopy(value)
    for owner, convert in _CONVERTERS:
        if owner == class_name:
            convert(record)
    if "columns_" in record.attributes:
        _add_review_state(record)


_MIGRATIONS = {1: _migrate_format_1}

# The observed features of format 1's `ConsistencyFeatures` and HMM-LDA regression.
_CONSISTENCY_COLUMNS = """
    user_reputation item_prominence user_rating_deviation item_rating_deviation
    global_rating_deviation timeliness
"""
_IMPROVED_VARIANT_COLUMNS = "signed_item_rating_deviation signed_global_rating_deviation log_length"
# The products and quotients of format 1's `InteractionFeatures`.
_COMBINATION_COLUMNS = """
    length*age length*user_categories length/user_length_mean length/item_length_mean
    age/user_age_mean age/item_age_mean stars/item_stars_mean user__helpful_votes*age
    user__helpful_votes_per_review*age user__helpful_votes_per_review*length user_helpfulness*age
"""
# The columns of format 1's default model, before and after those of the side tables.
_CONTEXT_COLUMNS = """
    user_helpfulness user_votes item_helpfulness item_votes helpfulness_within_10 votes_within_10
    similar_helpfulness similar_votes similar_helpfulness_within_300 similar_helpfulness_within_60
    similar_votes_within_60 similar_helpfulness_within_10 same_helpfulness
    same_helpfulness_within_300 same_helpfulness_within_60 opposite_helpfulness_within_300 level
    rating item_rating item_rating_spread item_reviews rating_deviation rating_distance rating_score
    rating_deviation_within_10 rating_deviation_within_60 item_rating_shift length_against_item
    length_against_neighbours date position position_share days_since_first days_since_launch
    days_since_previous reviews_that_day pace_within_10 pace_within_60 user_reviews user_position
    user_rating user_length
"""
_TEXT_COLUMNS = """
    words title_words characters letters capitals digits numbers capitalised_words all_caps_words
    urls sentences lines paragraphs symbols punctuation quotes commas brackets exclamations
    questions title_characters adjectives nouns verbs adverbs name_share comparative_share
    first_person_share second_person_share negation_share distinct_share capital_share
    punctuation_share word_length sentence_length flesch_reading_ease flesch_kincaid_grade
    gunning_fog smog coleman_liau automated_readability polarity subjectivity positive_share
    negative_share
"""


def _list_side_columns(side: dict[str, Any]) -> list[str]:
    """Return the side tables' numbers and labels, then the profiles' votes per review."""
    names = []
    for profiles in (side["users"].attributes, side["items"].attributes):
        names += [
            *profiles["numeric_columns"],
            *map("=".join, profiles["labels"][: side["max_labels"]]),
        ]
    rates = [
        f"{owner}__{votes}/{owner}__review_count"
        for owner in ("user", "item")
        for votes in ("helpful_votes", "total_votes", "funny", "cool")
        if f"{owner}__{votes}" in names and f"{owner}__review_count" in names
    ]
    return names + rates
