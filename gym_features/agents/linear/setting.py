"""An agent's hyperparameters: checked whenever they are set, and saved with it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any


class Setting:
    """An attribute that `check(name, value, *limits)` vets. Kernels see changes at once."""

    def __init__(self, check: Callable[..., Any], *limits: Any, optional: bool = False) -> None:
        self.check, self.limits, self.optional = check, limits, optional

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, agent: Any, value: Any) -> None:
        if not (value is None and self.optional):
            value = self.check(self.name, value, *self.limits)
        vars(agent)[self.name] = value
        agent.rebuild_kernels()

    if TYPE_CHECKING:  # without __get__, reading is an ordinary attribute look-up

        def __get__(self, agent: Any, owner: type | None = None) -> Any: ...


def setting_names(kind: type) -> list[str]:
    """The settings of an agent class, those of its bases first."""
    names = dict.fromkeys(name for base in reversed(kind.__mro__) for name in vars(base))
    return [name for name in names if isinstance(getattr(kind, name, None), Setting)]
