"""Predicting the values of a random walk (Sutton and Barto, chapters 7, 9 and 12)."""

from typing import Any

import numpy as np

from gym_features.agents import LinearTD, NStepTD
from gym_features.coders import FourierCoder, PolynomialCoder
from gym_features.experiments.reproductions.reproduction import (
    Curves,
    Reproduction,
    Settings,
    each,
    learning_curves,
    over_seeds,
    sweep,
    task,
)
from gym_features.wrappers.coding import StateAggregation

WALK, STATES = "RandomWalk-v0", np.arange(1000)
WEIGHTED_ERROR = {"envs": [WALK], "measure": "error", "weighting": "visits"}
ERROR_AXES: dict[str, Any] = {
    "xlabel": "Episodes",
    "ylabel": "RMS error, by the on-policy distribution",
}
TD = {"agent": LinearTD, "gamma": 1.0, "trace_decay": 0.0}
MONTE_CARLO = TD | {"trace_decay": 1.0, "trace": "accumulating"}
TILINGS = {"coder": "tiles", "tilings": 50, "tiles": 5}
ORDERS = (5, 10, 20)


def walk_aggregation(seeds: range) -> Reproduction:
    """Figures 9.1 and 9.2 (left): Monte Carlo and TD(0) settle on different staircases."""
    walk, result = task(WALK).unwrapped, Reproduction(1, 2, sharey=True)
    methods = {"Monte Carlo": (2e-5, 1.0), "TD(0)": (2e-4, 0.0)}
    learnt = each(_values_of_groups, methods, seeds)
    for name, figure, reference in zip(methods, ("9.1", "9.2"), (0.0554, 0.114), strict=True):
        lines = {"true value": [walk.true_values], "learnt, in 10 groups": learnt[name]}
        title = f"{name} (figure {figure})"
        result.plot(Curves(STATES + 1, lines), xlabel="State", ylabel="Value", title=title)
        squares = (learnt[name] - walk.true_values) ** 2 @ walk.on_policy_distribution
        result.add(f"{name}: RMS error", np.sqrt(squares), reference)
    shares = result.panels[0, 0].twinx()
    shares.fill_between(STATES + 1, walk.on_policy_distribution, color="grey", alpha=0.3)
    shares.set(ylabel="On-policy distribution", ylim=(0, None))
    return result


def _values_of_groups(method: tuple[float, float], seed: int) -> np.ndarray:
    env, (step, decay) = StateAggregation(task(WALK), bins=10), method
    agent = LinearTD(env, step, 1.0, trace_decay=decay, trace="accumulating", seed=seed)
    return agent.learn(episodes=100_000).value(env.coder.encode(STATES))


def walk_tilings(seeds: range) -> Reproduction:
    """Figure 9.10: 50 shifted tilings against one, all with tiles 200 states wide."""
    agent = MONTE_CARLO | {"learning_rate": 1e-4}
    agents = {"one tiling": agent | _groups(5), "50 tilings": agent | TILINGS}
    return Reproduction().plot(
        _errors(agents, 5000, seeds),
        read={"RMS error after 5,000 episodes": 5000},
        references={"one tiling": [0.115], "50 tilings": [0.072]},
        title="Monte Carlo (figure 9.10)",
        **ERROR_AXES,
    )


def walk_groups(seeds: range) -> Reproduction:
    """50 groups of 20 against 50 tilings of width 200: tiles learn sooner, and are noisier."""
    result = Reproduction(1, 2)
    for step, episodes, groups, tilings in ((0.1, 100, 0.267, 0.099), (0.01, 5000, 0.028, 0.034)):
        agent = TD | {"learning_rate": step}
        agents = {"50 groups": agent | _groups(50), "50 tilings": agent | TILINGS}
        result.plot(
            _errors(agents, episodes, seeds),
            read={f"RMS error, step {step}, {episodes:,} episodes": episodes},
            references={"50 groups": [groups], "50 tilings": [tilings]},
            title=f"TD(0), step {step}",
            **ERROR_AXES,
        )
    return result


def walk_bases(seeds: range) -> Reproduction:
    """Figure 9.5: Monte Carlo with cosines and with polynomials, each of three orders."""
    agents = {}
    for name, kind, step in (
        ("polynomial", PolynomialCoder, 1e-4),
        ("Fourier", FourierCoder, 5e-5),
    ):
        for order in ORDERS:
            # The book's step multiplies the gradient. Ours is first divided by this length.
            length = kind(space=task(WALK).observation_space, order=order).mean_squared_length
            settings = {"coder": kind.kind, "order": order, "learning_rate": step * length}
            agents[f"{name}, order {order}"] = MONTE_CARLO | settings
    return Reproduction().plot(
        _errors(agents, 5000, seeds),
        read={"RMS error after 5,000 episodes": 5000},
        title="Monte Carlo (figure 9.5)",
        **ERROR_AXES,
    )


SHORT_WALK = {"id": WALK, "arguments": {"size": 19, "jump": 1}}
FIRST_EPISODES = {"measure": "error", "training_episodes": 10, "checkpoints": 10}
STEP_SIZES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
N_STEPS = tuple(2**power for power in range(10))
LAMBDAS = (0.0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0)
EARLY_ERROR: Settings = {"ylabel": "RMS error in the first 10 episodes", "ylim": (0.15, 0.55)}


def n_step_walk(seeds: range) -> Reproduction:
    """Figure 7.2: n-step TD on the 19-state walk does best in between TD(0) and Monte Carlo."""
    curves = _n_step_errors(SHORT_WALK, {}, seeds)
    return Reproduction().sensitivity(curves, title="19 states (figure 7.2)", **EARLY_ERROR)


def n_step_groups(seeds: range) -> Reproduction:
    """Figure 9.2 (right): so it does on the 1000-state walk in 20 groups."""
    curves = _n_step_errors({"id": WALK}, _groups(20), seeds)
    return Reproduction().sensitivity(curves, title="20 groups (figure 9.2)", **EARLY_ERROR)


def _n_step_errors(walk: Settings, coding: Settings, seeds: range) -> Curves:
    agents = {f"n = {n}": {"agent": NStepTD, "gamma": 1.0, "n_steps": n} | coding for n in N_STEPS}
    return sweep(FIRST_EPISODES | {"envs": {"walk": walk}}, agents, STEP_SIZES, seeds)


def lambda_return(seeds: range) -> Reproduction:
    """Figure 12.8: true online TD(lambda), which is the online algorithm, against the offline."""
    agents = {f"lambda {x:g}": TD | {"trace_decay": x, "trace": "true_online"} for x in LAMBDAS}
    online = sweep(FIRST_EPISODES | {"envs": {"walk": SHORT_WALK}}, agents, STEP_SIZES, seeds)
    offline = dict(zip(agents, over_seeds(_offline_errors, seeds).swapaxes(0, 1), strict=True))
    result = Reproduction(1, 2, sharey=True)
    result.sensitivity(online, title="Online lambda-return", **EARLY_ERROR)
    return result.sensitivity(Curves(STEP_SIZES, offline), title="Offline lambda-return")


def _offline_errors(seed: int) -> np.ndarray:
    """By lambda and step size: after each episode, states move to their lambda-returns."""
    env, rng = task(WALK, size=19, jump=1).unwrapped, np.random.default_rng(seed)
    decays, steps = np.meshgrid(LAMBDAS, STEP_SIZES, indexing="ij")
    values, errors = np.zeros((19, *steps.shape)), []
    for _ in range(10):
        (state, _), path, ended = env.reset(), [], False
        while not ended:
            path.append(state)
            state, reward, ended, _, _ = env.step(rng.integers(2))
        targets = [reward]
        for state in path[:0:-1]:
            targets.append((1 - decays) * values[state] + decays * targets[-1])
        for state, target in zip(path, reversed(targets), strict=True):
            values[state] += steps * (target - values[state])
        errors.append(np.sqrt(np.mean((values - env.true_values[:, None, None]) ** 2, axis=0)))
    return np.mean(errors, axis=0)


def _groups(count: int) -> Settings:
    return {"coder": "aggregation", "bins": count}


def _errors(agents: Settings, episodes: int, seeds: range) -> Curves:
    budget = {"training_episodes": episodes, "checkpoints": 50}
    return learning_curves(WEIGHTED_ERROR | budget, agents, seeds)
