"""The sentences from which synthetic reviews of headphones are assembled."""

from functools import cache
from itertools import product

import pyarrow as pa

# For each facet: its nouns, then predicates for a negative, a neutral and a positive sentiment.
FACETS = {
    "sound": (
        "bass|treble|midrange|soundstage|vocal detail|stereo image",
        "sounds muddy|sounds harsh|distorts at high volume",
        "sounds flat|suits quiet music|needs the equaliser",
        "sounds crisp|sounds rich|brings music alive",
    ),
    "battery": (
        "battery|charger|charging dock|standby mode|power cell|charge gauge",
        "drains overnight|dies within hours|overheats while charging",
        "lasts one commute|recharges slowly|wastes some power",
        "lasts for days|recharges in minutes|saves power",
    ),
    "comfort": (
        "headband|padding|ear cushion|fit|clamp|foam lining",
        "pinches my ears|feels heavy|hurts my head",
        "feels snug|gets warm|presses on glasses",
        "feels soft|feels light|cradles my ears",
    ),
    "build": (
        "hinge|plastic shell|metal frame|slider|paint|folding joint",
        "cracked early|creaks and wobbles|snapped apart",
        "shows scratches|flexes slightly|looks plain",
        "survives drops|looks sturdy|resists scratches",
    ),
    "wireless": (
        "bluetooth link|pairing|signal|app|firmware|antenna",
        "disconnects constantly|stutters outdoors|forgets my phone",
        "lags on video|reconnects eventually|handles one device",
        "connects instantly|reaches through walls|finds my phone",
    ),
    "delivery": (
        "parcel|courier|box|shipment|package|order",
        "arrived late|arrived crushed|went to the wrong address",
        "arrived on Friday|came by post|took a week",
        "arrived promptly|came well wrapped|shipped ahead of schedule",
    ),
}
# For each author level, from novice to expert: the prefixes and suffixes of a sentence.
STYLES = (
    ("Wow, the|Um, the|Ok so the|Yeah, the", ", lol.|, dude.|, I guess.| and stuff."),
    (
        "Overall, the|I noticed the|In daily use the|So far the",
        ", in my opinion.|, to be fair.|, as expected.|, generally speaking.",
    ),
    (
        "Under testing, the|Measured carefully, the|On inspection, the|Across trials, the",
        ", relative to rivals.|, by my benchmarks.|, despite specifications.|, per my notes.",
    ),
)
TITLES = (
    "Sent them back|Avoid these|A waste of money",
    "Disappointing|Not for me|Hoped for more",
    "Just all right|Mixed feelings|Good and bad",
    "Pretty good|A solid pair|Happy with them",
    "Excellent|Love them|Best pair yet",
)
SENTIMENT_COUNT, _NOUN_COUNT, _PREDICATE_COUNT, _TEMPLATE_COUNT = 3, 6, 3, 16
VARIANT_COUNT = (
    _NOUN_COUNT * _PREDICATE_COUNT * _TEMPLATE_COUNT
)  # Sentences for one facet, level and sentiment.
_SYLLABLES = [a + b for a, b in product("bdfgklmnprstvz", "aeiou")]


@cache
def build_sentences() -> pa.Array:
    """Return every sentence, ordered by facet, level, sentiment and variant."""
    sentences = [
        f"{start} {noun} {predicate}{end}"
        for (nouns, *sentiments), (starts, ends) in product(FACETS.values(), STYLES)
        for predicates in sentiments
        for noun, predicate, start, end in product(
            *(choices.split("|") for choices in (nouns, predicates, starts, ends))
        )
    ]
    return pa.array(sentences, pa.large_string())


def build_comparisons(count: int) -> pa.Array:
    """Return `count` sentences that each name another fictional product."""
    sentences = [
        f"I had the {_build_product_name(number)} before these." for number in range(count)
    ]
    return pa.array(sentences, pa.large_string())


def _build_product_name(number: int) -> str:
    name, number = "", number + len(_SYLLABLES)
    while number:
        number, digit = divmod(number, len(_SYLLABLES))
        name += _SYLLABLES[digit]
    return name.capitalize() + "x"


@cache
def build_titles() -> pa.Array:
    """Return three titles for each rating, from one star up."""
    return pa.array("|".join(TITLES).split("|"), pa.large_string())
