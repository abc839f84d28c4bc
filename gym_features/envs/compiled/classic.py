"""Compiled twins of Gymnasium's classic control tasks.

Each does its arithmetic in the same order as the original, since the results must be equal to the
last bit. Their fields are named after the attributes that they are read from.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from gym_features.jit import Record, compiled, kernel

Generator = np.random.Generator
Observation = tuple[float, ...]


@kernel
def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@kernel
def _power_of_two(x: Any) -> Any:
    """NumPy's `x**2` of a scalar, which is the C library's. LLVM must not see the exponent."""
    return x ** (x - x + float32(2))


@kernel
def _squared(x: float) -> float:
    """A quicker `_power_of_two`. That differs from `x * x` only where this is nearly a tie."""
    square, spread = x * x, x * (2.0**27 + 1)
    high = spread - (spread - x)
    lost = (high * high - square) + 2 * high * (x - high) + (x - high) * (x - high)  # Dekker (1971)
    return square if square + 1.1 * lost == square else _power_of_two(x)


@compiled
class MountainCar(NamedTuple):
    """Moore (1990), as in Sutton and Barto, example 10.1."""

    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_velocity: float
    force: float
    gravity: float

    def reset(self, car: Record, rng: Generator) -> Observation:
        car.position, car.velocity = rng.uniform(-0.6, -0.4), 0.0
        car.slope = math.cos(3 * car.position)
        return car.position, car.velocity

    def step(self, car: Record, action: int, rng: Generator) -> tuple[Observation, float, bool]:
        pull = (action - 1) * self.force - self.gravity * car.slope
        velocity = _clip(car.velocity + pull, -self.max_speed, self.max_speed)
        position = _clip(car.position + velocity, self.min_position, self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        # The next slope is found now, so that the processor does that while the agent chooses.
        car.position, car.velocity, car.slope = position, velocity, math.cos(3 * position)
        arrived = position >= self.goal_position and velocity >= self.goal_velocity
        return (position, velocity), -1.0, arrived


@kernel
def _rounded(x: float, is_single: bool) -> float:
    return np.float64(float32(x)) if is_single else x


@compiled
class ContinuousMountainCar(NamedTuple):
    """Its actions are float32, and so is its state from the first step on."""

    min_action: float
    max_action: float
    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_velocity: float
    power: float

    def reset(self, car: Record, rng: Generator) -> Observation:
        car.position, car.velocity, car.is_single = rng.uniform(-0.6, -0.4), 0.0, False
        return car.position, car.velocity

    def step(
        self, car: Record, action: np.ndarray, rng: Generator
    ) -> tuple[Observation, float, bool]:
        force, single = action[0], car.is_single
        slope = 0.0025 * math.cos(_rounded(3 * car.position, single))
        if float32(self.min_action) <= force <= float32(self.max_action):
            pull = np.float64(float32(force) * float32(self.power) - float32(slope))
        else:
            pull = _clip(force, self.min_action, self.max_action) * self.power - slope  # type: ignore[assignment]
        top, left = _rounded(self.max_speed, single), _rounded(self.min_position, single)
        velocity = _clip(_rounded(car.velocity + _rounded(pull, single), single), -top, top)
        position = _rounded(car.position + velocity, single)
        position = _clip(position, left, _rounded(self.max_position, single))
        if position == left and velocity < 0:
            velocity = 0.0
        arrived = position >= _rounded(self.goal_position, single)
        arrived &= velocity >= _rounded(self.goal_velocity, single)
        car.position, car.velocity, car.is_single = float32(position), float32(velocity), True
        return (position, velocity), 100.0 * arrived - force * force * 0.1, arrived


@compiled
class Pendulum(NamedTuple):
    """Its actions are float32, and so is each product of one with a constant."""

    max_speed: float
    max_torque: float
    dt: float
    g: float
    m: float
    l: float  # noqa: E741

    def reset(self, rod: Record, rng: Generator) -> Observation:
        rod.angle, rod.spin = rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)
        return math.cos(rod.angle), math.sin(rod.angle), rod.spin

    def step(
        self, rod: Record, action: np.ndarray, rng: Generator
    ) -> tuple[Observation, float, bool]:
        torque = float32(_clip(action[0], -self.max_torque, self.max_torque))
        tilt = (rod.angle + math.pi) % (2 * math.pi) - math.pi
        cost = _squared(tilt) + 0.1 * _squared(rod.spin) + float32(0.001) * _power_of_two(torque)
        push = float32(3.0 / (self.m * _squared(self.l))) * torque
        spin = rod.spin + (3 * self.g / (2 * self.l) * math.sin(rod.angle) + push) * self.dt
        rod.spin = _clip(spin, -self.max_speed, self.max_speed)
        rod.angle += rod.spin * self.dt
        return (math.cos(rod.angle), math.sin(rod.angle), rod.spin), -cost, False


@compiled
class CartPole(NamedTuple):
    """Barto, Sutton and Anderson (1983), with Euler steps."""

    gravity: float
    masspole: float
    total_mass: float
    length: float
    polemass_length: float
    force_mag: float
    tau: float
    theta_threshold_radians: float
    x_threshold: float
    upright_reward: float
    fallen_reward: float

    def reset(self, cart: Record, rng: Generator) -> Observation:
        cart.position, cart.velocity = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        cart.angle, cart.spin = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        return cart.position, cart.velocity, cart.angle, cart.spin

    def step(self, cart: Record, action: int, rng: Generator) -> tuple[Observation, float, bool]:
        push = self.force_mag if action == 1 else -self.force_mag
        cosine, sine = math.cos(cart.angle), math.sin(cart.angle)
        drive = (push + self.polemass_length * cart.spin**2 * sine) / self.total_mass
        inertia = self.length * (4 / 3 - self.masspole * cosine**2 / self.total_mass)
        spin_rate = (self.gravity * sine - cosine * drive) / inertia
        acceleration = drive - self.polemass_length * spin_rate * cosine / self.total_mass
        cart.position += self.tau * cart.velocity
        cart.velocity += self.tau * acceleration
        cart.angle += self.tau * cart.spin
        cart.spin += self.tau * spin_rate
        fallen = (
            abs(cart.position) > self.x_threshold or abs(cart.angle) > self.theta_threshold_radians
        )
        reward = self.fallen_reward if fallen else self.upright_reward
        return (cart.position, cart.velocity, cart.angle, cart.spin), reward, fallen


@kernel
def _moved(motion: Observation, rates: Observation, time: float) -> Observation:
    return (
        motion[0] + time * rates[0],
        motion[1] + time * rates[1],
        motion[2] + time * rates[2],
        motion[3] + time * rates[3],
    )


@kernel
def _within_half_turn(angle: float) -> float:
    while abs(angle) > math.pi and math.isfinite(angle):
        angle -= math.copysign(2 * math.pi, angle)
    return angle


@compiled
class Acrobot(NamedTuple):
    """Sutton (1996), with one fourth-order Runge-Kutta step."""

    dt: float
    link_length_1: float
    link_mass_1: float
    link_mass_2: float
    link_com_pos_1: float
    link_com_pos_2: float
    link_moi: float
    max_vel_1: float
    max_vel_2: float
    torque_noise_max: float
    torques: np.ndarray

    def reset(self, arm: Record, rng: Generator) -> Observation:
        arm.shoulder = np.float32(rng.uniform(-0.1, 0.1))
        arm.elbow = np.float32(rng.uniform(-0.1, 0.1))
        arm.shoulder_spin = np.float32(rng.uniform(-0.1, 0.1))
        arm.elbow_spin = np.float32(rng.uniform(-0.1, 0.1))
        return self.observe(arm)

    def step(self, arm: Record, action: int, rng: Generator) -> tuple[Observation, float, bool]:
        torque = self.torques[action]
        if self.torque_noise_max > 0:
            torque += rng.uniform(-self.torque_noise_max, self.torque_noise_max)
        motion = (arm.shoulder, arm.elbow, arm.shoulder_spin, arm.elbow_spin)
        first = self.rates(motion, torque)
        second = self.rates(_moved(motion, first, self.dt / 2), torque)
        third = self.rates(_moved(motion, second, self.dt / 2), torque)
        fourth = self.rates(_moved(motion, third, self.dt), torque)
        weighted = _moved(_moved(_moved(first, second, 2.0), third, 2.0), fourth, 1.0)
        shoulder, elbow, shoulder_spin, elbow_spin = _moved(motion, weighted, self.dt / 6)
        arm.shoulder, arm.elbow = _within_half_turn(shoulder), _within_half_turn(elbow)
        arm.shoulder_spin = _clip(shoulder_spin, -self.max_vel_1, self.max_vel_1)
        arm.elbow_spin = _clip(elbow_spin, -self.max_vel_2, self.max_vel_2)
        raised = -math.cos(arm.shoulder) - math.cos(arm.elbow + arm.shoulder) > 1.0
        return self.observe(arm), 0.0 if raised else -1.0, raised

    def observe(self, arm: Record) -> Observation:
        return (
            math.cos(arm.shoulder),
            math.sin(arm.shoulder),
            math.cos(arm.elbow),
            math.sin(arm.elbow),
            arm.shoulder_spin,
            arm.elbow_spin,
        )

    def rates(self, motion: Observation, torque: float) -> Observation:
        shoulder, elbow, shoulder_spin, elbow_spin = motion
        upper_mass, lower_mass, moment = self.link_mass_1, self.link_mass_2, self.link_moi
        length, upper_center, lower_center = (
            self.link_length_1,
            self.link_com_pos_1,
            self.link_com_pos_2,
        )
        cosine, sine = math.cos(elbow), math.sin(elbow)
        lower_square = _squared(lower_center)
        lower_reach = _squared(length) + lower_square + 2 * length * lower_center * cosine
        inertia = upper_mass * _squared(upper_center) + lower_mass * lower_reach + moment + moment
        coupling = lower_mass * (lower_square + length * lower_center * cosine) + moment
        lever = lower_mass * length * lower_center
        upper_weight = (upper_mass * upper_center + lower_mass * length) * 9.8
        elbow_load = lower_mass * lower_center * 9.8 * math.cos(shoulder + elbow - math.pi / 2)
        shoulder_load = (
            -lever * _squared(elbow_spin) * sine
            - 2 * lever * elbow_spin * shoulder_spin * sine
            + upper_weight * math.cos(shoulder - math.pi / 2)
            + elbow_load
        )
        elbow_rate = (
            torque
            + coupling / inertia * shoulder_load
            - lever * _squared(shoulder_spin) * sine
            - elbow_load
        ) / (lower_mass * lower_square + moment - _squared(coupling) / inertia)
        shoulder_rate = -(coupling * elbow_rate + shoulder_load) / inertia
        return shoulder_spin, elbow_spin, shoulder_rate, elbow_rate
