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
    def search_seeds(self) -> list[int]:
        return [self.search_offset + seed for seed in self.seeds]

    @property
    def run_count(self) -> int:
        return len(self.seeds) * sum(len(each.candidates) + each.is_grid for each in self.entries)

    def first_seeds(self, entry: Entry) -> Sequence[int]:
        """Those on which each of its candidates runs."""
        return self.search_seeds if entry.is_grid else self.seeds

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
