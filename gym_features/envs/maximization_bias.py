"""The task on which Q-learning overestimates (Sutton and Barto, example 6.7)."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import number, whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import TABLE_STATE, Table
from gym_features.jit import Record, compiled

A, B = 0, 1
LEFT, RIGHT = 0, 1


@compiled
class MaximizationBias(NamedTuple):
    mean: float
    noise: float

    def reset(self, state: Record, rng: np.random.Generator) -> int:
        state.index = A
        return state.index

    def step(self, state: Record, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        if state.index == B:
            return B, self.mean + self.noise * rng.standard_normal(), True
        state.index = B if action == LEFT else A
        return state.index, 0.0, action != LEFT

    def action_mask(self, state: Record, legal: np.ndarray) -> None:
        for action in range(len(legal)):
            legal[action] = state.index == B or action <= RIGHT


class MaximizationBiasEnv(CompiledEnv):
    """Going left loses on average, but the best of many noisy estimates makes it look like a gain.

    Actions: In A, 0 goes left to B and 1 goes right; the mask forbids the others, which act as 1.
        In B all are legal, and alike.
    Observations: 0 in A, 1 in B.
    Rewards: 0 from A. From B, a normal number, whose mean `P` lists.
    Start: In A.
    End: On going right, or on any action in B. There is no time limit.

    Args:
        actions: How many there are in B.
        mean, noise: The mean and the deviation of the reward from B.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        actions: int = 10,
        mean: float = -0.1,
        noise: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(
            MaximizationBias(number("mean", mean), number("noise", noise, 0)),
            TABLE_STATE,
            spaces.Discrete(2),
            spaces.Discrete(whole_number("actions", actions, 2, 10_000)),
            render_mode=render_mode,
        )
        self.initial_state_distrib = np.array([1.0, 0.0])

    @property
    def P(self) -> Table:
        actions = range(len(self.action_mask(B)))
        return {
            A: {action: [(1.0, A, 0.0, True)] for action in actions}
            | {LEFT: [(1.0, B, 0.0, False)]},
            B: {action: [(1.0, B, self.dynamics.mean, True)] for action in actions},
        }

    def action_mask(self, state: int) -> np.ndarray:
        """The mask that `info` holds in `state`."""
        space: spaces.Discrete = self.action_space  # type: ignore[assignment]
        return ((np.arange(space.n) <= RIGHT) | (state == B)).astype(np.int8)

    def text(self) -> str:
        return "end <- [B] <- A -> end\n" if self.state["index"] else "end <- B <- [A] -> end\n"
