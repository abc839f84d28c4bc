"""An agent's clock, its latest episodes and its reward over time, in a bounded space."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gym_features.agents.linear.declaring import like
from gym_features.jit import Record, compiled, enlarged, records
from gym_features.jit.guessing import rarely

MAX_EPISODES = 2**20
_MARKS = 1024


def new_clock(scale: float) -> np.ndarray:
    clock = records(
        1,
        steps=int,
        episodes=int,
        calls=int,  # of `learn`
        scale=float,  # the largest reward
        total_reward=float,
        rate_set_at=int,  # the step from which the learning rate decays
        shift=int,  # the marks of `History.totals` are 2 ** shift steps apart
        masked=bool,  # whether a mask has forbidden an action
        masks_vary=bool,  # whether a table's state has allowed what it once forbade
    )
    clock["scale"] = scale
    return clock


@compiled
class History(NamedTuple):
    episodes: np.ndarray  # a ring whose length is a power of two
    totals: np.ndarray  # the sum of all rewards, at evenly spaced steps

    def has_room(self, episodes: int) -> bool:
        return episodes <= len(self.episodes) or len(self.episodes) >= MAX_EPISODES

    def note_step(self, clock: Record, reward: float) -> None:
        clock.steps += 1
        clock.total_reward += reward
        mark = clock.steps >> clock.shift
        if rarely(mark << clock.shift == clock.steps):
            self.totals[mark] = clock.total_reward
            if mark == _MARKS:
                for kept in range(_MARKS // 2 + 1):
                    self.totals[kept] = self.totals[2 * kept]
                clock.shift += 1

    def note_episode(self, clock: Record, episode: Record) -> None:
        entry = self.episodes[clock.episodes & (len(self.episodes) - 1)]
        entry.total_reward, entry.length = episode.total_reward, episode.length
        clock.episodes += 1


def new_history(episodes: int = 1024) -> History:
    room = 1 << (max(episodes, 1024) - 1).bit_length()
    return History(records(room, total_reward=float, length=int), np.zeros(_MARKS + 1))


def with_room(history: History, episodes: int) -> History:
    while not history.has_room(episodes):
        history = history._replace(episodes=enlarged(history.episodes, 2 * len(history.episodes)))
    return history


def latest_episodes(history: History, count: int, field: str) -> np.ndarray:
    """A copy of one column, oldest first. `count` episodes have ended in all."""
    column = history.episodes[field]
    return column[:count].copy() if count <= len(column) else np.roll(column, -count)


def reward_curve(history: History, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps, shift = int(clock["steps"][0]), int(clock["shift"][0])
    marks = np.append(np.arange(0, steps, 1 << shift), steps)
    totals = np.append(history.totals[: len(marks) - 1], clock["total_reward"])
    return marks[1:], np.diff(totals) / np.diff(marks)


def saved_history(history: History, clock: np.ndarray) -> dict[str, np.ndarray]:
    episodes = history.episodes[: clock["episodes"][0]]
    return {"clock": clock, "episodes": episodes, "totals": history.totals}


def restored_history(arrays: Mapping[str, np.ndarray]) -> tuple[History, np.ndarray]:
    """The inverse of `saved_history`. The arrays come from a file: trust nothing."""
    clock, history = like(new_clock(1), arrays, "clock"), new_history(len(arrays["episodes"]))
    episodes = like(history.episodes, arrays, "episodes", grows=True)
    history.episodes[: len(episodes)] = episodes
    history.totals[:] = like(history.totals, arrays, "totals")
    steps, count, calls, _, _, rate_set_at, shift, *_ = clock.item()
    is_ring = count > len(episodes) == len(history.episodes) >= MAX_EPISODES
    in_order = min(calls, shift) >= 0 and 0 <= rate_set_at <= steps and steps >> shift < _MARKS
    if not (in_order and shift < 63 and (count == len(episodes) or is_ring)):
        raise ValueError("its clock is wrong")
    return history, clock


def from_format_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What that format lacks. Each episode's reward is spread evenly over its steps."""
    clock, episodes = new_clock(1), arrays["episodes"]
    for name in ("steps", "episodes", "calls", "scale"):
        clock[name] = arrays["clock"][name]
    shift = (int(clock["steps"][0]) // _MARKS).bit_length()
    ends, totals = (np.append(0, episodes[name].cumsum()) for name in ("length", "total_reward"))
    clock["shift"], clock["total_reward"] = shift, totals[-1]
    clock["masked"] = arrays["blocked"].any()
    return {"clock": clock, "totals": np.interp(np.arange(_MARKS + 1) << shift, ends, totals)}
