"""Passing an obstacle on either side, where the average of two good actions is a crash."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import whole_number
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

NEAREST, FARTHEST = 20.0, 30.0
SIGHT = 13.0
HALF_WIDTH, LENGTH = 0.8, 1.0
PASSING_OFFSET, COMMITTED_OFFSET = 1.5, 0.2
FINISH = 15.0
# The road's right edge is loose, and a car that is fast on it skids off.
GRAVEL_OFFSET, GRAVEL_SPEED = -1.0, 8.0
FAST, SLOW = 1.0, 0.2


@compiled
class ObstacleDriving(NamedTuple):
    hold: int

    def reset(self, state: Record, rng: Any) -> tuple[float, float, float, float]:
        start(state)
        state.gap = NEAREST + (FARTHEST - NEAREST) * rng.random()
        state.expert_goes_left = rng.random() < 0.5
        return self.observe(state, rng)

    def step(self, state: Record, action: np.ndarray, rng: Any) -> tuple[Any, float, bool]:
        metres = 0.0
        for _ in range(self.hold):
            moved = drive(state, action[0], TOP_SPEED * (clip(action[1], 1.0) + 1) / 2)
            metres += moved
            state.gap -= moved
            state.collision = -LENGTH < state.gap <= 0 and abs(state.offset) < HALF_WIDTH
            state.off_road |= state.offset < GRAVEL_OFFSET and state.speed > GRAVEL_SPEED
            if state.collision or state.off_road:
                break
        reward, crashed = outcome(state, metres)
        return self.observe(state, rng), reward, crashed or state.gap < -FINISH

    def sees_obstacle(self, state: Record) -> bool:
        return -LENGTH < state.gap <= SIGHT

    def observe(self, state: Record, rng: Any) -> tuple[float, float, float, float]:
        offset, heading = lane_readings(state, rng)
        seen = self.sees_obstacle(state)
        return offset, heading, 1.0 * seen, state.gap if seen else SIGHT

    def expert(self, state: Record) -> tuple[float, float]:
        goal = 0.0
        if self.sees_obstacle(state):
            # The coin decides only while both ways are open, so no learner is called back.
            is_open = abs(state.offset) < COMMITTED_OFFSET
            goes_left = state.expert_goes_left if is_open else state.offset > 0
            goal = PASSING_OFFSET if goes_left else -PASSING_OFFSET
        near_gravel = min(goal, state.offset) < GRAVEL_OFFSET / 2
        return steering(state, goal), SLOW if near_gravel else FAST


class ObstacleDrivingEnv(DrivingEnv):
    """Get round an obstacle on the centre line.

    By a hidden coin, the scripted expert passes on the left at full speed, or slows down for the
    gravel on the right. A policy that outputs the mean action drives straight on.

    Actions: steering, from -1 (right) to 1 (left); the wanted speed, from -1 (0) to 1 (10 m/s).
    Observation: the offset and heading, with noise; 1 if the obstacle is in sight; its distance.
    Reward: 0.1 for each metre, and -20 for a collision or for leaving the road.
    Start: on the centre line at 10 m/s, 20 to 30 m before the obstacle, which is seen from 13 m.
    End: a crash, or 15 m past the obstacle; the time limit is 100 steps.

    Args:
        hold: For how many ticks of 0.1 s each action is held.
    """

    metadata = {**DrivingEnv.metadata, "render_fps": 4}  # noqa: RUF012
    keys: ClassVar = {
        turn + pedal: [steer, speed]
        for turn, steer in (("a", 0.5), ("", 0.0), ("d", -0.5))
        for pedal, speed in (("w", FAST), ("", 0.0), ("s", -1.0))
        if turn or pedal
    }

    def __init__(self, hold: int = 3, render_mode: str | None = None) -> None:
        super().__init__(
            ObstacleDriving(whole_number("hold", hold, 1, 100)),
            {"gap": float, "expert_goes_left": bool},
            {
                "offset": (-MAX_OFFSET, MAX_OFFSET),
                "heading": (-MAX_HEADING, MAX_HEADING),
                "obstacle seen": (0, 1),
                "obstacle distance": (-LENGTH, SIGHT),
            },
            spaces.Box(-1, 1, (2,), np.float32),
            render_mode,
        )

    def picture(self) -> np.ndarray:
        from gym_features.envs.driving.picture import Road

        road = Road(self.state, gravel_from=GRAVEL_OFFSET)
        road.obstacle(LENGTH, HALF_WIDTH, self.dynamics.sees_obstacle(self.state))
        return road.with_car()
