"""The results folder: the latest plan, and every run that was ever finished there."""

import functools
import json
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.user_code import file_digest
from gym_features.storage import atomic_write

FORMAT, FORMAT_VERSION = "gym-features results", 2
PLAN_FILE, TABLE_FILE, CURVES_FILE, PAGE_FILE = "plan.json", "runs.csv", "curves.csv", "report.html"
_RUN_FILES = "[0-9]*-*.jsonl"


class Run(NamedTuple):
    """What a report needs of a stored run."""

    status: str
    error: str
    score: float  # NaN unless it finished
    curve: np.ndarray  # rows of progress (in steps or episodes), steps, seconds and scores
    is_per_step: bool  # an online run in which no episode ended
    illegal_actions: int
    versions: frozenset[tuple[str, str]]

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"


class Runs:
    """Runs by key and seed, in memory."""

    def __init__(self) -> None:
        self._runs: dict[str, dict[int, Run]] = {}

    def runs(self, key: str, seeds: Iterable[int]) -> dict[int, Run]:
        """Those of `seeds` that have been run, in their order."""
        known = self.under(key)
        return {seed: known[seed] for seed in seeds if seed in known}

    def under(self, key: str) -> dict[int, Run]:
        return self._runs.setdefault(key, {})

    def add(self, key: str, settings: dict[str, Any], records: list[dict[str, Any]]) -> None:
        for record in records:
            self._take(key, record)

    def _take(self, key: str, record: dict[str, Any]) -> None:
        """A success replaces a failure."""
        is_ok, seed, steps = record["status"] == "ok", record["seed"], record["steps"]
        rows = [record.get("episodes", steps), steps, record["seconds"], record["returns"]]
        curve, known = np.array(rows, float), self.under(key)
        if is_ok and not curve.size:
            raise ValueError("a finished run has no curve")
        if seed not in known or not known[seed].is_ok:
            score = float(record["final_return"]) if is_ok else np.nan
            notes = record.get("per_step", False), record.get("illegal_actions", 0)
            versions = _set(*record.get("versions", {}).items())
            known[seed] = Run(record["status"], record["error"], score, curve, *notes, versions)


class Store(Runs):
    """Files of runs are only ever added, each whole, so several commands may share a store.

    Runs that read a file of the user's are outdated once that has changed. `compare` finds which
    those are, and notes them in the plan, so that a later report shows the same runs.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._outdated: set[str] = set()
        self._digest: Any = None

    def claim(self) -> None:
        """Get ready for new runs. Raises if that would overwrite what something else wrote."""
        if (self.folder / PLAN_FILE).exists():
            self.read_plan()
        elif not any(self.folder.glob(f"store/*/{_RUN_FILES}")):
            for name in (TABLE_FILE, CURVES_FILE, PAGE_FILE):
                if (self.folder / name).exists():
                    raise FileExistsError(
                        f"{self.folder / name} was not written by compare. Choose another --out."
                    )
        self._outdated, self._digest = set(), functools.cache(file_digest)

    def write_plan(self, plan: Plan) -> None:
        """Call it once all its keys have been looked up."""
        described = {"format": FORMAT, "version": FORMAT_VERSION, **vars(plan)}
        described |= {"seeds": list(plan.seeds), "outdated": sorted(self._outdated)}
        with atomic_write(self.folder / PLAN_FILE) as file:
            file.write(json.dumps(described, default=_as_json).encode())

    def read_plan(self) -> Plan:
        path = self.folder / PLAN_FILE
        if not path.is_file():
            raise FileNotFoundError(
                f"There are no results in {self.folder}. Give the folder that compare wrote."
            )
        try:
            described = _checked(json.loads(path.read_text("utf-8-sig")))
            self._outdated = set(described.get("outdated", ()))
            return Plan.from_json(described)
        except _NewerFormat:
            raise _too_new(path) from None
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"{path} is damaged, or was not written by compare ({error!r}). Move it away and "
                "run compare again: stored runs are kept."
            ) from None

    def under(self, key: str) -> dict[int, Run]:
        if key not in self._runs:
            self._runs[key] = {}
            for path in sorted(self._shelf(key).glob(_RUN_FILES)):
                self._read(key, path)
        return self._runs[key]

    def add(self, key: str, settings: dict[str, Any], records: list[dict[str, Any]]) -> None:
        super().add(key, settings, records)
        shared = {"format": FORMAT, "version": FORMAT_VERSION, "key": key, "settings": settings}
        ending = f", {json.dumps(shared)[1:]}\n"  # most of each line, so it is encoded only once
        name = f"{records[0]['seed']}-{uuid.uuid4().hex[:12]}.jsonl"
        with atomic_write(self._shelf(key) / name) as file:
            file.write("".join(json.dumps(record)[:-1] + ending for record in records).encode())

    def _shelf(self, key: str) -> Path:
        if not key.isalnum():
            raise ValueError(f"{self.folder / PLAN_FILE} is damaged: {key!r} is not a key.")
        return self.folder / "store" / key

    def _read(self, key: str, path: Path) -> None:
        try:
            for line in filter(str.strip, path.read_text("utf-8-sig").splitlines()):
                record = _checked(json.loads(line))
                files = record.get("files", {})
                if self._digest and any(self._digest(name) != files[name] for name in files):
                    self._outdated.add(path.name)
                if path.name not in self._outdated:
                    self._take(key, record)
        except _NewerFormat:
            raise _too_new(path) from None
        except (ValueError, TypeError, LookupError):
            warnings.warn(
                f"{path} is damaged. Runs that cannot be read from it count as missing.",
                stacklevel=1,
            )


class _NewerFormat(Exception):
    pass


@functools.cache
def _set(*members: tuple[str, str]) -> frozenset[tuple[str, str]]:
    """One object for all the runs that share it."""
    return frozenset(members)


def _checked(record: dict[str, Any]) -> dict[str, Any]:
    if record["format"] != FORMAT:
        raise ValueError(f"its format is {record['format']!r}")
    if record["version"] > FORMAT_VERSION:
        raise _NewerFormat
    return record


def _too_new(path: Path) -> ValueError:
    return ValueError(f"{path} was written by a newer gym-features. Upgrade to open it.")


def _as_json(value: Any) -> Any:
    return vars(value) if type(value).__module__ == Plan.__module__ else as_text(value)
