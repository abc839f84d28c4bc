"""The command `export`."""

import importlib
from pathlib import Path
from typing import Annotated

import typer

import gym_features as gf
from gym_features.cli.agents import Imports, Saved


def export(
    run: Saved,
    file: Annotated[Path, typer.Argument(help="Such as policy.c or policy.onnx.", metavar="FILE")],
    imports: Imports = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Write a saved agent's policy as a C file or an ONNX model."""
    if file.is_file() and not overwrite:
        raise FileExistsError(f"{file} exists. Choose another name, or add --overwrite.")
    for module in imports or ():
        importlib.import_module(module.partition(":")[0])
    gf.export(gf.load(run), file)
    typer.echo(f"Saved {file} ({file.stat().st_size:,} bytes)")
