"""The command `export`."""

from pathlib import Path
from typing import Annotated

import typer

import gym_features as gf
from gym_features.cli.agents import Imports, Saved, import_modules, opened


def export(
    run: Saved,
    file: Annotated[Path, typer.Argument(help="Such as policy.c or policy.onnx.", metavar="FILE")],
    env: Annotated[
        str | None, typer.Option(help="The environment's id, if an old file asks for it.")
    ] = None,
    imports: Imports = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Write a saved agent's policy as a C file or an ONNX model."""
    if file.is_file() and not overwrite:
        raise FileExistsError(f"{file} exists. Choose another name, or add --overwrite.")
    import_modules(imports)
    agent = gf.load(run)
    if agent.interface.others is None:  # an old file, which does not list its wrappers
        with opened(run, env, {}, None, 0) as (agent, world, _):
            agent = gf.load(run, agent.wrap(world))
    gf.export(agent, file)
    typer.echo(f"Saved {file} ({file.stat().st_size:,} bytes)")
