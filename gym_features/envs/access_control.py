"""A queue for servers, which never ends (Sutton and Barto, example 10.2)."""

import math

import numpy as np
from gymnasium import spaces

from gym_features.checks import number, whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import TABLE_STATE, Outcome, table_from_p

REJECT, ACCEPT = 0, 1
PAYMENTS = (1.0, 2.0, 4.0, 8.0)  # by priority


class AccessControlEnv(CompiledEnv):
    """Give the next customer a server, or keep it for one who pays more.

    Actions: 0 rejects the customer and 1 accepts. With no server free, both reject.
    Observations: `4 * free + priority`: the free servers, and the customer's priority from 0 to 3.
        Each new customer's priority is uniform.
    Rewards: 1, 2, 4 or 8 for serving a customer, by priority, and otherwise 0.
    Start: All servers are free.
    End: Never, and there is no time limit. What counts is the reward per step.

    Args:
        servers: How many there are.
        free_chance: The chance that a busy server comes free, each step.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    observation_names, action_names = ("4 * free + priority",), ("reject", "accept")

    def __init__(
        self, servers: int = 10, free_chance: float = 0.06, render_mode: str | None = None
    ) -> None:
        self._servers = whole_number("servers", servers, 1, 100)
        self._free_chance = number("free_chance", free_chance, 0, 1)
        states = (self._servers + 1) * len(PAYMENTS)
        self.P = {
            state: {action: self._outcomes(state, action) for action in (REJECT, ACCEPT)}
            for state in range(states)
        }
        self.initial_state_distrib = np.zeros(states)
        self.initial_state_distrib[-len(PAYMENTS) :] = 1 / len(PAYMENTS)
        super().__init__(
            table_from_p(self.P, states, 2, self.initial_state_distrib),
            TABLE_STATE,
            spaces.Discrete(states),
            spaces.Discrete(2),
            render_mode=render_mode,
        )

    def text(self) -> str:
        free, priority = divmod(int(self.state["index"]), len(PAYMENTS))
        return f"[{'#' * (self._servers - free)}{'.' * free}] next pays {PAYMENTS[priority]:g}\n"

    def _outcomes(self, state: int, action: int) -> list[Outcome]:
        free, priority = divmod(state, len(PAYMENTS))
        served = action == ACCEPT and free > 0
        free, reward = free - served, PAYMENTS[priority] * served
        busy, chance = self._servers - free, self._free_chance
        outcomes = []
        for freed in range(busy + 1):
            likely = math.comb(busy, freed) * chance**freed * (1 - chance) ** (busy - freed)
            first = (free + freed) * len(PAYMENTS)
            outcomes += [
                (likely / len(PAYMENTS), first + arriving, reward, False)
                for arriving in range(len(PAYMENTS))
            ]
        return outcomes
