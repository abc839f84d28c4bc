"""report.html: one file, with no scripts and nothing to fetch."""

import base64
import heapq
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import numpy as np
from matplotlib.figure import Figure

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.overall import Overall
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting import charts, wording
from gym_features.experiments.comparison.reporting.markup import interval_bars, note, table, tag
from gym_features.experiments.comparison.search import Score, Search
from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.storage import atomic_write

# Of a table about a grid. runs.csv has the rest.
_MOST_ROWS = 15
_MEASURES = {
    "greedy": "A run's score is its final greedy policy's mean return over {episodes:,} fresh "
    "episodes, the same for all contenders on one seed. An earlier point of a curve is the "
    "mean of {checkpoint_episodes:,} episodes.",
    "online": "A run's score is the mean over all that it played while learning, and a point of "
    "a curve is the mean since the point before.",
    "error": "A run's score is its root mean squared error, averaged over the points of its curve. "
    "Lower is better.",
}


def write_page(path: Path, plan: Plan, results: list[TaskResult], overall: Overall | None) -> None:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", plan.name),
        tag("style", style),
    )
    sections = (
        tag("section", *_task(result, plan), id=f"task-{number}")
        for number, result in enumerate(results)
    )
    body = tag("body", *_overview(plan, results), *_overall(overall), *sections, *_method(results))
    page = tostring(tag("html", head, body, lang="en"), "utf-8", method="html")
    with atomic_write(path) as file:
        file.write(b"<!doctype html>\n" + page)


def _overview(plan: Plan, results: list[TaskResult]) -> Iterator[Element]:
    yield tag("h1", plan.name)
    size = f"{wording.counted(plan.run_count, 'run')} on {wording.counted(len(results), 'task')}"
    yield note(f"{size}. Brackets and bands are 95% intervals.")
    if len(results) > 1:
        rows = []
        for number, result in enumerate(results):
            link = tag("a", result.task.name, href=f"#task-{number}")
            leaders = [each for each in result.standings if each.mean][:2]
            cells = [c for s in leaders for c in (s.entry.label, wording.with_interval(s.mean))]
            rows.append([link, *cells, *[wording.NOTHING] * (4 - len(cells))])
        yield table(("Task", "First", "Mean", "Next", "Mean"), rows)


def _overall(overall: Overall | None) -> Iterator[Element]:
    if overall is None:
        return
    columns: list[tuple[str, list]] = [*wording.overall_columns(overall).items()]
    columns.insert(2, ("", interval_bars([*overall.interquartile_means.values()])))
    headings, cells = zip(*columns, strict=True)
    yield tag("h2", "Over all tasks")
    yield table(headings, zip(*cells, strict=True))
    yield note(
        "A task's scores run from 0 for its worst run to 1 for its best, or over its score_range. "
        "Intervals are the stratified bootstrap's. Only those that ran on every task are listed."
    )


def _task(result: TaskResult, plan: Plan) -> Iterator[Element]:
    standings, colours = result.standings, _colours(result, plan)
    yield tag("h2", wording.heading(result, plan))
    yield from (tag("p", line, class_="caution") for line in wording.cautions(result, plan))
    yield table(
        ("Agent", "Runs", f"Mean {result.measure}", "", "Interquartile mean", "CPU time"),
        (
            (
                _named(each, colours),
                wording.tally(each),
                wording.with_interval(each.mean),
                bar,
                wording.with_interval(each.interquartile_mean),
                wording.seconds(each.seconds),
            )
            for each, bar in zip(standings, interval_bars([s.mean for s in standings]), strict=True)
        ),
    )
    for standing in filter(wording.winner, standings):
        yield note(wording.winner(standing))
        if command := wording.train_command(standing):
            yield tag("p", tag("code", command), class_="note")
    if colours:
        yield from _curves(result, colours)
        yield from _differences(result)
        yield from _threshold(result)
    for standing in standings:
        yield from _sensitivity(standing)
    yield tag("h3", "Settings in force")
    yield from _settings(result)


def _colours(result: TaskResult, plan: Plan) -> dict[str, str]:
    """A contender keeps its colour from task to task, if there are enough colours."""
    drawn = [standing.entry.label for standing in charts.drawn(result)]
    everyone = list(dict.fromkeys(entry.label for entry in plan.entries))
    order = everyone if len(everyone) <= len(charts.COLOURS) else drawn
    return {label: charts.COLOURS[order.index(label)] for label in drawn}


def _named(standing: Standing, colours: dict[str, str]) -> Element:
    label = standing.entry.label
    swatch = tag("span", class_="swatch", style=f"background:{colours.get(label, 'none')}")
    return tag("span", swatch, label)


def _curves(result: TaskResult, colours: dict[str, str]) -> Iterator[Element]:
    drawn = charts.drawn(result)
    yield tag("h3", "Learning curves")
    yield tag("div", *(_named(each, colours) for each in drawn), class_="legend")
    yield _picture(charts.curves_figure(result, colours), f"Mean {result.measure} over a run")
    if sum(bool(each.curve) for each in result.standings) > len(drawn):
        yield note(f"Only the best {len(drawn)} are drawn.")


def _picture(figure: Figure, description: str) -> Element:
    picture = base64.b64encode(charts.as_svg(figure)).decode()
    return tag("img", src=f"data:image/svg+xml;base64,{picture}", alt=description)


def _differences(result: TaskResult) -> Iterator[Element]:
    if result.reference is None:
        return
    paired = [(each, each.difference.estimate) for each in result.standings if each.difference]
    bars = interval_bars([found for _, found in paired], with_zero=True)
    yield tag("h3", f"Paired differences from {result.reference.entry.label}")
    yield table(
        ("Agent", f"Difference in {result.measure}", "", "Verdict"),
        (
            (each.entry.label, wording.with_interval(found), bar, wording.verdict(each))
            for (each, found), bar in zip(paired, bars, strict=True)
        ),
    )


def _threshold(result: TaskResult) -> Iterator[Element]:
    if result.task.threshold is None:
        yield note("For the time to a threshold, give this task a threshold in the experiment.")
        return
    article = "an" if result.measure.startswith(("RMS", "online")) else "a"
    goal = f"{article} {result.measure} of {wording.figure(result.task.threshold)}"
    yield tag("h3", f"Time to {goal} (dotted line)")
    yield table(
        ("Agent", "Runs that reached it", "Median steps", "Median CPU time"),
        ((each.entry.label, *wording.reach(each)) for each in result.standings if each.reach),
    )


def _sensitivity(standing: Standing) -> Iterator[Element]:
    if (search := standing.search) is None:
        return
    yield tag("h3", f"Parameter sensitivity of {standing.entry.label}")
    yield note("On the search's seeds. The best of many looks better here than it is.")
    if any(score.runs for score in search.scores):
        yield _picture(charts.sensitivity_figure(search), f"Mean {search.measure} over the grid")
    yield tag("details", tag("summary", "As tables"), *_grid_tables(search))


def _grid_tables(search: Search) -> Iterator[Element]:
    axes = search.entry.axes
    if len(axes) > 1:
        top = heapq.nlargest(_MOST_ROWS, search.scores, key=lambda score: score.merit)
        yield note(f"The best {len(top)} of {len(search.scores):,} combinations:")
        yield _scores("Settings", [(wording.assignments(s.parameters, axes), s) for s in top])
        yield note("Each value of one parameter, with the best setting of the others:")
    for axis in axes:
        values = search.sensitivity(axis)
        best = max(range(len(values)), key=lambda row: values[row][1].merit)
        shown = sorted({best, *np.linspace(0, len(values) - 1, _MOST_ROWS).round().astype(int)})
        yield _scores(axis, [(as_text(values[row][0]), values[row][1]) for row in shown])
        if len(shown) < len(values):
            yield note(f"{len(shown)} of {len(values):,} values, with the best among them.")


def _scores(heading: str, rows: list[tuple[str, Score]]) -> Element:
    estimates = [score.estimate for _, score in rows]
    return table(
        (heading, "Mean of finished runs", "", "Runs"),
        (
            (
                name,
                wording.with_interval(found),
                bar,
                f"{len(score.values):,}" + f" + {score.failures:,} failed" * bool(score.failures),
            )
            for (name, score), found, bar in zip(
                rows, estimates, interval_bars(estimates), strict=True
            )
        ),
    )


def _settings(result: TaskResult) -> Iterator[Element]:
    task = result.task
    yield note(f"Environment: {task.id} {wording.assignments(task.arguments, task.arguments)}")
    yield note(_MEASURES[task.judging.measure].format(**vars(task.judging)))
    rows = [
        (each.entry.label if not row else "", origin, words)
        for each in result.standings
        if each.chosen
        for row, (origin, words) in enumerate(
            ({"kind": as_text(each.entry.kind)} | wording.settings(each.chosen)).items()
        )
    ]
    yield table(("Agent", "Source", "Settings"), rows)


def _method(results: list[TaskResult]) -> Iterator[Element]:
    versions = wording.by_package(set().union(*(result.versions for result in results)))
    yield tag("h2", "Method")
    yield from map(
        note,
        (
            "CPU time covers learning alone, without evaluation or compilation.",
            "Intervals are over seeds: the percentile bootstrap's, widened to hold Student's. "
            "Those of a task's differences hold jointly (Bonferroni). Those of a search are "
            "Student's.",
            "A threshold is reached at the first point of a run's curve that meets it. The medians "
            "count runs that never do, so they need more than half to get there.",
            "; ".join(f"{name} {', '.join(each)}" for name, each in versions.items()),
        ),
    )
