"""The verdict: whether a model ranks reviews better than each sort order."""

from collections.abc import Mapping, Sequence

import numpy as np

from helpful.evaluation.uncertainty import Interval

BEATS, MAY_TIE, LOSES = "beats", "may tie with", "loses to"
UNDETERMINED = "cannot be compared with"


def classify_difference(difference_interval: Interval) -> str:
    """Return the reference's outcome, given the interval of an order's metric minus its own."""
    low, high = difference_interval
    if np.isnan(low):
        return UNDETERMINED
    return BEATS if high < 0 else LOSES if low > 0 else MAY_TIE


def format_verdict(context: str, reference: str, outcomes: Mapping[str, str]) -> str:
    """Return a sentence such as "On held-out votes, default beats wilson and newest-first."."""
    if not set(outcomes.values()) - {UNDETERMINED}:
        return f"There is no verdict on {reference}: no comparison with an order has an interval."
    clauses = [
        f"{outcome} {_join_words(names)}"
        for outcome in (BEATS, MAY_TIE, LOSES, UNDETERMINED)
        if (names := [name for name in outcomes if outcomes[name] == outcome])
    ]
    return f"{context}, {reference} {'; it '.join(clauses)}."


def _join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
