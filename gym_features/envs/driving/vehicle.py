"""The vehicle, its sensors and the scripted steering that all driving tasks share."""

from typing import Any

from gym_features.jit import Record, kernel

SECONDS = 0.1
TOP_SPEED = 10.0
BRAKING = 8.0
ACCELERATION = 2.0
# The change of heading for each metre at full lock, in radians.
FULL_LOCK = 0.1
HALF_ROAD = 2.0
OFFSET_NOISE = 0.05
HEADING_NOISE = 0.01
# Where the sensors saturate.
MAX_OFFSET, MAX_HEADING = 4.0, 1.0
REWARD_PER_METRE = 0.1
CRASH_PENALTY = 20.0

# Offset, heading, curvature and steering are relative to the road, and positive to the left.
VEHICLE = {
    "position": float,
    "offset": float,
    "heading": float,
    "speed": float,
    "curvature": float,
    "braking": bool,
    "collision": bool,
    "off_road": bool,
}


@kernel
def start(car: Record) -> None:
    """Put the car on the centre line of a straight road, at top speed."""
    car.position = car.offset = car.heading = car.curvature = 0.0
    car.speed = TOP_SPEED
    car.braking = car.collision = car.off_road = False


@kernel
def drive(car: Record, steer: float, wanted_speed: float) -> float:
    """Move the car on by one tick, and return the metres covered."""
    car.braking = wanted_speed < TOP_SPEED
    change = wanted_speed - car.speed
    car.speed += min(max(change, -BRAKING * SECONDS), ACCELERATION * SECONDS)
    metres = car.speed * SECONDS
    car.heading += (FULL_LOCK * clip(steer, 1.0) - car.curvature) * metres
    car.offset += car.heading * metres
    car.position += metres
    car.off_road = abs(car.offset) > HALF_ROAD
    return metres


@kernel
def outcome(car: Record, metres: float) -> tuple[float, bool]:
    """The reward for `metres` of progress, and whether the car has crashed."""
    crashed = car.collision or car.off_road
    return REWARD_PER_METRE * metres - CRASH_PENALTY * crashed, crashed


@kernel
def lane_readings(car: Record, rng: Any) -> tuple[float, float]:
    """The offset and heading, as the car's sensors report them."""
    return (
        clip(car.offset + OFFSET_NOISE * rng.standard_normal(), MAX_OFFSET),
        clip(car.heading + HEADING_NOISE * rng.standard_normal(), MAX_HEADING),
    )


@kernel
def steering(car: Record, goal: float) -> float:
    """The scripted expert's steering towards the offset `goal`: follow the bend, damp the error."""
    return clip((car.curvature - 0.04 * (car.offset - goal) - 0.35 * car.heading) / FULL_LOCK, 1.0)


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
