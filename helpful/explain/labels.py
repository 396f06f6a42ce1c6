"""Plain names for the feature groups and the features, for readers of the report."""

import re

from helpful.features import reasons

# The groups that a writer can change without changing the rating.
WRITING_GROUPS = (reasons.STRUCTURE, reasons.WORDING, reasons.FACETS)
GROUP_LABELS = {
    reasons.STRUCTURE: "Length and style",
    reasons.WORDING: "Choice of words",
    reasons.FACETS: "Topics",
    reasons.AGREEMENT: "The rating, against the item’s",
    reasons.TIMING: "When it was posted",
    reasons.RECORD: "The author’s other reviews",
    reasons.ITEM: "Which item it is about",
    reasons.EXPERTISE: "The author’s writing level",
    reasons.EXTRA: "Your own columns",
}
# A feature gets the first label whose pattern matches the start of its name.
_FEATURE_PATTERNS = {
    "Choice of words": r"word_score|term=|component",
    "Topics": r"facet\d",
    "The author’s writing level": r"level$",
    "Length and style together": r"prior_structure",
    "Votes on reviews with a similar rating": r"(similar|same)_(helpfulness|votes)",
    "Votes on reviews with the opposite rating": r"opposite_",
    "Votes on reviews from the same period": r"(helpfulness|votes)_within|site_",
    "Votes on the author’s other reviews": r"user_(helpfulness|votes)",
    "Votes on the item’s other reviews": r"item_(helpfulness|votes)",
    "The author’s profile": r"user__",
    "The item’s profile": r"item__",
    "The author’s activity and habits": r"user_|cluster|prior_record",
    "The item’s ratings": r"item_(rating|stars)",
    "The item’s other reviews": r"item_",
    "The rating": r"(rating|stars)$",
    "The rating, against the item’s": r"rating_|stars/|same_side|prior_agreement",
    "Length": r"length|(words|characters|letters)$",
    "Length of the title": r"title_",
    "The date": r"date$|age",
    "How early among the item’s reviews": r"position|days_since_(first|launch)|prior_timing",
    "How many reviews arrived at the time": r"pace_|reviews_that_day|days_since_previous",
    "Reading difficulty": r"flesch|gunning|smog|coleman|automated_read|word_length|distinct_share",
    "Sentences and paragraphs": r"sentence|lines|paragraphs",
    "Capital letters": r"capital|all_caps",
    "Exclamation and question marks": r"exclamations|questions",
    "Punctuation and symbols": r"punctuation|symbols|quotes|commas|brackets",
    "Numbers and links": r"digits|numbers|urls",
    "Tone": r"polarity|subjectivity|(positive|negative|negation)_share",
    "Use of “I” and “you”": r"(first|second)_person",
    "Kinds of words": r"adjectives|nouns|verbs|adverbs|(name|comparative)_share",
}


def get_feature_label(name: str) -> str:
    """Return the plain name of a feature. Related features share one."""
    if column := re.match(r"feature__([^=:]*)", name):
        return f"Your column “{column[1]}”"
    matches = (label for label, pattern in _FEATURE_PATTERNS.items() if re.match(pattern, name))
    return next(matches, name.replace("_", " ").capitalize())
