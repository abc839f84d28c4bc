"""Which of Gymnasium's environments have a compiled twin, and how it is read from the live one."""

import math
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from gym_features.envs.compiled.classic import (
    Acrobot,
    CartPole,
    ContinuousMountainCar,
    MountainCar,
    Pendulum,
)
from gym_features.envs.compiled.table import TABLE_STATE, MaskedTable, table_from_p
from gym_features.jit import records


class Twin(NamedTuple):
    """How to stand in for one class of environment."""

    read_dynamics: Callable[[Any], Any]  # gives None for an option that the twin does not model
    state: dict[str, type]
    state_attribute: str = "state"
    is_continuous: bool = False
    notes: Mapping[str, Callable[[np.ndarray], Any]] = {}  # more fields, found from the state

    def takes(self, space: Space) -> bool:
        """Whether the environment's actions are of the kind that it was made with."""
        if self.is_continuous:
            return isinstance(space, Box) and space.dtype == np.float32 and space.shape == (1,)
        return isinstance(space, Discrete) and space.start == 0

    def read_state(self, env: Any) -> np.ndarray:
        numbers = np.ravel(getattr(env, self.state_attribute))
        notes = {name: read(numbers) for name, read in self.notes.items()}
        states = records(1, **self.state, **{name: type(each) for name, each in notes.items()})
        states[0] = *numbers, *notes.values()
        return states

    def write_state(self, env: Any, states: np.ndarray) -> None:
        first, *others = states.item()[: len(self.state)]
        dtype = np.float32 if "is_single" in self.notes and states["is_single"][0] else float
        setattr(env, self.state_attribute, np.array([first, *others], dtype) if others else first)


def _constants(env: Any, names: tuple[str, ...]) -> list[float] | None:
    constants = [getattr(env, name) for name in names]
    # A float32 constant would make NumPy round differently.
    exact = all(isinstance(constant, int | float) for constant in constants)
    return list(map(float, constants)) if exact else None


def _mountain_car(env: Any) -> MountainCar | None:
    constants = _constants(env, MountainCar._fields)
    return MountainCar(*constants) if constants and env.action_space.n == 3 else None


def _continuous(kind: Any, state_types: tuple[type, ...], env: Any) -> Any:
    constants, state = _constants(env, kind._fields), getattr(env, "state", np.zeros(2))
    # Beside a float32 action, NumPy's float64 rounds otherwise than Python's float.
    is_plain = not any(isinstance(getattr(env, name), np.generic) for name in kind._fields)
    is_usual = isinstance(state, np.ndarray) and state.dtype in state_types
    return kind(*constants) if constants and is_plain and is_usual else None


def _cart_pole(env: Any) -> CartPole | None:
    constants = _constants(env, CartPole._fields[:-2])
    if not constants or env.kinematics_integrator != "euler":
        return None
    rewards = (0.0, -1.0) if getattr(env, "_sutton_barto_reward", False) else (1.0, 1.0)
    return CartPole._make([*constants, *rewards])


def _acrobot(env: Any) -> Acrobot | None:
    names = tuple(name if hasattr(env, name) else name.upper() for name in Acrobot._fields[:-1])
    constants = _constants(env, names)
    if not constants or env.book_or_nips != "book" or len(env.AVAIL_TORQUE) != env.action_space.n:
        return None
    return Acrobot._make([*constants, np.array(env.AVAIL_TORQUE, float)])


# Compiling a table takes milliseconds, and seeing that `P` is as it was takes far less.
_tables: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def _toy_text(env: Any) -> Any:
    if (
        getattr(env, "fickle_passenger", False)
        or not 0 <= getattr(env, "s", 0) < env.observation_space.n
    ):
        return None
    masked = hasattr(env, "action_mask")
    # Taxi's masks come from its map and its stops.
    others = (
        np.asarray(env.initial_state_distrib).tobytes(),
        masked and (env.desc.tobytes(), [*env.locs]),
    )
    source, dynamics = _tables.get(env, (None, None))
    if source != (env.P, others):
        states, actions = int(env.observation_space.n), int(env.action_space.n)
        try:
            dynamics = table_from_p(env.P, states, actions, env.initial_state_distrib)
        except ValueError:
            return None
        if masked:
            dynamics = MaskedTable(dynamics, np.ravel(list(map(env.action_mask, range(states)))))
        copy = {s: {a: list(env.P[s][a]) for a in range(actions)} for s in range(states)}
        _tables[env] = (copy, others), dynamics
    return dynamics


def _floats(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, float)


_TOY_TEXT = Twin(_toy_text, TABLE_STATE, "s")

# By path, so that looking one up imports nothing.
TWINS = {
    "gymnasium.envs.classic_control.mountain_car.MountainCarEnv": Twin(
        _mountain_car,
        _floats("position", "velocity"),
        notes={"slope": lambda state: math.cos(3 * float(state[0]))},
    ),
    "gymnasium.envs.classic_control.continuous_mountain_car.Continuous_MountainCarEnv": Twin(
        partial(_continuous, ContinuousMountainCar, (float, np.float32)),
        _floats("position", "velocity"),
        notes={"is_single": lambda state: state.dtype == np.float32},
        is_continuous=True,
    ),
    "gymnasium.envs.classic_control.pendulum.PendulumEnv": Twin(
        partial(_continuous, Pendulum, (float,)), _floats("angle", "spin"), is_continuous=True
    ),
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": Twin(
        _cart_pole, _floats("position", "velocity", "angle", "spin")
    ),
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": Twin(
        _acrobot, _floats("shoulder", "elbow", "shoulder_spin", "elbow_spin")
    ),
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv": _TOY_TEXT,
    "gymnasium.envs.toy_text.taxi.TaxiEnv": _TOY_TEXT,
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv": _TOY_TEXT,
}
