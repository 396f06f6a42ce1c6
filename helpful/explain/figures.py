"""The report's diagnostics: the plots of the two papers as SVG images, and the levels' words."""

import base64
import io
import warnings
from typing import Any

import numpy as np
lazy from matplotlib import style
lazy from matplotlib.figure import Figure
lazy from matplotlib.layout_engine import TightLayoutEngine

from helpful.corpus.votes import VotedCorpus
from helpful.explain import displays, latent, votes
from helpful.models.base import ReviewRegressor

_TEXT_COLOR = "#33414b"
_STYLE: Any = {
    "font.size": 10,
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "helpful",  # Makes the SVG's element ids deterministic.
    "axes.edgecolor": displays.SECONDARY_COLOR,
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _TEXT_COLOR
    ),
    **dict.fromkeys(["xtick.color", "ytick.color"], displays.SECONDARY_COLOR),
}


def render_plots(model: ReviewRegressor, voted: VotedCorpus, score: np.ndarray) -> dict[str, str]:
    """Return a data URL for each plot that is defined for this model and table, by name."""
    table = voted.corpus.table
    plots: dict[str, displays.Display] = {}
    if (table.y > 0).any():
        calibration = votes.compute_calibration(table.y, score, log=model.target_ == "count")
        plots["calibration"] = displays.CalibrationDisplay(calibration)
        plots["lift"] = displays.DecileLiftDisplay(votes.compute_lift(table.y, score))
    if voted.votes and (voted.votes.helpful > 0).any():
        plots["votes"] = displays.VoteDistributionDisplay(votes.vote_distribution(model, voted))
        ages = table.compute_age(model.context_.get_snapshot_day(model.get_params()["as_of"]))
        if (ages[voted.votes.helpful >= 0] > 0).any():
            plots["age"] = displays.VotesByAgeDisplay(votes.votes_by_age(model, voted))
    if hasattr(model, "latent_"):
        plots["likelihood"] = displays.LogLikelihoodDisplay(latent.log_likelihood(model))
        for name in ("facets", "language"):
            plots[name] = displays.LevelDivergenceDisplay(latent.level_divergence(model, name))
        if table.user.any() and len(path := latent.level_path(model, voted)) > 1:
            plots["path"] = displays.LevelPathDisplay(path)
    return {name: _render_svg(display) for name, display in plots.items()}


def list_level_words(model: ReviewRegressor, voted: VotedCorpus) -> dict[str, list[str]]:
    """Return the words of `level_words` for "gain" (experts) and "loss" (amateurs), if any."""
    if not (hasattr(model, "latent_") and (voted.corpus.table.y > 0).any()):
        return {}
    frame = latent.level_words(model, voted, n_words=20)
    return {
        side: words
        for side, group in (("gain", latent.EXPERTS), ("loss", latent.AMATEURS))
        if (words := frame["word"][frame["group"] == group].tolist())
    }


def _render_svg(display: displays.Display) -> str:
    """Return the plot as a data URL. An SVG in an `img` element cannot run scripts."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser supplies the fonts.
        figure = Figure((4.2, 3.0))
        display.plot(figure.subplots())
        # A layout engine that is attached to the figure would make `savefig` draw twice.
        TightLayoutEngine(pad=0.5).execute(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
