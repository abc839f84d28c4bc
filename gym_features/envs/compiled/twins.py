"""Which of Gymnasium's environments have a compiled twin, and how it is read from the live one."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_features.envs.compiled.classic import Acrobot, CartPole, MountainCar
from gym_features.envs.compiled.table import TABLE_STATE, MaskedTable, table_from_p


class Twin(NamedTuple):
    """How to stand in for one class of environment."""

    read_dynamics: Callable[[Any], Any]  # gives None for an option that the twin does not model
    state: dict[str, type]
    state_attribute: str


def _constants(env: Any, names: tuple[str, ...]) -> list[float] | None:
    constants = [getattr(env, name) for name in names]
    # A float32 constant would make NumPy round differently.
    exact = all(isinstance(constant, int | float) for constant in constants)
    return list(map(float, constants)) if exact else None


def _mountain_car(env: Any) -> MountainCar | None:
    constants = _constants(env, MountainCar._fields)
    return MountainCar(*constants) if constants and env.action_space.n == 3 else None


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
        _mountain_car, _floats("position", "velocity"), "state"
    ),
    "gymnasium.envs.classic_control.cartpole.CartPoleEnv": Twin(
        _cart_pole, _floats("position", "velocity", "angle", "spin"), "state"
    ),
    "gymnasium.envs.classic_control.acrobot.AcrobotEnv": Twin(
        _acrobot, _floats("shoulder", "elbow", "shoulder_spin", "elbow_spin"), "state"
    ),
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv": _TOY_TEXT,
    "gymnasium.envs.toy_text.taxi.TaxiEnv": _TOY_TEXT,
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv": _TOY_TEXT,
}
