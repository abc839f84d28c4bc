"""What a wrapper may change, found by a dry run of its `step` and `reset`.

Watching real steps would cost a slow simulator, fill a logger, and miss what happens rarely. So
the wrapper's code runs on stand-ins for its environment, its attributes and its globals. They
absorb all that is done to them, and each test of one is answered both ways, so every branch is
tried. What comes out untouched on every path is not changed. When in doubt, everything is.
"""

import builtins
import dis
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, cast

import gymnasium as gym
from numpy.lib.mixins import NDArrayOperatorsMixin

# "dynamics" covers the state, the ends of episodes and the masks, but not time limits.
ASPECTS = frozenset({"observations", "actions", "rewards", "dynamics"})
UNSURE = ASPECTS | {"unsure"}

_MAX_PATHS, _MAX_CHOICES, _MAX_VALUES = 1000, 200, 10_000
_UNKNOWN = object()
# Library code is not entered, so these are the calls known to copy a value, or to write into one.
_COPYING = {"copy", "deepcopy", "array", "float", "bool"}
_WRITING_METHODS = {
    "fill",
    "sort",
    "put",
    "update",
    "pop",
    "clear",
    "set_wrapper_attr",
    "set_state",
}
_WRITING_FUNCTIONS = {"shuffle", "putmask", "place", "copyto", "nan_to_num", "setattr"}
_ENV_CALLS = {name + end for name in ("step", "reset") for end in ("", "_async", "_wait")}
# Every environment has these, so they are worth sparing the dry run.
_FROM_MAKE = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def effects_of(wrapper: Any) -> frozenset[str]:
    """Which of `ASPECTS` a wrapper or a class of them may change, single or vector; or `UNSURE`."""
    kind = wrapper if isinstance(wrapper, type) else type(wrapper)
    if kind in _FROM_MAKE and getattr(wrapper.step, "__func__", wrapper.step) is kind.step:
        return frozenset()
    masks = inspect.getattr_static(wrapper, "action_masks", None)
    effects = {"dynamics"} if masks else set()
    for method in ("step", "reset"):
        scripts: list[list[bool]] = [[]]
        flipped = set()
        for tried, script in enumerate(scripts):
            run = _DryRun(wrapper, kind, script)
            if tried == _MAX_PATHS or not run.play(method):
                return UNSURE
            effects |= run.effects
            # All paths would be too many: try each test both ways, and each pair of tests.
            for n, place in list(enumerate(run.places))[len(script) :]:
                if place not in flipped or sum(script) < 2:
                    flipped.add(place)
                    scripts.append([*script, *[False] * (n - len(script)), True])
    if inspect.getattr_static(wrapper, "norm_obs", True) is False:  # a VecNormalize of rewards only
        effects.discard("observations")
    return frozenset(effects)


class _Failure(Exception):
    """Raised within a `try`, so that its handler is run too."""


@dataclass(eq=False)
class _Memory:
    """What a value shares with its views."""

    aspect: str | None = None  # of which it is the original, or a copy
    is_written: bool = False


@dataclass(frozen=True, eq=False)
class _Facts:
    run: "_DryRun"
    real: Any = _UNKNOWN  # looked at, and never called or changed
    memory: _Memory = field(default_factory=_Memory)
    is_whole: bool = False  # it holds all of the memory, in order
    name: str = ""  # under which it was looked up...
    owner: Any = None  # ...and in what
    is_method: bool = False


class _StandIn(str):
    """Any value. It is text only so that it can be joined and formatted."""

    def __getattribute__(self, name: str) -> Any:
        return _facts(self).run.attribute(self, name)

    def __setattr__(self, name: str, value: Any = None) -> None:
        _facts(self).run.known[id(self), name] = value
        _facts(self).memory.is_written = True

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        _facts(self).run.may_fail(sys._getframe(1))
        return _facts(self).run.call(_facts(self), arguments, keywords)

    def __bool__(self) -> bool:
        run, caller = _facts(self).run, sys._getframe(1)
        if (id(self), "truth") not in run.known:
            run.known[id(self), "truth"] = run.choose((caller.f_code, caller.f_lasti))
        return run.known[id(self), "truth"]

    def __getitem__(self, _: Any) -> Any:
        _facts(self).run.may_fail(sys._getframe(1))
        return _facts(self).run.new(memory=_facts(self).memory)

    def __setitem__(self, key: Any, _: Any = None) -> None:
        _facts(self).memory.is_written = True
        if type(key) is str and key == "action_mask":
            _facts(self).run.effects.add("dynamics")

    def __iter__(self) -> Iterator[Any]:
        caller = sys._getframe(1)
        operation, wanted = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        count = wanted if operation == dis.opmap["UNPACK_SEQUENCE"] else 1 + bool(self[0])
        return iter([self[0] for _ in range(count)])

    def _combined(self, *_: Any) -> Any:
        return _facts(self).run.new()

    def _updated(self, _: Any) -> Any:
        _facts(self).memory.is_written = True
        return self[0]

    def __hash__(self) -> int:
        if aspect := _facts(self).memory.aspect:  # a real dict would lack this, and hide a branch
            _facts(self).run.effects |= {aspect} & ASPECTS
        return id(self)

    def __exit__(self, *_: Any) -> None:
        pass

    def __index__(self) -> int:
        return 0

    __delitem__, __delattr__, __format__ = __setitem__, __setattr__, lambda *_: ""


# Python looks operators up on the class. NumPy has a list of them.
_OPERATORS = [name for name, each in vars(NDArrayOperatorsMixin).items() if callable(each)]
for _name in [*_OPERATORS, "__contains__", "__enter__"]:
    _is_in_place = _name.startswith("__i") and _name != "__invert__"
    setattr(_StandIn, _name, _StandIn._updated if _is_in_place else _StandIn._combined)


def _facts(value: Any) -> _Facts:
    return object.__getattribute__(value, "facts")


class _DryRun:
    """One path through a wrapper's code. It makes the given `choices`, and then chooses False."""

    def __init__(self, wrapper: Any, kind: type, choices: list[bool]) -> None:
        self.kind, self._choices = kind, choices
        self.places: list[Any] = []  # where each choice was made
        self.effects: set[str] = set()
        self.known: dict[tuple[int, str], Any] = {}
        self._made: list[Any] = []  # kept, so that no id is used twice
        self._is_sb3, self._is_forced = hasattr(kind, "env_method"), False
        self._calls: list[str] = []
        self._given: dict[str, Any] = {}
        base = _UNKNOWN if wrapper is kind else wrapper.unwrapped
        self._env = self.new(real=base, memory=_Memory("dynamics"))
        self._wrapper = self.new(real=wrapper, memory=_Memory("wrapper"))
        self._options = self.new()

    def play(self, method: str) -> bool:
        """Add to `effects`, and say whether the path could be followed to its end."""
        arguments = [self._fresh("actions")] if method == "step" else []
        given = {"seed": self.new(), "options": self._options}
        keywords = {} if arguments or self._is_sb3 else given
        try:
            result = getattr(self._wrapper, method)(*arguments, **keywords)
            self._judge(method, [result] if self._is_sb3 and not arguments else list(result))
        except Exception as error:
            last: Any = error.__traceback__
            while last.tb_next:
                last = last.tb_next
            is_meant = last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
            return (is_meant or self._is_forced) and len(self.places) < _MAX_CHOICES
        return True

    def new(self, **facts: Any) -> Any:
        if len(self._made) > _MAX_VALUES:  # a loop that no stand-in ends
            self.effects |= UNSURE
            raise RecursionError
        value = _StandIn()
        object.__setattr__(value, "facts", _Facts(self, **facts))
        self._made.append(value)
        return value

    def choose(self, place: Any) -> bool:
        self.places.append(place)
        if len(self.places) >= _MAX_CHOICES:
            raise RecursionError
        return len(self.places) <= len(self._choices) and self._choices[len(self.places) - 1]

    def _forces(self, place: Any) -> bool:
        """Choose a path that no stand-in is asked about. It may be impossible, and so may fail."""
        is_forced = self.choose(place)
        self._is_forced |= is_forced
        return is_forced

    def may_fail(self, frame: FrameType) -> None:
        code, place = frame.f_code, frame.f_lasti
        guarded = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        if any(each.start <= place < each.end for each in guarded) and self._forces((code, place)):
            raise _Failure

    def attribute(self, owner: Any, name: str) -> Any:
        if name in ("env", "venv", "unwrapped") and (owner is self._wrapper or owner is self._env):
            return self._env
        if name == "keys":  # `**` needs real ones
            return lambda: ["key"]
        if (id(owner), name) not in self.known:
            self.known[id(owner), name] = self._looked_up(owner, name)
        return self.known[id(owner), name]

    def _looked_up(self, owner: Any, name: str) -> Any:
        facts = _facts(owner)
        real = _UNKNOWN if facts.real is _UNKNOWN else inspect.getattr_static(facts.real, name, 0)
        if isinstance(real, gym.Env) and real.unwrapped is _facts(self._env).real:
            return self._env
        kind = self.kind if owner is self._wrapper else type(facts.real)
        is_method = inspect.isfunction(real) and inspect.getattr_static(kind, name, None) is real
        real = real.__func__ if isinstance(real, staticmethod) else real
        memory = _Memory() if owner is self._wrapper else facts.memory
        return self.new(real=real, memory=memory, name=name, owner=owner, is_method=is_method)

    def call(self, callee: _Facts, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if callee.owner is self._env and callee.name in _ENV_CALLS:
            if (options := keywords.get("options")) is not None and options is not self._options:
                self.effects.add("dynamics")
            return self._call_env(callee.name, [*arguments, *keywords.values()])
        if isinstance(bound := callee.real, partial):
            arguments = (*map(self._default, bound.args), *arguments)
            keywords = {name: self._default(v) for name, v in bound.keywords.items()} | keywords
            callee = replace(callee, real=bound.func)
        if inspect.isfunction(inspect.getattr_static(type(callee.real), "__call__", None)):
            callee = replace(callee, real=callee.real.__call__)
        if inspect.ismethod(method := callee.real):
            is_own = method.__self__ is _facts(self._wrapper).real
            owner = self._wrapper if is_own else self.new(real=method.__self__)
            callee = replace(callee, real=method.__func__, owner=owner, is_method=True)
        given = (callee.owner, *arguments) if callee.is_method else arguments
        if not self._enters(callee, [*given, *keywords.values()]):
            return self._call_library(callee, arguments, keywords)
        try:
            return self._entered(callee.real, given)(*given, **keywords)
        except Exception as error:
            if callee.owner is not self._env or isinstance(error, _Failure):
                raise
            self.effects.add("dynamics")  # which is all that a method of the environment can touch
            return self.new()

    def _enters(self, callee: _Facts, given: list[Any]) -> bool:
        """The wrapper's own methods are run, and so is users' code that gets a watched value."""
        if not inspect.isfunction(callee.real) or callee.name == "render":
            return False
        is_watched = any(each.memory.aspect for each in _stand_ins(given))
        return is_watched and (given[0] is self._wrapper or not _is_installed(callee.real))

    def _call_library(self, callee: _Facts, arguments: tuple[Any, ...], keywords: Any) -> Any:
        if callee.real is cast or (callee.real is bool and type(arguments[0]) is bool):
            return arguments[-1]
        if "action_mask" in keywords:
            self.effects.add("dynamics")
        # A method of a watched value works on that value, and a function on its first argument.
        is_of_value = callee.owner is not None and callee.memory.aspect
        subject, *others = [callee.owner, *arguments] if is_of_value else arguments or [None]
        for written in _stand_ins([keywords.get("out"), *(o for o in others if o is subject)]):
            written.memory.is_written = True
        if type(subject) is not _StandIn:
            return self.new()
        memory, is_plain = _facts(subject).memory, not (others or keywords)
        memory.is_written |= callee.name in (
            _WRITING_METHODS if is_of_value else _WRITING_FUNCTIONS
        )
        is_cast = callee.name == "asarray" or (callee.name, memory.aspect) == ("int", "actions")
        if is_plain and is_cast:
            return subject
        if is_plain and callee.name in _COPYING:
            is_same = (callee.name, memory.aspect) != ("bool", "rewards")
            return self.new(memory=replace(memory), is_whole=is_same and _facts(subject).is_whole)
        may_be_part = memory.aspect != "dynamics" or callee.name in ("getattr", "get_wrapper_attr")
        return subject[0] if may_be_part else self.new()

    def _entered(self, function: FunctionType, arguments: tuple[Any, ...]) -> FunctionType:
        """The same code, with stand-ins for all that it could reach."""
        code, cells = function.__code__, function.__closure__ or ()
        closed = {n: cell.cell_contents for n, cell in zip(code.co_freevars, cells, strict=True)}
        scope = _Scope(self, function.__globals__)
        own = (closed.get("__class__"), *arguments[:1])
        scope["super"] = lambda *given: _Parent(self, *(given or own))
        scope["__builtins__"] = {"__import__": lambda *_: self.new()}
        defaults = tuple(map(self._default, function.__defaults__ or ()))
        closure = tuple(CellType(self.new(real=value)) for value in closed.values())
        entered = FunctionType(self._two_way(code), scope, None, defaults, closure)
        named = function.__kwdefaults__ or {}
        entered.__kwdefaults__ = {name: self._default(value) for name, value in named.items()}
        return entered

    def _two_way(self, code: CodeType) -> CodeType:
        """The code with a choice for each test that would ask no stand-in."""
        operations = bytearray(code.co_code)
        for place in range(0, len(operations), 2):
            name = dis.opname[operations[place]]
            if name.startswith("MATCH_"):
                self.effects |= UNSURE
            elif name == "IS_OP" and self._forces((code, place)):
                operations[place + 1] ^= 1
            elif name.endswith("_NONE") and self._forces((code, place)):
                stem, _, test = name.partition("_IF_")
                operations[place] = dis.opmap[f"{stem}_IF_{'NOT_' * (test == 'NONE')}NONE"]
        # `in` asks a tuple's members, where a set would only hash.
        opened: dict[type, Any] = {frozenset: tuple, CodeType: self._two_way}
        constants = tuple(opened[type(c)](c) if type(c) in opened else c for c in code.co_consts)
        return code.replace(co_code=bytes(operations), co_consts=constants)

    def _default(self, value: Any) -> Any:
        return value if isinstance(value, str | int | float | None) else self.new(real=value)

    def _fresh(self, aspect: str) -> Any:
        self._given[aspect] = self.new(memory=_Memory(aspect), is_whole=True)
        return self._given[aspect]

    def _call_env(self, name: str, arguments: list[Any]) -> Any:
        if name in ("step", "step_async"):
            self._compare("actions", arguments[0])
        if name.endswith("async"):
            return None
        self._calls.append(name.removesuffix("_wait"))
        observation = self._fresh("observations")
        if name.startswith("reset"):
            return observation if self._is_sb3 else (observation, self.new())
        ended = self._fresh("dynamics")
        flags = [ended] if self._is_sb3 else [ended, self.new()]
        return observation, self._fresh("rewards"), *flags, self.new()

    def _judge(self, method: str, result: list[Any]) -> None:
        self._compare("observations", result[0])
        sets_masks = type(result[-1]) is dict and "action_mask" in result[-1]
        if sets_masks or _facts(self._env).memory.is_written or self._calls != [method]:
            self.effects.add("dynamics")
        if method == "step":
            self._compare("rewards", result[1])
            self._compare("dynamics", result[2])
            if self._calls.count("step") > 1:  # an action now stands for several
                self.effects.add("actions")

    def _compare(self, aspect: str, value: Any) -> None:
        facts, given = _facts(value) if type(value) is _StandIn else None, self._given.get(aspect)
        if facts and facts.is_whole and facts.memory.aspect == aspect:
            is_changed = facts.memory.is_written
        else:
            is_changed = given is not None and value is not given
        if is_changed:
            self.effects.add(aspect)


class _Scope(dict):
    """A function's globals."""

    def __init__(self, run: _DryRun, real: dict[str, Any]) -> None:
        self.run, self.real = run, real

    def __missing__(self, name: str) -> Any:
        real = self.real.get(name, vars(builtins).get(name))
        is_error = isinstance(real, type) and issubclass(real, BaseException)
        self[name] = Exception if is_error else self.run.new(real=real, name=name)
        return self[name]


class _Parent:
    """What `super()` gives."""

    def __init__(self, run: _DryRun, kind: Any, owner: Any) -> None:
        order, kind = run.kind.__mro__, _facts(kind).real if type(kind) is _StandIn else kind
        self.run, self.owner, self.kinds = run, owner, order[order.index(kind) + 1 :]

    def __getattr__(self, name: str) -> Any:
        real = next(vars(kind)[name] for kind in self.kinds if name in vars(kind))
        return self.run.new(real=real, name=name, owner=self.owner, is_method=True)


def _stand_ins(values: Any) -> Iterator[_Facts]:
    for value in values:
        if type(value) is _StandIn:
            yield _facts(value)
        elif type(value) in (tuple, list):
            yield from _stand_ins(value)


def _is_installed(function: FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package in sys.stdlib_module_names or "-packages" in function.__code__.co_filename
