"""runs.csv: a row for each run."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.standings import TaskResult
from gym_features.experiments.comparison.store import TABLE_FILE, Store
from gym_features.storage import atomic_write

_BEFORE = ("env", "agent", "coding", "phase", "seed")
_AFTER = ("final_return", "status", "steps", "seconds", "error", "key")


def rows(store: Store, plan: Plan, results: list[TaskResult]) -> Iterator[dict[str, Any]]:
    search_seeds = plan.search_seeds
    for standing in (standing for result in results for standing in result.standings):
        entry = standing.entry
        parts = [("search", each, search_seeds) for each in entry.candidates if entry.is_grid]
        if standing.chosen:
            parts.append(("final", standing.chosen, list(plan.seeds)))
        for phase, candidate, seeds in parts:
            who = {"env": entry.env, "agent": entry.agent, "coding": entry.coding, "phase": phase}
            parameters = {_column(name): value for name, value in candidate.parameters.items()}
            for seed, run in store.runs(candidate.key, seeds).items():
                steps, seconds, _ = run.curve[:, -1].tolist() if run.curve.size else (0, 0.0, None)
                final_return = run.final_return if run.is_ok else None
                outcome = (final_return, run.status, int(steps), seconds, run.error, candidate.key)
                yield who | {"seed": seed} | parameters | dict(zip(_AFTER, outcome, strict=True))


def write_spreadsheet(store: Store, plan: Plan, results: list[TaskResult]) -> None:
    candidates = (candidate for entry in plan.entries for candidate in entry.candidates)
    parameters = dict.fromkeys(name for each in candidates for name in each.parameters)
    columns = [*_BEFORE, *map(_column, parameters), *_AFTER]
    with atomic_write(store.folder / TABLE_FILE) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, map(row.get, columns)) for row in rows(store, plan, results))
        text.detach()


def _column(parameter: str) -> str:
    return f"setting.{parameter}" if parameter in _BEFORE + _AFTER else parameter


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    # A spreadsheet would take these for a formula.
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
