"""An agent's settings: declared in its class, checked whenever they are set, and saved with it."""

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, dataclass_transform

from gym_features.agents.registry import OTHER_NAMES, Registered, refuse_unknown
from gym_features.checks import flag, number, whole_number
from gym_features.jit import is_ours

_CHECKS: dict[type, tuple[Any, ...]] = {
    bool: (flag,),
    int: (whole_number, -(2**62), 2**62),
    float: (number,),
}


class Setting:
    """An argument of the constructor, which is checked whenever it is set. See `setting`."""

    def __init__(
        self,
        default: Any,
        check: Callable[..., Any] | None = None,
        *limits: Any,
        usual: Callable[[Any], Any] | None = None,
        compiled: bool = True,
        once: bool = False,
    ) -> None:
        if check is None and type(default) not in _CHECKS:
            raise TypeError(f"A setting's default must be a number or a bool, not {default!r}.")
        self.check, *self.limits = (check, *limits) if check else _CHECKS[type(default)]
        self.default, self.usual, self.once = default, usual, once
        self.compiled = compiled and type(default) in _CHECKS

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, agent: Any, value: Any) -> None:
        if self.once and self.name in vars(agent):
            raise ValueError(f"{self.name} cannot change once the agent is made. Make another.")
        if value is None and self.usual:
            value = self.usual(agent)
        if not (value is None and self.default is None):
            value = self.check(self.name, value, *self.limits)
        vars(agent).update({self.name: value, "_is_unsettled": True})
        agent.rebuild_kernels()

    if TYPE_CHECKING:  # without __get__, reading is an ordinary attribute look-up

        def __get__(self, agent: Any, owner: type | None = None) -> Any: ...


def setting(default: Any, check: Callable[..., Any] | None = None, *limits: Any, **how: Any) -> Any:
    """Declare an argument of the constructor. It is saved, and can be set later too.

    Args:
        default: If it is a number or a bool, a rule can read the setting as `agent.name`.
        check: `check(name, value, *limits)` returns the value or raises. By default, any value of
            the default's type will do.
        usual: Gives the value for an agent, in place of None.
        compiled: False keeps a number from the rule.
        once: Whether only the constructor may set it.
    """
    return Setting(default, check, *limits, **how)


class Fixed:
    """A setting that an algorithm does not have. It may be given only the value that runs."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else self.value

    def __set__(self, agent: Any, value: Any) -> None:
        if value != self.value:
            raise ValueError(f"{type(agent).__name__} has no use for {self.name}. Leave it out.")


def fixed(value: Any) -> Any:
    """Take an inherited setting out of the constructor, and hold it at `value`."""
    return Fixed(value)


def _declared(kind: type, what: type) -> dict[str, Any]:
    """A class's declarations of one type, by name, those of its bases first."""
    bases = (base for base in kind.__mro__[::-1] if base is not Configurable)
    members = {name: each for base in bases for name, each in vars(base).items()}
    return {name: each for name, each in members.items() if isinstance(each, what)}


declared: Callable[[type, type], dict[str, Any]] = functools.cache(_declared)


@dataclass_transform(eq_default=False)
class Configurable(Registered):
    """Gives each subclass a constructor whose signature lists its settings, for editors too.

    A plain value under an inherited setting's name is a new default.
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        for name, member in list(vars(cls).items()):
            inherited = getattr(super(cls, cls), name, None)
            if isinstance(inherited, Setting) and not isinstance(member, Setting | Fixed):
                setattr(cls, name, own := copy.copy(inherited))
                own.default = member
        super().__init_subclass__(**keywords)
        constructors = (vars(base).get("__init__") for base in cls.__mro__[:-1])
        written = [each for each in constructors if each and not hasattr(each, "__signature__")]
        if len(written) == 1 and "__init__" not in vars(cls):  # so no user has written one
            cls.__init__ = _constructor(cls)  # type: ignore[method-assign]


class _OtherName:
    """Refuses `agent.epsilon = 0`, which would do nothing. A user's class may use the name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, agent: Any, kind: type) -> Any:
        if agent is None or self.name not in vars(agent):
            raise AttributeError(f"{kind.__name__} has no attribute {self.name!r}.")
        return vars(agent)[self.name]

    def __set__(self, agent: Any, value: Any) -> None:
        if is_ours((kind := type(agent)).__module__):
            refuse_unknown(kind.__name__, [self.name], declared(kind, Setting))
        vars(agent)[self.name] = value


for _name in OTHER_NAMES:
    setattr(Configurable, _name, _OtherName(_name))


def settings_given(
    kind: type, by_place: tuple[Any, ...], by_name: dict[str, Any]
) -> dict[str, Any]:
    """A constructor's arguments by name, defaults included, in the order in which to set them."""
    settings = declared(kind, Setting)
    refuse_unknown(kind.__name__, by_name.keys() - declared(kind, Fixed).keys(), settings)
    placed = dict(zip(_positional(settings), by_place, strict=False))
    if len(placed) < len(by_place) or placed.keys() & by_name.keys():
        raise TypeError(f"Give each of {kind.__name__}'s settings once, by its name.")
    return {name: each.default for name, each in settings.items()} | placed | by_name


def _positional(settings: Mapping[str, Setting]) -> list[str]:
    return list(itertools.takewhile(settings.__contains__, ("learning_rate", "gamma")))


def _constructor(kind: Any) -> Callable[..., None]:
    def __init__(self: Any, *arguments: Any, **settings: Any) -> None:
        super(kind, self).__init__(*arguments, **settings)

    parameter = inspect.Parameter
    settings = _declared(kind, Setting)  # not cached: unpickling fills a class in afterwards
    hints = {k: v for base in kind.__mro__[::-1] for k, v in inspect.get_annotations(base).items()}
    parameters = [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in ("self", "env")]
    for name, each in settings.items():
        by_place = name in _positional(settings)
        how = parameter.POSITIONAL_OR_KEYWORD if by_place else parameter.KEYWORD_ONLY
        hint = hints.get(name, parameter.empty)
        parameters.append(parameter(name, how, default=each.default, annotation=hint))
    __init__.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return __init__
