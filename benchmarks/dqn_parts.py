"""The cost of DQN's parts: a step of `learn`, a training step, and `predict`.

python benchmarks/dqn_parts.py
"""

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from harness import bare_step, duration, per_call, seconds, show

import gym_features as gf
from gym_features.agents import DQN, CodedPolicy

STEPS = 20_000


def car(**coding):
    return gf.TileCoding(gym.make("MountainCar-v0"), **coding)


def learning_step(callback=None, **settings):
    return seconds(lambda: DQN(env=car(), seed=0, **settings).learn(STEPS, callback)) / STEPS


def learning():
    cases = {
        "default settings": {},
        "with a callback": {"callback": lambda *_: True},
        "prioritized": {"prioritized": True},
        "no training": {"gradient_steps": 0},
    }
    rows = []
    for name, settings in cases.items():
        step, bare = learning_step(**settings), bare_step()
        rows.append((name, duration(step), duration(bare), f"{step / bare:.1f}"))
    show("DQN.learn on MountainCar's tiles", ("", "A step", "A bare step", "Ratio"), rows)


def call_times(model_class, policy, env, net_arch):
    """With SB3's own kind of network and of targets, and a batch of 32."""
    layers, settings = {"net_arch": net_arch}, {"buffer_size": 1000, "learning_starts": 2000}
    if model_class is DQN:
        settings |= {"n_steps": 1, "double": False}
        layers |= {"plain": True} if policy is CodedPolicy else {}
    model = model_class(policy, env, seed=0, policy_kwargs=layers, **settings).learn(1000)
    observation, _ = env.reset(seed=0)
    training = per_call(lambda: model.train(4, 32)) / 4
    return np.array([training, per_call(lambda: model.predict(observation, deterministic=True))])


def calls():
    coded = [(sb3.DQN, "MlpPolicy"), (sb3.DQN, CodedPolicy), (DQN, CodedPolicy)]
    cases = [
        ("8 x 512 tiles, [64]", car(tiles=20, hash_size=4096), [64], coded),
        ("a million tiles, [64]", car(tiles=20, hash_size=10**6), [64], coded[1:]),
        ("CartPole, [64, 64]", gym.make("CartPole-v1"), [64, 64], [coded[0], (DQN, "MlpPolicy")]),
    ]
    rows = []
    for case, env, net_arch, contenders in cases:
        times = [call_times(*contender, env, net_arch) for contender in contenders]
        for (model_class, policy), own in zip(contenders, times, strict=True):
            name = "ours" if model_class is DQN else "SB3's", getattr(policy, "__name__", policy)
            cells = [f"{duration(t)} ({s / t:.1f}x)" for t, s in zip(own, times[0], strict=True)]
            rows.append((case, ", ".join(name), *cells))
    show("One call", ("Inputs, layers", "Model", "Training step", "predict"), rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    learning()
    calls()
