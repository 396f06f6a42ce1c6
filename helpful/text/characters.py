"""Classification of Unicode characters. The tokeniser caches the result for each code point."""

import unicodedata
from enum import IntEnum


class Kind(IntEnum):
    """Must have the same order as the enum in `_traits.pxi`."""

    LETTER = 1
    DIGIT = 2
    MARK = 3  # A combining mark.
    UNSPACED = 4  # A letter of a script without spaces between words.
    INVISIBLE = 5
    SPACE = 6
    LINE = 7
    PARAGRAPH = 8
    SYMBOL = 9
    PUNCTUATION = 10
    APOSTROPHE = 11
    QUOTE = 12
    COMMA = 13
    BRACKET = 14
    STOP = 15
    EXCLAMATION = 16
    QUESTION = 17


_KIND_BY_CHARACTER = {
    character: kind
    for kind, characters in {
        Kind.INVISIBLE: "\u034f\u0640\u20e3\ufe0e\ufe0f",
        Kind.SPACE: "\u200b",
        Kind.LINE: "\n\r\v\u2028",
        Kind.PARAGRAPH: "\f\u2029",
        Kind.APOSTROPHE: "'’ʼ´`\x92",
        Kind.QUOTE: '"“”„«»「」『』',
        Kind.COMMA: ",、،",
        Kind.BRACKET: "()[]{}【】",
        Kind.STOP: ".…。।۔።։။។",
        Kind.EXCLAMATION: "!‼",
        Kind.QUESTION: "?؟",
    }.items()
    for character in characters
}
_KIND_BY_CATEGORY = {
    "L": Kind.LETTER,
    "Nd": Kind.DIGIT,
    "M": Kind.MARK,
    "Cf": Kind.INVISIBLE,
    "P": Kind.PUNCTUATION,
    "S": Kind.SYMBOL,
    "N": Kind.SYMBOL,
}
_UNSPACED_RANGES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # Kana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)
_HANGUL_JAMO = range(0x1100, 0x1200)


def normalize_word(word: str) -> str:
    """Return the canonical form of `word`: case-folded and NFKC-normalised."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())


def classify_character(code_point: int) -> tuple[Kind, int, bool, bool]:
    """Return a character's kind, its case-folded code point, whether it is upper case, and whether
    a word that contains it needs `normalize_word` because per-character folding is insufficient."""
    character = chr(code_point)
    folded = normalize_word(character)
    single = folded if len(folded) == 1 else character
    category = unicodedata.category(character)
    if category == "Lm":  # Half-width voicing signs fold to marks.
        category = unicodedata.category(single)
    kind = (
        _KIND_BY_CHARACTER.get(single)
        or _KIND_BY_CATEGORY.get(category)
        or _KIND_BY_CATEGORY.get(category[0], Kind.SPACE)
    )
    if kind == Kind.LETTER and " " in folded:  # A phrase ligature or a spacing accent.
        kind = Kind.SYMBOL
    if kind == Kind.LETTER and any(low <= ord(single) <= high for low, high in _UNSPACED_RANGES):
        kind = Kind.UNSPACED
    needs_normalization = kind == Kind.MARK or len(folded) > 1 or ord(single) in _HANGUL_JAMO
    return kind, ord(single), character.isupper(), needs_normalization
