"""A comparison's charts, as matplotlib figures."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from gym_features.checks import one_of
from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.overall import Overall
from gym_features.experiments.comparison.reporting.wording import capital, printable
from gym_features.experiments.comparison.search import Score, Search
from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.experiments.plots import draw_estimate, new_figure
from gym_features.experiments.statistics import Estimate

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#9a9a00", "#222222"),
)


def drawn(result: TaskResult) -> list[Standing]:
    """The best contenders, as many as can be told apart."""
    return [standing for standing in result.standings if standing.curve][: len(COLOURS)]


def curves_figure(result: TaskResult, colours: dict[str, str] | None = None) -> Figure:
    """By the budget's unit and by time. Given the `colours` of a legend, it draws none itself."""
    task, standings = result.task, drawn(result)
    figure = Figure(figsize=(10.5, 3.4))
    margins = {"left": 0.075, "right": 0.985, "bottom": 0.15, "top": 0.97, "wspace": 0.14}
    by_progress, by_time = figure.subplots(1, 2, gridspec_kw=margins)
    for rank, standing in reversed([*enumerate(standings)]):
        assert standing.curve and standing.mean
        progress, _, seconds, scores = standing.curve
        colour = colours[standing.entry.label] if colours else COLOURS[rank]
        for axes, x in ((by_progress, progress), (by_time, seconds.clip(1e-6))):
            if standing.entry.kind == "random":
                axes.axhline(standing.mean.mean, color=colour, linestyle="--", linewidth=1.2)
            elif len(x) == 1:
                mean, low, high = scores
                axes.errorbar(x, mean, [mean - low, high - mean], color=colour, fmt="o", capsize=3)
            else:
                draw_estimate(axes, x, scores, color=colour, marker="." * (len(x) <= 25))
    if not colours:
        lines = [by_progress.plot([], color=COLOURS[rank])[0] for rank in range(len(standings))]
        by_progress.legend(lines, [_literal(each.entry.label) for each in standings])
    by_progress.set(xlabel=f"{task.unit.title()}s", ylabel=capital(result.measure))
    by_progress.set_xlim(0, 1.03 * task.schedule[-1])
    by_progress.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set(xlabel="CPU seconds of learning", xscale="log")
    if by_time.get_xlim()[1] < 100 * by_time.get_xlim()[0]:
        by_time.set_xscale("linear")
    by_time.xaxis.set_major_formatter("{x:g}")
    by_time.xaxis.set_minor_locator(NullLocator())
    for axes in (by_progress, by_time):
        if task.threshold is not None:
            axes.axhline(task.threshold, color="#777777", linestyle=":", linewidth=1)
        _plain(axes)
    return figure


def sensitivity_figure(search: Search, x: str | None = None, lines: str | None = None) -> Figure:
    figure = Figure(figsize=(10.5, 4.2))
    margins = {"left": 0.075, "right": 0.78, "bottom": 0.13, "top": 0.97}
    draw_sensitivity(figure.subplots(gridspec_kw=margins), search, x, lines)
    return figure


def draw_sensitivity(
    axes: Any, search: Search, x: str | None = None, lines: str | None = None
) -> None:
    """The measure against parameter `x`, with a line for each value of another.

    Any further parameters take their best values. A setting with failed runs is a cross at the
    edge, since the mean of the rest would flatter it.
    """
    sizes = {axis: len(search.split(axis)) for axis in search.entry.axes}
    ranked = sorted(sizes, key=lambda axis: (not axis.endswith("learning_rate"), -sizes[axis]))
    x = one_of("parameter", x, sizes) if x else next(each for each in ranked if each != lines)
    others = [axis for axis in ranked if axis != x]
    lines = one_of("parameter", lines, others) if lines else next(iter(others), None)
    parts = search.split(lines) if lines else [(None, search)]
    places = _place_along(axes, [value for value, _ in search.split(x)])
    order, sign = np.argsort(places), search.best.task.judging.sign
    shown = np.unique(np.linspace(0, len(parts) - 1, len(COLOURS)).round().astype(int))
    legend: dict[str, Any] = {}
    means = []
    for rank, (value, part) in enumerate(parts[index] for index in shown):
        scores = [score for _, score in part.sensitivity(x)]
        curve = np.transpose(list(map(_unless_failed, scores)))[:, order]
        draw_estimate(axes, places[order], Estimate(*curve), color=COLOURS[rank], marker=".")
        legend |= {_literal(as_text(value)): axes.lines[-1]} if lines else {}
        means += curve[0, np.isfinite(curve[0])].tolist()
        if len(failed := places[[score.failures > 0 for score in scores]]):
            height = 0.5 - sign * (0.475 - 0.025 * rank)
            marks = {"color": COLOURS[rank], "transform": axes.get_xaxis_transform()}
            axes.plot(failed, [height] * len(failed), "x", **marks)
    if any(score.failures for score in search.scores):
        legend["failed or diverged"] = axes.plot([], [], "x", color="#555555")[0]
    if legend:
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
        axes.legend(legend.values(), legend, title=lines and _literal(lines), **place)
    _keep_to_the_best(axes, sign * np.array(means), sign)
    axes.set(xlabel=_literal(x), ylabel=capital(search.measure))
    _plain(axes)


def overall_figure(overall: Overall) -> Figure:
    figure, panels = new_figure(1, 2, sharey=True)
    labels = list(overall.interquartile_means)
    chances = [overall.improvement(labels[0], label) for label in labels[1:]]
    for axes, estimates, first in zip(
        panels, (overall.interquartile_means.values(), chances), (0, 1), strict=True
    ):
        for row, (mean, low, high) in enumerate(estimates, first):
            axes.hlines(row, low, high, COLOURS[0], linewidth=8, alpha=0.35)
            axes.plot(mean, row, "o", color=COLOURS[0])
        _plain(axes)
    panels[0].set_yticks(range(len(labels)), list(map(_literal, labels)))
    panels[0].set(xlabel="Normalized interquartile mean", ylim=(len(labels) - 0.5, -0.5))
    panels[1].set(xlabel="Probability that the first is better", xlim=(-0.03, 1.03))
    return figure


def as_svg(figure: Figure) -> bytes:
    picture = io.BytesIO()
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "gym-features"}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser brings its own fonts
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return picture.getvalue()


def _unless_failed(score: Score) -> Sequence[float]:
    return (None if score.failures else score.estimate) or [np.nan] * 3


def _place_along(axes: Any, values: list[Any]) -> np.ndarray:
    """Numbers go on whichever scale spreads them more evenly, and anything else in a row."""
    if not all(type(value) in (int, float) for value in values):
        axes.set_xticks(range(len(values)), [_literal(as_text(value)) for value in values])
        return np.arange(len(values))
    places = np.sort(values)
    if 0 < 5 * places[0] <= places[-1]:
        linear, logarithmic = np.diff(places), np.diff(np.log(places))
        if logarithmic.max() / logarithmic.sum() < linear.max() / linear.sum():
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
            axes.xaxis.set_major_formatter("{x:g}")
            if len(places) <= 12:
                axes.set_xticks(places)
    axes.dataLim.update_from_data_x(places, ignore=False)
    return np.array(values)


def _keep_to_the_best(axes: Any, merits: np.ndarray, sign: int) -> None:
    """Settings that are about to diverge run off the chart, or they would flatten all the rest."""
    if len(merits) > 4 and (span := 4 * (merits.max() - np.median(merits))):
        edge = min(merits.max() - span, np.sort(merits)[1] if len(merits) < 8 else np.inf)
        if merits.min() < edge:
            axes.set_ylim(
                sorted([sign * edge, sign * (merits.max() + 0.1 * (merits.max() - edge))])
            )


def _plain(axes: Any) -> None:
    axes.grid(color="#eeeeee")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _literal(words: str) -> str:
    """Text that matplotlib takes neither for a formula nor for a label to hide."""
    return " " * words.startswith("_") + printable(words).replace("$", r"\$")
