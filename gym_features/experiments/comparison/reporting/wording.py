"""Results in words and figures, as both the terminal and the page give them."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from gym_features.experiments.comparison.grid import as_text, flattened
from gym_features.experiments.comparison.overall import Overall
from gym_features.experiments.comparison.plan import Candidate, Plan
from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.experiments.statistics import FEWEST_PAIRS, Estimate

NOTHING = "-"
_MOST_ERRORS = 5
_TRAIN_OPTIONS = {name: f"--{name}" for name in ("agent", "coder", "steps")}
_TRAIN_OPTIONS |= {"episodes": "--training-episodes"}


def figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def with_interval(found: Estimate | None) -> str:
    if found is None:
        return NOTHING
    if math.isnan(found.low):
        return figure(found.mean)
    # All three to the precision that the interval's width calls for.
    width = found.high - found.low
    if not 1e-6 < width < 1e12:
        return "{} ({} to {})".format(*map(figure, found))
    decimals = max(1 - math.floor(math.log10(width)), int(width < 100))
    return "{} ({} to {})".format(*(f"{value:z,.{decimals}f}" for value in found))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def assignments(parameters: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name} = {as_text(parameters[name])}" for name in names)


def heading(result: TaskResult, plan: Plan) -> str:
    task, counts = result.task, _seed_counts(result, plan)
    seeds = f"{counts[0]:,} to " * (len(counts) > 1) + counted(counts[-1], "seed")
    return f"{task.name}: {counted(task.schedule[-1], task.unit)}, {seeds}"


def _seed_counts(result: TaskResult, plan: Plan) -> list[int]:
    return sorted({len(plan.seeds_of(s.entry)) for s in result.standings} or [len(plan.seeds)])


def capital(words: str) -> str:
    return words[0].upper() + words[1:]


def printable(words: str) -> str:
    return "".join(each if each.isprintable() else " " for each in words)


def settings(candidate: Candidate) -> dict[str, str]:
    """Those in force, under where they came from."""
    origins = candidate.origins or {"settings": list(candidate.parameters)}
    ordered = sorted(origins, key=lambda origin: (origin != "given", origin == "default"))
    return {
        each: assignments(candidate.parameters, origins[each]) for each in ordered if origins[each]
    }


def train_command(standing: Standing) -> str:
    """The command that trains a grid's winner, if there is one."""
    if not (standing.search and standing.chosen and standing.entry.is_ours):
        return ""
    arguments = standing.train_arguments
    words = ["gym-features", "train", arguments.pop("env")]
    words += ["--no-tuned"] * (not arguments.pop("tuned", True))
    for name, option in _TRAIN_OPTIONS.items():
        words += [option, as_text(arguments.pop(name))] if name in arguments else []
    for option, table in (("--env-set", arguments.pop("env_arguments", {})), ("--set", arguments)):
        for name, value in flattened(table).items():
            words += [option, f"{name}={value if isinstance(value, list) else as_text(value)}"]
    # Only Python can hand over an object, or what a script has defined.
    return "" if any("__main__:" in word or "=<" in word for word in words) else shlex.join(words)


def tally(standing: Standing) -> str:
    """Such as "30", or "28 + 2 diverged"."""
    if standing.search and standing.chosen is None:
        return "all failed" if standing.search.is_complete else "still searching"
    others = [f"{n:,} {status}" for status, n in standing.statuses.items() if status != "ok"]
    return " + ".join([f"{standing.statuses['ok']:,}", *others])


def verdict(standing: Standing) -> str:
    difference = standing.difference
    if difference is None:
        return NOTHING
    if difference.verdict == "same":
        return "same on every seed"
    if difference.verdict != "unclear":
        return difference.verdict
    if (needed := difference.pairs_needed) and needed <= 10_000:
        return f"too few seeds to tell (about {round(needed, 2 - len(str(needed))):,} would)"
    return "too few seeds to tell"


def seconds(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return NOTHING
    return f"{figure(value, 3)} s" if value >= 0.001 else "< 0.001 s"


def reach(standing: Standing) -> tuple[str, str, str]:
    """How many runs reached the threshold, and after how many steps and seconds."""
    if standing.reach is None:
        return NOTHING, NOTHING, NOTHING
    runs, steps, time = standing.reach
    steps_text = f"{steps:,.0f}" if math.isfinite(steps) else NOTHING
    return f"{runs:,} of {len(standing.returns):,}", steps_text, seconds(time)


def winner(standing: Standing) -> str:
    """How a grid's winner was chosen, or nothing if there is none."""
    entry = standing.entry
    if standing.search is None or standing.chosen is None:
        return ""
    chosen = assignments(standing.chosen.parameters, entry.axes)
    return f"{entry.label}: {chosen} won among {len(entry.candidates):,}, and ran on fresh seeds."


def cautions(result: TaskResult, plan: Plan) -> list[str]:
    """What a reader must know before trusting the task's figures."""
    lines, standings = [], result.standings
    if (fewest := _seed_counts(result, plan)[0]) < FEWEST_PAIRS:
        lines.append(
            f"With {counted(fewest, 'seed')} the intervals are rough, and there are too "
            f"few to tell contenders apart: use at least {FEWEST_PAIRS}."
        )
    if any(map(is_unfinished, standings)):
        lines.append("Some runs are missing. Run the same compare command to finish them.")
    if any(standing.errors and standing.mean for standing in standings):
        lines.append(
            "Those that fail more often are listed lower. In the figures, a run that failed or "
            f"diverged counts as the worst {result.measure} seen here, {figure(result.worst)}."
        )
    for standing in standings:
        lines += _error_lines(standing.entry.label, standing.errors)
        runs = standing.final.runs.values() if standing.final else ()
        if illegal := sum(run.illegal_actions for run in runs):
            taken = f"{standing.entry.label} took {counted(illegal, 'action')}"
            lines.append(f"{taken} that the masks forbid, since it takes no action_masks.")
        if standing.search:
            errors = sum((score.errors for score in standing.search.scores), Counter())
            lines += _error_lines(f"{standing.entry.label}, in its search", errors)
    for package, versions in by_package(result.versions).items():
        if len(versions) > 1:
            lines.append(f"These runs used different versions of {package}: {', '.join(versions)}.")
    return lines


def overall_columns(overall: Overall) -> dict[str, list[str]]:
    first, *others = means = overall.interquartile_means
    chances = [with_interval(overall.improvement(first, label)) for label in others]
    return {
        "Agent": list(means),
        "Normalized interquartile mean": list(map(with_interval, means.values())),
        f"Probability that {first} is better": [NOTHING, *chances],
    }


def is_unfinished(standing: Standing) -> bool:
    if standing.search and standing.chosen is None:
        return not standing.search.is_complete
    return standing.statuses["missing"] > 0


def by_package(versions: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for package, version in sorted(versions):
        grouped.setdefault(package, []).append(version)
    return grouped


def _error_lines(who: str, errors: Counter[tuple[str, str]]) -> list[str]:
    common = errors.most_common(_MOST_ERRORS)
    lines = [f"{who}: {counted(n, 'run')} {status}. {error}" for (status, error), n in common]
    if others := errors.total() - sum(n for _, n in common):
        lines.append(f"{who}: {counted(others, 'run')} more, whose errors are in runs.csv.")
    return lines
