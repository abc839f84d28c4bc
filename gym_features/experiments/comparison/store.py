"""The results folder: the latest plan, and every run that was ever finished there."""

import dataclasses
import json
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gym_features.experiments.comparison.plan import Plan
from gym_features.storage import atomic_write

FORMAT, FORMAT_VERSION = "gym-features results", 1
PLAN_FILE, TABLE_FILE, PAGE_FILE = "plan.json", "runs.csv", "report.html"
_RUN_FILES = "[0-9]*-*.jsonl"


class Run(NamedTuple):
    """What a report needs of a stored run."""

    status: str
    error: str
    curve: np.ndarray  # rows of steps, seconds and returns
    versions: frozenset[tuple[str, str]]

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def final_return(self) -> float:
        return float(self.curve[2, -1]) if self.is_ok else np.nan


class _NewerFormat(Exception):
    pass


class Store:
    """Files of runs are only ever added, each whole, so several commands may share a store."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._version_sets: dict[frozenset, frozenset] = {}

    def check_ours(self) -> None:
        """Raise if using the folder would overwrite what something else has written."""
        if (self.folder / PLAN_FILE).exists():
            self.read_plan()
        elif not any(self.folder.glob(f"store/*/{_RUN_FILES}")):
            for name in (TABLE_FILE, PAGE_FILE):
                if (self.folder / name).exists():
                    raise FileExistsError(
                        f"{self.folder / name} was not written by compare. Choose another --out."
                    )

    def write_plan(self, plan: Plan) -> None:
        described = {"format": FORMAT, "version": FORMAT_VERSION, **vars(plan)}
        text = json.dumps(described | {"seeds": list(plan.seeds)}, default=_as_json)
        with atomic_write(self.folder / PLAN_FILE) as file:
            file.write(text.encode())

    def read_plan(self) -> Plan:
        path = self.folder / PLAN_FILE
        if not path.is_file():
            raise FileNotFoundError(
                f"There are no results in {self.folder}. Give the folder that compare wrote."
            )
        try:
            return Plan.from_json(_checked(json.loads(path.read_text("utf-8-sig"))))
        except _NewerFormat:
            raise _too_new(path) from None
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"{path} is damaged, or was not written by compare ({error!r}). Move it away and "
                "run compare again: stored runs are kept."
            ) from None

    def has(self, key: str) -> bool:
        return self._shelf(key).is_dir()

    def add(self, key: str, settings: dict[str, Any], runs: list[dict[str, Any]]) -> None:
        header = {"format": FORMAT, "version": FORMAT_VERSION, "key": key}
        name = f"{runs[0]['seed']}-{uuid.uuid4().hex[:12]}.jsonl"
        with atomic_write(self._shelf(key) / name) as file:
            for run in runs:
                file.write(json.dumps(header | run | {"settings": settings}).encode() + b"\n")

    def seeds_done(self, key: str, count_failed: bool = True) -> set[int]:
        return {seed for seed, run in self._read(key) if count_failed or run.is_ok}

    def runs(self, key: str, seeds: Any) -> dict[int, Run]:
        """Those of `seeds` that have been run, in their order. A success replaces a failure."""
        found: dict[int, Run | None] = dict.fromkeys(seeds)
        for seed, run in self._read(key):
            if seed in found and not getattr(found[seed], "is_ok", False):
                found[seed] = run
        return {seed: run for seed, run in found.items() if run is not None}

    def _shelf(self, key: str) -> Path:
        if not key.isalnum():
            raise ValueError(f"{self.folder / PLAN_FILE} is damaged: {key!r} is not a key.")
        return self.folder / "store" / key

    def _read(self, key: str) -> Iterator[tuple[int, Run]]:
        for path in sorted(self._shelf(key).glob(_RUN_FILES)):
            try:
                with path.open(encoding="utf-8-sig") as lines:
                    for line in filter(str.strip, lines):
                        yield self._parse(_checked(json.loads(line)))
            except _NewerFormat:
                raise _too_new(path) from None
            except (ValueError, TypeError, LookupError):
                warnings.warn(
                    f"{path} is damaged. Runs that cannot be read from it count as missing.",
                    stacklevel=1,
                )

    def _parse(self, record: dict[str, Any]) -> tuple[int, Run]:
        curve = np.array([record["steps"], record["seconds"], record["returns"]], float)
        if record["status"] == "ok" and curve[2, -1] != record["final_return"]:
            raise ValueError("the curve does not end in the final return")
        versions = frozenset(record.get("versions", {}).items())
        versions = self._version_sets.setdefault(versions, versions)
        return record["seed"], Run(record["status"], record["error"], curve, versions)


def _checked(record: dict[str, Any]) -> dict[str, Any]:
    if record["format"] != FORMAT:
        raise ValueError(f"its format is {record['format']!r}")
    if record["version"] > FORMAT_VERSION:
        raise _NewerFormat
    return record


def _too_new(path: Path) -> ValueError:
    return ValueError(f"{path} was written by a newer gym-features. Upgrade to open it.")


def _as_json(value: Any) -> Any:
    is_ours = dataclasses.is_dataclass(value) and type(value).__module__ == Plan.__module__
    return vars(value) if is_ours else repr(value)
