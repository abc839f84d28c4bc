"""The settings of an agent that has eligibility traces."""

from typing import Any

from gym_features.agents.linear.base import Agent
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.settings import setting
from gym_features.agents.linear.traces import NOT_BINARY, TRACES, TRUE_ONLINE
from gym_features.agents.linear.values import State, value_of
from gym_features.checks import number, one_of
from gym_features.wrappers.stack import is_vector


def _is_graded(agent: Any) -> bool:
    return agent.coder.output_space.dtype.kind == "f"


def _usual_trace(agent: Any) -> str:
    if not is_vector(agent.env):
        return "true_online"
    # True online traces assume that one episode alone moves the weights. With thousands of
    # members they diverge.
    return "accumulating" if _is_graded(agent) else "replacing"


class Traced(Agent):
    """A second base class for an agent that declares `traces = Traces()`.

    Args:
        trace_decay: Lambda, from 0 (one-step TD) to 1 (Monte Carlo).
        trace: What `traces.mark` does: "true_online", "accumulating" or "replacing". By default,
            the first; in a vector environment "replacing", or "accumulating" for graded features.
        trace_tolerance: A trace is dropped only once it is smaller than this.
    """

    trace_decay: float = setting(
        0.0, number, 0, 1, usual=lambda agent: type(agent).trace_decay.default
    )
    trace: str | None = setting(None, one_of, TRACES, usual=_usual_trace)
    trace_tolerance: float = setting(1e-3, number, 0, 1, compiled=False)

    def check_settings(self) -> None:
        super().check_settings()
        # The user's own vectors may well be sparse, which only the kernel can tell.
        is_dense = _is_graded(self) and self.coder.kind != "linear"
        if self.trace == "replacing" and self.trace_decay and is_dense:
            raise ValueError(NOT_BINARY)

    @staticmethod
    def shift_old_value(agent: Learner, state: State, action: int, sign: float) -> None:
        # True online traces correct for how far a value has moved since it was the target.
        # Counting what the other members moved it by would feed back, and diverge.
        tally, weights = agent.traces.tallies[0], agent.weights
        if tally.count and tally.kind == TRUE_ONLINE:
            output = min(action, len(weights.outputs) - 1)
            tally.old_value += sign * value_of(weights, state, output)
