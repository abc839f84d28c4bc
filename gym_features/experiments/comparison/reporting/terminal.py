"""The report's tables for the terminal."""

import textwrap
from collections.abc import Iterator

from rich import box
from rich.table import Column, Table
from rich.text import Text

from gym_features.experiments.comparison.overall import Overall
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting import wording
from gym_features.experiments.comparison.standings import TaskResult

_LONGEST = 400  # of a line of settings. The page has them whole.


def task_lines(result: TaskResult, plan: Plan) -> Iterator[Text | Table]:
    """What rich should print for one task."""
    reference, threshold = result.reference, result.task.threshold
    standings = result.standings
    columns = {
        "Agent": [each.entry.label for each in standings],
        "Runs": [wording.tally(each) for each in standings],
        f"Mean {result.measure} (95%)": [wording.with_interval(each.mean) for each in standings],
        "CPU time": [wording.seconds(each.seconds) for each in standings],
    }
    if threshold is not None:
        columns[f"Reached {wording.figure(threshold)}"] = [wording.reach(s)[0] for s in standings]
    if reference is not None:
        columns[f"Against {reference.entry.label}"] = list(map(wording.verdict, standings))

    yield _text(wording.heading(result, plan), "bold")
    yield _table(columns)
    for each in standings:
        groups = wording.settings(each.chosen).items() if each.chosen else ()
        parts = [f"{origin}: {textwrap.shorten(words, _LONGEST)}" for origin, words in groups]
        lines = [wording.winner(each) or f"{each.entry.label}:", *parts]
        if each.chosen and each.entry.kind != "random":
            yield _text(lines[0])
            yield from (_text(f"  {line}") for line in lines[1:])
        if command := wording.train_command(each):  # unbroken, so that it can be copied
            yield Text(f"  {wording.printable(command)}", no_wrap=True, overflow="ignore")
    yield from (_text(line, "yellow") for line in wording.cautions(result, plan))
    yield Text()


def overall_lines(overall: Overall) -> Iterator[Text | Table]:
    yield _text("Over all tasks", "bold")
    yield _table(wording.overall_columns(overall))
    yield Text()


def _table(columns: dict[str, list[str]]) -> Table:
    headers = (Column(_text(name), overflow="fold") for name in columns)
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(_text, row))
    return table


def _text(words: str, style: str = "") -> Text:
    """Neither markup nor a terminal's control codes have any effect in this."""
    return Text(wording.printable(words), style)
