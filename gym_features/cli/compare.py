"""The commands `compare` and `report`."""

import gc
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from gym_features.checks import whole_number

if TYPE_CHECKING:
    from gym_features.experiments.comparison import Comparison


def compare(
    experiment: Annotated[
        str, Argument(help="A TOML file, or an environment's id for ours beside the baselines.")
    ],
    out: Annotated[Path | None, Option(help="The results folder; results/NAME by default.")] = None,
    seeds: Annotated[int | None, Option(help="How many, in place of the experiment's.")] = None,
    steps: Annotated[
        float | None, Option(metavar="N", help="The budget, in place of the experiment's.")
    ] = None,
    workers: Annotated[int | None, Option(help="Processes; one for each core by default.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Repeat the runs that failed or diverged.")
    ] = False,
) -> None:
    """Run agents over tasks, grids and seeds, and report which is better. Stored runs are kept."""
    from gym_features.experiments import comparison

    # joblib replaces a worker that has grown, as by importing torch, between two runs.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    try:
        found = comparison.compare(
            experiment,
            out,
            seeds=seeds,
            steps=None if steps is None else whole_number("steps", steps),
            workers=workers,
            scheduler=scheduler,
            retry_failed=retry_failed,
            progress_bar=True,
        )
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished runs are stored: the same command does the rest.", err=True)
        raise typer.Exit(130) from None
    typer.echo(f"Made {found.executed:,} of the experiment's {found.plan.run_count:,} runs.\n")
    _show(found)
    if not any(each.mean for result in found.results for each in result.standings):
        raise typer.Exit(1)


def report(folder: Annotated[Path, Argument(help="A folder that compare wrote.")]) -> None:
    """Print the stored results, finished or not, and write the tables and report.html again."""
    from gym_features.experiments import comparison

    _show(comparison.report(folder))


def _show(found: "Comparison") -> None:
    from gym_features.experiments.comparison.store import CURVES_FILE, PAGE_FILE, TABLE_FILE

    gc.freeze()  # or Python's exit would go through all of matplotlib's objects
    Console(width=None if sys.stdout.isatty() else 140).print(found, crop=False)
    typer.echo(f"Saved {found.folder / PAGE_FILE}, with {TABLE_FILE} and {CURVES_FILE} beside it")
