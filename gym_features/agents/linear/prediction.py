"""What the agents that learn the values of a given policy share."""

import copy
import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from gym_features.agents.exploration import Boltzmann
from gym_features.agents.linear.base import Agent
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.declaring import Derived, PerEpisode
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.policies import (
    ILLEGAL,
    UNCOVERED,
    InPython,
    OffPolicy,
    OnPolicy,
    Policy,
    Tabled,
    probabilities,
)
from gym_features.agents.linear.settings import Setting
from gym_features.agents.linear.single_path import Translator
from gym_features.agents.linear.values import State
from gym_features.agents.playing import policies as playing
from gym_features.checks import float_array, one_of
from gym_features.envs.compiled.table import policy_table
from gym_features.jit.randomness import GOLDEN_STEP

_SOFTMAX = Boltzmann(1.0)
_ROLES = ("policy", "behavior")


def _is_code(policy: Any) -> bool:
    return callable(policy) or hasattr(policy, "predict")


class _GivenPolicy(Setting):
    def __set__(self, agent: Any, policy: Any) -> None:
        if isinstance(policy, str):
            one_of(self.name, policy, ["uniform"])
        elif not (policy is None or _is_code(policy)):
            policy = float_array(self.name, policy)
            agent._rows(policy)
        if self.name == "behavior" and policy is not None and not agent.has_menu:
            raise ValueError("behavior= needs Discrete actions: env = gf.DiscreteActions(env).")
        super().__set__(agent, policy)
        vars(agent).pop("_in_kernel", None)


def _given_policy() -> Any:
    return _GivenPolicy(None, lambda _, policy: policy)


class PredictionAgent(Agent):
    """Learns the state values of a policy. Takes the arguments of `Agent`, and:

    Args:
        policy: By default, "uniform". Otherwise one probability for each action; for a table, each
            state's action or row of probabilities; an agent, which acts greedily; or a function of
            the emitted observation that returns an action or a row of probabilities. It is kept to
            the legal actions.
        behavior: The policy that is followed, in the same forms, though one of our agents explores.
            By default, it is `policy`.
    """

    policy: Any = _given_policy()
    behavior: Any = _given_policy()

    following = Derived(lambda agent: agent._following())
    ratios = PerEpisode("n_actions")

    family = "prediction"
    controls = needs_menu = False
    usual_settings: ClassVar[Mapping[str, Any]] = {"steps": 500_000}

    @staticmethod
    def state_value(agent: Learner, state: State) -> float:
        return agent.weights.value(state)

    @staticmethod
    def act(agent: Learner, state: State) -> int:
        return agent.following.act(state, agent.stream, agent.ratios)

    @staticmethod
    def ratio(agent: Learner, action: int) -> float:
        return agent.following.ratio(agent.ratios, action)

    def value(self, observation: Any) -> Any:
        """The value of one observation or of each in a batch, as the environment emits them."""
        return self.state_values(observation)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """An action of the policy that is being evaluated, which stays as random as it is."""
        layout, stream = self.interface.reader.layout, self._predict_stream
        points, batched = layout.points(observation)
        if self.has_menu:
            actions = self._draw(self.action_probabilities(observation, action_masks), stream)
        else:
            members = layout.members(observation) if batched else [observation]
            pairs = zip(members, self.legal_rows(action_masks, points), strict=True)
            actions = np.array([self._act(*pair, stream) for pair in pairs])
        return (actions if batched else actions[0]), state

    def action_probabilities(
        self, observation: Any, action_masks: Any = None, deterministic: bool = False
    ) -> np.ndarray:
        """How likely `policy` is to take each action, for one observation or a batch."""
        return self._probabilities("policy", observation, action_masks)

    def behavior_probabilities(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        role = "policy" if self.behavior is None else "behavior"
        return self._probabilities(role, observation, action_masks)

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name not in _ROLES}

    def state(self) -> dict[str, np.ndarray]:
        arrays = super().state()
        for role in _ROLES:
            policy = getattr(self, role)
            is_data = policy is not None and not _is_code(policy)
            arrays[role] = self._rows(policy) if is_data else np.zeros((0, self.n_actions))
            arrays[f"{role}_is_code"] = np.array(_is_code(policy))
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        for role in (role for role in _ROLES if role in arrays):  # format 1 has no behavior
            rows = arrays[role]
            policy = None if len(rows) == 0 else rows[0] / rows.sum() if len(rows) == 1 else rows
            missing = functools.partial(_missing, role)
            setattr(self, role, missing if arrays[f"{role}_is_code"] else policy)

    def encode_action(self, action: Any) -> int:
        is_unused = not self.has_menu or (action is None and self.behavior is None)
        return 0 if is_unused else super().encode_action(action)

    @property
    def keeps_points(self) -> bool:
        agents = filter(self._is_ours, (self.policy, self.behavior))
        return super().keeps_points or any(a.keeps_points or a.coder != self.coder for a in agents)

    def translator(self) -> Translator | None:
        return None if self._in_kernel else self._translate

    @functools.cached_property
    def _in_kernel(self) -> bool:
        given = self.policy, self.behavior
        return self.has_menu and all(self._is_ours(each) or not _is_code(each) for each in given)

    def _is_ours(self, policy: Any) -> bool:
        """Whether it is an agent of ours that a kernel can stand in for."""
        if not (isinstance(policy, ControlAgent) and policy.has_stock_predict):
            return False
        ours, theirs = (
            (each.action_space, each.coder.input_space.shape, each.preprocessing, each.others)
            for each in (self.interface, policy.interface)
        )
        return self.has_menu and ours == theirs and not self.interface.normalizes

    def _following(self) -> OnPolicy | OffPolicy | InPython:
        if not self._in_kernel:
            return InPython(self.behavior is not None)
        if self.behavior is None:
            return OnPolicy(
                self._compiled("policy"), self.policy is None or type(self.policy) is str
            )
        return OffPolicy(*map(self._compiled, _ROLES))

    def _compiled(self, role: str) -> Policy:
        if self._is_ours(policy := getattr(self, role)):
            return policy.as_policy(self.coder, greedy=role == "policy")
        return Tabled(self._rows(policy))

    def _rows(self, policy: Any) -> np.ndarray:
        """A policy that is data, as weights: a row for each state, or one for all."""
        if policy is None or isinstance(policy, str):
            return np.ones((1, self.n_actions))
        if self.has_menu and self.interface.is_table:
            is_one_row = policy.shape == (self.n_actions,) and (policy != policy.round()).any()
            if not is_one_row and policy.shape[:1] == (self.coder.n_features,):
                return policy_table(policy, self.coder.n_features, self.action_space)
        if not (self.has_menu and policy.shape == (self.n_actions,)):
            raise ValueError(
                f"A policy of shape {policy.shape} does not fit. Give one probability for each "
                "Discrete action, a function, or for a table each state's action or probabilities."
            )
        return policy_table(policy[None], 1, self.action_space)

    def _probabilities(self, role: str, observation: Any, masks: Any) -> np.ndarray:
        if not self.has_menu:
            raise ValueError(f"Only Discrete actions have probabilities, not {self.action_space}.")
        policy, layout = getattr(self, role), self.interface.reader.layout
        if self._is_ours(policy) or not _is_code(policy):
            return probabilities(self, self._compiled(role), observation, masks)
        points, batched = layout.points(observation)
        members = layout.members(observation) if batched else [observation]
        pairs = zip(members, self.legal_rows(masks, points), strict=True)
        rows = np.array([self._as_row(self._ask(role, *pair), pair[1]) for pair in pairs])
        return rows if batched else rows[0]

    def _as_row(self, answer: Any, mask: np.ndarray) -> np.ndarray:
        """What a function gave, as probabilities of the legal actions."""
        if np.size(answer) == 1:
            row = 1.0 * (np.arange(self.n_actions) == super().encode_action(np.ravel(answer)[0]))
        else:
            row = policy_table([answer], 1, self.action_space)[0]
        row = row * mask if mask.size else row
        if not row.any():
            raise ValueError(ILLEGAL)
        return row / row.sum()

    def _translate(self, number: int, observation: Any, mask: np.ndarray, member: int) -> Any:
        if self.behavior is None:
            action = self._act(observation, mask, self._stream)
        else:
            masks = mask if mask.size else np.ones(self.n_actions, np.int8)
            wanted, chances = (self._probabilities(role, observation, masks) for role in _ROLES)
            if wanted[chances == 0].any():
                raise ValueError(UNCOVERED)
            self.ratios[member] = wanted / np.where(chances, chances, 1)
            action = self._draw(chances, self._stream)[0]
        if self.has_menu:
            self._members.episodes["action"][member] = action - self.first_action
        return action

    def _act(self, observation: Any, mask: np.ndarray, stream: np.ndarray) -> Any:
        """An action of a `policy` that is code, or uniform over actions that are not Discrete."""
        if _is_code(self.policy):
            action = self._ask("policy", observation, mask)
        else:
            stream += GOLDEN_STEP
            self._sampled_space.seed(int(stream[0]))
            if mask.size:
                return self.mask_format.sample(mask, self._sampled_space.np_random)
            return self._sampled_space.sample()
        if self.has_menu and isinstance(action, int | np.integer):
            is_legal = not mask.size or mask[self.encode_action(action)]
        elif self.has_menu:
            return self._draw(self._as_row(action, mask), stream)[0]
        else:
            is_legal = not mask.size or self.mask_format.allows(mask, action)[0]
        if not is_legal:
            raise ValueError(ILLEGAL)
        return action

    def _ask(self, role: str, observation: Any, mask: np.ndarray) -> Any:
        """The action or the probabilities that a policy which is code gives."""
        policy, given = getattr(self, role), mask if mask.size else None
        if not hasattr(policy, "predict"):
            return policy(observation)
        is_random = isinstance(policy, PredictionAgent) or role == "behavior"
        if is_random and isinstance(policy, ControlAgent | PredictionAgent) and policy.has_menu:
            return policy.action_probabilities(observation, given)
        if role not in self._bound:
            self._bound[role] = playing.Policy(policy, self.env)
        return self._bound[role].act(observation, given)

    def _draw(self, probabilities: np.ndarray, stream: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):  # a softmax of their logarithms draws by them
            return _SOFTMAX.choose(np.log(probabilities), 0, stream) + self.first_action

    @functools.cached_property
    def _sampled_space(self) -> spaces.Space:
        return copy.deepcopy(self.action_space)


def _missing(role: str, observation: Any) -> Any:
    raise ValueError(
        f"A {role} that is a function or an agent is not saved. Give it again: "
        f"gf.load(path, env, {role}=...)."
    )
