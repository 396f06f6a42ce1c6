"""Measure the cells of an .xlsx sheet in a small fraction of the time that loading them takes."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

ctypedef const uint8_t* Bytes

cdef enum:
    MAX_NUMBER = 1 << 30  # Parsed numbers saturate here, so that their products cannot overflow.


cdef inline int64_t parse_number(Bytes text) noexcept:
    cdef int64_t value = 0
    while c'0' <= text[0] <= c'9':
        value, text = min(10 * value + text[0] - c'0', MAX_NUMBER), text + 1
    return value


cdef inline Bytes find_attribute(Bytes tag, uint8_t name) noexcept:
    """Return the value of the tag's attribute with the one-letter `name`, or NULL."""
    while tag[0] and tag[0] != c'>':
        if tag[0] <= c' ' and tag[1] == name and tag[2] == c'=' and tag[3]:
            return tag + 4
        tag += 1
    return NULL


cdef class SheetMeasurer:
    """Tracks the last row and column with a value. A cell with only a format has none.

    `string_sizes` has the size of each shared string; `text_bytes` sums those that cells use.
    """

    cdef const int64_t[::1] string_sizes
    cdef readonly int64_t row_count, column_count, text_bytes
    cdef int64_t row_number, column_number
    cdef bint is_shared_string

    def __init__(self, const int64_t[::1] string_sizes):
        self.string_sizes = string_sizes

    def scan_xml(self, bytes xml not None):
        """Scan a chunk that ends between elements. The NUL after `bytes` bounds every look-ahead."""
        cdef Bytes tag = xml, name, end = tag + len(xml)
        while True:
            tag = <Bytes>memchr(tag, c'<', end - tag)
            if not tag:
                return
            name = tag = tag + 1
            while c'a' <= tag[0] | 32 <= c'z' or c'0' <= tag[0] <= c':':
                if tag[0] == c':':  # The end of a namespace prefix.
                    name = tag + 1
                tag += 1
            if tag - name == 3 and name[0] == c'r' and name[1] == c'o' and name[2] == c'w':
                self.start_row(tag)
            elif tag - name == 1 and name[0] == c'c':
                self.start_cell(tag)
            elif tag - name == 1 and name[0] == c'v' or tag - name == 2 and name[0] == c'i':
                self.add_value(tag)  # <v> or <is>.

    cdef inline void start_row(self, Bytes tag) noexcept:
        cdef Bytes reference = find_attribute(tag, c'r')
        self.row_number = parse_number(reference) if reference else self.row_number + 1
        self.column_number = 0

    cdef inline void start_cell(self, Bytes tag) noexcept:
        cdef Bytes reference = find_attribute(tag, c'r'), cell_type = find_attribute(tag, c't')
        self.is_shared_string = cell_type and cell_type[0] == c's' and cell_type[1] != c't'
        if not reference:
            self.column_number += 1
            return
        self.column_number = 0
        while c'a' <= reference[0] | 32 <= c'z':
            self.column_number = min(26 * self.column_number + (reference[0] & 31), MAX_NUMBER)
            reference += 1
        self.row_number = parse_number(reference)

    cdef inline void add_value(self, Bytes tag) noexcept:
        cdef int64_t index
        self.row_count = max(self.row_count, self.row_number)
        self.column_count = max(self.column_count, self.column_number)
        if self.is_shared_string and tag[0] == c'>':
            index = parse_number(tag + 1)
            self.text_bytes += self.string_sizes[index] if index < len(self.string_sizes) else 0
