"""Exact values and optimal policies, for any environment with a transition table `P`.

All of them obey the environment's action masks as the agents do, unless `masks=False`.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gym_features.checks import flag, number
from gym_features.envs.compiled.table import policy_table
from gym_features.envs.model import Model, read_model, steps_from
from gym_features.wrappers.effects import effects_of
from gym_features.wrappers.stack import is_coding, wrappers_in

_MAX_IMPROVEMENTS = 10_000
_TIED = 1e-11  # relative
_CHEAP_ELIMINATION = 2e10  # operations


def policy_values(
    env: gym.Env, policy: Any = None, gamma: float = 1.0, *, masks: bool = True
) -> np.ndarray:
    """Each state's value under a policy, with no time limit.

    Args:
        policy: Left out, uniform. Otherwise each state's action or row of probabilities, one row
            for all states, a function of the observation, or an agent. It is restricted to the
            legal actions. If it has none in a state that it never reaches, it is uniform there.

    Returns:
        The values. At gamma 1, a state from which rewards may go on for ever has an infinite one.
    """
    model = read_model(env, flag("masks", masks))
    return _evaluate(model, _probabilities(policy, env, model), number("gamma", gamma, 0, 1))[0]


def on_policy_distribution(env: gym.Env, policy: Any = None, *, masks: bool = True) -> np.ndarray:
    """The share of its steps that a policy, as in `policy_values`, takes from each state."""
    model = read_model(env, flag("masks", masks))
    policy = _probabilities(policy, env, model)
    chain = model.chain(policy)
    counted = reached = np.isfinite(steps_from(model.starts > 0, chain))
    trapped = reached & _trapped(chain, (policy * model.ending).sum(axis=1))
    if trapped.any():  # in the long run only these count; a slight discount keeps the visits finite
        chain, counted = (1 - 1e-9) * chain, trapped
    visits = np.zeros(len(policy))
    visits[reached] = _sum_over_time(chain[reached][:, reached].T, model.starts[reached])[0]
    return visits * counted / visits[counted].sum()


def optimal_values(
    env: gym.Env, gamma: float = 1.0, *, actions: bool = False, masks: bool = True
) -> np.ndarray:
    """The best value of each state or, with `actions=True`, of each action: -inf if illegal."""
    model, gamma = read_model(env, flag("masks", masks)), number("gamma", gamma, 0, 1)
    _, values = _improve(model, gamma)
    return _action_values(model, values, gamma) if actions else values


def optimal_policy(env: gym.Env, gamma: float = 1.0, *, masks: bool = True) -> np.ndarray:
    """A best action for each state. Among equals, it does not choose ones that circle for ever."""
    model = read_model(env, flag("masks", masks))
    best, _ = _improve(model, number("gamma", gamma, 0, 1))
    ending = model.ending * best
    distance = steps_from(ending.any(axis=1), model.chain(1.0 * best).T)
    moves = model.onward.tocoo()
    nearer = distance[moves.col] < distance[moves.row // best.shape[1]]
    progress = ending + np.bincount(moves.row, moves.data * nearer, best.size).reshape(best.shape)
    space: Any = env.unwrapped.action_space
    return space.start + np.where(best, progress, -1).argmax(axis=1)


def state_observations(env: gym.Env) -> np.ndarray:
    """What `env` emits in each state of `P`: the state, unless it has `state_observations`."""
    base: Any = env.unwrapped
    space, observations = base.observation_space, getattr(base, "state_observations", None)
    if observations is None and isinstance(space, gym.spaces.Discrete):
        observations = space.start + np.arange(space.n)
    altering = [each for each in reversed(wrappers_in(env)) if "observations" in effects_of(each)]
    if observations is None or not all(map(is_coding, altering)):
        raise ValueError(f"Each state's observation in {env} is unknown: give policy as an array.")
    for coding in altering:
        observations = coding.coder.encode(observations)
    return observations


def _probabilities(policy: Any, env: Any, model: Model) -> np.ndarray:
    """Any form of policy, as each state's probabilities over its legal actions."""
    if policy is None or (isinstance(policy, str) and policy == "uniform"):
        policy = model.legal / model.legal.sum(axis=1, keepdims=True)
    elif hasattr(policy, "predict"):
        seen = state_observations(policy.wrap(env) if hasattr(policy, "wrap") else env)
        masks = {} if model.legal.all() else {"action_masks": model.legal}
        if hasattr(policy, "action_probabilities"):
            policy = policy.action_probabilities(seen, deterministic=True, **masks)
        else:
            policy = policy.predict(seen, deterministic=True, **masks)[0]
    elif callable(policy):
        policy = list(map(policy, state_observations(env)))
    table = policy_table(policy, len(model.legal), env.unwrapped.action_space) * model.legal
    stuck = ~table.any(axis=1)
    reached = np.isfinite(steps_from(model.starts > 0, model.chain(table)))
    if (met := stuck & reached).any():
        raise ValueError(
            f"In state {met.argmax()} the policy takes only actions that the mask forbids. "
            "Give it a legal one, or pass masks=False."
        )
    table[stuck] = model.legal[stuck]
    return table / table.sum(axis=1, keepdims=True)


def _action_values(model: Model, values: np.ndarray, gamma: float) -> np.ndarray:
    future = (model.onward @ values).reshape(model.legal.shape) if gamma else 0.0
    return np.where(model.legal, model.rewards + gamma * future, -np.inf)


def _evaluate(model: Model, policy: np.ndarray, gamma: float) -> tuple[np.ndarray, float]:
    """A policy's values, and how far the solver may have left them off."""
    chain, rewards = model.chain(policy), (policy * model.rewards).sum(axis=1)
    values, solvable = np.zeros(len(policy)), np.ones(len(policy), bool)
    if gamma == 1:
        trapped = _trapped(chain, (policy * model.ending).sum(axis=1))
        for sign in (1, -1):
            exposed = np.isfinite(steps_from(trapped & (sign * rewards > 0), chain.T))
            values[exposed] = np.where(values[exposed] == 0, sign * np.inf, np.nan)
        solvable = ~trapped & (values == 0)
    values[solvable], noise = _sum_over_time(
        gamma * chain[solvable][:, solvable], rewards[solvable]
    )
    return values, noise


def _sum_over_time(chain: Any, amounts: np.ndarray) -> tuple[np.ndarray, float]:
    """Solves x = amounts + chain x, and gives the error that iterating may have left.

    Elimination is quick where states have only near neighbours, and iteration where they mix fast.
    """
    if not len(amounts):
        return amounts, 0.0
    system = sparse.csr_array(sparse.eye_array(len(amounts)) - chain)
    place = np.argsort(csgraph.reverse_cuthill_mckee(system))
    rows, columns = system.nonzero()
    bandwidth = float(abs(place[rows] - place[columns]).max())
    if len(amounts) * bandwidth**2 > _CHEAP_ELIMINATION:
        solution = amounts
        for _ in range(20):
            solution, _ = linalg.gmres(system, amounts, solution, rtol=1e-15, restart=25, maxiter=1)
            if abs(system @ solution - amounts).max() <= 1e-14 * (size := abs(solution).max()):
                return solution, _TIED * size
    return linalg.spsolve(system.tocsc(), amounts), 0.0


def _trapped(chain: Any, ending: np.ndarray) -> np.ndarray:
    """The states that, once reached, come again and again for ever."""
    _, component = csgraph.connected_components(chain, connection="strong")
    source, target = chain.nonzero()
    leaving = source[component[source] != component[target]]
    return ~np.isin(component, component[np.union1d(leaving, np.flatnonzero(ending))])


def _improve(model: Model, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Which actions are best, and the best values.

    This is policy iteration from the uniform policy, which ends wherever ending is possible.
    """
    idle = _idle(model) if gamma == 1 else np.zeros_like(model.legal)
    policy = model.legal / model.legal.sum(axis=1, keepdims=True)
    for _ in range(_MAX_IMPROVEMENTS):
        values, noise = _evaluate(model, policy, gamma)
        options = _action_values(model, values, gamma)
        options[np.isnan(options)] = -np.inf
        options[idle] = np.maximum(options[idle], 0)
        highest = options.max(axis=1, keepdims=True)
        # Keeping every tied action in the mix keeps the policy from closing a loop.
        best = np.isclose(options, highest, _TIED, max(noise, 1e-300)) & model.legal
        if not (improved := (policy * ~best).any(axis=1)).any():
            break
        policy[improved] = (best / best.sum(axis=1, keepdims=True))[improved]
    return best, values


def _idle(model: Model) -> np.ndarray:
    """The actions after which one can go on for nothing, and so are worth at least 0.

    Without discounting, policy iteration would not notice that circling can beat a loss.
    """
    idle, arrivals = (model.rewards == 0) & model.legal, model.onward.tocsc()
    costly = np.flatnonzero(~idle.any(axis=1)).tolist() if idle.any() else []
    for state in costly:  # it grows on the way
        for pair in arrivals.indices[arrivals.indptr[state] : arrivals.indptr[state + 1]].tolist():
            if idle.flat[pair]:
                idle.flat[pair] = False
                if not idle[earlier := pair // idle.shape[1]].any():
                    costly.append(earlier)
    return idle
