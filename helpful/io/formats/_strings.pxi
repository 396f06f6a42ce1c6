# Growable byte buffers, and the escaping and unescaping of JSON and Python strings.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memchr, memcmp, memcpy, strchr, strlen

ctypedef const uint8_t* Bytes

cdef enum:
    QUOTE = 34
    APOSTROPHE = 39
    BACKSLASH = 92

cdef struct Buffer:
    uint8_t* data
    Py_ssize_t size, capacity


class ParseError(Exception):
    """Malformed input. The arguments are the byte offset in the block and a description."""


cdef int raise_error(Py_ssize_t offset, const char* description) except -1 nogil:
    with gil:
        raise ParseError(offset, description.decode())


cdef inline int append_bytes(Buffer* buffer, const void* data, Py_ssize_t size) except -1 nogil:
    cdef void* resized
    if buffer.size + size >= buffer.capacity:
        resized = realloc(buffer.data, 2 * (buffer.size + size) + 64)
        if not resized:
            with gil:
                raise MemoryError
        buffer.data, buffer.capacity = <uint8_t*>resized, 2 * (buffer.size + size) + 64
    memcpy(buffer.data + buffer.size, data, size)
    buffer.size += size
    return 0


cdef inline Py_ssize_t find_byte(
    Bytes text, Py_ssize_t start, Py_ssize_t end, int byte
) noexcept nogil:
    """Return the offset of the first `byte` from `start`, or `end`."""
    cdef Bytes match = <Bytes>memchr(text + start, byte, end - start) if start < end else NULL
    return match - text if match else end


cdef inline bint is_equal(Bytes text, Py_ssize_t size, const char* word) noexcept nogil:
    return size == <Py_ssize_t>strlen(word) and memcmp(text, word, size) == 0


cdef int64_t parse_hex(Bytes text, Py_ssize_t start, Py_ssize_t end, int digit_count) noexcept nogil:
    """Return the value of `digit_count` hexadecimal digits, or -1."""
    cdef int64_t value = 0
    cdef Py_ssize_t i
    if start + digit_count > end:
        return -1
    for i in range(start, start + digit_count):
        if c'0' <= text[i] <= c'9':
            value = 16 * value + text[i] - c'0'
        elif c'a' <= text[i] | 32 <= c'f':
            value = 16 * value + (text[i] | 32) - c'a' + 10
        else:
            return -1
    return value


cdef int append_code_point(Buffer* buffer, uint32_t code) except -1 nogil:
    cdef uint8_t encoded[4]
    cdef int i, size
    if 0xD800 <= code < 0xE000:  # A lone surrogate has no UTF-8 form.
        code = 0xFFFD
    size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for i in range(size - 1, 0, -1):
        encoded[i] = 0x80 | (code & 0x3F)
        code >>= 6
    encoded[0] = code if size == 1 else <uint8_t>(0xF00 >> size) | code
    return append_bytes(buffer, encoded, size)


cdef int append_unescaped(
    Buffer* buffer, Bytes text, Py_ssize_t offset, Py_ssize_t end
) except -1 nogil:
    """Append the content of a JSON or Python string."""
    cdef const char* escapes = "bfnrt/\\\"'"
    cdef const char* replacements = "\b\f\n\r\t/\\\"'"
    cdef const char* match
    cdef Py_ssize_t backslash
    cdef int64_t code, low_surrogate
    cdef int digit_count
    cdef uint8_t escape
    while True:
        backslash = find_byte(text, offset, end, BACKSLASH)
        append_bytes(buffer, text + offset, backslash - offset)
        if backslash == end:
            return 0
        escape, offset = text[backslash + 1], backslash + 2
        match = strchr(escapes, escape)
        if match and match[0]:
            append_bytes(buffer, replacements + (match - escapes), 1)
            continue
        digit_count = 2 * (escape == c'x') + 4 * (escape == c'u') + 8 * (escape == c'U')
        code = parse_hex(text, offset, end, digit_count)
        if not digit_count or not 0 <= code <= 0x10FFFF:
            raise_error(backslash, "invalid escape sequence")
        offset += digit_count
        if 0xD800 <= code < 0xDC00 and offset + 2 < end and is_equal(text + offset, 2, "\\u"):
            low_surrogate = parse_hex(text, offset + 2, end, 4)
            if 0xDC00 <= low_surrogate < 0xE000:
                code = 0x10000 + ((code - 0xD800) << 10) + low_surrogate - 0xDC00
                offset += 6
        append_code_point(buffer, code)


def quote_json_strings(const int64_t[::1] offsets, const uint8_t[::1] data):
    """Return the offsets and data of Arrow strings, each quoted and escaped for JSON."""
    cdef Buffer values = Buffer(NULL, 0, 0), output_offsets = Buffer(NULL, 0, 0)
    cdef const char* hex_digits = "0123456789abcdef"
    cdef char[6] escape = [BACKSLASH, c'u', c'0', c'0', 0, 0]
    cdef Bytes text = &data[0]
    cdef int64_t row, i, start, size = 0
    cdef uint8_t byte
    try:
        with nogil:
            append_bytes(&output_offsets, &size, 8)
            for row in range(offsets.shape[0] - 1):
                start = offsets[row]
                append_bytes(&values, b'"', 1)
                for i in range(start, offsets[row + 1]):
                    byte = text[i]
                    if byte >= 32 and byte != QUOTE and byte != BACKSLASH:
                        continue
                    append_bytes(&values, text + start, i - start)
                    start = i + 1
                    if byte >= 32 or byte == c'\n':
                        append_bytes(&values, escape, 1)
                        byte = c'n' if byte == c'\n' else byte
                        append_bytes(&values, &byte, 1)
                    else:
                        escape[4], escape[5] = hex_digits[byte >> 4], hex_digits[byte & 15]
                        append_bytes(&values, escape, 6)
                append_bytes(&values, text + start, offsets[row + 1] - start)
                append_bytes(&values, b'"', 1)
                size = values.size
                append_bytes(&output_offsets, &size, 8)
        return (
            output_offsets.data[:output_offsets.size],
            PyBytes_FromStringAndSize(<char*>values.data, values.size),
        )
    finally:
        free(values.data)
        free(output_offsets.data)
