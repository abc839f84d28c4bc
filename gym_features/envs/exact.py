"""Exact values and optimal policies, for any environment with a transition table `P`."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.checks import float_array, number
from gym_features.envs.compiled.table import TransitionTable, table_from_p

_MAX_IMPROVEMENTS = 10_000
# Under these, `P` no longer says what an action earns. Coding the observations changes no value.
_ALTERING = (gym.ActionWrapper, gym.RewardWrapper, gym.wrappers.NormalizeReward)


def policy_values(env: gym.Env, policy: Any = None, gamma: float = 1.0) -> np.ndarray:
    """Each state's value under a policy, with no time limit.

    Args:
        policy: Each state's action, or its row of action probabilities. Left out, it is uniform.

    Returns:
        The values. At gamma 1, a state from which rewards may go on for ever has an infinite one.
    """
    model = _Model(env, gamma)
    if policy is None:
        return model.values(np.full(model.rewards.shape, 1 / model.actions))
    return model.values(policy_table(policy, model.states, env.unwrapped.action_space))


def optimal_values(env: gym.Env, gamma: float = 1.0, *, actions: bool = False) -> np.ndarray:
    """The best value of each state or, with `actions=True`, of each state and action."""
    model = _Model(env, gamma)
    _, values = model.solve()
    return model.action_values(values) if actions else values


def optimal_policy(env: gym.Env, gamma: float = 1.0) -> np.ndarray:
    """A best action for each state. Among equals, it does not choose ones that circle for ever."""
    model = _Model(env, gamma)
    return model.solve()[0] + model.first_action


def policy_table(policy: Any, states: int, action_space: Any) -> np.ndarray:
    """A policy given as actions or as probabilities, as checked (states, actions) probabilities."""
    table = float_array("policy", policy)
    if table.shape == (states,):
        table = 1.0 * (table[:, None] == action_space.start + np.arange(action_space.n))
    if table.shape != (states, action_space.n):
        raise ValueError(
            f"policy must have shape ({states},) for actions or ({states}, {action_space.n}) for "
            f"probabilities, not {table.shape}."
        )
    if (faulty := (table < 0).any(axis=1) | (abs(table.sum(axis=1) - 1) > 1e-6)).any():
        raise ValueError(
            f"policy[{faulty.argmax()}] must be an action in {action_space}, or probabilities "
            "that add up to 1."
        )
    return table


def _transition_table(env: gym.Env) -> TransitionTable:
    """The checked table of an environment's `P`."""
    if not hasattr(env, "unwrapped"):
        raise TypeError(f"Give an environment, such as gym.make(id), not {env!r}.")
    layer = env
    while isinstance(layer, gym.Wrapper):
        if isinstance(layer, _ALTERING):
            raise ValueError(
                f"{type(layer).__name__} changes actions or rewards, which the table P does not "
                "show. For the values without it, give env.unwrapped."
            )
        layer = layer.env
    base: Any = env.unwrapped
    if not hasattr(base, "P") or getattr(base, "fickle_passenger", False):
        raise ValueError(
            f"{base} has no table P that describes it, so it cannot be solved exactly."
        )
    states = int(base.observation_space.n)
    initial = getattr(base, "initial_state_distrib", np.full(states, 1 / states))
    return table_from_p(base.P, states, int(base.action_space.n), initial)


class _Model:
    """Expected rewards, and the sparse chances to go on from each pair to each state."""

    def __init__(self, env: gym.Env, gamma: float) -> None:
        from scipy import sparse

        table = _transition_table(env)
        self.gamma = number("gamma", gamma, 0, 1)
        self.states, self.actions = len(table.initial_cumulative), table.actions
        self.first_action = int(getattr(env.unwrapped.action_space, "start", 0))
        pairs = self.states * self.actions
        pair = np.repeat(np.arange(pairs), np.diff(table.starts))
        outcomes = table.outcomes
        chance, ends = outcomes["probability"], outcomes["terminated"]
        self.rewards = np.bincount(pair, chance * outcomes["reward"]).reshape(self.states, -1)
        self.ending = np.bincount(pair, chance * ends).reshape(self.states, -1)
        entries = (chance * ~ends, (pair, outcomes["next_state"]))
        self.onward = sparse.csr_array(entries, shape=(pairs, self.states))
        self.onward.eliminate_zeros()

    def action_values(self, values: np.ndarray) -> np.ndarray:
        future = (self.onward @ values).reshape(self.rewards.shape) if self.gamma else 0.0
        return self.rewards + self.gamma * future

    def values(self, policy: np.ndarray) -> np.ndarray:
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        rows = np.repeat(np.arange(self.states), self.actions)
        mixing = sparse.csr_array((policy.ravel(), (rows, np.arange(policy.size))))
        onward = mixing @ self.onward
        onward.eliminate_zeros()
        rewards = (policy * self.rewards).sum(axis=1)
        values, solvable = np.zeros(self.states), np.ones(self.states, bool)
        if self.gamma == 1:
            values, solvable = _endless_values(onward, rewards, (policy * self.ending).sum(axis=1))
        if solvable.any():
            system = sparse.eye_array(solvable.sum()) - self.gamma * onward[solvable][:, solvable]
            values[solvable] = spsolve(system.tocsc(), rewards[solvable])
        return values

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """Policy iteration from the uniform policy, which ends wherever ending is possible."""
        idle = self._idle()
        policy = np.full(self.rewards.shape, 1 / self.actions)
        for _ in range(_MAX_IMPROVEMENTS):
            values = self.values(policy)
            options = np.nan_to_num(self.action_values(values), nan=-np.inf, neginf=-np.inf)
            options[idle] = np.maximum(options[idle], 0)
            best = options.max(axis=1, keepdims=True)
            # Keeping every tied action in the mix keeps the policy from closing a loop.
            tied = np.isclose(options, best, rtol=1e-11, atol=0) | (options == best)
            if not (policy * ~tied).any():
                break
            improved = (policy * ~tied).any(axis=1)
            policy[improved] = (tied / tied.sum(axis=1, keepdims=True))[improved]
        return self._soonest(tied), values

    def _idle(self) -> np.ndarray:
        """The actions after which one can go on for nothing, and so are worth at least 0.

        Without discounting, policy iteration would not notice that circling can beat a loss.
        """
        idle = (self.rewards == 0) & (self.gamma == 1)
        while (leaving := idle & (self.onward @ ~idle.any(axis=1) > 0).reshape(idle.shape)).any():
            idle &= ~leaving
        return idle

    def _soonest(self, allowed: np.ndarray) -> np.ndarray:
        """Of each state's allowed actions, one that can end the episode in the fewest steps."""
        choice = allowed.argmax(axis=1)
        settled = np.zeros(self.states, bool)
        reaching = self.ending
        while (found := (reaching * allowed).any(axis=1) & ~settled).any():
            choice[found] = (reaching * allowed).argmax(axis=1)[found]
            settled |= found
            reaching = (self.onward @ settled).reshape(self.rewards.shape)
        return choice


def _endless_values(onward: Any, rewards: np.ndarray, ending: np.ndarray) -> tuple[np.ndarray, ...]:
    """Undiscounted values where the episode may never end, and which states are left to solve."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    _, component = connected_components(onward, connection="strong")
    source, target = onward.nonzero()
    leaky = np.union1d(
        component[source[component[source] != component[target]]], component[ending > 0]
    )
    trapped = ~np.isin(component, leaky)
    values = np.zeros(len(rewards))
    for sign in (1, -1):
        if (paying := np.flatnonzero(trapped & (sign * rewards > 0))).size:
            exposed = np.isfinite(dijkstra(onward.T, indices=paying, min_only=True))
            values[exposed] = np.where(values[exposed] == 0, sign * np.inf, np.nan)
    return values, ~trapped & (values == 0)
