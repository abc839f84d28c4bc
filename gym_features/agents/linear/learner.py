"""What an update rule works with.

A rule is a struct with two methods, each of which returns the next action, counted from 0:

    act(self, learner, situation)    at the start of an episode
    learn(self, learner, step)       after each step
"""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.approximator import Features, LinearFunction
from gym_features.agents.linear.choosing import Explorer, apply_mask
from gym_features.agents.linear.schedule import Schedule
from gym_features.agents.linear.traces import Traces, Update
from gym_features.jit import compiled

# No sound value is this many times the largest reward.
_DIVERGED = 1e12


class Diverged(FloatingPointError, ValueError):
    """The weights are growing without bound."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The weights diverged. Lower learning_rate; with features, a lower gamma or "
            "trace_decay, or Sarsa in place of QLearning, also helps."
        )


class Situation(NamedTuple):
    """A state, as the agent meets it. A terminal one has no features."""

    features: Features
    legal: np.ndarray  # empty if there is no mask
    action_values: np.ndarray  # what `Learner.evaluate` last found in this episode


class Step(NamedTuple):
    """S, A, R, S'."""

    features: Features
    action: int
    reward: float
    next: Situation
    terminated: bool
    next_action: int  # the user's own choice, or -1
    traces: Traces


@compiled
class Learner(NamedTuple):
    function: LinearFunction
    gamma: float
    step_size: Schedule
    credit: Any  # a struct from traces.py
    explorer: Explorer
    stream: np.ndarray
    clock: np.ndarray
    blocked: np.ndarray  # the actions last seen masked in each state of a table; else no rows
    actions: Sized  # a `fixed_length`

    def evaluate(self, situation: Situation) -> None:
        """Fill in the situation's `action_values`, with -inf for the masked actions."""
        self.function.all_values(situation.features, situation.action_values)
        apply_mask(situation.action_values, situation.legal)

    def act(self, situation: Situation) -> int:
        self.evaluate(situation)
        return self.choose(situation)

    def choose(self, situation: Situation) -> int:
        """`act`, for a situation whose `action_values` are up to date."""
        return self.explorer.choose(situation.action_values, self.clock[0].steps, self.stream)

    def update(self, step: Step, output: int, next_value: float) -> None:
        """Move the value of the step's state and `output` towards R + gamma * next_value."""
        clock = self.clock[0]
        value = self.function.value(step.features, output)
        error = step.reward + self.gamma * next_value - value
        if not abs(error) <= _DIVERGED * clock.scale:
            raise Diverged
        update = Update(
            step.features, output, value, next_value, error, self.step_size.at(clock.steps)
        )
        self.credit.apply(self.function, step.traces, update)
