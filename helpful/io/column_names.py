"""Split column names into words, and score them for each role."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import product

from helpful.io.vocabulary import PREFIX_CLASSES, ROLE_RULES, WORD_CLASSES

MIN_ROLE_SCORE = 50
TEXT_ROLES = ("text", "pros", "cons")
_MAX_NAME_LENGTH = 80
_OPTIONAL_WORD_PENALTY = 0.5
# The last noun of a name determines its meaning: `amazon_product` is a product, `product_weight`
# is not. These are the penalties of an unknown word before, among and after the matched words.
_PREFIX_PENALTY, _INFIX_PENALTY, _SUFFIX_PENALTY = 15, 30, 45
_UNKNOWN = frozenset(["unknown"])
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NOT_A_NAME = re.compile(r"[\d,;|\t]")
_REMARK = re.compile(r"\((.*?)\)")


def _index_words() -> dict[str, frozenset[str]]:
    classes: dict[str, frozenset[str]] = {}
    for word_class, words in WORD_CLASSES.items():
        for word in unicodedata.normalize("NFKD", words).split():
            classes[word] = classes.get(word, frozenset()) | {word_class}
    # Plurals. Those of short words would collide with other words, as `is` and `as` do.
    return {
        f"{word}s": classes[word] for word in classes if len(word) > 2 or word == "id"
    } | classes


_CLASSES_BY_WORD = _index_words()
_RULES = [
    (
        role,
        rule.score,
        [frozenset(alternatives.split("|")) for alternatives in rule.required.split()],
        frozenset(["filler", *rule.optional.split()]),
    )
    for role, rules in ROLE_RULES.items()
    for rule in rules
]


@lru_cache(4096)
def normalize_name(name: str) -> str:
    """Return `name` without case, punctuation or a remark: `Rating (1-5)` becomes `rating`."""
    return re.sub(r"\(.*?\)|[\W_]", "", unicodedata.normalize("NFKC", name[:200]).casefold())


@lru_cache(4096)
def split_words(name: str) -> tuple[str, ...]:
    """Return the lower-case words of `name`: `numFoundHelpful`, `dates.published`, `steamid`."""
    # A remark is dropped unless it gives a direction, as in `Votes (down)`.
    name = _REMARK.sub(
        lambda remark: (
            f" {remark[1]}" * (remark[1].lower() in ("up", "down", "yes", "no", "total"))
        ),
        name[:200],
    )
    name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    name = _CASE_BOUNDARY.sub(" ", name).casefold().replace("#", " number ")
    name = re.sub(r"(?<![a-z])no[\W_]*of(?![a-z])", "number", name).replace("e-mail", "email")
    tokens = re.findall(r"(?:[^\W\d_]|[\u3099\u309a])+", name)
    return tuple(word for token in tokens for word in _segment_token(token) or [token])


@lru_cache(4096)
def _segment_token(token: str) -> tuple[str, ...]:
    """Return the fewest known words that concatenate to `token`, or none if there are none."""
    if token in _CLASSES_BY_WORD:
        return (token,)
    segmentations = [
        (prefix, *rest)
        for length in range(min(len(token) - 1, 16), 0, -1)
        if _is_segment(prefix := token[:length])
        and (rest := _segment_token(token[length:]))
        and _is_segment(rest[0])
    ]
    return min(segmentations, key=len, default=())


def _is_segment(word: str) -> bool:
    is_long_enough = len(word) > 2 or word in ("id", "up", "at", "on", "by", "no", "is")
    return word in _CLASSES_BY_WORD and (is_long_enough or not word.isascii())


def classify_words(name: str) -> list[frozenset[str]]:
    """Return the classes of each word of `name`; an unknown word has the class "unknown"."""
    return [_CLASSES_BY_WORD.get(word, _UNKNOWN) for word in split_words(name)]


def has_word_class(name: str, *word_classes: str) -> bool:
    return any(not classes.isdisjoint(word_classes) for classes in classify_words(name))


@lru_cache(4096)
def score_name(name: str) -> dict[str, float]:
    """Return the score, about 0 to 100, of each role that `name` could denote."""
    words, scores = classify_words(name), dict[str, float]()
    present = frozenset[str]().union(*words)
    for role, score, required, optional in _RULES if len(words) <= 10 else ():
        if any(map(present.isdisjoint, required)):
            continue
        if role in ("user", "item") and words[-1] & {"review", "comment"}:
            continue  # `user_reviews` is a count of reviews.
        positions = [[i for i, word in enumerate(words) if word & classes] for classes in required]
        for matched in product(*positions):
            if len(set(matched)) == len(matched):
                adjusted = score - _compute_penalty(role, words, matched, optional)
                if adjusted > scores.get(role, 0):
                    scores[role] = adjusted
    return scores


def _compute_penalty(
    role: str, words: list[frozenset[str]], matched: tuple[int, ...], optional: frozenset[str]
) -> float:
    """Return the penalty of the words outside `matched`; infinite if one has another meaning."""
    penalty = 0.0
    for index, classes in enumerate(words):
        if index in matched:
            continue
        if classes & optional:
            penalty += _OPTIONAL_WORD_PENALTY
        elif index < min(matched) and classes & {"unknown", *PREFIX_CLASSES.get(role, ())}:
            penalty += _PREFIX_PENALTY
        elif classes is not _UNKNOWN:
            return float("inf")
        else:
            penalty += _INFIX_PENALTY if index < max(matched) else _SUFFIX_PENALTY
    return penalty


def get_role_score(name: str, *roles: str) -> float:
    """Return the highest score of `name` among `roles`, or among all roles if none is given."""
    scores = score_name(name)
    if len(roles) == 1:
        return scores.get(roles[0], 0)
    return max((scores.get(role, 0) for role in roles or scores), default=0)


def count_known_names(cells: Iterable[str], expected_names: Collection[str] = ()) -> int:
    """Return the number of distinct column names among `cells`. A header row has the most."""
    expected = set(map(normalize_name, expected_names))
    return len(
        {
            normalize_name(cell)
            for cell in cells
            if (expected and normalize_name(cell) in expected) or _is_known_name(cell)
        }
    )


def _is_known_name(cell: str) -> bool:
    if len(cell) > _MAX_NAME_LENGTH or _NOT_A_NAME.search(cell.partition("(")[0]):
        return False
    return not has_word_class(cell, "unknown") and get_role_score(cell) >= MIN_ROLE_SCORE


def deduplicate_names(cells: Iterable[str]) -> list[str]:
    """Return a header's names, with a default for each blank and a number after each duplicate."""
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name = stem = cell.strip() or f"Unnamed: {index}"
        copy_count = 1
        while name in names:
            copy_count += 1
            name = f"{stem} ({copy_count})"
        names[name] = None
    return list(names)
