"""Compiled twins of Gymnasium's MountainCar, CartPole and Acrobot.

Each does its arithmetic in the same order as the original, since the results must be equal to the
last bit. Their fields are named after the attributes that they are read from.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_features.jit import Record, compiled, kernel

Generator = np.random.Generator
Observation = tuple[float, ...]


@kernel
def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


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
        return car.position, car.velocity

    def step(self, car: Record, action: int, rng: Generator) -> tuple[Observation, float, bool]:
        pull = (action - 1) * self.force - self.gravity * math.cos(3 * car.position)
        velocity = _clip(car.velocity + pull, -self.max_speed, self.max_speed)
        position = _clip(car.position + velocity, self.min_position, self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        car.position, car.velocity = position, velocity
        arrived = position >= self.goal_position and velocity >= self.goal_velocity
        return (position, velocity), -1.0, arrived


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
        lower_reach = length**2 + lower_center**2 + 2 * length * lower_center * cosine
        inertia = upper_mass * upper_center**2 + lower_mass * lower_reach + moment + moment
        coupling = lower_mass * (lower_center**2 + length * lower_center * cosine) + moment
        lever = lower_mass * length * lower_center
        upper_weight = (upper_mass * upper_center + lower_mass * length) * 9.8
        elbow_load = lower_mass * lower_center * 9.8 * math.cos(shoulder + elbow - math.pi / 2)
        shoulder_load = (
            -lever * elbow_spin**2 * sine
            - 2 * lever * elbow_spin * shoulder_spin * sine
            + upper_weight * math.cos(shoulder - math.pi / 2)
            + elbow_load
        )
        elbow_rate = (
            torque
            + coupling / inertia * shoulder_load
            - lever * shoulder_spin**2 * sine
            - elbow_load
        ) / (lower_mass * lower_center**2 + moment - coupling**2 / inertia)
        shoulder_rate = -(coupling * elbow_rate + shoulder_load) / inertia
        return shoulder_spin, elbow_spin, shoulder_rate, elbow_rate
