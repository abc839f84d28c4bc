"""Planning updates a second, against Dyna-Q in plain Python and NumPy, and the model's memory.

Run it with: python benchmarks/planning.py
"""

import tracemalloc

import gymnasium as gym
import numpy as np
from harness import seconds, show

from gym_features.agents import DynaQ, EpsilonGreedy, PrioritizedSweeping

ALPHA, GAMMA, EPSILON, PLANNING_STEPS = 0.1, 0.95, 0.1, 50


def plain_dyna_q(env, steps):
    """Dyna-Q as one would write it from the book."""
    rng = np.random.default_rng(0)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    model, seen = {}, []

    def update(state, action, reward, next_state, terminated):
        target = reward if terminated else reward + GAMMA * q[next_state].max()
        q[state, action] += ALPHA * (target - q[state, action])

    state, _ = env.reset(seed=0)
    for _ in range(steps):
        greedy = np.flatnonzero(q[state] == q[state].max())
        action = rng.integers(q.shape[1]) if rng.random() < EPSILON else rng.choice(greedy)
        next_state, reward, terminated, _, _ = env.step(action)
        update(state, action, reward, next_state, terminated)
        if (state, action) not in model:
            seen.append((state, action))
        model[state, action] = reward, next_state, terminated
        for _ in range(PLANNING_STEPS):
            pair = seen[rng.integers(len(seen))]
            update(*pair, *model[pair])
        state = env.reset()[0] if terminated else next_state


def maze(**arguments):
    return gym.make("gym_features/DynaMaze-v0", **arguments)


def warmed_up(kind, env, **settings):
    """An agent that has wandered long enough for its model to hold the whole maze."""
    agent = kind(env, ALPHA, GAMMA, planning_steps=1, seed=0, **settings)
    agent.exploration = EpsilonGreedy(1)
    agent.learn(1_000_000)
    agent.exploration, agent.planning_steps = EpsilonGreedy(EPSILON), PLANNING_STEPS
    return agent


def rate(agent, steps, **options):
    """Updates a second. Dyna-Q makes a direct one at each step as well."""
    before = agent.planning_updates
    taken = seconds(lambda: agent.learn(steps, **options), repeats=3)
    direct = steps if isinstance(agent, DynaQ) else 0
    return (direct + (agent.planning_updates - before) / 4) / taken


def peak_bytes(scale, steps):
    env = maze(scale=scale)
    tracemalloc.start()
    agent = DynaQ(env, planning_steps=1, exploration=EpsilonGreedy(1), seed=0).learn(steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return env.observation_space.n, sum(map(len, agent.P.values())), peak


def main():
    plain = 1000 * (1 + PLANNING_STEPS) / seconds(lambda: plain_dyna_q(maze(), 1000))
    cases = {
        "DynaQ": (DynaQ, {}, {}),
        "DynaQ, maze 100 times larger": (DynaQ, {"scale": 10}, {}),
        "DynaQ, bonus": (DynaQ, {}, {"bonus": 1e-4}),
        "DynaQ, slip 0.2": (DynaQ, {"slip": 0.2}, {}),
        "PrioritizedSweeping, slip 0.2": (PrioritizedSweeping, {"slip": 0.2}, {}),
    }
    rates = {"Plain Python and NumPy": plain}
    for name, (kind, arguments, settings) in cases.items():
        steps = 500_000 if kind is DynaQ else 20_000
        rates[name] = rate(warmed_up(kind, maze(**arguments), **settings), steps)
    rates["DynaQ, Gym path"] = rate(warmed_up(DynaQ, maze()), 50_000, compiled=False)
    rows = [(name, f"{each / 1e6:.3g}", f"{each / plain:,.0f}x") for name, each in rates.items()]
    show("50 planning steps in the Dyna maze", ("", "Million updates a second", "Ratio"), rows)

    sizes = [peak_bytes(scale, 1_000_000) for scale in (1, 10, 100)]
    rows = [(f"{states:,}", f"{pairs:,}", f"{peak / 1e6:.2f}") for states, pairs, peak in sizes]
    show("DynaQ's memory after a million random steps", ("States", "Pairs seen", "Peak MB"), rows)


if __name__ == "__main__":
    main()
