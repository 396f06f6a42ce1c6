"""Size limits on the input. A reader raises `InputError` as soon as one is exceeded."""

from helpful.errors import InputError

MAX_REVIEW_BYTES = 10_000_000
MAX_RECORD_BYTES = 64_000_000  # One line, CSV row or JSON object.
MAX_NESTING = 64
MAX_COLUMNS = 2_000
MAX_WORKBOOK_BYTES = 2_000_000_000  # Decompressed.
MAX_SHEET_CELLS = 50_000_000
# A workbook or Parquet file may decode to the larger of these two sizes.
MAX_EXPANDED_BYTES = 300_000_000
MAX_EXPANSION_RATIO = 200

# The size of one parsed block, and of one partition of a stream.
BLOCK_BYTES = 8 << 20
BLOCK_ROWS = 100_000
BLOCK_CELLS = 4_000_000
PARTITION_BYTES = 64 << 20


def check_column_count(source: object, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{source} has more than {MAX_COLUMNS:,} columns, the limit")


def get_expansion_limit(stored_bytes: int) -> int:
    return max(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * stored_bytes)


def check_expansion(source: object, stored_bytes: int, decoded_bytes: int) -> None:
    if decoded_bytes > (limit := get_expansion_limit(stored_bytes)):
        raise InputError(
            f"{source} expands from {stored_bytes:,} bytes to more than {limit // 10**6:,} MB, "
            "the limit for a file of that size"
        )
