"""Braking for pedestrians, on a straight road: with a misleading light, or with a blocked view."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import number, one_of, whole_number
from gym_features.envs.driving.base import DrivingEnv
from gym_features.envs.driving.vehicle import TOP_SPEED, drive, outcome, start
from gym_features.jit import Record, compiled

BRAKE = 1
NEAREST, FARTHEST = 14.0, 18.0
# With progress and crashes alone, standing still is a safe habit that value-based agents keep.
NEEDLESS_BRAKING, FAILING_TO_YIELD = 0.05, 0.1
# The detector saturates this many deviations beyond its true values, 0 and 1.
DETECTOR_DEVIATIONS = 4.0
# A pedestrian is present while `crossed` is below `crossing_steps`.
PEDESTRIAN = {"gap": float, "crossed": int, "crossing_steps": int}


@compiled
class Street(NamedTuple):
    """A road on which pedestrians step out, one at a time."""

    chance: float
    shortest_crossing: int
    longest_crossing: int
    noise: float

    def start(self, state: Record) -> None:
        start(state)
        state.gap, state.crossed, state.crossing_steps = 0.0, 0, 0

    def advance(self, state: Record, action: int, rng: Any) -> tuple[float, bool]:
        metres = drive(state, 0.0, 0.0 if action == BRAKE else TOP_SPEED)
        penalty = NEEDLESS_BRAKING * state.braking
        if self.has_pedestrian(state):
            penalty = FAILING_TO_YIELD * (not state.braking)
            state.gap -= metres
            state.collision = state.gap <= 0
            state.crossed += not state.collision
        elif rng.random() < self.chance:
            lengths = self.longest_crossing - self.shortest_crossing + 1
            state.gap = NEAREST + (FARTHEST - NEAREST) * rng.random()
            state.crossed = 0
            state.crossing_steps = self.shortest_crossing + int(lengths * rng.random())
        reward, crashed = outcome(state, metres)
        return reward - penalty, crashed

    def has_pedestrian(self, state: Record) -> bool:
        return state.crossed < state.crossing_steps

    def detector(self, seen: bool, rng: Any) -> float:
        margin = DETECTOR_DEVIATIONS * self.noise
        return min(max(seen + self.noise * rng.standard_normal(), -margin), 1 + margin)


@compiled
class CausalDriving(NamedTuple):
    street: Street
    light_follows_brake: bool
    light_chance: float

    def reset(self, state: Record, rng: Any) -> tuple[float, float]:
        self.street.start(state)
        return self.observe(state, rng)

    def step(self, state: Record, action: int, rng: Any) -> tuple[Any, float, bool]:
        reward, crashed = self.street.advance(state, action, rng)
        return self.observe(state, rng), reward, crashed

    def observe(self, state: Record, rng: Any) -> tuple[float, float]:
        # Always drawn, so that one seed gives the same pedestrians under every kind of light.
        flickers = rng.random() < self.light_chance
        state.light = state.braking if self.light_follows_brake else flickers
        return self.street.detector(self.street.has_pedestrian(state), rng), 1.0 * state.light

    def expert(self, state: Record) -> tuple[bool]:
        return (self.street.has_pedestrian(state),)


@compiled
class OccludedCrossing(NamedTuple):
    street: Street
    visible_steps: int

    def reset(self, state: Record, rng: Any) -> float:
        self.street.start(state)
        return self.street.detector(False, rng)

    def step(self, state: Record, action: int, rng: Any) -> tuple[float, float, bool]:
        reward, crashed = self.street.advance(state, action, rng)
        return self.street.detector(self.is_visible(state), rng), reward, crashed

    def is_visible(self, state: Record) -> bool:
        return state.crossed < min(state.crossing_steps, self.visible_steps)

    def expert(self, state: Record) -> tuple[bool]:
        return (self.street.has_pedestrian(state),)


class CausalDrivingEnv(DrivingEnv):
    """Brake for pedestrians, with a light on the dashboard that shows the previous brake action.

    The light predicts the expert better than the noisy detector does, though it is an effect of
    braking and no cause. A clone that trusts it brakes late (de Haan, Jayaraman and Levine, 2019).

    Actions: 0 drives on, 1 brakes.
    Observation: the detector (1 while a pedestrian is present, plus noise), and the light (0 or 1).
    Reward: 0.1 for each metre and -20 for a collision; -0.05 for a step of braking on a clear
        road, and -0.1 for one of driving on towards a pedestrian.
    Start: a clear road, at 10 m/s.
    End: a collision; the time limit is 300 steps.

    Args:
        light: "previous" (the last action), "random" (a fair coin) or "off".
        noise: The detector's standard deviation.
    """

    def __init__(
        self, light: str = "previous", noise: float = 0.5, render_mode: str | None = None
    ) -> None:
        light = one_of("light", light, ("previous", "random", "off"))
        street = Street(0.015, 25, 45, number("noise", noise, 0, 100))
        super().__init__(
            CausalDriving(street, light == "previous", 0.5 * (light == "random")),
            {**PEDESTRIAN, "light": bool},
            {"detector": _detector_range(street), "light": (0, 1)},
            spaces.Discrete(2),
            render_mode,
        )

    def picture(self) -> np.ndarray:
        from gym_features.envs.driving.picture import Road

        road = Road(self.state)
        road.pedestrian(visible=True)
        road.light(self.state.light)
        return road.with_car()


class OccludedCrossingEnv(DrivingEnv):
    """Brake for a pedestrian who is seen only briefly, and then crosses hidden for 3 seconds.

    One frame cannot tell a hidden pedestrian from a clear road, so the policy needs memory.

    Actions: 0 drives on, 1 brakes.
    Observation: the detector (1 while a pedestrian is visible, plus noise).
    Reward: 0.1 for each metre and -20 for a collision; -0.05 for a step of braking on a clear
        road, and -0.1 for one of driving on towards a pedestrian.
    Start: a clear road, at 10 m/s.
    End: a collision; the time limit is 300 steps.

    Args:
        visible_steps: For how many of a crossing's 30 steps the pedestrian is seen.
        noise: The detector's standard deviation.
    """

    def __init__(
        self, visible_steps: int = 3, noise: float = 0.1, render_mode: str | None = None
    ) -> None:
        street = Street(0.015, 30, 30, number("noise", noise, 0, 100))
        super().__init__(
            OccludedCrossing(street, whole_number("visible_steps", visible_steps, 1, 30)),
            PEDESTRIAN,
            {"detector": _detector_range(street)},
            spaces.Discrete(2),
            render_mode,
        )

    def picture(self) -> np.ndarray:
        from gym_features.envs.driving.picture import Road

        road = Road(self.state)
        road.pedestrian(visible=self.dynamics.is_visible(self.state))
        return road.with_car()


def _detector_range(street: Street) -> tuple[float, float]:
    margin = DETECTOR_DEVIATIONS * street.noise
    return -margin, 1 + margin
