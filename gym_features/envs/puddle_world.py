"""Puddle World (Boyan and Moore, 1995; Sutton, 1996)."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.pond import DIRECTIONS, Point
from gym_features.jit import Record, compiled

STRIDE = 0.05
# The centre line of each puddle, as (left, bottom, right, top).
PUDDLES = ((0.1, 0.75, 0.45, 0.75), (0.45, 0.4, 0.45, 0.8))
RADIUS, COST_OF_DEPTH = 0.1, 400.0
GOAL = 1.9  # the least x + y in the goal


@compiled
class PuddleWorld(NamedTuple):
    noise: float

    def reset(self, walker: Record, rng: np.random.Generator) -> Point:
        walker.x = walker.y = 1.0
        while walker.x + walker.y >= GOAL:
            walker.x, walker.y = rng.random(), rng.random()
        return walker.x, walker.y

    def step(
        self, walker: Record, action: int, rng: np.random.Generator
    ) -> tuple[Point, float, bool]:
        along_x, along_y = DIRECTIONS[action]
        x = min(max(walker.x + STRIDE * along_x + self.noise * rng.standard_normal(), 0.0), 1.0)
        y = min(max(walker.y + STRIDE * along_y + self.noise * rng.standard_normal(), 0.0), 1.0)
        walker.x, walker.y = x, y
        reward = -1.0
        for left, bottom, right, top in PUDDLES:
            distance = math.sqrt(
                max(left - x, 0, x - right) ** 2 + max(bottom - y, 0, y - top) ** 2
            )
            reward -= COST_OF_DEPTH * max(RADIUS - distance, 0.0)
        return (x, y), reward, x + y >= GOAL


class PuddleWorldEnv(CompiledEnv):
    """Walk to the top right corner, round two puddles.

    Actions: 0 up, 1 right, 2 down, 3 left: a stride of 0.05, to which noise is added.
    Observations: The position (x, y) in the unit square. The border stops the walker.
    Rewards: -1 a step, and for each puddle that it ends in, -400 times the distance to its edge.
    Start: Anywhere but in the goal, uniformly.
    End: In the goal, where x + y is at least 1.9. The registered time limit is 1000 steps.

    Args:
        noise: The deviation of the normal noise in each coordinate, each step.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}  # noqa: RUF012
    observation_names, action_names = ("x", "y"), ("up", "right", "down", "left")

    def __init__(self, noise: float = 0.01, render_mode: str | None = None) -> None:
        super().__init__(
            PuddleWorld(number("noise", noise, 0, 1)),
            {"x": float, "y": float},
            spaces.Box(0, 1, (2,), np.float32),
            spaces.Discrete(4),
            render_mode=render_mode,
        )

    def picture(self) -> np.ndarray:
        from gym_features.envs.canvas import Canvas

        canvas = Canvas((400, 400), (0, 0), (1, 1), "#efe8d2")
        for radius, color in ((RADIUS, "#9cc3ec"), (RADIUS / 2, "#5f9bd8")):
            for left, bottom, right, top in PUDDLES:
                for center in np.linspace((left, bottom), (right, top), 80):
                    canvas.ellipse(center, radius, color)
        canvas.polygon([(GOAL - 1, 1), (1, 1), (1, GOAL - 1)], "#78c882")
        canvas.ellipse((self.state.x, self.state.y), 0.018, "#e4572e")
        return canvas.array()
