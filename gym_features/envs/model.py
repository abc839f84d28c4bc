"""Reading a task from its table `P` and its masks, once sure that they describe it."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import TransitionTable, table_from_p
from gym_features.wrappers.boundary import reset_env, step_env
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.stack import first_altering

# Their tables are known to describe their steps. Any other is checked by playing.
_KNOWN_AUTHORS = ("gymnasium.", "gym_features.")
_CHECKED_STEPS, _LONGEST_EPISODE = 2000, 1000
# The search for masks ends after so many steps for each state found, without finding another.
_PATIENCE = 300
_STATE_MASKS = "To show its masks, give the environment a method action_mask(state), as Taxi has."


class Model(NamedTuple):
    """Arrays by state and action. An illegal action ends the episode for nothing."""

    rewards: np.ndarray  # expected
    ending: np.ndarray  # the chance that the episode ends
    onward: sparse.csr_array  # the chance to go on to each state, in a row for each pair
    legal: np.ndarray
    starts: np.ndarray  # the chance to start in each state

    def chain(self, policy: np.ndarray) -> sparse.csr_array:
        """The chance to go on from each state to each, under a policy's probabilities."""
        states, _ = pairs = policy.nonzero()
        entries = policy[pairs], (states, np.flatnonzero(policy))
        return sparse.csr_array(entries, shape=(len(policy), policy.size)) @ self.onward


def steps_from(sources: np.ndarray, graph: Any) -> np.ndarray:
    """The fewest steps to each state from one where `sources` is true, or infinity."""
    return dijkstra(graph, indices=np.flatnonzero(sources), min_only=True, unweighted=True)


def read_model(env: gym.Env, masks: bool) -> Model:
    """The model of the task that an agent would meet in `env`, or else a ValueError."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"Give one environment, such as gym.make(id), not {env!r}.")
    if wrapper := first_altering(env, "actions", "rewards", "dynamics"):
        raise ValueError(
            f"{wrapper} may change actions, rewards or what follows them, which the table P does "
            "not show. For the values without it, give env.unwrapped."
        )
    base: Any = env.unwrapped
    p = getattr(base, "P", None)
    if p is None or getattr(base, "fickle_passenger", False):
        raise ValueError(
            f"{base} has no table P that describes it, so it cannot be solved exactly."
        )
    if not isinstance(base.action_space, gym.spaces.Discrete):
        raise ValueError(f"Exact values need Discrete actions, not {base.action_space}.")
    states, actions = int(getattr(base.observation_space, "n", len(p))), int(base.action_space.n)
    found, played = _look_at(base, states, masks)
    legal = np.array([found.get(state, [True] * actions) for state in range(states)])
    starts = getattr(base, "initial_state_distrib", np.full(states, 1 / states))
    table = table_from_p(p, states, actions, starts, legal)
    outcomes, pair = table.outcomes, np.repeat(np.arange(legal.size), np.diff(table.starts))
    chance, ends = outcomes["probability"], outcomes["terminated"]
    onward = sparse.csr_array(
        (chance * ~ends, (pair, outcomes["next_state"])), (legal.size, states)
    )
    onward.eliminate_zeros()
    model = Model(
        np.bincount(pair, chance * outcomes["reward"]).reshape(legal.shape),
        np.bincount(pair, chance * ends).reshape(legal.shape),
        onward,
        legal | ~legal.any(axis=1, keepdims=True),
        np.asarray(starts, float),
    )
    _check_steps(base, table, model, played)
    if 0 < len(found) < states:
        known = np.isin(np.arange(states), list(found))
        if (unseen := np.isfinite(steps_from(known, model.chain(1.0 * legal))) & ~known).any():
            raise ValueError(f"Random play did not reach state {unseen.argmax()}. {_STATE_MASKS}")
    return model


class _Step(NamedTuple):
    state: int
    mask: list[bool] | None
    action: int
    next_state: int
    reward: float
    terminated: bool


def _look_at(base: Any, states: int, masks: bool) -> tuple[dict[int, list[bool]], list[_Step]]:
    """The masks by state, if there are any, and the steps to check `P` against."""
    reader, found = MaskReader(base), {}
    with contextlib.suppress(AttributeError, TypeError):  # there is none, or it takes no state
        found = {s: (reader.row(base.action_mask(s)) > 0).tolist() for s in range(states * masks)}
    must_search = masks and reader.method and not found
    steppers = (base, base.dynamics) if isinstance(base, CompiledEnv) else (base,)
    is_known = all(each.step.__module__.startswith(_KNOWN_AUTHORS) for each in steppers)
    can_play = isinstance(base.observation_space, gym.spaces.Discrete)
    if must_search and not can_play:
        raise ValueError(f"The observations of {base} are not the states of P. {_STATE_MASKS}")
    if not can_play or (is_known and not must_search):
        return found, []
    played, has_masks, latest = [], bool(found), 0
    for count, step in enumerate(_random_play(base, dict(found), masks)):
        has_masks |= step.mask is not None
        mask = step.mask or [True] * reader.width
        if step.state not in found:
            found[step.state], latest = mask, count
        if found[step.state] != mask:
            raise ValueError(f"The mask of state {step.state} varies, which P does not show.")
        if count < _CHECKED_STEPS:
            played.append(step)
        elif not has_masks or len(found) == states or count > latest + _PATIENCE * len(found):
            break
    return (found if has_masks else {}), played


def _random_play(base: Any, known: dict[int, list[bool]], masks: bool) -> Iterator[_Step]:
    """Legal steps without end, in a copy that shares `P` and what cannot be copied."""
    env = copy.copy(base)
    for name, value in vars(env).items():
        with contextlib.suppress(TypeError):  # such as a window or a file
            vars(env)[name] = copy.deepcopy(value, {id(base): env, id(base.P): base.P})
    env.render_mode, reader, rng = None, MaskReader(env), np.random.default_rng(0)
    first_state, first_action = env.observation_space.start, env.action_space.start
    for episode in itertools.count():
        observation, info = reset_env(env, seed=None if episode else 0)
        for _ in range(_LONGEST_EPISODE):
            state, given = int(observation - first_state), reader.read(info) if masks else None
            mask = known.get(state) if given is None else (given > 0).tolist()
            action = int(reader.sample(np.array(mask or [True] * reader.width), rng))
            observation, reward, terminated, truncated, info = step_env(env, action)
            following = int(observation - first_state)
            yield _Step(state, mask, action - first_action, following, reward, terminated)
            if terminated or truncated:
                break


def _check_steps(base: Any, table: TransitionTable, model: Model, played: list[_Step]) -> None:
    """Refuse steps that `P` rules out. A reward may be noisy around the one that it lists."""
    if not played:
        return
    chain = model.chain(1.0 * model.legal)
    is_final = (chain.sum(axis=1) == chain.diagonal()) & ~model.rewards.any(axis=1)
    surprises = {}
    for number, step in enumerate(played):
        pair = step.state * table.actions + step.action
        listed = table.outcomes[table.starts[pair] : table.starts[pair + 1]]
        arrives = listed["next_state"] == step.next_state
        # Some tables mark an end only by a state that pays nothing and is never left.
        agrees = (listed["terminated"] == step.terminated) | is_final[
            listed["next_state"]
        ] & arrives
        listed = listed[agrees & (arrives | step.terminated) & (listed["probability"] > 0)]
        if not len(listed):
            surprises = {number: 1.0}
            break
        if not np.isclose(listed["reward"], step.reward).any():
            expected = np.average(listed["reward"], 0, listed["probability"])
            surprises[number] = step.reward - float(expected)
    errors = np.array(list(surprises.values()))
    if surprises and abs(errors.mean()) > 5 * errors.std() / len(errors) ** 0.5:
        step = played[next(iter(surprises))]
        raise ValueError(
            f"P does not describe {base}: action {step.action} in state {step.state} gave state "
            f"{step.next_state}, reward {step.reward:g} and terminated={step.terminated}, which "
            f"P[{step.state}][{step.action}] does not list."
        )
