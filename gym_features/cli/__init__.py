"""The `gym-features` command."""

import gc
import io
import sys
import warnings
from typing import Any

import gymnasium as gym
import typer

from gym_features.cli import agents, compare, reproduce

app = typer.Typer(
    help="Reinforcement learning with features, tables, models and demonstrations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(agents.train)
app.command()(agents.evaluate)
app.command()(agents.record)
app.command()(compare.compare)
app.command()(compare.report)
app.command()(reproduce.reproduce)

# Every check of a user's input raises one of these.
_MISTAKES = (ValueError, TypeError, OSError, ImportError, MemoryError, gym.error.Error)


def main() -> None:
    warnings.formatwarning = _plain_warning
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # its encoding may lack a letter of a user's path
            stream.reconfigure(errors="backslashreplace")
    sys.path.append("")  # so that module:id finds a module in the current folder
    gc.freeze()  # going through Numba's objects again and again takes a fifth of a short command
    try:
        app()
    except _MISTAKES as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"Error: {error}")


def _plain_warning(message: Any, *_: Any, **__: Any) -> str:
    from rich.text import Text

    return f"Warning: {Text.from_ansi(str(message)).plain.removeprefix('WARN: ')}\n"
