"""The `agent` that a rule is given: the compiled side of an agent, made from its declarations."""

import inspect
from collections import namedtuple
from collections.abc import Callable, Hashable, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gym_features.agents.linear.choosing import Explorer, Schedule
from gym_features.agents.linear.declaring import Declared, Table, main_table
from gym_features.agents.linear.history import History
from gym_features.agents.linear.members import IDLE, Members
from gym_features.agents.linear.settings import Setting, declared
from gym_features.agents.linear.values import State, Step, ceiling
from gym_features.jit import is_ours, kernel, view, with_first
from gym_features.jit.randomness import standard_normal, uniform

# The static methods of an agent's class that are compiled, and become methods of its `Learner`.
PLAYING_HOOKS = ("act", "greedy", "action_value", "action_values", "state_value")
HOOKS = (*PLAYING_HOOKS, "rule", "end_episode", "has_room")
_ALL_HOOKS = (*HOOKS, "act_on_values", "ratio", "shift_old_value")


class Core(NamedTuple):
    """What the machinery needs of every agent."""

    members: Members
    history: History  # None in a player
    actions: Sized  # a `fixed_length`
    last_action: int
    blocked: np.ndarray  # the actions last seen masked in each state of a table; else no rows
    step_sizes: Schedule
    squared_length: float
    baseline: float
    step_scales: np.ndarray | None


class Learner:
    """What every rule finds on `agent`, beside its class's settings, declarations and hooks."""

    member: int  # which member of a vector environment this step belongs to
    gamma: float
    stream: np.ndarray
    clock: np.ndarray
    explorer: Explorer
    core: Core

    @property
    def step_size(self) -> float:
        """Alpha: the learning rate as it is now, over the features' mean squared length."""
        return self.core.step_sizes.at(self.clock[0].steps - self.clock[0].rate_set_at)

    def step_size_of(self, learning_rate: float) -> float:
        """A second learning rate, scaled as `step_size` is."""
        return learning_rate / self.core.squared_length

    @property
    def steps(self) -> int:
        """How many steps came before this one, in the agent's whole life."""
        return self.clock[0].steps

    @property
    def n_actions(self) -> int:
        return len(self.core.actions)

    @property
    def is_learning(self) -> bool:
        """False in `predict` and while the agent is evaluated."""
        return self.core.history is not None

    def random(self) -> float:
        """A uniform number in [0, 1), from the agent's seed."""
        return uniform(self.stream)

    def normal(self) -> float:
        return standard_normal(self.stream)

    def evaluate(self, state: State) -> np.ndarray:
        """Fill in and give `state.action_values`, with -inf for the masked actions."""
        values = state.action_values
        self.action_values(state, values)
        if len(state.legal):
            for action in range(len(values)):
                values[action] = min(values[action], ceiling(state.legal[action]))
        return view(values)

    def explore(self, values: np.ndarray) -> int:
        """An action for these values, by the setting `exploration`."""
        return self.explorer.choose(values, self.clock[0].steps, self.stream)

    def expected_value(self, values: np.ndarray) -> float:
        """The mean value of the action that `explore` gives."""
        return self.explorer.expected_value(values, self.clock[0].steps, self.stream)

    def probabilities(self, state: State) -> np.ndarray:
        """How likely `explore` is to give each action. They overwrite `state.action_values`."""
        values = self.evaluate(state)
        self.explorer.probabilities(values, self.clock[0].steps, values)
        return view(values)

    def next_action(self, t: Step) -> int:
        """A': choose it now, before the update. It is the action that will be taken."""
        episode = self.core.members.episodes[self.member]
        return self.take(self.act(t.next)) if episode.action == IDLE else episode.action

    def choose(self, t: Step) -> int:
        """A quicker `next_action`, for when `evaluate(t.next)` has just run and still holds."""
        return self.take(self.act_on_values(t.next))

    def take(self, action: int) -> int:
        episode = self.core.members.episodes[self.member]
        episode.action = action if episode.given == IDLE else episode.given
        return episode.action

    def of(self, member: int) -> "Learner":
        return with_first(self, member)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


_COMMON = {name: each for name, each in vars(Learner).items() if not name.startswith("__")}
RESERVED = {*_COMMON, *Learner.__annotations__, *_ALL_HOOKS, "begin", "fits"}


class Blueprint(NamedTuple):
    """What decides the class of a `Learner`."""

    hooks: tuple[tuple[str, Callable[..., Any]], ...]
    settings: tuple[str, ...]
    forms: tuple[tuple[str, Hashable], ...]


_classes: dict[Blueprint, type] = {}


def learner_class(kind: type) -> type:
    """The struct for agents of a class: `Learner`'s fields, its settings, then its declarations."""
    blueprint = _blueprint(kind)
    if blueprint not in _classes:
        # A subclass that changes nothing that is compiled shares its base's machine code.
        owner = [base for base in kind.__mro__ if _blueprint(base) == blueprint][-1]
        _classes[blueprint] = _new_class(owner, "Learner", blueprint, declared(kind, Declared))
    return _classes[blueprint]


def shared_player_class(kind: type) -> type | None:
    """The struct that plays for all agents that act by `weights` alone, if `kind` is one."""
    hooks, table = _hooks(kind, PLAYING_HOOKS), main_table(kind)
    owner = [base for base in kind.__mro__ if _hooks(base, PLAYING_HOOKS) == hooks][-1]
    if table is None or declared(owner, Table) or not is_ours(owner.__module__):
        return None
    blueprint = Blueprint(hooks, (), (("weights", table.form()),))
    if blueprint not in _classes:
        title = f"Player_{table.form()}"
        _classes[blueprint] = _new_class(owner, title, blueprint, {"weights": table})
    return _classes[blueprint]


def compiled_settings(kind: type) -> tuple[str, ...]:
    return tuple(name for name, each in declared(kind, Setting).items() if each.compiled)


def _hooks(kind: type, names: tuple[str, ...]) -> tuple[tuple[str, Callable[..., Any]], ...]:
    return tuple((name, getattr(kind, name)) for name in names if hasattr(kind, name))


def _blueprint(kind: type) -> Blueprint:
    forms = tuple((name, each.form()) for name, each in declared(kind, Declared).items())
    return Blueprint(_hooks(kind, _ALL_HOOKS), compiled_settings(kind), forms)


def _new_class(owner: type, title: str, blueprint: Blueprint, own: dict[str, Declared]) -> type:
    fields = [*Learner.__annotations__, *blueprint.settings]
    members: dict[str, Any] = {**_COMMON, **dict(blueprint.hooks)}
    upkeep = []
    for name, declaration in own.items():
        upkeep.append(declaration.upkeep(len(fields)))
        if accessors := declaration.accessors(len(fields)):
            members[name] = accessors
            if isinstance(declaration, Table):
                members.setdefault("weights", accessors)
        fields.append(f"{declaration.form()}_{name}" if accessors else name)
    for job in ("begin", "fits"):
        members[job] = _all_of([each[job] for each in upkeep if job in each])
    name = f"{owner.__name__}{title}"
    members |= {"__module__": owner.__module__, "__qualname__": f"{owner.__qualname__}.{title}"}
    struct = type(name, (namedtuple("Fields", fields),), {**members, "__slots__": ()})
    for member in members.values():
        if inspect.isfunction(member) and is_ours(member.__module__):
            kernel(member)
    if is_ours(owner.__module__):  # the cache on disk finds it there
        setattr(owner, title, struct)
    return struct


def _all_of(kernels: list[Callable[[Learner], bool]]) -> Callable[[Learner], bool]:
    if len(kernels) < 2:
        return kernels[0] if kernels else _always
    first, rest = kernel(kernels[0]), kernel(_all_of(kernels[1:]))
    return lambda agent: first(agent) & rest(agent)


def _always(agent: Learner) -> bool:
    return True
