"""A number that moves in a straight line over the first steps of learning."""

from typing import NamedTuple

from gym_features.jit import compiled


@compiled
class Schedule(NamedTuple):
    start: float
    end: float
    steps: int

    def at(self, step: int) -> float:
        if step >= self.steps:
            return self.end
        return self.start + (self.end - self.start) * (step / self.steps)
