"""Every interface that users call, beside its floor: the least that the job could take.

    python benchmarks/interfaces.py [--scale 10] [SECTION ...]

--scale multiplies the batches, tables and step counts, to see how time and memory grow.
The floors are a copy of the output, the bare environment, or writing the same bytes.
"""

import argparse
import functools
import sys
import tempfile
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import children_seconds, duration, per_call, show

import gym_features as gf
from gym_features import agents

ON_FEATURES = (
    *("Sarsa", "ExpectedSarsa", "QLearning", "DoubleQLearning", "NStepSarsa", "DifferentialSarsa"),
    *("ActorCritic", "LinearTD", "NStepTD", "GradientTD", "EmphaticTD"),
)
ON_TABLES = "QLearning", "DynaQ", "PrioritizedSweeping", "CertaintyEquivalence"
DENSE_CODINGS = gf.CoarseCoding, gf.RadialBasis, gf.FourierBasis, gf.PolynomialBasis


class Still(gym.Env):
    """Does next to nothing, so that a wrapper's own cost shows."""

    def __init__(self, size):
        self.observation_space = gym.spaces.Box(0, 1, (size,), seed=0)
        self.action_space = gym.spaces.Discrete(3)
        self.point = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.point, {}

    def step(self, action):
        return self.point, 0.0, False, False, {}


def each(work, count=1):
    """The time of `work` for each of its `count` items, and its peak memory."""
    taken = per_call(work, budget=0.03) / count
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken, peak


def coders(scale):
    codings = [
        *(("TileCoding", size, {}) for size in (1, 2, 6, 20)),
        ("TileCoding", 2, {"tiles": 300 * scale}),
        ("CoarseCoding", 2, {}),
        ("CoarseCoding", 2, {"fields": 4000 * scale}),
        ("CoarseCoding", 6, {"fields": 4000 * scale}),
        ("CoarseCoding", 10, {"fields": 4000 * scale}),
        ("CoarseCoding", 20, {"shape": "rectangle", "fields": 4000 * scale}),
        ("StateAggregation", 2, {}),
        ("StateAggregation", 6, {"bins": 10}),
        *((each.__name__, size, {}) for each in DENSE_CODINGS[1:] for size in (2, 20)),
    ]
    for name, size, settings in codings:
        env = getattr(gf, name)(Still(size), **settings)
        coder, point = env.coder, env.unwrapped.point
        label = f"{name}, {size}-D, {coder.n_features:,} features"
        points = np.random.default_rng(0).random((1000 * scale, size), np.float32)
        codes, copy_one = coder.encode(points), np.array(coder.encode(point)).copy
        yield f"{label}: one", each(functools.partial(coder.encode, point)), each(copy_one)
        batch = each(functools.partial(coder.encode, points), len(points))
        yield f"{label}: batch", batch, each(codes.copy, len(points))
        yield f"{label}: wrapper", each(functools.partial(env.step, 0)), each(copy_one)
    bare = gym.make_vec("gym_features/Pond-v0", 256 * scale)
    for name in ("TileCoding", "CoarseCoding", "StateAggregation", "RadialBasis", "FourierBasis"):
        yield f"vector.{name}, pond", vector_step(getattr(gf.vector, name)(bare)), vector_step(bare)
    hand = gym.make("Blackjack-v1")
    yield "OneHot, Blackjack", steps(gf.OneHot(hand)), steps(hand)


def vector_step(envs):
    envs.reset(seed=0)
    return each(functools.partial(envs.step, envs.action_space.sample()), envs.num_envs)


def steps(env, count=500, agent=None):
    """Replays random actions, or an agent's: a good policy has more resets to pay for."""
    env.action_space.seed(0)
    actions, (observation, _) = [], env.reset(seed=0)
    for _ in range(count):
        action = agent.predict(observation)[0] if agent else env.action_space.sample()
        actions.append(action if np.ndim(action) else int(action))
        observation, _, *ended, _ = env.step(actions[-1])
        observation = env.reset()[0] if any(ended) else observation

    def work():
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return each(work, count)


def learning(scale):
    """Each agent with few weights and with many, on the compiled path."""
    car, taxi = gym.make("MountainCar-v0"), gym.make("Taxi-v4")
    tiles = [gf.TileCoding(car, tiles=count) for count in (8, 300 * scale)]
    mazes = [gym.make("gym_features/DynaMaze-v0", scale=size) for size in (1, 30 * scale)]
    cases = [
        *((name, env, 100_000) for name in ON_FEATURES for env in tiles),
        *(("LSTD", gf.TileCoding(car, tiles=count), 10_000) for count in (4, 16)),
        *(("Sarsa", coding(car), 50_000) for coding in DENSE_CODINGS),
        ("Sarsa", gf.TileCoding(car, hash_size=2**20 * scale), 100_000),
        *((name, env, 50_000) for name in ON_TABLES for env in (taxi, *mazes)),
        *(("ReplayQ", env, 300) for env in (car, tiles[0])),
    ]
    floor = functools.cache(steps)
    for name, env, count in cases:
        agent = getattr(agents, name)(env, seed=0).learn(2 * count)
        work = functools.partial(agent.learn, count * scale)
        label = f"{name}, {agent.coder.kind}, {agent.coder.n_features:,} features"
        yield label, each(work, count * scale), floor(env.unwrapped)


def stepping(scale):
    """Learning through `env.step`, where the rule's own time is that of `learning`."""
    car, taxi = gym.make("MountainCar-v0"), gym.make("Taxi-v4")
    for name, env in (
        *((name, gf.TileCoding(car)) for name in ("Sarsa", "LinearTD")),
        ("Sarsa", gf.FourierBasis(car)),
        *((name, taxi) for name in ("QLearning", "DynaQ")),
    ):
        agent = getattr(agents, name)(env, seed=0).learn(200_000)
        bare = steps(taxi, agent=agent) if env is taxi else steps(car)
        work = functools.partial(agent.learn, 5000 * scale, compiled=False)
        yield f"{name}, {agent.coder.kind}: Gym path", each(work, 5000 * scale), bare
    for members in (8, 256 * scale):
        ponds = gf.vector.TileCoding(gym.make_vec("gym_features/Pond-v0", members))
        for decay in (0, 0.9):
            agent = agents.Sarsa(ponds, trace_decay=decay, seed=0)
            work = each(functools.partial(agent.learn, 1000 * members), 1000 * members)
            yield f"Sarsa({decay}), {members} ponds in a vector", work, vector_step(ponds)


def using(scale):
    car = gym.make("MountainCar-v0")
    agent = agents.Sarsa(gf.TileCoding(car), seed=0).learn(200_000)
    codes = agent.coder.encode(np.random.default_rng(0).uniform(-1, 1, (1000 * scale, 2)) * 0.07)
    code = codes[0]
    yield "predict, one", each(lambda: agent.predict(code)), each(code.copy)
    batch = each(lambda: agent.predict(codes), len(codes))
    yield "predict, batch", batch, each(codes.copy, len(codes))
    yield "q_values, one", each(lambda: agent.q_values(code)), each(code.copy)
    yield "update", each(lambda: agent.update(code, 0, -1.0, code)), each(code.copy)
    agent.learn(200_000)
    for path, episodes in (("Gym", 10 * scale), ("compiled", 1000 * scale)):
        work = functools.partial(gf.evaluate, agent, car, episodes, compiled=path == "compiled")
        yield f"evaluate, {path} path", each(work, work().lengths.sum()), steps(car)
    with tempfile.TemporaryDirectory() as folder:
        path, plain = Path(folder, "agent.npz"), Path(folder, "weights.npy")
        for each_agent in (agent, agents.Sarsa(gf.TileCoding(car, hash_size=2**20 * scale))):
            label = f"{each_agent.weights.size:,} weights"
            writing = each(functools.partial(np.save, plain, each_agent.weights))
            yield f"save, {label}", each(functools.partial(each_agent.save, path)), writing
            yield f"load, {label}", each(lambda: gf.load(path)), each(lambda: np.load(plain))


def environments(scale):
    floor = steps(gym.wrappers.TimeLimit(gym.wrappers.OrderEnforcing(Still(2)), 500))
    for env_id in [name for name in gym.registry if name.startswith("gym_features/")]:
        yield f"{env_id}: step", steps(gym.make(env_id)), floor
        yield f"{env_id}: vector", vector_step(gym.make_vec(env_id, 1024 * scale)), floor


def commands(scale):
    def timed(*arguments):
        return min(children_seconds([sys.executable, *arguments], cwd=folder) for _ in range(2)), 0

    with tempfile.TemporaryDirectory() as folder:
        floor = timed("-c", "import gymnasium, numba")
        for command in (
            "--help",
            "train MountainCar-v0 --steps 1000 --agent sarsa --out run --overwrite",
            "evaluate run",
            "record run --max-steps 5 --overwrite",
            "reproduce",
            "compare --help",
        ):
            yield (
                f"gym-features {command.split(' --')[0]}",
                timed("-m", "gym_features", *command.split()),
                floor,
            )


SECTIONS = {
    each.__name__: each for each in (coders, learning, stepping, using, environments, commands)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--scale", type=int, default=1)
    options = parser.parse_args()
    rows = [
        (work, duration(ours), duration(floor), f"{ours / floor:.3g}", f"{peak / 1e6:.2f}")
        for section in options.sections
        for work, (ours, peak), (floor, _) in SECTIONS[section](options.scale)
    ]
    show("CPU time for each item", ("Work", "Ours", "Floor", "Ours / floor", "Peak MB"), rows)
