"""Public data sets whose conventions cannot be inferred from their names and values."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from helpful.io.column_names import normalize_name


@dataclass(frozen=True)
class Layout:
    """A file has this layout if it has every column in `signature`."""

    signature: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # Role to column name.
    anonymous_user: str | None = None
    has_literal_quotes: bool = False  # Quotation marks never enclose a field.
    omits_zero_votes: bool = False
    is_item_in_file_name: bool = False


GENERIC_LAYOUT = Layout()
# The first match applies. Roles that a layout does not list are inferred.
LAYOUTS = {
    "Amazon 2013 (SNAP)": Layout("product/productId review/text"),
    "Kaggle books": Layout("Id profileName review/score review/text", {"item": "Id"}),
    "Amazon 2014": Layout("reviewerID asin helpful", {"time": "unixReviewTime"}),
    "Amazon 2018": Layout(
        "reviewerID asin verified",
        {"time": "unixReviewTime", "helpful_votes": "vote"},
        omits_zero_votes=True,
    ),
    "Amazon 2023": Layout("parent_asin user_id"),
    "Amazon (AWS)": Layout("product_parent review_body", has_literal_quotes=True),
    "Yelp": Layout("business_id user_id stars text"),
    "IMDb": Layout(
        "username helpful total date title review",
        {"title": "title", "total_votes": "total"},
        is_item_in_file_name=True,
    ),
    "WooCommerce": Layout(
        "comment_post_ID comment_content",
        {"user": "comment_author_email", "item": "comment_post_ID", "time": "comment_date"},
        anonymous_user="0",  # The user_id of every guest.
    ),
}


def find_layout(names: Iterable[str]) -> Layout:
    present = set(map(normalize_name, names))
    for layout in LAYOUTS.values():
        if present.issuperset(map(normalize_name, layout.signature.split())):
            return layout
    return GENERIC_LAYOUT
