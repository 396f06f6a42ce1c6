"""Read reviews from files and frames, and write tables atomically."""

from helpful.io.arrays import column_to_arrow, normalize_ids
from helpful.io.output import check_output, escape_for_terminal
from helpful.io.reviews import iter_reviews, read_reviews, review_files, review_pieces
from helpful.io.side_tables.reading import read_table
from helpful.io.size import estimate_size
from helpful.io.writing import write_table

__all__ = [
    "check_output",
    "column_to_arrow",
    "escape_for_terminal",
    "estimate_size",
    "iter_reviews",
    "normalize_ids",
    "read_reviews",
    "read_table",
    "review_files",
    "review_pieces",
    "write_table",
]
