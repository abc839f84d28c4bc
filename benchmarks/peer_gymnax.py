"""Tile-coded SARSA(0) as a JAX scan over gymnax's MountainCar, on one core.

Prints the least CPU seconds for a step, and the number of seeds run at once to reach it.
"""

import os
import time

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import gymnax  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402

env, parameters = gymnax.make("MountainCar-v0")
LOW, HIGH = jnp.array([-1.2, -0.07]), jnp.array([0.6, 0.07])
OFFSETS = jnp.outer(jnp.arange(8), jnp.array([1, 3])) % 8 / 8


def choose(weights, observation, key):
    cells = (8 * (observation - LOW) / (HIGH - LOW) + OFFSETS).astype(jnp.int32)
    active = 81 * jnp.arange(8) + 9 * cells[:, 0] + cells[:, 1]
    values, chance = weights[active].sum(axis=0), jax.random.uniform(key)
    action = jnp.where(chance < 0.05, (chance * 60).astype(jnp.int32), values.argmax())
    return active, action, values[action]


def step(carried, key):
    weights, state, active, action, value = carried
    env_key, agent_key = jax.random.split(key)
    observation, state, reward, ended, *_ = env.step(env_key, state, action, parameters)
    next_active, next_action, next_value = choose(weights, observation, agent_key)
    error = reward + jnp.where(ended, 0, next_value) - value
    weights = weights.at[active, action].add(0.3 / 8 * error)
    return (weights, state, next_active, next_action, next_value), None


def run(key, steps):
    observation, state = env.reset(key, parameters)
    weights = jnp.zeros((648, 3))
    start = (weights, state, *choose(weights, observation, key))
    return jax.lax.scan(step, start, jax.random.split(key, steps))[0][0]


def step_time(seeds):
    steps = max(200_000 // seeds, 500)
    work = jax.jit(jax.vmap(lambda key: run(key, steps)))
    keys, times = jax.random.split(jax.random.key(0), seeds), []
    for _ in range(3):
        began = time.process_time()
        work(keys).block_until_ready()
        times.append(time.process_time() - began)
    return min(times) / (seeds * steps)


print(*min((step_time(seeds), seeds) for seeds in (1, 16, 64, 256, 1024)))
