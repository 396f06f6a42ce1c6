from typing import Any

class SheetMeasurer:
    row_count: int
    column_count: int
    text_bytes: int
    def __init__(self, string_sizes: Any) -> None: ...
    def scan_xml(self, xml: bytes) -> None: ...
