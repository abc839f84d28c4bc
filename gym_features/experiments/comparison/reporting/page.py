"""report.html: one file, with no scripts and nothing to fetch."""

import base64
import heapq
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import numpy as np

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting import charts, wording
from gym_features.experiments.comparison.reporting.markup import interval_bars, note, table, tag
from gym_features.experiments.comparison.search import Score
from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.storage import atomic_write

# Of a table about a grid. runs.csv has the rest.
_MOST_ROWS = 15


def write_page(path: Path, plan: Plan, results: list[TaskResult]) -> None:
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
    body = tag("body", *_overview(plan, results), *sections, *_method(results))
    page = tostring(tag("html", head, body, lang="en"), "utf-8", method="html")
    with atomic_write(path) as file:
        file.write(b"<!doctype html>\n" + page)


def _overview(plan: Plan, results: list[TaskResult]) -> Iterator[Element]:
    yield tag("h1", plan.name)
    size = f"{wording.counted(plan.run_count, 'run')} on {wording.counted(len(results), 'task')}"
    yield note(f"{size}. Higher returns are better. Brackets and bands are 95% intervals.")
    if len(results) > 1:
        rows = []
        for number, result in enumerate(results):
            link = tag("a", result.task.name, href=f"#task-{number}")
            leaders = [each for each in result.standings if each.mean][:2]
            cells = [c for s in leaders for c in (s.entry.label, wording.with_interval(s.mean))]
            rows.append([link, *cells, *[wording.NOTHING] * (4 - len(cells))])
        yield table(("Task", "Highest mean", "Return", "Next", "Return"), rows)


def _task(result: TaskResult, plan: Plan) -> Iterator[Element]:
    standings, colours = result.standings, _colours(result, plan)
    yield tag("h2", wording.heading(result, plan))
    yield from (tag("p", line, class_="caution") for line in wording.cautions(result, plan))
    yield table(
        ("Agent", "Runs", "Final mean", "", "Interquartile mean", "CPU time"),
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
    yield from map(note, filter(None, map(wording.winner, standings)))
    if colours:
        yield from _curves(result, colours)
        yield from _differences(result)
        yield from _threshold(result)
    for standing in standings:
        yield from _sensitivity(standing)
    yield tag("details", tag("summary", "Settings"), *_settings(result))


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
    picture = base64.b64encode(charts.curves_svg(result, colours)).decode()
    drawn = charts.drawn(result)
    yield tag("h3", "Learning curves")
    yield tag("div", *(_named(each, colours) for each in drawn), class_="legend")
    yield tag(
        "img", src=f"data:image/svg+xml;base64,{picture}", alt="Mean return by steps and by time"
    )
    if sum(bool(each.curve) for each in result.standings) > len(drawn):
        yield note(f"Only the best {len(drawn)} are drawn.")


def _differences(result: TaskResult) -> Iterator[Element]:
    if result.reference is None:
        return
    paired = [(each, each.difference.estimate) for each in result.standings if each.difference]
    bars = interval_bars([found for _, found in paired], with_zero=True)
    yield tag("h3", f"Paired differences from {result.reference.entry.label}")
    yield table(
        ("Agent", "Difference in final return", "", "Verdict"),
        (
            (each.entry.label, wording.with_interval(found), bar, wording.verdict(each))
            for (each, found), bar in zip(paired, bars, strict=True)
        ),
    )


def _threshold(result: TaskResult) -> Iterator[Element]:
    if result.task.threshold is None:
        yield note("For the time to a threshold, give this task a threshold in the experiment.")
        return
    yield tag("h3", f"Time to a return of {wording.figure(result.task.threshold)} (dotted line)")
    yield table(
        ("Agent", "Runs that reached it", "Median steps", "Median CPU time"),
        ((each.entry.label, *wording.reach(each)) for each in result.standings if each.reach),
    )


def _sensitivity(standing: Standing) -> Iterator[Element]:
    search, axes = standing.search, standing.entry.axes
    if search is None:
        return
    yield tag("h3", f"Parameter sensitivity of {standing.entry.label}")
    others = ", each value with the best setting of the other parameters" * (len(axes) > 1)
    yield note(f"On the search's seeds{others}. The best of many looks better here than it is.")
    for axis in axes:
        values = search.sensitivity(axis)
        best = max(range(len(values)), key=lambda row: values[row][1].merit)
        shown = sorted({best, *np.linspace(0, len(values) - 1, _MOST_ROWS).round().astype(int)})
        yield _scores(axis, [(as_text(values[row][0]), values[row][1]) for row in shown])
        if len(shown) < len(values):
            yield note(f"{len(shown)} of {len(values):,} values, with the best among them.")
    if len(axes) > 1:
        top = heapq.nlargest(_MOST_ROWS, search.scores, key=lambda score: score.merit)
        rows = [(wording.assignments(score.candidate.parameters, axes), score) for score in top]
        summary = tag("summary", f"The best {len(top)} of {len(search.scores):,} combinations")
        yield tag("details", summary, _scores("Settings", rows))


def _scores(heading: str, rows: list[tuple[str, Score]]) -> Element:
    estimates = [score.estimate for _, score in rows]
    return table(
        (heading, "Mean of finished runs", "", "Runs"),
        (
            (
                name,
                wording.with_interval(found),
                bar,
                f"{len(score.returns):,}" + f" + {score.failures:,} failed" * bool(score.failures),
            )
            for (name, score), found, bar in zip(
                rows, estimates, interval_bars(estimates), strict=True
            )
        ),
    )


def _settings(result: TaskResult) -> Iterator[Element]:
    task = result.task
    yield note(f"Environment: {task.id} {wording.assignments(task.arguments, task.arguments)}")
    yield note(
        f"A final return is over {wording.counted(task.judging.episodes, 'episode')}, and an "
        f"earlier point of a curve over {task.judging.checkpoint_episodes:,}."
    )
    rows = (
        (
            each.entry.label,
            each.entry.kind,
            wording.assignments(each.chosen.parameters, each.chosen.parameters),
        )
        for each in result.standings
        if each.chosen
    )
    yield table(("Agent", "Kind", "Settings, other than its defaults"), rows)


def _method(results: list[TaskResult]) -> Iterator[Element]:
    versions = wording.by_package(set().union(*(result.versions for result in results)))
    yield tag("h2", "Method")
    yield from map(
        note,
        (
            "Every return is a greedy policy's mean over fresh episodes, which are the same for "
            "all contenders on one seed. CPU time covers learning alone, without evaluation or "
            "compilation.",
            "Intervals are over seeds: the percentile bootstrap's, widened to hold Student's. "
            "Those of a task's differences hold jointly (Bonferroni). Those of a search are "
            "Student's.",
            "A threshold is reached at the first point of a run's curve that meets it. The medians "
            "count runs that never do, so they need more than half to get there.",
            "; ".join(f"{name} {', '.join(each)}" for name, each in versions.items()),
        ),
    )
