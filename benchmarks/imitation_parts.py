"""Each part of imitation on its own: the tasks, each head and memory, and memory use.

Needs Gymnasium 1.1 or later, so not the extra `imitation`.
Usage: python benchmarks/imitation_parts.py
"""

import tracemalloc

import gymnasium as gym
import numpy as np
from harness import duration, per_call, seconds, show

from gym_features.agents import BehaviorCloning, DAgger, record_demonstrations

TASKS = ("CausalDriving", "LaneKeeping", "OccludedCrossing", "ObstacleDriving")
UPDATES, STEPS, MEMBERS = 100, 3000, 256


def task_row(task):
    env, batch = (
        gym.make(f"gym_features/{task}-v0"),
        gym.make_vec(f"gym_features/{task}-v0", MEMBERS),
    )
    env.reset(seed=0)
    batch.reset(seed=0)

    def step():
        if any(env.step(env.unwrapped.expert_action())[2:4]):
            env.reset()

    times = (
        per_call(step),
        seconds(lambda: record_demonstrations(env, steps=STEPS), 1) / STEPS,
        per_call(lambda: batch.step(batch.unwrapped.expert_action())) / MEMBERS,
        seconds(lambda: record_demonstrations(batch, steps=50 * STEPS), 1) / (50 * STEPS),
    )
    return task, *map(duration, times)


def network_row(env, shown, **settings):
    agent = BehaviorCloning(env, updates=UPDATES, validation_fraction=0, **settings)
    one, many = shown.observations[0], shown.observations[:MEMBERS]
    times = (
        seconds(lambda: agent.fit(shown), 1) / UPDATES,
        per_call(lambda: agent.predict(one, deterministic=True)),
        per_call(lambda: agent.predict(many, deterministic=True)) / MEMBERS,
    )
    return ", ".join(f"{name}={value}" for name, value in settings.items()), *map(duration, times)


def width_row(dimensions):
    env = gym.make("gym_features/LaneKeeping-v0")
    env.action_space = gym.spaces.Box(-1, 1, (dimensions,))
    rng = np.random.default_rng(0)
    rows, actions = rng.normal(size=(1024, 3)), rng.uniform(-1, 1, (1024, dimensions))
    agent = BehaviorCloning(env, head="autoregressive", updates=20)
    update = seconds(lambda: agent.fit(rows, actions), 1) / 20
    return dimensions, duration(update), duration(update / dimensions)


def memory_row(labels, history):
    env = gym.make_vec("gym_features/LaneKeeping-v0", MEMBERS)
    agent = DAgger(env, history=history, updates=5, mixing=1).learn(MEMBERS)
    tracemalloc.start()
    agent.learn(labels)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{labels:,}", history, f"{kept / labels:.0f}", f"{peak / labels:.0f}"


if __name__ == "__main__":
    headings = ("Task", "step + expert", "recorded", f"batch of {MEMBERS}", "batch, recorded")
    show("CPU time for each step", headings, map(task_row, TASKS))

    env = gym.make("gym_features/ObstacleDriving-v0")
    shown = record_demonstrations(env, steps=STEPS, seed=0)
    heads = ("gaussian", "categorical", "mixture", "autoregressive", "latent")
    networks = [{"head": head} for head in heads] + [{"history": 32}, {"lstm": 64}]
    headings = ("Network", "update, 256 rows", "predict one", f"predict, each of {MEMBERS}")
    show("CPU time", headings, (network_row(env, shown, **settings) for settings in networks))

    headings = ("Action dimensions", "update", "for each dimension")
    show("The autoregressive head", headings, map(width_row, (4, 16, 64)))

    cases = ((100_000, 1), (1_000_000, 1), (1_000_000, 32))
    headings = ("Labels", "history", "kept", "peak")
    show(
        "DAgger's bytes for each label, which is itself 16",
        headings,
        (memory_row(*c) for c in cases),
    )
