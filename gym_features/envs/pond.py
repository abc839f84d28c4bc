"""A fish in a pond: a small continuous task whose values are worth drawing."""

import functools
import itertools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import float_array, number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.jit import Record, compiled

if TYPE_CHECKING:
    from gym_features.envs.canvas import Canvas

STROKE = 0.05
# Each action's direction (x, y): up, right, down, left.
DIRECTIONS = ((0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0))
WATER_REWARD, REED_REWARD, FOOD_REWARD, PIKE_REWARD = -1.0, -10.0, 50.0, -100.0
_BANK = 0.04  # its width in the picture

Point = tuple[float, float]


@compiled
class Patch(NamedTuple):
    """An ellipse."""

    x: float
    y: float
    half_width: float
    half_height: float

    def holds(self, x: Any, y: Any) -> Any:
        return ((x - self.x) / self.half_width) ** 2 + ((y - self.y) / self.half_height) ** 2 <= 1


FOOD = Patch(0.86, 0.86, 0.07, 0.07)
PIKE = Patch(0.63, 0.72, 0.11, 0.09)
REEDS = (Patch(0.26, 0.60, 0.22, 0.08), Patch(0.72, 0.30, 0.08, 0.22))


@compiled
class Pond(NamedTuple):
    """`flow` and `outcome` have no branches, so that they also take arrays of positions."""

    noise: float
    current: float
    start: Point  # NaN for a random one

    def reset(self, fish: Record, rng: np.random.Generator) -> Point:
        fish.x, fish.y = self.start
        while math.isnan(fish.x) or self.outcome(fish.x, fish.y)[1]:
            fish.x, fish.y = rng.random(), rng.random()
        fish.heading = 1
        return fish.x, fish.y

    def step(
        self, fish: Record, action: int, rng: np.random.Generator
    ) -> tuple[Point, float, bool]:
        swim_x, swim_y = DIRECTIONS[action]
        flow_x, flow_y = self.flow(fish.x, fish.y)
        x = fish.x + STROKE * swim_x + flow_x + self.noise * rng.standard_normal()
        y = fish.y + STROKE * swim_y + flow_y + self.noise * rng.standard_normal()
        fish.x, fish.y, fish.heading = min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0), action
        reward, terminated = self.outcome(fish.x, fish.y)
        return (fish.x, fish.y), reward, terminated

    def flow(self, x: Any, y: Any) -> Any:
        """An anticlockwise whirl: still in the middle, and fastest half way along each bank."""
        speed = 4 * self.current
        return speed * x * (1 - x) * (1 - 2 * y), speed * y * (1 - y) * (2 * x - 1)

    def outcome(self, x: Any, y: Any) -> Any:
        """The reward for a step that ends here, and whether the episode ends with it."""
        fed, eaten = FOOD.holds(x, y), PIKE.holds(x, y)
        tangled = REEDS[0].holds(x, y) | REEDS[1].holds(x, y)
        free = 1.0 - (fed | eaten | tangled)
        reward = fed * FOOD_REWARD + eaten * PIKE_REWARD + tangled * REED_REWARD
        return reward + free * WATER_REWARD, fed | eaten


class PondEnv(CompiledEnv):
    """A fish swims to its food, with a current, round two reed beds and a pike.

    Actions: 0 up, 1 right, 2 down, 3 left: a stroke of 0.05, to which current and noise are added.
    Observations: The position (x, y) in the unit square. The banks stop the fish.
    Rewards: By where a step ends: -1 in water, -10 in reeds, 50 at the food, -100 at the pike.
    Start: Anywhere but at the food or the pike, uniformly.
    End: At the food or the pike. The registered time limit is 500 steps.

    Args:
        noise: The deviation of the normal noise in each coordinate, each step.
        current: The current's top speed, in pond widths a step. A negative one runs clockwise.
        start: A fixed (x, y) to start from.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}  # noqa: RUF012
    observation_names, action_names = ("x", "y"), ("up", "right", "down", "left")

    def __init__(
        self,
        noise: float = 0.01,
        current: float = 0.03,
        start: Point | None = None,
        render_mode: str | None = None,
    ) -> None:
        pond = Pond(
            number("noise", noise, 0, 1), number("current", current, -1, 1), (math.nan, math.nan)
        )
        super().__init__(
            pond if start is None else pond._replace(start=_checked_start(pond, start)),
            {"x": float, "y": float, "heading": int},
            spaces.Box(0, 1, (2,), np.float32),
            spaces.Discrete(4),
            render_mode=render_mode,
        )

    def picture(self) -> np.ndarray:
        fish, canvas = self.state, _scenery(self.dynamics._replace(start=(0.0, 0.0))).copy()
        _draw_fish(canvas, (fish.x, fish.y), DIRECTIONS[fish.heading], 0.028, "#f07f1a")
        return canvas.array()


def _checked_start(pond: Pond, start: Any) -> Point:
    point = float_array("start", start)
    if point.shape != (2,) or point.min() < 0 or point.max() > 1 or pond.outcome(*point)[1]:
        raise ValueError(
            f"start must be (x, y), each from 0 to 1, and not at the food or the pike: {start!r}."
        )
    return float(point[0]), float(point[1])


@functools.lru_cache(maxsize=4)
def _scenery(pond: Pond) -> "Canvas":
    from gym_features.envs.canvas import Canvas  # Pillow is imported only to draw

    canvas = Canvas((480, 480), (-_BANK, -_BANK), (1 + _BANK, 1 + _BANK), "#d9c9a0")
    canvas.rectangle((0, 0), (1, 1), "#bfe0f2")
    for x, y in itertools.product(np.linspace(0.05, 0.95, 10), repeat=2):
        tail, flow = complex(x, y), complex(*pond.flow(x, y))
        arrow = [tail + flow * part for part in (-1, 1, 0.4 + 0.3j, 1, 0.4 - 0.3j)]
        canvas.line([(point.real, point.imag) for point in arrow], "#7fb4d6", 1.5)
    for bed in REEDS:
        _draw_patch(canvas, bed, "#8fbf7a", "reeds")
    _draw_patch(canvas, FOOD, "#f7dc6f", "food")
    _draw_patch(canvas, PIKE, "#e89a94", "")
    _draw_fish(canvas, (PIKE.x - 0.015, PIKE.y + 0.02), (-1.0, 0.0), 0.055, "#4a5548")
    canvas.text((PIKE.x, PIKE.y - 0.048), "pike", "#30363f", 15)
    return canvas


def _draw_patch(canvas: "Canvas", patch: Patch, color: str, label: str) -> None:
    canvas.ellipse((patch.x, patch.y), (patch.half_width, patch.half_height), color)
    canvas.text((patch.x, patch.y), label, "#30363f", 15)


def _draw_fish(canvas: "Canvas", center: Point, heading: Point, size: float, color: str) -> None:
    def placed(outline: np.ndarray) -> list[Point]:
        points = complex(*center) + size * complex(*heading) * outline
        return list(zip(points.real, points.imag, strict=True))

    angles = np.linspace(0, 2 * np.pi, 24)
    canvas.polygon(placed(np.cos(angles) + 0.5j * np.sin(angles)), color)
    canvas.polygon(placed(np.array([-0.7, -1.6 + 0.55j, -1.6 - 0.55j])), color)
    canvas.ellipse(placed(np.array([0.55 + 0.12j]))[0], size / 8, "white")
