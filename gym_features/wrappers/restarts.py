"""A time limit for learning a task that has none, and that may have no end."""

from typing import Any

import gymnasium as gym


class Restarts(gym.wrappers.TimeLimit):
    """Gives the first episode an eighth of the budget to end, and at least 500 steps.

    If it does not end, the task is taken to have no end and is restarted often. Once any episode
    has ended by itself, every later one gets the first one's time.

    Args:
        budget: The steps of the whole run.

    Attributes:
        longest: The limit for a task that has an end.
        next_limit: The limit from the next episode on, unless this episode ends by itself.
    """

    def __init__(self, env: gym.Env, budget: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, budget=budget)
        self.longest, self.next_limit = max(budget // 8, 500) + 1, max(budget // 1000, 200)
        super().__init__(env, self.longest)

    @property
    def restart_steps(self) -> int | None:
        """How often the task is restarted, if it has shown no end."""
        return self._max_episode_steps if self._max_episode_steps < self.longest else None

    def settle(self, restart_steps: int | None) -> None:
        """Keep to one limit from now on: `restart_steps`, or for None the longest."""
        self._max_episode_steps = self.next_limit = restart_steps or self.longest

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is None and self._elapsed_steps:  # a seed begins a run, whatever came before
            if self._elapsed_steps < self._max_episode_steps:
                self.next_limit = self.longest
            self._max_episode_steps = self.next_limit
        return super().reset(seed=seed, options=options)
