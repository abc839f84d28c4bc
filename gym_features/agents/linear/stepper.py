"""Calling a kernel that learns, from Python, which enlarges the agent's arrays when it asks."""

from collections.abc import Callable
from typing import Any, Protocol

from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.stepping import NeedsRoom
from gym_features.jit import bind


class Growing(Protocol):
    @property
    def learner(self) -> Learner: ...

    def make_room(self) -> None: ...


class Stepper:
    """`entry(learner, *fixed, *arguments)`, compiled, for arguments whose types never change.

    Args:
        like: Examples of the arguments. By default, those of a call serve.
    """

    def __init__(self, entry: Callable[..., Any], *fixed: Any, like: tuple[Any, ...] = ()) -> None:
        self._entry, self._fixed, self._like = entry, fixed, like
        self._learner: Learner | None = None

    def bound(self, learner: Learner, arguments: tuple[Any, ...] = ()) -> Callable[..., Any]:
        """The bare kernel, which may raise `NeedsRoom`."""
        if learner is not self._learner:
            self._bound = bind(self._entry, learner, *self._fixed, like=self._like or arguments)
            self._learner = learner
        return self._bound

    def run(self, agent: Growing, *arguments: Any) -> Any:
        """Call the kernel, and again after each `make_room` that it asks for."""
        stuck_at, tries = -1, 0
        while True:
            learner = agent.learner
            try:
                if learner is not self._learner:
                    self.bound(learner, arguments)
                return self._bound(*arguments)
            except NeedsRoom:
                steps = learner.clock.item()[0]
                stuck_at, tries = steps, tries + 1 if steps == stuck_at else 1
                if tries > 3:
                    raise RuntimeError("has_room is still False after make_room.") from None
                agent.make_room()
