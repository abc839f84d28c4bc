"""The command `reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gym_features.experiments import reproductions


def reproduce(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
    runs: Annotated[int | None, typer.Option(help="How many seeds, if not the usual.")] = None,
    seed: Annotated[int, typer.Option(help="The first seed.")] = 0,
    out: Annotated[Path, typer.Option(help="The folder for the figure.")] = Path("figures"),
) -> None:
    """Run a classic experiment, print its numbers beside the reference, and draw its figure."""
    if name is None:
        rows = [(name, e.runs, e.summary) for name, e in reproductions.REPRODUCTIONS.items()]
        return _print_table(("Name", "Runs", "Shows"), rows)
    from gym_features.experiments.plots import save_figure

    result = reproductions.reproduce(name, runs, seed)
    _print_table(("", "Measured (95% interval)", "Reference"), result.rows)
    save_figure(result.figure, out / f"{name}.png")
    typer.echo(f"Saved {out / f'{name}.png'}")


def _print_table(headings: tuple[str, ...], rows: Any) -> None:
    table = Table(*headings, box=None)
    for row in rows:
        table.add_row(
            *(Text(f"{cell:.4g}" if isinstance(cell, float) else str(cell)) for cell in row)
        )
    Console().print(table)
