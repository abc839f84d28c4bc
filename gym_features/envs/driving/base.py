"""What the driving environments share: a scripted expert, crash reports and a picture."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.driving.vehicle import VEHICLE
from gym_features.jit import Bound, bind


class DrivingEnv(CompiledEnv):
    """A task whose dynamics also have `expert(state)`, which gives the action as a tuple.

    Attributes:
        observation_names: what each number in an observation is.
        keys: the action while all of some letters are held down.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 10}  # noqa: RUF012
    keys: ClassVar[Mapping[str, Any]] = {"w": 0, "s": 1}

    def __init__(
        self,
        dynamics: Any,
        state: Mapping[str, Any],
        readings: Mapping[str, tuple[float, float]],
        action_space: spaces.Space,
        render_mode: str | None,
    ) -> None:
        low, high = np.array(list(readings.values()), np.float32).T
        super().__init__(
            dynamics,
            {**VEHICLE, **state},
            spaces.Box(low, high),
            action_space,
            info=("collision", "off_road"),
            render_mode=render_mode,
        )
        self.observation_names = tuple(readings)

    def get_keys_to_action(self) -> dict[tuple[str, ...], Any]:
        """The action of each set of held keys, for a `Keyboard` or Gymnasium's `play`."""
        space = self.action_space
        return {
            tuple(keys): np.array(action, space.dtype) if space.shape else action
            for keys, action in self.keys.items()
        }

    def expert_action(self) -> Any:
        """What the scripted expert does now. It reads the true state, not the observation."""
        action = self.expert_actions(self.states)[0]
        return action if action.shape else int(action)

    def expert_actions(self, states: np.ndarray) -> np.ndarray:
        """The scripted expert's action in each of `states`, such as a batched environment's."""
        if states.dtype != self.states.dtype or states.ndim != 1:
            raise ValueError(f"states must be the `states` of a {type(self).__name__} or a batch.")
        shape, dtype = self.action_space.shape, self.action_space.dtype
        actions = np.empty((len(states), *(shape or (1,))), dtype)
        _expert_of(self.dynamics, states.dtype, dtype)(np.ascontiguousarray(states), actions)
        return actions if shape else actions[:, 0]


@functools.lru_cache(maxsize=64, typed=True)
def _expert_of(dynamics: Any, state: np.dtype, action: np.dtype) -> Bound:
    return bind(_ask_expert, dynamics, like=(np.zeros(1, state), np.zeros((1, 1), action)))


def _ask_expert(dynamics: Any, states: np.ndarray, actions: np.ndarray) -> None:
    for member in range(len(states)):
        action = dynamics.expert(states[member])
        for dimension in range(len(action)):
            actions[member, dimension] = action[dimension]
