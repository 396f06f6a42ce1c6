"""Collect the rows that were dropped or changed, for one warning per source and cause."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from helpful.errors import InputWarning

_MAX_LISTED_ROWS = 5


@dataclass
class RowWarnings:
    """Row numbers of one source by cause. The first row below the header is number 1."""

    row_numbers: dict[str, list[np.ndarray]] = field(default_factory=dict)
    examples: dict[str, str] = field(default_factory=dict)

    def add_rows(self, cause: str, row_numbers: np.ndarray, example: str) -> None:
        self.row_numbers.setdefault(cause, []).append(row_numbers)
        self.examples.setdefault(cause, example)

    def update(self, other: RowWarnings) -> None:
        for cause, arrays in other.row_numbers.items():
            self.add_rows(cause, np.concatenate(arrays), other.examples[cause])

    def emit_warnings(self, source: object) -> None:
        """Issue one `InputWarning` per cause, with all row numbers in its `rows` attribute."""
        for cause, arrays in self.row_numbers.items():
            rows = np.concatenate(arrays)
            first, *rest = map(str, rows[:_MAX_LISTED_ROWS])
            listed = ", ".join([f"row {first} ({self.examples[cause]})", *rest])
            if len(rows) > _MAX_LISTED_ROWS:
                listed += f" and {len(rows) - _MAX_LISTED_ROWS:,} more"
            count = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
            warning = InputWarning(f"{source}: {count} {cause}: {listed}")
            vars(warning)["rows"] = rows
            warnings.warn(warning, stacklevel=3)


def quote_cells(table: pa.Table, names: list[str], row_index: int) -> str:
    """Return one row's cells in the columns `names`, formatted for a message."""
    cells = (table[name][row_index].as_py() for name in names)
    return ", ".join(repr(cell[:40] if isinstance(cell, str) else cell)[:60] for cell in cells)
