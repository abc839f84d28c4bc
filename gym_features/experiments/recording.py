"""An agent's episodes as an animated GIF."""

from typing import Any

import gymnasium as gym
from PIL import Image

from gym_features.checks import whole_number
from gym_features.envs.registration import make_env
from gym_features.experiments.evaluation import Evaluator
from gym_features.storage import PathLike, atomic_write

# Frames wait in memory, at a byte for each pixel.
MAX_FRAMES = 2000


def record(
    agent: Any,
    env: gym.Env | str,
    path: PathLike,
    episodes: int = 1,
    seed: int = 0,
    *,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> list[float]:
    """Play as `evaluate` does, write a GIF of the first 2,000 frames, and give the returns.

    Args:
        env: An id, or an environment made with `render_mode="rgb_array"`.
    """
    env = make_env(env, {"render_mode": "rgb_array"}) if isinstance(env, str) else env
    if getattr(env, "render_mode", None) != "rgb_array":
        raise ValueError('Recording needs pictures: use gym.make(id, render_mode="rgb_array").')
    frames: list[Image.Image] = []

    def keep_frame() -> None:
        if len(frames) < MAX_FRAMES:
            picture: Any = evaluator.env.render()
            frames.append(Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))

    count = whole_number("episodes", episodes, 1, MAX_FRAMES)
    evaluator = Evaluator(agent, env, deterministic=deterministic, max_steps=max_steps)
    returns = evaluator.run(count, seed, watch=keep_frame).returns.tolist()
    # Browsers slow down a frame that is shorter than 20 ms.
    milliseconds = max(1000 / env.metadata.get("render_fps", 30), 20)
    with atomic_write(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
        )
    return returns
