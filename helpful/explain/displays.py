"""Matplotlib plots of the diagnostic frames, with the API of scikit-learn's displays."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from helpful.explain import importances, latent, votes

PRIMARY_COLOR, SECONDARY_COLOR, NEGATIVE_COLOR = "#1f6f8b", "#b7c3cc", "#c2571a"
MAX_BARS = 12
_MAX_LABEL_LENGTH = 36
_MAX_PATH_POINTS = 200
_DAYS_PER_YEAR = 365.25


class Display:
    """A plot of one frame.

    Parameters
    ----------
    frame : DataFrame
        The result of the function that the subclass's docstring names.

    Attributes
    ----------
    frame : DataFrame
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(500)
    >>> model = helpful.HelpfulnessRegressor(random_state=0)
    >>> model = model.fit(reviews, helpful.helpfulness(reviews))
    >>> DecileLiftDisplay.from_estimator(model, reviews).frame.shape
    (10, 3)
    """

    _compute_frame: ClassVar[Callable[..., pd.DataFrame]]

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame

    @classmethod
    def from_estimator(
        cls, estimator: Any, *data: Any, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Compute the frame and plot it. The other arguments are those of the frame's function."""
        return cls(cls._compute_frame(estimator, *data, **options)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            ax = plt.subplots(layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
        self._draw_frame(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_frame(self, ax: Axes) -> None:
        raise NotImplementedError


class LogLikelihoodDisplay(Display):
    """The log-likelihood by iteration, from `log_likelihood`."""

    _compute_frame = latent.log_likelihood

    def _draw_frame(self, ax: Axes) -> None:
        ax.plot(
            self.frame.index, self.frame["log_likelihood"], "o-", color=PRIMARY_COLOR, markersize=4
        )
        ax.locator_params(axis="x", integer=True)
        ax.locator_params(axis="y", nbins=5)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set(xlabel="Iteration", ylabel="Log-likelihood")


class LevelDivergenceDisplay(Display):
    """A heat map of the KL divergences between levels, from `level_divergence`."""

    _compute_frame = latent.level_divergence

    def _draw_frame(self, ax: Axes) -> None:
        values, levels = self.frame.to_numpy(), self.frame.index
        max_value = values.max() or 1
        edges = np.arange(len(levels) + 1) - 0.5
        ax.pcolormesh(edges, edges, values, cmap="GnBu", vmin=0, vmax=max_value)
        digits = int(np.clip(1 - np.floor(np.log10(max_value)), 1, 5))
        for (row, column), value in np.ndenumerate(values):
            color = "white" if value > 0.7 * max_value else "black"
            text = f"{value:.{digits}f}" if row != column else "0"
            ax.text(column, row, text, ha="center", va="center", color=color, size="small")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        ax.set(xticks=levels, yticks=levels, xlabel="Compared with level", ylabel="Level")


class LevelWordsDisplay(Display):
    """The words of experts' best and amateurs' worst reviews, from `level_words`."""

    _compute_frame = latent.level_words

    def _draw_frame(self, ax: Axes) -> None:
        rows = self.frame.groupby("group", sort=False).head(MAX_BARS)
        for name, color in (latent.EXPERTS, PRIMARY_COLOR), (latent.AMATEURS, NEGATIVE_COLOR):
            positions = np.flatnonzero(rows["group"] == name)
            ax.barh(positions, rows["ratio"].iloc[positions] - 1, left=1, color=color, label=name)
        _label_bars(ax, rows["word"])
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        ax.set(xlabel="Times as frequent as in similar reviews")


class FacetEffectDisplay(Display):
    """The facets with the highest and lowest effects, from `facet_effects`."""

    _compute_frame = latent.facet_effects

    def _draw_frame(self, ax: Axes) -> None:
        rows = self.frame.dropna().sort_values("effect", ascending=False)
        rows = rows.drop(rows.index[MAX_BARS:-MAX_BARS])
        ax.barh(
            range(len(rows)),
            rows["effect"],
            color=np.where(rows["effect"] > 0, PRIMARY_COLOR, NEGATIVE_COLOR),
        )
        _label_bars(ax, [", ".join(words.split(", ")[:3]) for words in rows["words"]])
        ax.set(xlabel="Effect on the score")


class LevelPathDisplay(Display):
    """One user's level over time, from `level_path`."""

    _compute_frame = latent.level_path

    def _draw_frame(self, ax: Axes) -> None:
        time, levels = self.frame["time"], self.frame["level"]
        has_dates = time.notna().all() and time.nunique() > 1
        x = time if has_dates else self.frame.index + 1
        # Draw a bounded number of points, including the first review at each level.
        indices = np.union1d(
            np.linspace(0, len(levels) - 1, _MAX_PATH_POINTS).astype(int),
            np.unique(levels, return_index=True)[1],
        )
        ax.step(
            np.asarray(x)[indices],
            levels.iloc[indices],
            "o-",
            where="post",
            color=PRIMARY_COLOR,
            markersize=4,
        )
        if has_dates:
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="Date of the review" if has_dates else "Review", ylabel="Level")
        ax.set(yticks=range(levels.max() + 1), ylim=(-0.3, levels.max() + 0.3))


class FeatureImportanceDisplay(Display):
    """The most important features, from `feature_importances`."""

    _compute_frame = importances.feature_importances

    def _draw_frame(self, ax: Axes) -> None:
        _draw_importance_bars(ax, self.frame, "Share of the importance")
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


class ReasonImportanceDisplay(Display):
    """The mean absolute contribution of each feature group, from `reason_importances`."""

    _compute_frame = importances.reason_importances

    def _draw_frame(self, ax: Axes) -> None:
        _draw_importance_bars(ax, self.frame, "Mean change in a score")


class DecileLiftDisplay(Display):
    """The lift in each decile of the scores, from `lift_by_decile`."""

    _compute_frame = votes.lift_by_decile

    def _draw_frame(self, ax: Axes) -> None:
        ax.bar(self.frame.index, self.frame["lift"], color=PRIMARY_COLOR)
        ax.axhline(1, color=NEGATIVE_COLOR, linestyle="--", linewidth=1)
        ax.set(xticks=self.frame.index, xlabel="Decile by score, highest first")
        ax.set(ylabel="Times the average")


class CalibrationDisplay(Display):
    """The observed target against the predicted one, from `calibration`."""

    _compute_frame = votes.calibration

    def _draw_frame(self, ax: Axes) -> None:
        points = self.frame[["predicted", "observed"]].to_numpy()
        limits = points.min(), points.max()
        ax.plot(limits, limits, color=SECONDARY_COLOR, linestyle="--", linewidth=1)
        ax.plot(*points.T, "o-", color=PRIMARY_COLOR, markersize=5)
        ax.locator_params(nbins=5)
        ax.set(xlabel="Predicted", ylabel="Observed")


class VoteDistributionDisplay(Display):
    """A histogram of helpful votes, from `vote_distribution`."""

    _compute_frame = votes.vote_distribution

    def _draw_frame(self, ax: Axes) -> None:
        positions = range(len(self.frame))
        ax.bar(positions, self.frame["reviews"], color=SECONDARY_COLOR, label="All reviews")
        ax.bar(positions, self.frame["learned_from"], color=PRIMARY_COLOR, label="Learned from")
        ax.set_xticks(positions, self.frame.index, rotation=45, ha="right", rotation_mode="anchor")
        ax.locator_params(axis="y", integer=True, nbins=5)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.legend(frameon=False)
        ax.set(xlabel="Helpful votes", ylabel="Reviews")


class VotesByAgeDisplay(Display):
    """Helpful votes against a review's age, from `votes_by_age`."""

    _compute_frame = votes.votes_by_age

    def _draw_frame(self, ax: Axes) -> None:
        age = self.frame["age"]
        unit, unit_days = (
            ("years", _DAYS_PER_YEAR) if age.max() > 2 * _DAYS_PER_YEAR else ("days", 1)
        )
        for name, color in ("mean", PRIMARY_COLOR), ("median", SECONDARY_COLOR):
            ax.plot(age / unit_days, self.frame[name], "o-", color=color, ms=4, label=name.title())
        ax.set_ylim(bottom=0)
        ax.legend(frameon=False)
        ax.set(xlabel=f"Age in {unit}", ylabel="Helpful votes")


def _draw_importance_bars(ax: Axes, frame: pd.DataFrame, label: str) -> None:
    values = frame["importance"][frame["importance"] > 0][:MAX_BARS]
    ax.barh(range(len(values)), values, color=PRIMARY_COLOR)
    _label_bars(ax, [" ".join(name.replace("_", " ").split()) for name in values.index])
    ax.locator_params(axis="x", nbins=3)
    ax.set(xlabel=label)


def _label_bars(ax: Axes, names: Any) -> None:
    """Label horizontal bars from the top. `names` is user input, so math parsing is disabled."""
    labels = [
        name if len(name) <= _MAX_LABEL_LENGTH else name[: _MAX_LABEL_LENGTH - 1] + "…"
        for name in names
    ]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.tick_params(axis="y", length=0)
    ax.yaxis.set_inverted(True)
