"""The `gym-features` command."""

import gc
import io
import sys
import traceback
import warnings
from typing import Any

import gymnasium as gym
import typer

from gym_features.cli import agents, compare, export, reproduce, train

app = typer.Typer(
    help="Reinforcement learning with features, tables, models and demonstrations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train.train)
app.command()(agents.evaluate)
app.command()(agents.record)
app.command()(export.export)
app.command()(compare.compare)
app.command()(compare.report)
app.command()(reproduce.reproduce)

# Every check of a user's input raises one of these.
_MISTAKES = (ValueError, TypeError, OSError, ImportError, MemoryError, gym.error.Error)
_LIBRARIES = {"gym_features", *sys.stdlib_module_names}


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
        sys.exit(f"Error: {error}{_place_in_own_code(error)}")


def _place_in_own_code(error: BaseException) -> str:
    """The user's last line before `error`, since its message alone may be of no use."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package, file = str(frame.f_globals.get("__name__")).split(".")[0], frame.f_code.co_filename
        if package not in _LIBRARIES and "-packages" not in file and file[0] != "<":
            place = f"\n  in {file}, line {line}"
    return place


def _plain_warning(message: Any, *_: Any, **__: Any) -> str:
    from rich.text import Text

    return f"Warning: {Text.from_ansi(str(message)).plain.removeprefix('WARN: ')}\n"
