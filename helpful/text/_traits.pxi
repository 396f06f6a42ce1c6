# Character traits, cached by code point, and the tests that the scanner makes on raw bytes.

from helpful.text.characters import classify_character

cdef enum:
    LETTER = 1, DIGIT, MARK, UNSPACED, INVISIBLE, SPACE, LINE, PARAGRAPH, SYMBOL
    PUNCTUATION, APOSTROPHE, QUOTE, COMMA, BRACKET, STOP, EXCLAMATION, QUESTION

# A character's traits: its kind, two flags, and from bit 8 its folded form.
cdef enum:
    KIND_MASK = 31
    CAPITAL = 32
    COMPOSITE = 64  # A word with this character needs `normalize_word`.

cdef uint32_t TRAITS[CODE_POINT_COUNT]
# The folded UTF-8 of each cached two-byte letter, with bit 14 set for upper case.
cdef uint16_t TWO_BYTE_LETTERS[0x800]


cdef uint32_t cache_traits(uint32_t code) except 0 with gil:
    kind, folded, capital, is_composite = classify_character(code)
    if kind == LETTER and not is_composite and 0x80 <= code < 0x800 and 0x80 <= folded < 0x800:
        TWO_BYTE_LETTERS[code] = int.from_bytes(chr(folded).encode(), "little") | capital << 14
    TRAITS[code] = kind | CAPITAL * capital | COMPOSITE * is_composite | folded << 8
    return TRAITS[code]


cdef inline uint32_t get_traits(uint32_t code) except 0 nogil:
    return TRAITS[code] if TRAITS[code] else cache_traits(code)


# The bytes at which a run of ASCII letters may not be the whole word.
cdef uint8_t CONTINUES_WORD[256]
for code in range(256):
    CONTINUES_WORD[code] = code > 127 or chr(code) in "0123456789'`&<"


cdef inline bint starts_url(const uint8_t* cursor, const uint8_t* end) noexcept nogil:
    if end - cursor < 8:
        return False
    cdef uint64_t head = load8(cursor) | 0x20202020
    return (
        (keep_low_bytes(head, 4) == 0x2E777777 and cursor[3] == c"." and cursor[4] > c" ")
        or keep_low_bytes(head, 7) == load8(<const uint8_t*>b"http://")
        or head == load8(<const uint8_t*>b"https://")
    )
