"""Split blocks of CSV into string columns. One thread finds row boundaries; others split the rows.

`pyarrow.csv` takes two to four times the CPU time of `split_rows` (`benchmarks/reading.py`), and
reads an unclosed quote as a field that contains the following rows.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcpy

from functools import partial

import numpy as np
import pyarrow as pa

from helpful.io.formats._scan import ParseError

ctypedef const uint8_t* Bytes

cdef extern from *:
    """
    #include <sys/mman.h>
    #include <unistd.h>

    typedef uint8_t uint8x16 __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t uint64x2 __attribute__((vector_size(16)));

    /* Return the offset of the next separator or line break, or `end`. Most fields are too short
       to amortize a call of memchr. */
    static inline Py_ssize_t find_field_end(
        const uint8_t *text, Py_ssize_t i, Py_ssize_t end, uint8_t separator
    ) {
        for (; i + 16 <= end; i += 16) {
            uint8x16 bytes = *(const uint8x16 *)(text + i);
            uint64x2 mask = (uint64x2)((bytes == separator) | (bytes == 10) | (bytes == 13));
            if (mask[0] | mask[1])
                return i + 8 * !mask[0] + __builtin_ctzll(mask[0] ? mask[0] : mask[1]) / 8;
        }
        while (i < end && text[i] != separator && text[i] != 10 && text[i] != 13)
            i++;
        return i;
    }

    /* Map a new buffer's pages with one system call instead of one page fault each. */
    static inline void prefault_pages(size_t address, size_t size) {
    #ifdef MADV_POPULATE_WRITE
        size_t padding = address % getpagesize();
        if (size >= 1 << 16)
            madvise((void *)(address - padding), size + padding, MADV_POPULATE_WRITE);
    #endif
    }
    """
    void prefault_pages(size_t address, size_t size) noexcept nogil
    Py_ssize_t find_field_end(
        Bytes text, Py_ssize_t start, Py_ssize_t end, uint8_t separator
    ) noexcept nogil

cdef enum:
    QUOTE = 34
    BACKSLASH = 92
    SHORT_FIELD_BYTES = 32  # A field up to this size is copied with one fixed-size move.
    TAIL_BYTES = 1 << 16  # The last complete row nearly always ends in this tail of a block.

# The fields of `delimited.Dialect`.
cdef struct Dialect:
    int separator
    bint is_quoted, is_padded, has_backslash_escapes, has_trailing_separator

# The byte range of a field. `start` is bitwise inverted if the field may contain escapes.
cdef struct Span:
    int32_t start, stop


cdef Dialect convert_dialect(dialect):
    return Dialect(
        ord(dialect.separator),
        dialect.is_quoted,
        dialect.is_padded,
        dialect.has_backslash_escapes,
        dialect.has_trailing_separator,
    )


cdef inline Py_ssize_t find_quote(Bytes text, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Bytes match = <Bytes>memchr(text + start, QUOTE, end - start) if start < end else NULL
    return match - text if match else end


cdef inline Py_ssize_t find_closing_quote(
    Bytes text, Py_ssize_t quote, Py_ssize_t end, bint has_backslash_escapes
) noexcept nogil:
    """Return the offset of the first unescaped quote from the one at `quote`, or `end`."""
    cdef Py_ssize_t escape_start
    while quote < end:
        escape_start = quote
        while has_backslash_escapes and text[escape_start - 1] == BACKSLASH:
            escape_start -= 1
        if (quote - escape_start) % 2:
            quote = find_quote(text, quote + 1, end)
        elif quote + 1 < end and text[quote + 1] == QUOTE:
            quote = find_quote(text, quote + 2, end)
        else:
            break
    return quote


cdef inline Py_ssize_t skip_spaces(Bytes text, Py_ssize_t offset, Py_ssize_t end) noexcept nogil:
    while offset < end and text[offset] == c' ':
        offset += 1
    return offset


cdef inline bint is_field_start(Bytes text, Py_ssize_t offset, Dialect* dialect) noexcept nogil:
    while dialect.is_padded and offset and text[offset - 1] == c' ':
        offset -= 1
    return not offset or text[offset - 1] == dialect.separator or text[offset - 1] in b"\r\n"


cdef inline Py_ssize_t find_quoted_field(
    Bytes text, Py_ssize_t offset, Py_ssize_t end, Dialect* dialect
) noexcept nogil:
    offset = find_quote(text, offset, end)
    while offset < end and not is_field_start(text, offset, dialect):  # As in: 5" screen.
        offset = find_quote(text, offset + 1, end)
    return offset


def find_opening_quote(const uint8_t[::1] block, Py_ssize_t start, dialect):
    """Return the offset of the first quote from `start` that begins a field, or the block's size."""
    cdef Dialect options = convert_dialect(dialect)
    return find_quoted_field(&block[0], start, len(block), &options)


def find_rows_end(const uint8_t[::1] block, dialect, bint is_last):
    """Return the size in bytes of the block's complete rows, and validate their quoting."""
    cdef Dialect options = convert_dialect(dialect)
    cdef Bytes text = &block[0]
    cdef Py_ssize_t end = len(block), rows_end
    with nogil:
        rows_end = find_last_row_end(text, end, end - TAIL_BYTES, &options, is_last)
        rows_end = rows_end or find_last_row_end(text, end, 0, &options, is_last)
    return rows_end


cdef Py_ssize_t find_last_row_end(
    Bytes text, Py_ssize_t end, Py_ssize_t min_offset, Dialect* dialect, bint is_last
) except -1 nogil:
    """Return the end of the last complete row if it is above `min_offset`, and otherwise 0."""
    cdef Py_ssize_t offset = 0, rows_end = 0, opening, i
    while True:
        opening = find_quoted_field(text, offset, end, dialect) if dialect.is_quoted else end
        for i in range(opening, max(offset, min_offset), -1):
            if text[i - 1] in b"\r\n":
                rows_end = i
                break
        if opening == end:
            return end if is_last else rows_end
        offset = find_quote(text, opening + 1, end)
        offset = find_closing_quote(text, offset, end, dialect.has_backslash_escapes)
        if offset == end:
            if not is_last:
                return rows_end
            with gil:
                raise ParseError(opening, "a quote is never closed, so the file is truncated")
        offset = skip_spaces(text, offset + 1, end)
        if offset < end and text[offset] != dialect.separator and text[offset] not in b"\r\n":
            with gil:
                raise ParseError(opening, 'a quoted field contains an unescaped quote; expected ""')


def split_rows(const uint8_t[::1] block, dialect, int width):
    """Return the row count, and each column's Arrow offsets and data. Blank lines are skipped."""
    cdef Dialect options = convert_dialect(dialect)
    cdef Bytes text = &block[0]
    cdef Py_ssize_t end = len(block), offset = 0, row_count = 0
    cdef Py_ssize_t row_start, start, stop, first_quote, field_count
    cdef bint is_verbatim
    # A field takes at least one byte. Pages that are never written are never allocated.
    cdef int32_t[::1] span_buffer = np.empty(2 * (end + 1 + width), np.int32)
    cdef Span* spans = <Span*>&span_buffer[0]
    cdef int64_t[::1] column_sizes = np.zeros(width, np.int64)  # Upper bounds, in bytes.
    with nogil:
        while offset < end:
            row_start, field_count = offset, 0
            while True:
                offset = skip_spaces(text, offset, end) if options.is_padded else offset
                if options.is_quoted and offset < end and text[offset] == QUOTE:
                    start, first_quote = offset + 1, find_quote(text, offset + 1, end)
                    stop = find_closing_quote(text, first_quote, end, options.has_backslash_escapes)
                    offset = skip_spaces(text, min(stop + 1, end), end)
                else:
                    start = offset
                    offset = stop = first_quote = find_field_end(text, start, end, options.separator)
                if field_count < width:
                    is_verbatim = first_quote == stop and not options.has_backslash_escapes
                    spans[row_count * width + field_count] = Span(start if is_verbatim else ~start, stop)
                    column_sizes[field_count] += stop - start
                field_count, offset = field_count + 1, offset + 1
                if offset > end or text[offset - 1] != options.separator:
                    break
            if options.has_trailing_separator and field_count == width + 1 and start == stop:
                field_count = width
            if field_count == width and (width > 1 or stop > start):
                row_count += 1
            elif not is_blank(text, row_start, offset - 1, options.separator):
                with gil:
                    cause = "the row is truncated" if field_count < width else "a field lacks quotes"
                    raise ParseError(row_start, f"expected {width} fields, got {field_count}; {cause}")
    columns = gather_columns(text, end, spans, row_count, column_sizes, options.has_backslash_escapes)
    return row_count, columns


cdef bint is_blank(Bytes text, Py_ssize_t start, Py_ssize_t stop, int separator) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        if text[i] != separator and text[i] not in b" \t\x1a":
            return False
    return True


cdef inline uint8_t* copy_undoubled(
    uint8_t* output, Bytes text, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Copy a field, replacing `""` by `"`. Return the end of the output."""
    cdef Py_ssize_t quote = find_quote(text, start, stop)
    while quote + 1 < stop:
        memcpy(output, text + start, quote + 1 - start)
        output, start = output + (quote + 1 - start), quote + 2
        quote = find_quote(text, start, stop)
    memcpy(output, text + start, stop - start)
    return output + (stop - start)


cdef uint8_t* copy_unescaped(
    uint8_t* output, Bytes text, Py_ssize_t i, Py_ssize_t stop
) noexcept nogil:
    """Copy a field without the escape before each quote or backslash. Return the output's end."""
    while i < stop:
        if i + 1 < stop and (text[i] == BACKSLASH or text[i] == QUOTE):
            i += text[i + 1] == QUOTE or text[i + 1] == text[i]
        output[0] = text[i]
        output, i = output + 1, i + 1
    return output


cdef gather_columns(
    Bytes text,
    Py_ssize_t end,
    Span* span,
    Py_ssize_t row_count,
    int64_t[::1] column_sizes,
    bint has_backslash_escapes,
):
    """Copy each column's fields into contiguous buffers, and return its offsets and data."""
    cdef Py_ssize_t width = len(column_sizes), row, column, start, stop
    # Arrow's default pool requests huge pages, which a virtual machine can be slow to supply.
    allocate = partial(pa.allocate_buffer, memory_pool=pa.system_memory_pool())
    columns = [
        (allocate(8 * (row_count + 1)), allocate(size + SHORT_FIELD_BYTES)) for size in column_sizes
    ]
    cdef size_t[:, ::1] addresses = np.array(
        [(offsets_buffer.address, data.address) for offsets_buffer, data in columns], np.uintp
    )
    cdef int64_t* offsets
    cdef uint8_t* output
    with nogil:
        for column in range(width):
            prefault_pages(addresses[column, 0], 8 * row_count)
            prefault_pages(addresses[column, 1], column_sizes[column])
            (<int64_t*>addresses[column, 0])[0] = 0
        for row in range(row_count):
            for column in range(width):
                offsets = <int64_t*>addresses[column, 0] + row
                output = <uint8_t*>addresses[column, 1] + offsets[0]
                start, stop = span.start, span.stop
                span += 1
                if start >= 0:
                    if stop - start <= SHORT_FIELD_BYTES <= end - start:
                        memcpy(output, text + start, SHORT_FIELD_BYTES)
                    else:
                        memcpy(output, text + start, stop - start)
                    output += stop - start
                elif has_backslash_escapes:
                    output = copy_unescaped(output, text, ~start, stop)
                else:
                    output = copy_undoubled(output, text, ~start, stop)
                offsets[1] = output - <uint8_t*>addresses[column, 1]
    return columns
