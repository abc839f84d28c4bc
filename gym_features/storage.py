"""Files that are written whole or not at all, and the format of saved agents."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gym_features.checks import NotDefined

FORMAT = "gym-features agent"
FORMAT_VERSION = 2
DRAFT = ".draft"  # ends the name of a file that is still being written
PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{DRAFT}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        put_in_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file, in a way that outlasts a power cut where the file system allows."""
    draft.replace(path)
    with suppress(OSError):  # Windows and some network drives cannot flush a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_agent(
    path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Save as an .npz archive: `arrays`, and `header` as JSON in the array named "header"."""
    text = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with atomic_write(path) as file:
        np.savez(file, **members)


def read_header(path: PathLike) -> dict[str, Any]:
    """The JSON part of a saved agent."""
    with _open_agent(path) as (header, _):
        return header


def read_agent(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What `write_agent` saved. Nothing is unpickled."""
    with _open_agent(path) as (header, archive), reading(path):
        return header, {name: archive[name] for name in archive.files if name != "header"}


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong while making sense of a saved agent into one clear error."""
    try:
        yield
    except NotDefined:
        raise
    except (
        *(ValueError, TypeError, LookupError, AttributeError, EOFError, OverflowError),
        *(zipfile.BadZipFile, zlib.error, RuntimeError, OSError),
    ) as error:
        raise ValueError(
            f"{path} is damaged, or is not an agent saved by gym-features ({error}). "
            "Give a file written by `agent.save`."
        ) from error


@contextmanager
def _open_agent(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    with Path(path).open("rb") as file:
        with reading(path):
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            too_new = header["version"] > FORMAT_VERSION
        if too_new:
            raise ValueError(
                f"{path} was saved by a newer gym-features (format {header['version']}). "
                "Upgrade gym-features to open it."
            )
        yield header, archive
