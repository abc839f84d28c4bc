"""The task on which off-policy TD diverges (Sutton and Barto, section 11.2)."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import TABLE_STATE, Table
from gym_features.jit import Record, compiled

DASHED, SOLID = 0, 1
STATES, LOWER = 7, 6

Features = tuple[float, ...]


@compiled
class Baird(NamedTuple):
    features: tuple[Features, ...]

    def reset(self, state: Record, rng: np.random.Generator) -> Features:
        state.index = int(rng.random() * STATES)
        return self.features[state.index]

    def step(
        self, state: Record, action: int, rng: np.random.Generator
    ) -> tuple[Features, float, bool]:
        state.index = LOWER if action == SOLID else int(rng.random() * LOWER)
        return self.features[state.index], 0.0, False


class BairdEnv(CompiledEnv):
    """Baird's counterexample: every value is 0, which the features can express, yet TD diverges.

    The book evaluates always taking the solid action, while taking it one time in seven.

    Actions: 0 (dashed) leads to a random one of the six upper states; 1 (solid) to the lower.
    Observations: The state's eight features, for an agent with `features="linear"`. Upper state i
        has the value 2 w[i] + w[7], and the lower one w[6] + 2 w[7].
    Rewards: Always 0.
    Start: Any of the seven states, each as likely.
    End: Never, and there is no time limit.

    Attributes:
        features: The observation in each state, in the order of `P`. The lower state is the last.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.features = np.column_stack([2 * np.eye(STATES), np.ones(STATES)])
        self.features[LOWER, -2:] = 1, 2
        self.state_observations = self.features  # by this name, exact values find them
        self.initial_state_distrib = np.full(STATES, 1 / STATES)
        super().__init__(
            Baird(tuple(map(tuple, self.features.tolist()))),
            TABLE_STATE,
            spaces.Box(0, 2, (STATES + 1,), np.float32),
            spaces.Discrete(2),
            render_mode=render_mode,
        )

    @property
    def P(self) -> Table:
        upward = [(1 / LOWER, upper, 0.0, False) for upper in range(LOWER)]
        return {
            state: {DASHED: upward, SOLID: [(1.0, LOWER, 0.0, False)]} for state in range(STATES)
        }

    def text(self) -> str:
        marks = ["A" if state == self.state["index"] else "o" for state in range(STATES)]
        return f"{' '.join(marks[:LOWER])}\n     {marks[LOWER]}\n"
