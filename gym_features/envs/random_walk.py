"""The random walk of Sutton and Barto, example 9.1, with its exact solution."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import Table
from gym_features.jit import Record, compiled

MAX_SIZE = 10**7
# `P` and the exact solution take memory in proportion to size * jump.
MAX_SOLVED = 4 * 10**6


@compiled
class Walk(NamedTuple):
    size: int
    jump: int
    start: int

    def reset(self, walker: Record, rng: np.random.Generator) -> int:
        walker.position = self.start
        return walker.position

    def step(
        self, walker: Record, action: int, rng: np.random.Generator
    ) -> tuple[int, float, bool]:
        distance = 1 + int(rng.random() * self.jump)
        walker.position, reward, terminated = self.outcome(walker.position, action, distance)
        return walker.position, reward, terminated

    def outcome(self, position: int, action: int, distance: int) -> tuple[int, float, bool]:
        target = position + (2 * action - 1) * distance
        if target < 0:
            return 0, -1.0, True
        if target >= self.size:
            return self.size - 1, 1.0, True
        return target, 0.0, False


class RandomWalkEnv(CompiledEnv):
    """A row of states, for predicting the values of the uniform policy.

    Actions: 0 jumps left and 1 right, by 1 to `jump` states, each as likely.
    Observations: The state, from 0 to `size - 1`. The book counts from 1.
    Rewards: -1 for leaving on the left, 1 for leaving on the right, and otherwise 0.
    Start: The middle state, `(size - 1) // 2`.
    End: On leaving; the last observation is the state at that end. There is no time limit.

    Args:
        size: The number of states.
        jump: The longest jump. `size=19, jump=1` is the walk of example 7.1.
    """

    metadata = {"render_modes": ["rgb_array", "human", "ansi"], "render_fps": 8}  # noqa: RUF012
    observation_names, action_names = ("state",), ("left", "right")

    def __init__(self, size: int = 1000, jump: int = 100, render_mode: str | None = None) -> None:
        size, jump = (
            whole_number("size", size, 1, MAX_SIZE),
            whole_number("jump", jump, 1, MAX_SIZE),
        )
        super().__init__(
            Walk(size, jump, start=(size - 1) // 2),
            {"position": int},
            spaces.Discrete(size),
            spaces.Discrete(2),
            render_mode=render_mode,
        )

    @cached_property
    def P(self) -> Table:
        """`P[state][action]` lists (probability, next, reward, terminated), jump by jump."""
        walk = self._solvable_walk()
        chance, distances = 1 / walk.jump, range(1, walk.jump + 1)
        return {
            state: {
                action: [(chance, *walk.outcome(state, action, each)) for each in distances]
                for action in range(2)
            }
            for state in range(walk.size)
        }

    @property
    def initial_state_distrib(self) -> np.ndarray:
        return 1.0 * (np.arange(self.dynamics.size) == self.dynamics.start)

    @cached_property
    def true_values(self) -> np.ndarray:
        """Each state's exact value under the uniform policy, undiscounted."""
        walk = self._solvable_walk()
        leaving_left = np.maximum(walk.jump - np.arange(walk.size), 0) / (2 * walk.jump)
        return self._summed_over_episode(leaving_left[::-1] - leaving_left)

    @cached_property
    def expected_visits(self) -> np.ndarray:
        """The mean number of steps that an episode takes from each state."""
        # Jumps are as likely one way as the other, so the chain is its own transpose.
        return self._summed_over_episode(self.initial_state_distrib)

    @property
    def on_policy_distribution(self) -> np.ndarray:
        """The share of all steps that the uniform policy takes from each state."""
        return self.expected_visits / self.expected_visits.sum()

    def text(self) -> str:
        size, position = self.dynamics.size, int(self.state.position)
        width = min(size, 60)
        place = position * width // size
        return f"-1 {'.' * place}A{'.' * (width - place - 1)} +1  state {position}\n"

    def picture(self) -> np.ndarray:
        from gym_features.envs.canvas import Canvas

        walk, position = self.dynamics, int(self.state.position)
        x, reach = (position + 0.5) / walk.size, (walk.jump + 0.5) / walk.size
        canvas = Canvas((640, 120), (-0.1, -1), (1.1, 1), "#faf8f0")
        canvas.rectangle((0, -0.2), (1, 0.2), "#d8dce4")
        canvas.rectangle((max(x - reach, 0), -0.2), (min(x + reach, 1), 0.2), "#9cc3ec")
        for middle, color, reward in ((-0.04, "#e89a94", "-1"), (1.04, "#78c882", "+1")):
            canvas.rectangle((middle - 0.04, -0.35), (middle + 0.04, 0.35), color)
            canvas.text((middle, 0), reward, "#464e5c", 18)
        for state in {0, walk.start, walk.size - 1}:
            tick = (state + 0.5) / walk.size
            canvas.line([(tick, -0.2), (tick, -0.45)], "#464e5c")
            canvas.text((tick, -0.65), str(state), "#464e5c")
        canvas.ellipse((x, 0), (0.017, 0.15), "#e4572e")
        canvas.text((x, 0.55), str(position), "#e4572e", 16)
        return canvas.array()

    def _solvable_walk(self) -> Walk:
        walk = self.dynamics
        if walk.size * walk.jump > MAX_SOLVED:
            raise ValueError(
                f"P and the exact values need size * jump of at most {MAX_SOLVED:,}, not "
                f"{walk.size * walk.jump:,}. Make size or jump smaller."
            )
        return walk

    def _summed_over_episode(self, amounts: np.ndarray) -> np.ndarray:
        """Solves x = amounts + T x, where T holds the uniform policy's chances to go on."""
        from scipy.linalg import solve_banded

        walk = self._solvable_walk()
        width = min(walk.jump, walk.size - 1)
        bands = np.full((2 * width + 1, walk.size), -1 / (2 * walk.jump))
        bands[width] = 1
        return solve_banded((width, width), bands, amounts)
