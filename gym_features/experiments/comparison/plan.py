"""What an experiment asks for, as plain data: enough to find its runs and to report on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

# A grid is searched on the experiment's seeds plus this. Its winner then meets the seeds themselves
# for the first time, and can be paired on them with every other contender.
SEARCH_SEEDS = 1_000_000


@dataclass(frozen=True)
class Judging:
    """How every run on a task is scored."""

    episodes: int = 50
    checkpoints: int = 10
    checkpoint_episodes: int = 5
    max_episode_steps: int | None = None
    measure: str = "greedy"
    weighting: str = "uniform"
    rollouts: int = 20

    @property
    def sign(self) -> int:
        """Scores times this are better when higher."""
        return -1 if self.measure == "error" else 1


@dataclass(frozen=True)
class Task:
    name: str
    id: str
    arguments: dict[str, Any]
    steps: int | None
    threshold: float | None
    judging: Judging
    training_episodes: int | None = None
    score_range: list[float] | None = None

    @property
    def unit(self) -> str:
        return "episode" if self.training_episodes else "step"

    @property
    def schedule(self) -> list[int]:
        """The checkpoints, in `unit`s. The last is the budget."""
        return schedule(self.training_episodes or self.steps or 0, self.judging.checkpoints)


def schedule(budget: int, checkpoints: int) -> list[int]:
    interval = max(budget // checkpoints, 1)
    return [*range(interval, budget, interval)[: checkpoints - 1], budget]


@dataclass(frozen=True)
class Candidate:
    """One point of a grid. Its runs are stored under `key`."""

    key: str
    parameters: dict[str, Any]  # all that are in force, by dotted name
    origins: dict[str, list[str]] = field(default_factory=dict)  # their names, under "given" etc.


@dataclass(frozen=True)
class Entry:
    """One contender on one task. `axes` are the parameters in which its candidates differ."""

    env: str
    agent: str
    coding: str
    kind: Any  # a name, or the user's class
    axes: list[str]
    candidates: list[Candidate]
    tuned: bool = True
    is_ours: bool = True  # one that `train` takes
    seed_count: int | None = None  # if it runs on only the first of the experiment's seeds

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
    search_offset: int = SEARCH_SEEDS

    @property
    def run_count(self) -> int:
        return sum(len(self.seeds_of(e)) * (len(e.candidates) + e.is_grid) for e in self.entries)

    def seeds_of(self, entry: Entry) -> Sequence[int]:
        """Those on which it is scored."""
        return self.seeds[: entry.seed_count]

    def first_seeds(self, entry: Entry) -> Sequence[int]:
        """Those on which each of its candidates runs."""
        return [self.search_offset * entry.is_grid + seed for seed in self.seeds_of(entry)]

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
