"""The picture of the pond."""

import functools
import itertools

import numpy as np

from gym_features.envs.canvas import Canvas, Color
from gym_features.envs.pond import DIRECTIONS, FOOD, PIKE, REEDS, Patch, Point, Pond
from gym_features.jit import Record

_BANK = 0.04


def draw_pond(pond: Pond, fish: Record) -> np.ndarray:
    canvas = _scenery(pond._replace(start=(0.0, 0.0))).copy()
    _draw_fish(canvas, (fish.x, fish.y), DIRECTIONS[fish.heading], 0.028, "#f07f1a")
    return canvas.array()


@functools.lru_cache(maxsize=4)
def _scenery(pond: Pond) -> Canvas:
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


def _draw_patch(canvas: Canvas, patch: Patch, color: Color, label: str) -> None:
    canvas.ellipse((patch.x, patch.y), (patch.half_width, patch.half_height), color)
    canvas.text((patch.x, patch.y), label, "#30363f", 15)


def _draw_fish(canvas: Canvas, center: Point, heading: Point, size: float, color: Color) -> None:
    def placed(outline: np.ndarray) -> list[Point]:
        points = complex(*center) + size * complex(*heading) * outline
        return list(zip(points.real, points.imag, strict=True))

    angles = np.linspace(0, 2 * np.pi, 24)
    canvas.polygon(placed(np.cos(angles) + 0.5j * np.sin(angles)), color)
    canvas.polygon(placed(np.array([-0.7, -1.6 + 0.55j, -1.6 - 0.55j])), color)
    canvas.ellipse(placed(np.array([0.55 + 0.12j]))[0], size / 8, "white")
