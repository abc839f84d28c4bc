"""The report's tables for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting import wording
from gym_features.experiments.comparison.standings import TaskResult


def task_lines(result: TaskResult, plan: Plan) -> Iterator[Any]:
    """What rich should print for one task."""
    reference, threshold = result.reference, result.task.threshold
    standings = result.standings
    columns = {
        "Agent": [each.entry.label for each in standings],
        "Runs": [wording.tally(each) for each in standings],
        "Mean return (95%)": [wording.with_interval(each.mean) for each in standings],
        "CPU time": [wording.seconds(each.seconds) for each in standings],
    }
    if threshold is not None:
        columns[f"Reached {wording.figure(threshold)}"] = [wording.reach(s)[0] for s in standings]
    if reference is not None:
        columns[f"Against {reference.entry.label}"] = list(map(wording.verdict, standings))
    headers = (Column(_text(name), overflow="fold") for name in columns)
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(_text, row))

    yield _text(wording.heading(result, plan), "bold")
    yield table
    yield from map(_text, filter(None, map(wording.winner, standings)))
    yield from (_text(line, "yellow") for line in wording.cautions(result, plan))
    yield Text()


def _text(words: str, style: str = "") -> Text:
    """Neither markup nor a terminal's control codes have any effect in this."""
    return Text("".join(c if c.isprintable() else " " for c in words), style)
