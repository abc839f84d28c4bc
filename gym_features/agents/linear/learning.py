"""One call of `learn`: stretches of steps on a path, with logs and callbacks between them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gym_features.agents.linear.settings import Setting, declared
from gym_features.agents.linear.single_path import SinglePath
from gym_features.agents.linear.vector_path import VectorPath
from gym_features.agents.playing.logs import Log, Logger
from gym_features.agents.playing.pacing import Pace, Timer, progress_shown, wants_stop
from gym_features.checks import whole_number
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.storage import PathLike
from gym_features.wrappers.stack import is_vector


class Span(NamedTuple):
    """So many steps or episodes, whichever pass first."""

    steps: int
    episodes: int

    @classmethod
    def checked(cls, least: int, **given: int | None) -> "Span":
        counts = (
            NO_LIMIT if count is None else whole_number(name, count, least, NO_LIMIT)
            for name, count in given.items()
        )
        return cls(*counts)

    def reaches(self, other: "Span") -> bool:
        return self.steps >= other.steps or self.episodes >= other.episodes


class Calls(NamedTuple):
    """A callback, and when it is due."""

    callback: Callable[[Any], Any] | None
    every: Span
    timer: Timer

    def next_after(self, done: Span) -> Span:
        if self.callback is None:
            return Span(NO_LIMIT, NO_LIMIT)
        return Span(*((n // gap + 1) * gap for n, gap in zip(done, self.every, strict=True)))


def learn(
    agent: Any,
    budget: Span,
    calls: Calls,
    progress_bar: bool,
    logger: Logger | PathLike | None,
    compiled: bool,
) -> None:
    in_episodes = budget.steps == NO_LIMIT
    log = Log(logger, agent, None if in_episodes else budget.steps, lambda: _logged(agent))
    path = _start_path(agent, compiled)
    # A simulator's step may take seconds, and may begin to at any time.
    pace = Pace() if agent.compiled else Pace(1, 32 if calls.timer.seconds < math.inf else math.inf)
    first_step, first_episode, done = agent.num_timesteps, agent.num_episodes, Span(0, 0)
    due = calls.next_after(done)
    agent.is_learning = True
    try:
        with (
            agent.interface.learning(),
            progress_shown(progress_bar, budget[in_episodes], "Learning") as show,
            log,
        ):
            while not done.reaches(budget):
                steps = min(done.steps + pace.steps, budget.steps, due.steps)
                last_episode = first_episode + min(budget.episodes, due.episodes)
                agent._is_unsettled = True
                with pace.timing(lambda: agent.num_timesteps):
                    path.run(int(min(first_step + steps, log.next_step)), last_episode)
                agent.interface.follow_statistics()
                done = Span(agent.num_timesteps - first_step, agent.num_episodes - first_episode)
                show(done[in_episodes])
                log.update()
                if done.reaches(due) or calls.timer.is_due:
                    if wants_stop(calls.callback, agent):
                        break
                    due = calls.next_after(done)
                    calls.timer.start()
                    path.reconsider()
    finally:
        agent.is_learning = False
        agent._start_members(1)


def _start_path(agent: Any, compiled: bool) -> SinglePath | VectorPath:
    seed, vector = agent._next_environment_seed(), is_vector(agent.env)
    agent._start_members(agent.env.num_envs if vector else 1)
    return VectorPath(agent, seed) if vector else SinglePath(agent, seed, compiled)


def _logged(agent: Any) -> dict[str, float | None]:
    has = declared(type(agent), Setting)
    amount = agent.exploration.at(agent.num_timesteps) if "exploration" in has else None
    return {
        "train/learning_rate": agent.current_learning_rate if "learning_rate" in has else None,
        "rollout/exploration_rate": amount,
    }
