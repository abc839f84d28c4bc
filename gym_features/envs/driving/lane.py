"""Following a winding road, where a clone drifts into states that its expert never showed."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import flag, number
from gym_features.envs.driving.base import DrivingEnv
from gym_features.envs.driving.vehicle import (
    MAX_HEADING,
    MAX_OFFSET,
    TOP_SPEED,
    clip,
    drive,
    lane_readings,
    outcome,
    start,
    steering,
)
from gym_features.jit import Record, compiled

SHARPEST_BEND = 0.02
CURVATURE_NOISE = 0.002
MAX_CURVATURE = 0.04
LIMITS = {"offset": MAX_OFFSET, "heading": MAX_HEADING, "curvature": MAX_CURVATURE}


@compiled
class LaneKeeping(NamedTuple):
    bend_chance: float
    ends_off_road: bool

    def reset(self, state: Record, rng: Any) -> tuple[float, float, float]:
        start(state)
        state.curvature = SHARPEST_BEND * (2 * rng.random() - 1)
        return self.observe(state, rng)

    def step(self, state: Record, action: np.ndarray, rng: Any) -> tuple[Any, float, bool]:
        reward, crashed = outcome(state, drive(state, action[0], TOP_SPEED))
        if rng.random() < self.bend_chance:
            state.curvature = SHARPEST_BEND * (2 * rng.random() - 1)
        return self.observe(state, rng), reward, crashed and self.ends_off_road

    def observe(self, state: Record, rng: Any) -> tuple[float, float, float]:
        state.seen_offset, state.seen_heading = lane_readings(state, rng)
        curvature = state.curvature + CURVATURE_NOISE * rng.standard_normal()
        state.seen_curvature = clip(curvature, MAX_CURVATURE)
        return state.seen_offset, state.seen_heading, state.seen_curvature

    def expert(self, state: Record) -> tuple[float]:
        return (steering(state, 0.0),)


class LaneKeepingEnv(DrivingEnv):
    """Keep to a winding road at 10 m/s.

    The scripted expert never leaves the centre line, so its demonstrations hold no recoveries, and
    a clone's small errors add up until it leaves the road (Ross and Bagnell, 2010).

    Actions: steering, from -1 (right) to 1 (left).
    Observation: the offset from the centre line, the heading and the road's curvature, with noise.
    Reward: 0.1 for each metre, and -20 for a step off the road.
    Start: on the centre line, in a random bend.
    End: leaving the road; the time limit is 300 steps.

    Args:
        camera_offset: How far to each side the side cameras are, in metres.
        camera_angle: How far they are turned outwards, in radians. At 0 they teach nothing about
            the heading, and some clones swing ever wider.
        ends_off_road: If False, the car drives on beside the road, and may come back.
    """

    # The sharpest bend needs a steering of 0.2.
    keys: ClassVar = {"a": [0.3], "w": [0.0], "d": [-0.3]}

    def __init__(
        self,
        camera_offset: float = 0.5,
        camera_angle: float = 0.1,
        ends_off_road: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.camera_offset = number("camera_offset", camera_offset, 0, 2)
        self.camera_angle = number("camera_angle", camera_angle, 0, 0.5)
        super().__init__(
            LaneKeeping(0.03, flag("ends_off_road", ends_off_road)),
            {f"seen_{name}": float for name in LIMITS},
            {name: (-limit, limit) for name, limit in LIMITS.items()},
            spaces.Box(-1, 1, (1,), np.float32),
            render_mode,
        )

    def side_cameras(self, states: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """What the left and right cameras see now, and the expert's action if the car were there.

        The shapes are (2, 3) and (2, 1). Given a batch's `states`, each gets a leading axis.
        """
        shifted = np.repeat(self.states if states is None else states, 2)
        sides = np.resize([1, -1], len(shifted))
        for name, shift in (("offset", self.camera_offset), ("heading", self.camera_angle)):
            shifted[name] += sides * shift
            reading = shifted[f"seen_{name}"] + sides * shift
            shifted[f"seen_{name}"] = reading.clip(-LIMITS[name], LIMITS[name])
        views = np.stack([shifted[f"seen_{name}"] for name in LIMITS], axis=1, dtype=np.float32)
        shape = (2, -1) if states is None else (len(states), 2, -1)
        return views.reshape(shape), self.expert_actions(shifted).reshape(shape)

    def picture(self) -> np.ndarray:
        from gym_features.envs.driving.picture import Road

        road = Road(self.state)
        road.cameras(self.camera_offset, self.camera_angle)
        return road.with_car()
