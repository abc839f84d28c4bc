"""Control with tables: exploration on the lake, and Sutton and Barto's small tasks."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents import DifferentialSarsa, DoubleQLearning, QLearning, Sarsa
from gym_features.agents.exploration import Boltzmann, EpsilonGreedy, RandomNoise
from gym_features.envs.access_control import PAYMENTS
from gym_features.envs.exact import optimal_values, policy_values
from gym_features.experiments.reproductions.reproduction import (
    Curves,
    Reproduction,
    each,
    over_seeds,
    task,
)

LAKE_STEPS = 50_000
CHECKPOINTS = np.geomspace(100, LAKE_STEPS, 13).round().astype(int)
EXPLORATIONS = {
    "greedy": EpsilonGreedy(0),
    "epsilon-greedy": EpsilonGreedy(0.5),
    "decaying epsilon": EpsilonGreedy(1, end=0, steps=LAKE_STEPS),
    "decaying noise": RandomNoise(1, end=0, steps=LAKE_STEPS),
    "Boltzmann": Boltzmann(0.5),
}


def frozen_lake(seeds: range) -> Reproduction:
    """Q-learning with step size 1 on ice that does not slip, under five ways to explore."""
    result = Reproduction(2, 2, sharey="col", subplot_kw={"xscale": "log", "xlabel": "Steps"})
    for gamma in (1.0, 0.9):
        learnt = each(
            functools.partial(_learn_lake, "4x4", gamma, CHECKPOINTS), EXPLORATIONS, seeds
        )
        exact = optimal_values(_lake("4x4"), gamma, actions=True)
        found = {name: _takes_shortest_path("4x4", 6, values) for name, values in learnt.items()}
        errors = {name: abs(values - exact).max((-2, -1)) for name, values in learnt.items()}
        # Exact values rank paths by length only if they are discounted.
        for measure, lines, limit in (
            ("runs sure of the shortest path, %", found, 100 * (gamma < 1)),
            ("largest error of a value", errors, 0),
        ):
            result.plot(
                Curves(CHECKPOINTS, lines),
                read={f"gamma {gamma:g}, {measure}": LAKE_STEPS},
                references={name: [limit] for name in EXPLORATIONS if name != "greedy"},
                title=f"Gamma {gamma:g}: {measure}",
            )
    large = np.array([_learn_lake("8x8", 1, [400_000], EpsilonGreedy(0), s)[0] for s in seeds])
    result.add("greedy: 8 x 8 lake, shortest path, %", _takes_shortest_path("8x8", 14, large))
    return result


def _lake(size: str) -> Any:
    return task(
        "FrozenLake-v1", map_name=size, is_slippery=False, max_episode_steps=25 * int(size[0])
    )


def _learn_lake(size: str, gamma: float, times: Any, exploration: Any, seed: int) -> list[Any]:
    agent = QLearning(_lake(size), 1.0, gamma, exploration=exploration, seed=seed)
    return [agent.learn(steps).weights.copy() for steps in np.diff(times, prepend=0)]


def _takes_shortest_path(size: str, length: int, values: np.ndarray) -> np.ndarray:
    """100 where the greedy policy reaches the goal in `length` steps, however ties are broken."""
    table = _lake(size).unwrapped.P
    _, targets, rewards, ends = np.array([[*row.values()] for row in table.values()])[:, :, 0].T
    greedy = values == values.max(axis=-1, keepdims=True)
    sure = np.zeros(values.shape[:-1], bool)
    for _ in range(length):
        succeeds = np.where(ends.T, rewards.T > 0, sure[..., targets.T.astype(int)])
        sure = (succeeds | ~greedy).all(axis=-1)
    return 100.0 * sure[..., 0]


CLIFF = "CliffWalking-v1" if "CliffWalking-v1" in gym.registry else "CliffWalking-v0"
CLIFF_START = 36


def cliff(seeds: range) -> Reproduction:
    """Example 6.6: Q-learning learns the path along the edge, and falls off it while exploring."""
    learnt = each(_learn_cliff, {"SARSA": Sarsa, "Q-learning": QLearning}, seeds)
    # Optimal actions tie above the edge, and how soon a policy goes back down to it matters.
    best = optimal_values(task(CLIFF), actions=True)
    least, most = sorted(
        policy_values(task(CLIFF), 0.9 * np.eye(4)[policy] + 0.1 / 4)[CLIFF_START]
        for policy in (best.argmax(axis=1), 3 - best[:, ::-1].argmax(axis=1))
    )
    result = Reproduction(1, 2).plot(
        Curves(np.arange(5, 500, 10), {name: runs[:, :50] for name, runs in learnt.items()}),
        read={"return in the last 100 episodes": (400, 500)},
        references={"SARSA": [f"over {most:.1f}"], "Q-learning": [f"{least:.1f} to {most:.1f}"]},
        xlabel="Episode",
        ylabel="Return while learning, mean of ten",
        ylim=(-100, 0),
    )
    grid = result.next_panel(title="The median greedy path", xticks=[], yticks=[], aspect="equal")
    for name, reference, shift in (("SARSA", "15 or 17", -0.05), ("Q-learning", 13, 0.05)):
        path = sorted(map(_cliff_path, learnt[name][:, 50:]), key=len)[(len(seeds) - 1) // 2]
        result.add(f"{name}: median greedy path, steps", len(path) - 1, reference)
        row, column = np.divmod(path, 12)
        grid.plot(column + shift, row, marker=".")
    grid.fill_between([0.5, 10.5], 2.5, 3.5, color="lightgrey")
    grid.text(5.5, 3, "The cliff", ha="center", va="center")
    grid.set(xlim=(-0.5, 11.5), ylim=(3.5, -0.5))
    return result


def _learn_cliff(kind: Any, seed: int) -> np.ndarray:
    """The mean return of each ten episodes, followed by the greedy action in each state."""
    agent = kind(task(CLIFF), 0.5, 1.0, trace_decay=0, exploration=EpsilonGreedy(0.1), seed=seed)
    by_tens = agent.learn(episodes=500).episode_returns.reshape(-1, 10).mean(axis=1)
    return np.append(by_tens, agent.weights.argmax(axis=1))


def _cliff_path(policy: np.ndarray) -> list[int]:
    """The states that `policy` passes, cut off if it goes round in a circle."""
    path, ended = [CLIFF_START], False
    while not ended and len(path) <= len(policy):
        ((_, state, _, ended),) = task(CLIFF).unwrapped.P[path[-1]][int(policy[path[-1]])]
        path.append(int(state))
    return path


def maximization_bias(seeds: range) -> Reproduction:
    """Figure 6.5: Q-learning takes the best of B's noisy values for the truth, and goes left."""

    def went_left(kind: Any, seed: int) -> np.ndarray:
        env, exploration = task("MaximizationBias-v0"), EpsilonGreedy(0.1)
        agent = kind(env, 0.1, 1.0, exploration=exploration, seed=seed)
        return 100.0 * (agent.learn(episodes=300).episode_lengths == 2)

    agents = {"Q-learning": QLearning, "Double Q-learning": DoubleQLearning}
    result = Reproduction()
    result.panels[0, 0].axhline(5, color="grey", linestyle=":", label="optimal, while exploring")
    return result.plot(
        Curves(np.arange(1, 301), each(went_left, agents, seeds)),
        read={f"% left, episodes {a}-{b}": (a, b) for a, b in ((1, 1), (21, 30), (291, 300))},
        references={name: [50] for name in agents},
        xlabel="Episode",
        ylabel="Left from A, % of runs",
        title="Maximization bias (figure 6.5)",
    )


def access_control(seeds: range) -> Reproduction:
    """Figure 10.5: what differential SARSA has learnt about the queue after 2 million steps."""
    learnt = over_seeds(_learn_queue, seeds)
    values = learnt[:, 1:].reshape(len(seeds), -1, len(PAYMENTS), 2)  # run, free, priority, action
    result, free = Reproduction(1, 2), "Free servers"
    result.add("Learnt average reward", learnt[:, 0], "2.647 around the best policy")
    axes = result.next_panel(xlabel=free, ylabel="Payment", title="Share of runs that accept")
    accepting = values[:, 1:].argmax(axis=-1).mean(axis=0).T
    result.figure.colorbar(axes.pcolormesh(range(1, 11), range(4), accepting, cmap="Blues"))
    axes.set_yticks(range(4), [f"{payment:g}" for payment in PAYMENTS])
    best = {f"payment {x:g}": values[:, :, at].max(axis=-1) for at, x in enumerate(PAYMENTS)}
    return result.plot(
        Curves(np.arange(11), best),
        read={f"value with {count} free": count for count in (0, 4)},
        xlabel=free,
        ylabel="Differential value of the best action",
        title="Access control (figure 10.5)",
    )


def _learn_queue(seed: int) -> np.ndarray:
    """The average reward, followed by the action values."""
    env, exploration = task("AccessControl-v0"), EpsilonGreedy(0.1)
    agent = DifferentialSarsa(
        env, 0.01, average_reward_rate=0.01, exploration=exploration, seed=seed
    )
    agent.learn(2_000_000)
    return np.append(agent.average_reward, agent.weights)
