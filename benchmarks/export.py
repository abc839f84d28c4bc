"""The size of exported policies, and the CPU time to write and to call them. Needs `cc`."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
from harness import timed

import gym_features as gf
from gym_features.agents import ReplayQ, Sarsa

CALLS = 100_000
LOOP = """
void policy(const double *, double *);
void run(const double *points, int count, int size) {
    double action[8];
    for (int i = 0; i < count; i++) policy(points + i * size, action);
}
"""


def with_random_weights(agent):
    agent.weights = np.random.default_rng(0).normal(size=agent.weights.shape)
    return agent


def measure(name, agent, folder):
    space = agent.env.unwrapped.observation_space
    points = np.random.default_rng(0).uniform(space.low, space.high, (CALLS, *space.shape))
    source, model, loop, library = (
        folder / f"{name}{end}" for end in (".c", ".onnx", "-loop.c", ".so")
    )
    writing = [timed(gf.export, agent, path) for path in (source, model)]
    loop.write_text(LOOP)
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", source, loop, "-o", library, "-lm"], check=True
    )
    in_c = timed(ctypes.CDLL(library).run, points.ctypes, CALLS, points.shape[1]) / CALLS
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    run = onnxruntime.InferenceSession(model, options).run
    in_onnx = (
        timed(lambda: [run(None, {"observation": each}) for each in points[:2000, None]]) / 2000
    )
    for path, seconds, call in zip((source, model), writing, (in_c, in_onnx), strict=True):
        size = f"{path.stat().st_size:12,} bytes"
        print(f"{path.name:16}{size}, written in {seconds:.2f} s, {call * 1e6:.2f} µs a call")


if __name__ == "__main__":
    car = gym.make("MountainCar-v0")
    agents = {
        "tiles": Sarsa(gf.TileCoding(car), seed=0).learn(50_000),
        "replay-q": ReplayQ(gym.make("Pendulum-v1"), seed=0),
        "million": with_random_weights(Sarsa(gf.TileCoding(car, tiles=203))),
    }
    with tempfile.TemporaryDirectory() as folder:
        gf.export(agents["tiles"], Path(folder, "imports.onnx"))
        for name, agent in agents.items():
            measure(name, agent, Path(folder))
