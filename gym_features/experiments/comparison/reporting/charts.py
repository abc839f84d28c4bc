"""One task's learning curves, by steps and by time."""

import io

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.experiments.plots import draw_estimate

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#9a9a00", "#222222"),
)


def drawn(result: TaskResult) -> list[Standing]:
    """The best contenders, as many as can be told apart."""
    return [standing for standing in result.standings if standing.curve][: len(COLOURS)]


def curves_svg(result: TaskResult, colours: dict[str, str]) -> bytes:
    """It holds no names: the page gives the legend."""
    figure = Figure(figsize=(10.5, 3.4))
    margins = {"left": 0.075, "right": 0.985, "bottom": 0.15, "top": 0.97, "wspace": 0.14}
    by_steps, by_time = figure.subplots(1, 2, gridspec_kw=margins)
    for standing in reversed(drawn(result)):
        assert standing.curve and standing.mean
        steps, seconds, returns = standing.curve
        colour = colours[standing.entry.label]
        for axes, x in ((by_steps, steps), (by_time, seconds.clip(1e-6))):
            if standing.entry.kind == "random":
                axes.axhline(standing.mean.mean, color=colour, linestyle="--", linewidth=1.2)
            elif len(x) == 1:
                mean, low, high = returns
                axes.errorbar(x, mean, [mean - low, high - mean], color=colour, fmt="o", capsize=3)
            else:
                draw_estimate(axes, x, returns, color=colour, marker="." * (len(x) <= 25))
    by_steps.set(xlabel="Steps", ylabel="Return", xlim=(0, 1.03 * result.task.steps))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set(xlabel="CPU seconds of learning", xscale="log")
    if by_time.get_xlim()[1] < 100 * by_time.get_xlim()[0]:
        by_time.set_xscale("linear")
    by_time.xaxis.set_major_formatter("{x:g}")
    by_time.xaxis.set_minor_locator(NullLocator())
    for axes in (by_steps, by_time):
        if result.task.threshold is not None:
            axes.axhline(result.task.threshold, color="#777777", linestyle=":", linewidth=1)
        axes.grid(color="#eeeeee")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gym-features"}):
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return picture.getvalue()
