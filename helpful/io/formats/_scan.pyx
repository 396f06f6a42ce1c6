"""Parse blocks of JSON, Python literals and SNAP records, in UTF-8, into string columns.

Each `scan_` method stops before a record that is incomplete in the block. It returns the number of
bytes consumed, then the row count and each column's Arrow offsets and data.
"""

include "_strings.pxi"

from helpful.io import limits

cdef enum:
    INCOMPLETE = -2  # The block ends inside the record.

cdef struct Column:
    Buffer name, values, offsets
    Py_ssize_t row_count


cdef inline bint is_quote(uint8_t byte) noexcept nogil:
    return byte == QUOTE or byte == APOSTROPHE


cdef inline bint is_token_byte(uint8_t byte) noexcept nogil:
    return c'a' <= byte | 32 <= c'z' or c'0' <= byte <= c'9' or byte in b"+-."


cdef bint is_literal(Bytes token, Py_ssize_t size) noexcept nogil:
    """Return whether `token` is a boolean or a number."""
    cdef Py_ssize_t i
    if token[0] | 32 == c't':
        return is_equal(token + 1, size - 1, "rue")
    if token[0] | 32 == c'f':
        return is_equal(token + 1, size - 1, "alse")
    if is_equal(token, size, "Infinity") or is_equal(token, size, "-Infinity"):
        return True
    for i in range(size):
        if token[i] not in b"0123456789+-.eEL":
            return False
    return size > 0


cdef inline int end_value(Column* column) except -1 nogil:
    cdef int64_t offset = column.values.size
    append_bytes(&column.offsets, &offset, 8)
    column.row_count = column.offsets.size // 8 - 1
    return 0


cdef inline void reopen_value(Column* column) noexcept nogil:
    column.offsets.size -= 8
    column.row_count -= 1


cdef class Scanner:
    """Scans the blocks of one file, in order. An empty or absent value is an empty string."""

    cdef Column* columns
    cdef Buffer key
    cdef Bytes text
    cdef Py_ssize_t end, row_count, column_count, last_column_index
    cdef Py_ssize_t max_rows, max_cells, max_columns, max_nesting
    cdef readonly bint is_in_array  # A `[` around the objects is still open.

    def __cinit__(self):
        self.max_rows, self.max_cells = limits.BLOCK_ROWS, limits.BLOCK_CELLS
        self.max_columns, self.max_nesting = limits.MAX_COLUMNS, limits.MAX_NESTING
        self.columns = <Column*>calloc(self.max_columns, sizeof(Column))
        if not self.columns:
            raise MemoryError

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.max_columns if self.columns else 0):
            free(self.columns[i].name.data)
            free(self.columns[i].values.data)
            free(self.columns[i].offsets.data)
        free(self.columns)
        free(self.key.data)

    def scan_objects(self, const uint8_t[::1] block):
        """Scan JSON objects or Python dicts, in sequence or in an array, as one row each."""
        cdef Py_ssize_t offset = 0, next_offset
        self.start_block(block)
        with nogil:
            while self.row_count < self.max_rows and not self.is_full():
                offset = self.find_object(offset)
                if offset == self.end:
                    break
                next_offset = self.parse_object(offset + 1, False)
                if next_offset == INCOMPLETE:
                    break
                offset = next_offset
                self.row_count += 1
        return offset, self.finish_block()

    def scan_members(self, const uint8_t[::1] block):
        """Scan the next object into the columns `key` and `value`, with one row per member.

        If bytes precede the object, only those are consumed, and there are no rows.
        """
        cdef Py_ssize_t offset
        self.start_block(block)
        with nogil:
            self.get_column(<Bytes><const char*>b"key", 3, 0)
            self.get_column(<Bytes><const char*>b"value", 5, 0)
            offset = self.find_object(0)
            if not offset and self.end:
                offset = self.parse_object(1, True)
            if offset == INCOMPLETE:
                offset = self.row_count = 0
        return offset, self.finish_block()

    def scan_snap(self, const uint8_t[::1] block, bint is_last):
        """Scan `review/field: value` lines. A repeated field starts the next record."""
        cdef Py_ssize_t offset = 0, consumed = 0, line_end, line_feed, colon
        cdef Column* column = NULL
        cdef bint has_text = False
        self.start_block(block)
        with nogil:
            while offset < self.end:
                line_feed = line_end = find_byte(self.text, offset, self.end, c'\n')
                if line_end == self.end and not is_last:
                    break
                line_end -= line_end > offset and self.text[line_end - 1] == c'\r'
                colon = self.find_snap_colon(offset, line_end)
                if colon:
                    column = self.get_column(self.text + offset, colon - offset, offset)
                    if column.row_count > self.row_count:
                        if not has_text:
                            raise_error(consumed, "this review has no review/text line")
                        self.row_count, consumed, has_text = self.row_count + 1, offset, False
                    has_text |= is_equal(self.text + offset, colon - offset, "review/text")
                    offset = colon + 1 + (colon + 1 < line_end and self.text[colon + 1] == c' ')
                    self.start_value(column)
                    append_bytes(&column.values, self.text + offset, line_end - offset)
                    end_value(column)
                elif self.skip_whitespace(offset, line_end) < line_end:
                    if not column:
                        raise_error(offset, "expected a line such as 'product/productId: ...'")
                    reopen_value(column)  # The line continues the previous value.
                    append_bytes(&column.values, b"\n", 1)
                    append_bytes(&column.values, self.text + offset, line_end - offset)
                    end_value(column)
                offset = line_feed + 1
            if is_last and (has_text or not column):
                self.row_count, consumed = self.row_count + has_text, self.end
        return consumed, self.finish_block()

    cdef start_block(self, const uint8_t[::1] block):
        self.text, self.end = &block[0], len(block)
        self.row_count = self.column_count = 0

    cdef finish_block(self):
        cdef Column* column
        cdef Py_ssize_t i
        buffers = {}
        for i in range(self.column_count):
            column = self.columns + i
            self.pad_column(column)
            buffers[column.name.data[:column.name.size].decode(errors="replace")] = (
                column.offsets.data[:8 * (self.row_count + 1)],
                PyBytes_FromStringAndSize(<char*>column.values.data, column.values.size),
            )
        return self.row_count, buffers

    cdef inline bint is_full(self) noexcept nogil:
        return self.row_count * self.column_count > self.max_cells

    cdef Column* get_column(self, Bytes name, Py_ssize_t size, Py_ssize_t offset) except NULL nogil:
        """Return the column called `name`, which is added if it is new."""
        cdef Column* column
        for _ in range(self.column_count):  # Keys usually have the same order in each record.
            self.last_column_index += 1
            if self.last_column_index >= self.column_count:
                self.last_column_index = 0
            column = self.columns + self.last_column_index
            if column.name.size == size and memcmp(column.name.data, name, size) == 0:
                return column
        if self.column_count == self.max_columns:
            with gil:
                raise ParseError(offset, f"more than {self.max_columns:,} columns, the limit")
        self.last_column_index, self.column_count = self.column_count, self.column_count + 1
        column = self.columns + self.last_column_index
        column.name.size = column.values.size = column.offsets.size = column.row_count = 0
        append_bytes(&column.name, name, size)
        return column

    cdef inline int pad_column(self, Column* column) except -1 nogil:
        while column.offsets.size <= 8 * self.row_count:
            end_value(column)
        return 0

    cdef inline int start_value(self, Column* column) except -1 nogil:
        """Start the current row's value. The last value of a duplicate key is kept."""
        if column.row_count > self.row_count:
            reopen_value(column)
            column.values.size = (<int64_t*>column.offsets.data)[self.row_count]
        return self.pad_column(column)

    cdef inline Py_ssize_t skip_whitespace(self, Py_ssize_t offset, Py_ssize_t end) noexcept nogil:
        while offset < end and self.text[offset] in b" \t\r\n":
            offset += 1
        return offset

    cdef Py_ssize_t find_snap_colon(self, Py_ssize_t offset, Py_ssize_t end) noexcept nogil:
        """Return the offset of the colon after a SNAP field name, or 0 on any other line."""
        cdef Bytes line = self.text + offset
        if end - offset < 9 or not (is_equal(line, 7, "review/") or is_equal(line, 8, "product/")):
            return 0
        offset += 8
        while offset < end and is_token_byte(self.text[offset]):
            offset += 1
        return offset if offset < end and self.text[offset] == c':' else 0

    cdef Py_ssize_t find_object(self, Py_ssize_t offset) except -1 nogil:
        """Return the offset of the next `{`, or the block's end, skipping array punctuation."""
        while True:
            offset = self.skip_whitespace(offset, self.end)
            if offset == self.end or self.text[offset] == c'{':
                return offset
            if self.text[offset] == (c']' if self.is_in_array else c'['):
                self.is_in_array = not self.is_in_array
            elif self.text[offset] != c',':
                raise_error(offset, "expected a JSON object, which starts with {")
            offset += 1

    cdef Py_ssize_t parse_object(self, Py_ssize_t offset, bint as_members) except -1 nogil:
        """Store the values of the object whose `{` precedes `offset`; return the offset after it."""
        cdef Column* column
        while True:
            offset = self.skip_whitespace(offset, self.end)
            if offset == self.end:
                return INCOMPLETE
            if self.text[offset] == c'}':
                return offset + 1
            self.key.size = 0
            offset = self.parse_string(offset, &self.key)
            if offset == INCOMPLETE:
                return INCOMPLETE
            if as_members:
                self.start_value(self.columns)
                append_bytes(&self.columns.values, self.key.data, self.key.size)
                end_value(self.columns)
                column = self.columns + 1
            else:
                column = self.get_column(self.key.data, self.key.size, offset)
                if self.is_full():  # A wide record starts the next block.
                    return INCOMPLETE
            offset = self.skip_whitespace(offset, self.end)
            if offset == self.end:
                return INCOMPLETE
            if self.text[offset] != c':':
                raise_error(offset, "expected a colon after the key")
            self.start_value(column)
            offset = self.parse_value(self.skip_whitespace(offset + 1, self.end), &column.values)
            if offset == INCOMPLETE:
                return INCOMPLETE
            end_value(column)
            self.row_count += as_members
            offset = self.skip_whitespace(offset, self.end)
            if offset < self.end and self.text[offset] == c',':
                offset += 1
            elif offset < self.end and self.text[offset] != c'}':
                raise_error(offset, "expected a comma or } after the value")

    cdef Py_ssize_t parse_value(self, Py_ssize_t start, Buffer* output) except -1 nogil:
        """Append a string's content, nothing for a null, and any other value verbatim."""
        cdef Py_ssize_t stop = start
        cdef Bytes token = self.text + start
        if start == self.end:
            return INCOMPLETE
        if is_quote(token[0]) or token[0] == c'u':
            return self.parse_string(start, output)
        if token[0] in b"[{":
            stop = self.skip_container(start)
        else:
            while stop < self.end and is_token_byte(self.text[stop]):
                stop += 1
            if stop == self.end:
                return INCOMPLETE
            if is_equal(token, stop - start, "null") or is_equal(token, stop - start, "None"):
                return stop
            if is_equal(token, stop - start, "NaN") or is_equal(token, stop - start, "nan"):
                return stop
            if not is_literal(token, stop - start):
                raise_error(start, "expected a string, a number, true, false or null")
        if stop != INCOMPLETE:
            append_bytes(output, token, stop - start)
        return stop

    cdef Py_ssize_t skip_container(self, Py_ssize_t offset) except -1 nogil:
        """Return the offset after the array or object that starts at `offset`."""
        cdef Py_ssize_t depth = 0
        while offset != INCOMPLETE and offset < self.end:
            if is_quote(self.text[offset]):
                offset = self.parse_string(offset, NULL)
                continue
            depth += (self.text[offset] in b"[{") - (self.text[offset] in b"]}")
            if depth >= self.max_nesting:
                with gil:
                    raise ParseError(
                        offset, f"values nest more than {self.max_nesting} deep, the limit"
                    )
            offset += 1
            if not depth:
                return offset
        return INCOMPLETE

    cdef Py_ssize_t parse_string(self, Py_ssize_t start, Buffer* output) except -1 nogil:
        """Return the offset after the string at `start`; append its content if `output` is set."""
        cdef Py_ssize_t stop, escape_start
        start += self.text[start] == c'u'
        if start == self.end:
            return INCOMPLETE
        if not is_quote(self.text[start]):
            raise_error(start, "expected a quoted string")
        stop = start
        while True:
            escape_start = stop = find_byte(self.text, stop + 1, self.end, self.text[start])
            while self.text[escape_start - 1] == BACKSLASH:
                escape_start -= 1
            if stop == self.end or (stop - escape_start) % 2 == 0:
                break
        if find_byte(self.text, start, stop, c'\n') < stop:
            raise_error(start, "the line ends inside a string, so it is truncated or corrupt")
        if stop == self.end:
            return INCOMPLETE
        if output:
            append_unescaped(output, self.text, start + 1, stop)
        return stop + 1
