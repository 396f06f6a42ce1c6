# Decodes one character of a review: UTF-8 with HTML tags and entities.

from html.entities import name2codepoint

cdef enum:
    ZERO_WIDTH = 0xFEFF  # An inline tag decodes to this invisible character.
    NEW_PARAGRAPH = 0x2029
    NAME_SLOTS = 1024

cdef struct Name:
    uint64_t letters
    uint32_t code

# Entities, and tags with the top bit set, by their first eight bytes.
cdef Name NAMES[NAME_SLOTS]
cdef uint64_t TAG_FLAG = 1ULL << 63


cdef inline Name* find_name_slot(uint64_t letters) noexcept nogil:
    cdef uint64_t index = update_hash(0, letters) >> 54
    while NAMES[index].letters and NAMES[index].letters != letters:
        index = (index + 1) % NAME_SLOTS
    return &NAMES[index]


cdef void add_name(str name, uint64_t flag, uint32_t code):
    cdef uint64_t letters = int.from_bytes(name[:8].encode(), "little") | flag
    find_name_slot(letters)[0] = Name(letters, code)


for name, code in {**name2codepoint, "apos": 39}.items():
    add_name(name, 0, code)
# Other names in angle brackets, such as <grin> or <spoiler>, are treated as text.
for names, code in (
    ("b i u s em strong span font sup sub small big strike code mark", ZERO_WIDTH),
    ("a img input td th html body", ord(" ")),
    ("br li tr", ord("\n")),
    ("p div ul ol hr h1 h2 h3 h4 h5 h6 table tbody pre center blockquote", NEW_PARAGRAPH),
):
    for name in names.split():
        add_name(name, TAG_FLAG, code)


cdef struct Character:
    uint32_t code
    int size  # Bytes.


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c"0" <= byte <= c"9"


cdef inline bint is_letter(uint8_t byte) noexcept nogil:
    return c"a" <= (byte | 32) <= c"z"


cdef inline Character read_name(const uint8_t* cursor, const uint8_t* end, bint tag) noexcept nogil:
    """Return the character for a tag or entity name, or code 0 if it is unknown."""
    cdef uint64_t letters = 0
    cdef int size = 0
    while size < 12 and cursor + size < end and (is_letter(cursor[size]) or is_digit(cursor[size])):
        if size < 8:
            letters |= <uint64_t>(cursor[size] | (32 if tag else 0)) << 8 * size
        size += 1
    return Character(find_name_slot(letters | (TAG_FLAG if tag else 0)).code, size)


cdef Character read_tag(const uint8_t* start, const uint8_t* end) noexcept nogil:
    cdef bint is_closing = start + 1 < end and start[1] == c"/", is_bare = True
    cdef bint has_attributes = False
    cdef Character name = read_name(start + 1 + is_closing, end, True)
    cdef const uint8_t* cursor = start + 1 + is_closing + name.size
    if (
        not name.code
        or cursor == end
        or not (cursor[0] <= c" " or cursor[0] == c"/" or cursor[0] == c">")
    ):
        return Character(c"<", 1)
    while cursor < end and cursor - start < 4096 and cursor[0] != c"<":
        if cursor[0] == c">" and (is_bare or has_attributes):
            return Character(name.code, cursor + 1 - start)
        if cursor[0] == c">":
            break
        is_bare &= cursor[0] <= c" " or cursor[0] == c"/"
        has_attributes |= cursor[0] == c"="
        cursor += 1
    return Character(c"<", 1)


cdef Character read_entity(const uint8_t* start, const uint8_t* end) noexcept nogil:
    cdef const uint8_t* cursor = start + 1
    cdef uint32_t code = 0, base = 10
    cdef Character name
    if end - cursor > 2 and cursor[0] == c"#":
        if cursor[1] | 32 == c"x":
            base = 16
        cursor += 2 if base == 16 else 1
        while cursor < end and cursor - start < 10:
            if is_digit(cursor[0]):
                code = code * base + cursor[0] - c"0"
            elif base == 16 and c"a" <= (cursor[0] | 32) <= c"f":
                code = code * base + (cursor[0] | 32) - c"a" + 10
            else:
                break
            cursor += 1
    else:
        name = read_name(cursor, end, False)
        code = name.code
        cursor += name.size
    if 0 < code < CODE_POINT_COUNT and cursor < end and cursor[0] == c";":
        return Character(code, cursor + 1 - start)
    return Character(c"&", 1)


cdef inline Character read_character(const uint8_t* cursor, const uint8_t* end) noexcept nogil:
    """Return the character at `cursor`. The end of the text decodes to a space."""
    if cursor >= end:
        return Character(c" ", 0)
    cdef uint32_t code = cursor[0]
    if code < 0x80:
        if code == c"<":
            return read_tag(cursor, end)
        if code == c"&":
            return read_entity(cursor, end)
        if code == c"\r" and cursor + 1 < end and cursor[1] == c"\n":
            return Character(c"\n", 2)
        return Character(code, 1)
    if code < 0xE0 and end - cursor >= 2:
        return Character((code & 31) << 6 | cursor[1] & 63, 2)
    if code < 0xF0 and end - cursor >= 3:
        return Character((code & 15) << 12 | (cursor[1] & 63) << 6 | cursor[2] & 63, 3)
    if end - cursor >= 4:
        code = (code & 7) << 18 | (cursor[1] & 63) << 12 | (cursor[2] & 63) << 6 | cursor[3] & 63
        return Character(min(code, CODE_POINT_COUNT - 1), 4)
    return Character(c" ", 1)


cdef inline int write_utf8(uint32_t code, uint8_t* output) noexcept nogil:
    """Write a character as UTF-8, and return its size."""
    cdef int size, index
    if code < 0x80:
        output[0] = code
        return 1
    if code < 0x800:
        output[0], output[1] = 0xC0 | code >> 6, 0x80 | code & 63
        return 2
    size = 3 + (code >= 0x10000)
    for index in range(size - 1, 0, -1):
        output[index] = 0x80 | code & 63
        code >>= 6
    output[0] = (0xF00 >> size) | code
    return size
