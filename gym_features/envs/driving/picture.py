"""The view from above. It follows the car, which drives to the right."""

from collections.abc import Sequence

import numpy as np

from gym_features.envs.canvas import Canvas, Point
from gym_features.envs.driving.vehicle import HALF_ROAD
from gym_features.jit import Record

BEHIND, AHEAD, ASIDE = 7.0, 23.0, 5.0
DASH = 2.0
CAR_LENGTH, CAR_WIDTH = 2.6, 1.0


class Road:
    """A picture in the making. Places are metres ahead of the car, and left of the centre."""

    def __init__(self, state: Record, gravel_from: float | None = None) -> None:
        self._state = state
        self._canvas = Canvas((600, 200), (-BEHIND, -ASIDE), (AHEAD, ASIDE), "#8fbf7a")
        self._strip(-BEHIND - 1, AHEAD + 1, -HALF_ROAD, HALF_ROAD, "#4a4d52")
        if gravel_from is not None:
            self._strip(-BEHIND - 1, AHEAD + 1, -HALF_ROAD, gravel_from, "#a89878")
        for edge in (-HALF_ROAD, HALF_ROAD):
            self._strip(-BEHIND - 1, AHEAD + 1, edge - 0.06, edge + 0.06, "white")
        for start in np.arange(-BEHIND - state.position % (2 * DASH), AHEAD, 2 * DASH):
            self._strip(start, start + DASH, -0.05, 0.05, "#d8d8d8")

    def pedestrian(self, visible: bool) -> None:
        """Draw the pedestrian, if there is one; in a bank of fog if the detector cannot see it."""
        state = self._state
        if state.crossed >= state.crossing_steps:
            return
        ahead = state.gap + 0.3
        for stripe in np.arange(-1.7, 1.8, 0.6):
            self._strip(ahead - 0.9, ahead + 0.9, stripe - 0.05, stripe + 0.25, "#ffffff70")
        # The pedestrian counts as in the way for the whole crossing.
        place = self._place(ahead, 1.6 * state.crossed / state.crossing_steps - 0.8)
        self._canvas.ellipse(place, (0.3, 0.5), "#e4572e")
        self._canvas.ellipse(place, 0.22, "#f6d2ae")
        if not visible:
            for along, aside in ((-0.6, -1.0), (0.5, -0.3), (-0.3, 0.9)):
                self._canvas.ellipse(self._place(ahead + along, aside), 2.0, "#e8edf266")

    def light(self, is_on: bool) -> None:
        self._canvas.rectangle((-6.7, 2.9), (-2.3, 4.7), "#22252a")
        self._canvas.ellipse((-5.7, 3.8), 0.62, "#ffd21f" if is_on else "#55523f")
        self._canvas.text((-3.7, 3.8), "light", "white")

    def obstacle(self, length: float, half_width: float, seen: bool) -> None:
        # The car counts as a point, so the obstacle's width includes some of the car's.
        half, near = half_width - 0.4 * CAR_WIDTH, self._state.gap
        self._strip(near, near + length, -half, half, "#f28c28" if seen else "#f28c2860")

    def cameras(self, offset: float, angle: float) -> None:
        for side in (-1, 0, 1):
            far = side * (offset + 4 * angle)
            cone = [(0, side * offset), (4, far + 0.4), (4, far - 0.4)]
            self._canvas.polygon(self._on_car(cone), "#ffffff30")

    def with_car(self) -> np.ndarray:
        """The finished picture."""
        state, side = self._state, CAR_WIDTH / 2
        parts = [
            (-CAR_LENGTH, 0.0, side, "#c1121f" if state.collision or state.off_road else "#2f7fd8"),
            (-1.1, -0.7, 0.8 * side, "#cfe6fb"),
            (-CAR_LENGTH, 0.2 - CAR_LENGTH, side, "#ff3b30" if state.braking else "#1d4f88"),
        ]
        for back, front, half, color in parts:
            corners = [(back, -half), (front, -half), (front, half), (back, half)]
            self._canvas.polygon(self._on_car(corners), color)
        self._canvas.text((2 - BEHIND, -4.2), f"{state.speed:.1f} m/s", "#14301a")
        return self._canvas.array()

    def _place(self, ahead: float, aside: float) -> Point:
        return ahead, aside + self._state.curvature * ahead**2 / 2

    def _strip(self, start: float, end: float, right: float, left: float, color: str) -> None:
        along = np.linspace(start, end, 2 + int(end - start))
        edges = [(x, right) for x in along] + [(x, left) for x in along[::-1]]
        self._canvas.polygon([self._place(*point) for point in edges], color)

    def _on_car(self, points: Sequence[Point]) -> list[Point]:
        cos, sin = np.cos(self._state.heading), np.sin(self._state.heading)
        return [(x * cos - y * sin, x * sin + y * cos + self._state.offset) for x, y in points]
