"""runs.csv, with a row for each run, and curves.csv, with one for each point of its curve."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.search import Score
from gym_features.experiments.comparison.standings import TaskResult
from gym_features.storage import atomic_write

_BEFORE = ("env", "agent", "coding", "phase")
_OF_A_RUN = ("seed", "measure", "final_return", "status", "steps", "seconds", "error", "key")
_OF_A_POINT = ("seed", "measure", "episodes", "steps", "seconds", "value")


class Sheet:
    """Rows in groups, each with the cells that its rows share."""

    def __init__(self, results: list[TaskResult], of_curves: bool) -> None:
        self._own = _OF_A_POINT if of_curves else _OF_A_RUN
        self._rows = _points if of_curves else _runs
        self._groups: list[tuple[dict[str, Any], Score]] = []
        for standing in (standing for result in results for standing in result.standings):
            entry = standing.entry
            parts = (
                [("search", score) for score in standing.search.scores] if standing.search else []
            )
            for phase, score in parts + ([("final", standing.final)] if standing.final else []):
                who = zip(_BEFORE, (entry.env, entry.agent, entry.coding, phase), strict=True)
                names = entry.axes if of_curves else score.parameters
                shared = dict(who) | {self._column(name): score.parameters[name] for name in names}
                self._groups.append((shared, score))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for shared, score in self._groups:
            yield from (shared | dict(zip(self._own, r, strict=True)) for r in self._rows(score))

    def write(self, path: Path) -> None:
        columns = dict.fromkeys(
            [*_BEFORE, *(name for shared, _ in self._groups for name in shared)]
        )
        with atomic_write(path) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            writer = csv.writer(text)
            writer.writerow(map(_cell, [*columns, *self._own]))
            for shared, score in self._groups:
                cells = [_cell(shared.get(name)) for name in columns]
                writer.writerows([*cells, *row] for row in self._rows(score, _cell))
            text.detach()

    def _column(self, parameter: str) -> str:
        return f"setting.{parameter}" if parameter in _BEFORE + self._own else parameter


def _runs(score: Score, shown: Any = str) -> Iterable[tuple[Any, ...]]:
    for seed, run in score.runs.items():
        _, steps, seconds, _ = run.curve[:, -1].tolist() if run.curve.size else (0, 0, 0.0, 0)
        outcome = (run.score if run.is_ok else None, run.status, int(steps), seconds)
        yield seed, score.task.judging.measure, *outcome, shown(run.error), score.candidate.key


def _points(score: Score, shown: Any = str) -> Iterable[tuple[Any, ...]]:
    measure, by_episodes = score.task.judging.measure, score.task.training_episodes
    for seed, run in score.runs.items():
        for done, steps, seconds, value in run.curve.T.tolist():
            yield seed, measure, by_episodes and int(done), int(steps), seconds, value


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    # A spreadsheet would take these for a formula.
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
