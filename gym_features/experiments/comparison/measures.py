"""Scoring a run as it learns, and timing the learning alone."""

import bisect
import itertools
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numba.core import event

from gym_features.experiments.comparison.setups import Setup
from gym_features.wrappers.boundary import reset_env, step_env
from gym_features.wrappers.masks import MaskReader

# Beyond this a score has as good as diverged, and its square would overflow in the statistics.
_LARGEST_SCORE = 1e100


class BudgetSpent(BaseException):
    """Stops, from inside its environment, an agent that cannot count episodes."""


class Stopwatch(event.Listener):
    """CPU and wall-clock seconds. As a listener to Numba, it stands still during compilation."""

    def __init__(self) -> None:
        self.cpu = self.wall = 0.0
        self._pauses = 1

    def resume(self) -> None:
        self._pauses -= 1
        self._since = time.process_time(), time.perf_counter()

    def pause(self) -> None:
        if not self._pauses:
            self.cpu += time.process_time() - self._since[0]
            self.wall += time.perf_counter() - self._since[1]
        self._pauses += 1

    def on_start(self, _: event.Event) -> None:
        self.pause()

    def on_end(self, _: event.Event) -> None:
        self.resume()


class EpisodeLog:
    """What was played while learning. Its length is the number of episodes that ended."""

    def __init__(self) -> None:
        self.steps, self.total_reward = 0, 0.0
        self.returns: list[float] = []
        self.ends: list[int] = []  # the step at which each episode ended

    def __len__(self) -> int:
        return len(self.ends)

    def catch_up(self, agent: Any) -> None:
        """With an agent that keeps its own."""
        self.steps, self.total_reward = agent.num_timesteps, agent.total_reward
        if new := agent.num_episodes - len(self):
            self.returns += agent.episode_returns[-new:].tolist()
            lengths = agent.episode_lengths[-new:].tolist()
            self.ends[-1:] = itertools.accumulate([*self.ends[-1:], *lengths])


class Logged(gym.Wrapper):
    """Keeps the log for an agent that has none, and holds it to a budget in episodes."""

    def __init__(self, env: gym.Env, progress: "Progress") -> None:
        super().__init__(env)
        self._progress, self._return = progress, 0.0
        self._masks = MaskReader(env)

    def reset(self, **options: Any) -> Any:
        self._return = 0.0
        self._progress.between_episodes()
        observation, info = reset_env(self.env, **options)
        self._mask = self._masks.read(info)
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = step_env(self.env, action)
        log, mask, self._mask = self._progress.log, self._mask, self._masks.read(info)
        self._progress.illegal_actions += not (mask is None or self._masks.permits(mask, action))
        log.steps += 1
        log.total_reward += reward
        self._return += reward
        if terminated or truncated:
            log.returns.append(self._return)
            log.ends.append(log.steps)
        return observation, reward, terminated, truncated, info


class Progress:
    """Collects one run's curve.

    Attributes:
        probe: The agent's score at the checkpoint of a number. Online runs need none.
    """

    probe: Callable[[int], float]

    def __init__(self, setup: Setup) -> None:
        self.measure, self.episodes = setup.judging.measure, setup.training_episodes
        self.is_online = self.measure == "online"
        self.needs_log = self.is_online or bool(self.episodes)
        self.survey_steps = setup.described["survey_steps"]
        self.steps_allowed = setup.step_limit - (0 if self.episodes else self.survey_steps)
        self.schedule = setup.schedule
        self.log, self.stopwatch = EpisodeLog(), Stopwatch()
        self._points: list[tuple[int, int, float, float]] = []  # progress, steps, seconds, score
        self._marks = [(0, 0.0, 0.0)]  # of an online run: steps, seconds, total reward
        self._next, self._is_per_step, self.illegal_actions = 0, False, 0

    def look(self, steps: int, stride: int = 1) -> None:
        """Score an agent that has had `steps`, if another `stride` would pass a checkpoint."""
        done = len(self.log) if self.episodes else steps + self.survey_steps
        horizon = done + (1 if self.episodes else stride)
        if self.schedule[self._next] < horizon <= self.schedule[-1]:
            while self.schedule[self._next] < horizon:
                self._next += 1
            self._score(done, steps + self.survey_steps, self._next - 1)
            self.stopwatch.resume()

    def between_episodes(self) -> None:
        if self.episodes and len(self.log) >= self.episodes:
            raise BudgetSpent
        if self.episodes:
            self.look(self.log.steps)

    def finish(self) -> float:
        """The run's score."""
        if self.episodes and len(self.log) < self.episodes:
            raise ValueError(
                f"Its {self.episodes:,} episodes did not end within {self.steps_allowed:,} steps. "
                "To allow more, give a higher steps."
            )
        steps = self.log.steps + self.survey_steps if self.episodes else self.schedule[-1]
        self._score(self.schedule[-1], steps, len(self.schedule) - 1)
        if self.is_online:
            return _checked(self._online_score(), steps)
        scores = [score for *_, score in self._points]
        return scores[-1] if self.measure == "greedy" else sum(scores) / len(scores)

    def record(self) -> dict[str, Any]:
        """The curve so far, as it is stored."""
        done, steps, seconds, scores = zip(*self._points, strict=True) if self._points else [()] * 4
        curve: dict[str, Any] = {
            "steps": steps,
            "seconds": [round(s, 6) for s in seconds],
            "returns": scores,
        }
        curve |= {"episodes": done} if self.episodes else {}
        curve |= {"per_step": True} if self._is_per_step else {}
        curve |= {"illegal_actions": self.illegal_actions} if self.illegal_actions else {}
        return curve | {"wall_seconds": round(self.stopwatch.wall, 6)}

    def _score(self, done: int, steps: int, checkpoint: int) -> None:
        self.stopwatch.pause()
        if self.is_online:
            self._marks.append((self.log.steps, self.stopwatch.cpu, self.log.total_reward))
        else:
            score = _checked(self.probe(checkpoint), steps)
            self._points.append((done, steps, self.stopwatch.cpu, score))

    def _online_score(self) -> float:
        """Also makes the curve: each point is the mean since the one before."""
        ends, returns, spent = self.log.ends, self.log.returns, self.survey_steps
        steps = [
            ends[done - 1] if self.episodes else max(done - spent, 0) for done in self.schedule
        ]
        counts = [bisect.bisect_right(ends, until) for until in steps]
        marked, seconds, rewards = zip(*self._marks, strict=True)
        if counts[-1]:
            sums = [sum(returns[first:last]) for first, last in itertools.pairwise([0, *counts])]
        else:
            self._is_per_step, counts = True, steps
            sums = np.diff(np.interp([0, *steps], marked, rewards)).tolist()
        times, counted, mean = np.interp(steps, marked, seconds).tolist(), 0, 0.0
        for done, until, now, count, total in zip(
            self.schedule, steps, times, counts, sums, strict=True
        ):
            mean = total / (count - counted) if count > counted else mean
            if count > counted or done == self.schedule[-1]:  # which has the whole run's time
                self._points.append((done, until + spent, now, mean))
            counted = count
        return sum(sums) / counted


def _checked(score: float, steps: int) -> float:
    if not abs(score) < _LARGEST_SCORE:
        raise FloatingPointError(f"The score was {score} after {steps:,} steps.")
    return score
