"""What an experiment asks for, as plain data: enough to find its runs and to report on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

# A grid is searched on the experiment's seeds plus this. Its winner then meets the seeds themselves
# for the first time, and can be paired on them with every other contender.
SEARCH_SEEDS = 1_000_000


@dataclass(frozen=True)
class Judging:
    """How every run on a task is evaluated."""

    episodes: int = 50
    checkpoints: int = 10
    checkpoint_episodes: int = 5
    max_episode_steps: int | None = None

    def interval(self, steps: int) -> int:
        return max(steps // self.checkpoints, 1)

    def schedule(self, steps: int) -> list[int]:
        """The steps at which a run is evaluated. The last is its budget."""
        interval = self.interval(steps)
        return [*range(interval, steps, interval)[: self.checkpoints - 1], steps]


@dataclass(frozen=True)
class Task:
    name: str
    id: str
    arguments: dict[str, Any]
    steps: int
    threshold: float | None
    judging: Judging


@dataclass(frozen=True)
class Candidate:
    """One point of a grid. Its runs are stored under `key`."""

    key: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """One contender on one task. `axes` are the parameters in which its candidates differ."""

    env: str
    agent: str
    coding: str
    kind: str
    axes: list[str]
    candidates: list[Candidate]

    @property
    def label(self) -> str:
        return f"{self.agent} + {self.coding}" if self.coding else self.agent

    @property
    def is_grid(self) -> bool:
        return len(self.candidates) > 1


@dataclass(frozen=True)
class Plan:
    name: str
    seeds: Sequence[int]
    baseline: str | None
    tasks: list[Task]
    entries: list[Entry]

    @property
    def search_seeds(self) -> list[int]:
        return [SEARCH_SEEDS + seed for seed in self.seeds]

    @property
    def run_count(self) -> int:
        return len(self.seeds) * sum(len(each.candidates) + each.is_grid for each in self.entries)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(
            data["name"],
            data["seeds"],
            data["baseline"],
            [Task(**task | {"judging": Judging(**task["judging"])}) for task in data["tasks"]],
            [
                Entry(**entry | {"candidates": [Candidate(**c) for c in entry["candidates"]]})
                for entry in data["entries"]
            ],
        )
