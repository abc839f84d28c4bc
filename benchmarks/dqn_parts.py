"""The cost of DQN's parts: a training step, `predict`, files, prioritized replay and memory.

python benchmarks/dqn_parts.py
"""

import tempfile

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from harness import duration, per_call, show

import gym_features as gf
from gym_features.agents import DQN, CodedPolicy

MILLION = 1_000_000


def car(**coding):
    return gf.TileCoding(gym.make("MountainCar-v0"), **coding)


def primed(model_class, policy, env, net_arch):
    """A model with 1,000 random steps in its buffer, and SB3's one-step, single-network targets."""
    plain = {"n_steps": 1, "double": False} if model_class is DQN else {}
    options = {
        "buffer_size": 1000,
        "learning_starts": 2000,
        "policy_kwargs": {"net_arch": net_arch},
    }
    return model_class(policy, env, seed=0, **options, **plain).learn(1000)


def training_steps():
    cases = [
        ("8 x 512, [64], batch 32", 4096, [64], 32),
        ("8 x 512, [64, 64], batch 128", 4096, [64, 64], 128),
        ("a million, [64], batch 32", MILLION, [64], 32),
    ]
    contenders = {
        "SB3, MlpPolicy": (sb3.DQN, "MlpPolicy"),
        "SB3, CodedPolicy": (sb3.DQN, CodedPolicy),
        "ours, CodedPolicy": (DQN, CodedPolicy),
    }
    rows = []
    for case, features, net_arch, batch in cases:
        env, stock = car(tiles=20, hash_size=features), None
        observation, _ = env.reset(seed=0)
        for name, (model_class, policy) in contenders.items():
            model = primed(model_class, policy, env, net_arch)
            count = 1 if policy == "MlpPolicy" else 4
            times = np.array(
                [
                    per_call(lambda m=model, n=count, b=batch: m.train(n, b)) / count,
                    per_call(lambda m=model, o=observation: m.predict(o, deterministic=True)),
                ]
            )
            stock = times if stock is None else stock
            cells = [f"{duration(t)} ({s / t:.1f}x)" for t, s in zip(times, stock, strict=True)]
            rows.append((case, name, *cells))
    show("One call", ("Features, layers", "Model", "Training step", "predict"), rows)


def use_times(model, folder):
    space, path = model.observation_space, f"{folder}/model.zip"
    batch = np.array([space.sample() for _ in range(1024)])
    works = (
        lambda: model.predict(batch[0], deterministic=True),
        lambda: model.predict(batch, deterministic=True),
        lambda: model.save(path),
        lambda: type(model).load(path),
    )
    return np.array([per_call(work) for work in works])


def using_a_model():
    cases = [
        ("8 x 512", car(tiles=20, hash_size=4096), CodedPolicy),
        ("100,000, hashed", car(tiles=200, hash_size=100_000), CodedPolicy),
        ("CartPole, raw", gym.make("CartPole-v1"), "MlpPolicy"),
    ]
    rows = []
    for case, env, policy in cases:
        models = primed(sb3.DQN, "MlpPolicy", env, [64]), primed(DQN, policy, env, [64])
        for model in models:
            model.train(1, 32)  # so that there is an optimizer's state to save
        with tempfile.TemporaryDirectory() as folder:
            stock, ours = (use_times(model, folder) for model in models)
        cells = [f"{duration(t)} ({s / t:.1f}x)" for t, s in zip(ours, stock, strict=True)]
        rows += [(case, "SB3, MlpPolicy", *map(duration, stock)), (case, "ours", *cells)]
    show("One call", ("Features", "Model", "predict", "predict 1,024", "save", "load"), rows)


def with_a_full_buffer(prioritized):
    """A default model whose buffer holds a million transitions: 5,000 real ones, repeated."""
    model = DQN("CodedPolicy", car(), buffer_size=MILLION, prioritized=prioritized, seed=0)
    buffer = model.learn(5000).replay_buffer
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        array = getattr(buffer, name)
        array[:] = np.resize(array[: buffer.pos], array.shape)
    buffer.full = True
    if prioritized:
        errors = np.random.default_rng(0).exponential(size=MILLION)
        buffer.update_priorities(np.arange(MILLION), errors)
    return model


def prioritized_replay():
    models = [with_a_full_buffer(prioritized) for prioritized in (False, True)]
    works = {
        "learn, 1,600 steps": lambda model: model.learn(1600, reset_num_timesteps=False),
        "4 training steps alone": lambda model: model.train(4, 128),
    }
    rows = []
    for name, work in works.items():
        # In turns, so that a busy machine slows both alike.
        rounds = [[per_call(lambda m=m, w=work: w(m)) for m in models] for _ in range(5)]
        uniform, prioritized = np.median(rounds, axis=0)
        extra = f"{prioritized / uniform - 1:+.0%}"
        rows.append((name, duration(uniform), duration(prioritized), extra))
    show("A full buffer of a million", ("", "Uniform", "Prioritized", "Extra"), rows)


def bytes_per_transition(buffer):
    owners = [buffer, getattr(buffer, "priorities", None) or object]
    arrays = [part for owner in owners for part in vars(owner).values()]
    return sum(part.nbytes for part in arrays if isinstance(part, np.ndarray)) / buffer.buffer_size


def replay_memory():
    rows = []
    for name, coding in (("8 x 81", {}), ("8 x 512", {"hash_size": 4096})):
        dense = sb3.DQN("MlpPolicy", car(dense=True, **coding), buffer_size=10_000)
        ours = DQN("CodedPolicy", car(**coding), buffer_size=10_000, prioritized=True)
        theirs, mine = (bytes_per_transition(model.replay_buffer) for model in (dense, ours))
        rows.append((name, f"{theirs:.0f}", f"{mine:.0f}", f"1/{theirs / mine:.0f}"))
    headings = "Features", "SB3, a byte for each", "Ours, with priorities", "Share"
    show("Bytes for each stored transition", headings, rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    training_steps()
    using_a_model()
    prioritized_replay()
    replay_memory()
