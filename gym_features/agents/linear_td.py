"""Semi-gradient TD(lambda) prediction (Sutton and Barto, sections 9.3 and 12.5).

V(S) <- V(S) + alpha [R + gamma V(S') - V(S)]
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.agents.exploration import Boltzmann
from gym_features.agents.linear.base import LinearAgent
from gym_features.agents.linear.choosing import any_legal, apply_mask
from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.envs.compiled.table import draw
from gym_features.envs.exact import policy_table
from gym_features.jit import compiled
from gym_features.jit.randomness import GOLDEN_STEP, uniform

_SOFTMAX = Boltzmann(1.0)


@compiled
class PredictionRule(NamedTuple):
    # A table policy's cumulative probabilities, state after state. Empty for the uniform policy.
    cumulative: np.ndarray

    def learn(self, learner: Learner, step: Step) -> int:
        next_value = 0.0 if step.terminated else learner.function.value(step.next.features, 0)
        learner.update(step, 0, next_value)
        return 0 if step.terminated else self.act(learner, step.next)

    def act(self, learner: Learner, situation: Situation) -> int:
        options = situation.action_values
        if len(self.cumulative):
            first = situation.features.rows[0] * len(options)
            return (
                draw(self.cumulative, first, first + len(options), uniform(learner.stream)) - first
            )
        options[:] = 0.0
        apply_mask(options, situation.legal)
        return any_legal(options, learner.stream)


class LinearTD(LinearAgent, name="linear-td"):
    """Learns the state values of a fixed policy: TD(0) at `trace_decay=0`, Monte Carlo at 1.

    Takes the arguments of `LinearAgent`, and:

    Args:
        policy: Left out, uniform over the legal actions. Otherwise a function of the observation
            as the environment emits it, or anything with `predict`; or, for a table, an array with
            each state's action or row of probabilities, which keeps to the compiled path.
    """

    family = "prediction"
    controls = needs_menu = False

    def __init__(self, env: Any, *arguments: Any, policy: Any = None, **settings: Any) -> None:
        super().__init__(env, *arguments, **settings)
        self.policy = policy

    @property
    def policy(self) -> Any:
        return self._policy

    @policy.setter
    def policy(self, policy: Any) -> None:
        self._table = np.zeros((0, self.n_actions))
        discrete = isinstance(self.action_space, spaces.Discrete)
        if not (policy is None or callable(policy) or hasattr(policy, "predict")):
            if not (self.interface.is_table and discrete):
                raise ValueError("Only a table takes an array as its policy: give a function.")
            self._table = policy_table(policy, self.coder.n_features, self.action_space)
        self._policy = policy
        self.acts_in_kernel = discrete and (policy is None or len(self._table) > 0)
        self.rule = PredictionRule(self._table.cumsum(axis=1).ravel())
        self.rebuild_kernels()

    def value(self, observation: Any) -> Any:
        """The value of one observation or of each in a batch, as the environment emits them."""
        values = self._values(observation)
        return values[:, 0] if values.ndim == 2 else float(values[0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """An action of the policy that is being evaluated, which stays as random as it is."""
        reader, stream = self.interface.reader, self._predict_stream
        points, batched = reader.layout.points(observation)
        actions: Any
        if policy := self._policy_function(stream):
            members = reader.layout.members(observation) if batched else [observation]
            actions = np.array(list(map(policy, members)))
        else:  # a softmax of log-probabilities draws by those probabilities
            preferences = np.zeros((len(points), self.n_actions))
            if len(self._table):
                with np.errstate(divide="ignore"):
                    preferences, action_masks = np.log(self._table[self._states(points)]), None
            actions = _SOFTMAX.choose(preferences, 0, stream, action_masks) + self.first_action
        return (actions if batched else actions[0]), state

    def state(self) -> dict[str, np.ndarray]:
        own_code = self.policy is not None and not len(self._table)
        return {**super().state(), "policy": self._table, "policy_is_code": np.array(own_code)}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        table = arrays["policy"] if len(arrays["policy"]) else None
        self.policy = _missing_policy if arrays["policy_is_code"] else table

    def python_policy(self) -> Callable[[Any], Any] | None:
        return self._policy_function(self._stream)

    def _policy_function(self, stream: np.ndarray) -> Callable[[Any], Any] | None:
        policy = self.policy
        if self.acts_in_kernel:
            return None
        if hasattr(policy, "predict"):
            return lambda observation: np.asarray(
                policy.predict(observation, deterministic=True)[0]
            )[()]
        return policy or functools.partial(self._sample_action, stream)

    def _sample_action(self, stream: np.ndarray, observation: Any) -> Any:
        """A uniform action from a space that is not Discrete."""
        stream += GOLDEN_STEP
        self._sampled_space.seed(int(stream[0]))
        return self._sampled_space.sample()

    @functools.cached_property
    def _sampled_space(self) -> spaces.Space:
        return copy.deepcopy(self.action_space)

    def _states(self, points: np.ndarray) -> np.ndarray:
        codes = self.interface.reader.encode_points(points)
        return codes if codes.ndim == 1 else codes.argmax(axis=1)

    def _outputs(self) -> int:
        return 1

    def _action_index(self, action: Any) -> int:
        return 0  # state values do not depend on it


def _missing_policy(observation: Any) -> Any:
    raise ValueError(
        "A policy function is not saved. Give it again: LinearTD.load(path, env, policy=...)."
    )
