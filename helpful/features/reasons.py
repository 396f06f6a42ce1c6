"""Names of the feature groups that explanations report contributions for."""

RECORD = "reviewer's record"
ITEM = "item's record"
AGREEMENT = "agreement with other ratings"
TIMING = "timing"
STRUCTURE = "length and structure"
WORDING = "wording"
FACETS = "facets"
EXPERTISE = "expertise"
EXTRA = "extra features"  # The columns that `extra_features` names.

REASONS = (RECORD, ITEM, AGREEMENT, TIMING, STRUCTURE, WORDING, FACETS, EXPERTISE, EXTRA)
