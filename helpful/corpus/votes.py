"""A table's votes, kept apart from the corpus that estimators read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from helpful import schema
from helpful.corpus.encoding import Corpus, encode_batches
from helpful.corpus.frames import find_frame_backend, get_extra_features
from helpful.errors import InputError

_KIND_DESCRIPTIONS = {
    "ratio": "helpful and total votes",
    "count": "counts of helpful votes without totals",
}


@dataclass(frozen=True)
class Votes:
    """Each review's votes; NaN where they are unknown or not valid."""

    helpful: np.ndarray
    total: np.ndarray | None  # None where the site has no "not helpful" button.

    @classmethod
    def from_frame(cls, frame: Any) -> Votes | None:
        """Return a frame's votes, or None if it has no `helpful_votes` column."""
        return cls(*schema.extract_votes(frame)) if "helpful_votes" in frame.columns else None

    @classmethod
    def concatenate(cls, batches: Sequence[Votes | None], sizes: Sequence[int]) -> Votes | None:
        """Concatenate the votes of consecutive batches of rows. A batch of None is unvoted."""
        kinds = {batch.kind for batch in batches if batch}
        if len(kinds) > 1:
            raise InputError("some of the reviews have total votes and others only helpful votes")
        if not kinds:
            return None

        def concatenate_field(name: str) -> np.ndarray:
            pairs = zip(batches, sizes, strict=True)
            return np.concatenate([getattr(b, name) if b else np.full(n, np.nan) for b, n in pairs])

        total = concatenate_field("total") if "ratio" in kinds else None
        return cls(concatenate_field("helpful"), total)

    @property
    def kind(self) -> str:
        return "count" if self.total is None else "ratio"

    def check_kind(self, target: str) -> None:
        """Raise `InputError` if a model's `target` is the other kind of votes."""
        if target not in ("auto", self.kind):
            raise InputError(
                f"the model is for {_KIND_DESCRIPTIONS.get(target, target)}, "
                f"but the table has {_KIND_DESCRIPTIONS[self.kind]}"
            )

    def compute_target(self, min_votes: int = schema.MIN_VOTES) -> tuple[np.ndarray, np.ndarray]:
        """Return the `y` and `sample_weight` to fit on."""
        y = schema.compute_target(self.helpful, self.total, min_votes)
        return y, schema.compute_weights(self.helpful, self.total)


@dataclass(frozen=True)
class VotedCorpus:
    """Encoded reviews, and their votes, which no estimator reads from the corpus."""

    corpus: Corpus
    votes: Votes | None


def encode_for_model(model: Any, reviews: Any) -> VotedCorpus:
    """Return `encode_voted(reviews)`, with the `n_jobs` and `extra_features` of `model`."""
    return encode_voted(reviews, getattr(model, "n_jobs", None), get_extra_features(model))


def encode_voted(
    reviews: Any, n_jobs: int | None = None, extra_features: Sequence[str] = ()
) -> VotedCorpus:
    """Encode a frame, or the frames of `helpful.io.iter_reviews`, together with the votes."""
    if isinstance(reviews, VotedCorpus):
        return reviews
    if backend := find_frame_backend(reviews):
        return backend(reviews, n_jobs, extra_features, with_votes=True)
    batches, sizes = [], []

    def collect_votes(frames: Iterable[Any]) -> Iterator[Any]:
        for frame in frames:
            yield frame
            batches.append(Votes.from_frame(frame))
            sizes.append(len(frame))
        if not sum(sizes):
            raise InputError("the table has no reviews")

    frames = reviews if isinstance(reviews, Iterator | list | tuple) else [reviews]
    corpus = encode_batches(collect_votes(frames), n_jobs, extra_features)
    return VotedCorpus(corpus, Votes.concatenate(batches, sizes))
