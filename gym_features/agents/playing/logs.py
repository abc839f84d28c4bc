"""Writing an agent's progress to Stable-Baselines3's logger or to TensorBoard, under SB3's keys."""

import math
import os
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, Protocol, Self

import numpy as np

from gym_features.agents.playing.pacing import Timer
from gym_features.storage import PathLike

_ROWS = 200  # in one call of `learn`
_LONGEST_SILENCE = 10  # seconds
_WINDOW = 100  # episodes, as in SB3


class Logger(Protocol):
    """The part of SB3's `Logger` that is used."""

    def record(self, key: str, value: Any, exclude: Any = None) -> None: ...

    def dump(self, step: int = 0) -> None: ...


class Log:
    """The rows of one call of `learn`. As a context, it writes a last row however that ends.

    Args:
        logger: An SB3 logger, a folder for TensorBoard, or None to write nothing.
        total: The steps that are to be learnt, if that is known.
        extras: Gives the agent's own values, by their keys. None stands for no value.

    Attributes:
        next_step: A loop should call `update` at this step of the agent's life, or soon after it.
    """

    def __init__(
        self,
        logger: Logger | PathLike | None,
        agent: Any,
        total: int | None,
        extras: Callable[[], Mapping[str, float | None]] = dict,
    ) -> None:
        self._agent, self._total, self._extras = agent, total, extras
        self._logger, self.next_step = checked_logger(logger), math.inf
        self._timer = Timer(None if logger is None else _LONGEST_SILENCE)
        if logger is not None:
            self._first = self._latest = agent.num_timesteps
            self._began = time.perf_counter()
            self._plan()

    def __enter__(self) -> Self:
        if isinstance(self._logger, str | os.PathLike):
            self._logger = TensorBoard(self._logger, self._first)
        return self

    def __exit__(self, *_: object) -> None:
        self.write()
        if isinstance(self._logger, TensorBoard):
            self._logger.close()

    def update(self) -> None:
        """Write a row, if one is due."""
        if self._agent.num_timesteps >= self.next_step or self._timer.is_due:
            self.write()

    def write(self) -> None:
        """Write a row, unless no step has been taken since the last."""
        agent = self._agent
        if self._logger is None or (steps := agent.num_timesteps) == self._latest:
            return
        returns, seconds = agent.episode_returns, time.perf_counter() - self._began
        values = {"time/fps": int((steps - self._first) / seconds), **self._extras()}
        if len(returns):
            values["rollout/ep_rew_mean"] = float(np.mean(returns[-_WINDOW:]))
            values["rollout/ep_len_mean"] = float(np.mean(agent.episode_lengths[-_WINDOW:]))
        for key, value in values.items():
            if value is not None:
                self._logger.record(key, value)
        episodes = getattr(agent, "num_episodes", len(returns))
        counts = {"episodes": episodes, "time_elapsed": int(seconds), "total_timesteps": steps}
        for key, count in counts.items():
            self._logger.record(f"time/{key}", count, exclude="tensorboard")
        self._logger.dump(steps)
        self._latest = steps
        self._plan()

    def _plan(self) -> None:
        gap = int(self._total) // _ROWS if self._total else max(100, self._latest // 50)
        self.next_step = self._latest + max(gap, 1)
        self._timer.start()


def checked_logger(logger: Any) -> Any:
    is_logger = hasattr(logger, "record") and hasattr(logger, "dump")
    if isinstance(logger, str | os.PathLike):
        if find_spec("tensorboard") is None:
            raise ImportError("Logging to a folder needs: pip install tensorboard")
    elif not (logger is None or is_logger):
        raise TypeError(
            "logger must be a folder for TensorBoard, or a Stable-Baselines3 logger such as "
            f'stable_baselines3.common.logger.configure("logs", ["csv"]), not {logger!r}.'
        )
    return logger


class TensorBoard:
    """A `Logger` that writes TensorBoard's files, without torch.

    TensorBoard hides whatever the folder holds beyond `first_step`, such as the steps that a
    killed run took after its last checkpoint.
    """

    def __init__(self, folder: PathLike, first_step: int) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._file, self._new_event = EventFileWriter(os.fspath(folder), 1000, 10), event_pb2.Event
        self._event = self._new_event(session_log={"status": "START"})
        self.dump(first_step + 1)

    def record(self, key: str, value: Any, exclude: Any = None) -> None:
        if exclude != "tensorboard":
            self._event.summary.value.add(tag=key, simple_value=value)

    def dump(self, step: int = 0) -> None:
        self._event.step, self._event.wall_time = step, time.time()
        self._file.add_event(self._event)
        self._event = self._new_event()

    def close(self) -> None:
        self._file.close()
