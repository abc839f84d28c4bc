"""All of the user's own that a run can depend on: code, the values that it refers to, and files."""

import collections
import dis
import functools
import hashlib
import importlib.util
import io
import os
import pickle
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym

_LIBRARIES = ("gym_features", "gymnasium", "stable_baselines3")  # wherever they are installed
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# What Python notes in a class, some of it only once that is used.
_BOOKKEEPING = {"__dict__", "__doc__", "__weakref__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__annotations__", "__slotnames__"}
# By name: the module's spec, which a reload replaces, and the digest of what was then imported.
_imported: dict[str, tuple[Any, str]] = {}
_READING = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}  # Python's audit events
_listening: list[dict[str, str]] = []
# By whose they are. They add up, since the user's code may read a file only once in a process.
files_read: dict[object, dict[str, str]] = collections.defaultdict(dict)


class Traced:
    """An object, known by all that can be reached from it. A worker unpacks it only once.

    Attributes:
        digest: Equal only for the same code and data. Random if a part cannot be read.
        unreadable: The types of such parts.
        code: The digests of the modules that a worker needs for it.
        is_stock: Whether it has none of the user's code in it.
    """

    def __init__(self, value: Any, *others: Any) -> None:
        """`others` go with it, and may be given as "module:name"."""
        self.value, reader = value, _Reader()
        roots = [value, *(reader.named(each) if isinstance(each, str) else each for each in others)]
        self.digest = reader.digest(roots)
        self.unreadable, self._state = reader.unreadable, reader.state
        packages = {str(getattr(root, "__module__", "")).partition(".")[0] for root in roots}
        modules = (reader.modules | packages) - sys.stdlib_module_names - {"__main__"}
        self.is_stock = not reader.modules
        self.code = {name: module_digest(name) for name in sorted(modules & sys.modules.keys())}

    @functools.cached_property
    def _packed(self) -> bytes:
        state = []
        for place in self._state.values():
            with suppress(Exception):  # then the worker's own stays
                state.append(_Packer.packed(place))
        try:
            return _Packer.packed((self.value, state))
        except Exception as error:
            raise ValueError(
                f"Your script's code cannot be sent to a worker: {error}. Move it into a module, "
                "or give workers=1."
            ) from None

    @functools.cached_property
    def value(self) -> Any:
        return _unpacked(self._packed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_packed", "digest", "is_stock", "code")}


@functools.cache
def _unpacked(packed: bytes) -> Any:
    """A worker imports modules afresh, so it is also given what the user has set in them."""
    value, state = pickle.loads(packed)
    for owner, name, wanted in map(pickle.loads, state):
        if _Reader().digest(getattr(owner, name, None)) != _Reader().digest(wanted):
            setattr(owner, name, wanted)
    return value


class _Packer(cloudpickle.Pickler):
    """Also sends what a script has decorated with functools' caches."""

    @classmethod
    def packed(cls, value: Any) -> bytes:
        cls(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools.cached_property):
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        return super().reducer_override(value)


class _Reader(cloudpickle.Pickler):
    """Pickles in order to hash: the user's code by what it does, and libraries' by name."""

    def __init__(self) -> None:
        self._bytes, self._text = io.BytesIO(), hashlib.sha256()
        super().__init__(self._bytes, protocol=4)
        self._seen: dict[int, tuple[int, Any]] = {}
        self.modules: set[str] = set()
        self.unreadable: set[str] = set()
        self.state: dict[tuple[int, str], tuple[Any, str, Any]] = {}  # owner, name, value

    def digest(self, value: Any) -> str:
        self.dump(value)
        unsure = uuid.uuid4().bytes if self.unreadable else b""
        return digest_of(self._bytes.getvalue() + self._text.digest() + unsure)

    def named(self, path: str) -> Any:
        module, _, name = path.partition(":")
        self.modules |= {module} if is_users(module) else set()
        return self.held(importlib.import_module(module), name)

    def held(self, owner: Any, name: str) -> Any:
        """An attribute of a module or a class, where a script may have put data or code."""
        value = vars(owner).get(name) if name in vars(owner) else getattr(owner, name)
        is_code = callable(value) or hasattr(value, "__get__") or isinstance(value, ModuleType)
        if not is_code or getattr(value, "__module__", "") == "__main__":
            self.state[id(owner), name] = owner, name, value
        return value

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        # Pickle would tell equal texts and tuples apart by whether they are one object.
        if kind is str:  # which may name an environment variable
            value, kind = ascii((value, os.environ.get(ascii(value)[1:-1]))).encode(), bytes
        if kind is bytes:
            self._text.update(value)
            return len(value)
        if kind is tuple:
            return [kind, *value]
        if kind in (set, frozenset):
            return [kind, *sorted(value, key=repr)]
        if not isinstance(value, type | ModuleType | FunctionType):
            return None
        if id(value) in self._seen:
            return [self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        return [getattr(value, "__module__", ""), value.__name__, *self._parts(value)]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # wherever it stands in its file
            names = repr((value.co_names, value.co_varnames))  # `_` is no environment variable
            return list, ([value.co_code, value.co_consts, names, value.co_exceptiontable],)
        if isinstance(value, functools.cached_property):
            return list, ([value.func],)
        if callable(value) and hasattr(value, "__wrapped__"):  # compiled or cached
            return list, ([type(value), value.__wrapped__],)
        if isinstance(value, gym.Space):  # runs seed its generator
            return list, ([type(value), vars(value) | {"_np_random": None}],)
        if type(value) not in self.dispatch_table:
            try:
                value.__reduce_ex__(4)
            except Exception:
                self.unreadable.add(type(value).__name__)
                return list, ()
        return NotImplemented

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType):  # a library's may be a decorator round the user's
            yield value.__closure__
            home = value.__globals__.get("__name__", "")
        else:
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if not is_users(home):
            return
        self.modules.add(home)
        if isinstance(value, ModuleType):
            yield {name: self.held(value, name) for name in vars(value) if name[:2] != "__"}
        elif isinstance(value, type):
            yield type(value), value.__bases__
            yield {name: self.held(value, name) for name in vars(value) if name not in _BOOKKEEPING}
        else:
            yield value.__code__, value.__defaults__, value.__kwdefaults__, vars(value)
            yield from self._referred_to(value.__code__, value.__globals__)

    def _referred_to(self, code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
        """The global values that `code` uses, and the user's modules that it imports."""
        module, steps = sys.modules.get(scope.get("__name__", "")), [*dis.get_instructions(code)]
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for place, (operation, name) in enumerate((s.opname, s.argval) for s in steps):
            if isinstance(name, CodeType):
                yield from self._referred_to(name, scope)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                is_blind = name in ("globals", "eval", "exec")
                for each in (each for each in scope if each[:2] != "__") if is_blind else [name]:
                    if each in scope and each != "__file__":
                        is_home = getattr(module, "__dict__", None) is scope
                        yield self.held(module, each) if is_home else scope[each]
            elif operation == "IMPORT_NAME":
                level, members = (step.argval for step in steps[place - 2 : place])
                with suppress(ImportError):
                    if level or is_users(name):
                        yield __import__(name, scope, None, members, level)


def is_users(module: str) -> bool:
    """Whether a module is neither a library's nor Python's."""
    package = module.partition(".")[0]
    if not package or package in _LIBRARIES or package in sys.stdlib_module_names:
        return False
    spec = getattr(sys.modules.get(package), "__spec__", None)
    if package not in sys.modules:
        spec = importlib.util.find_spec(package)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return package == "__main__" or not any(str(each).startswith(_INSTALLED) for each in places)


def source_file(module: str) -> Path | None:
    file = getattr(importlib.import_module(module), "__file__", None)
    return Path(file) if file else None


def module_digest(name: str) -> str:
    """Of the user's module as it is on disk, or of a whole library as it was at first."""
    return file_digest(source_file(name) or "") if is_users(name) else _library_digest(name)


@functools.cache
def _library_digest(name: str) -> str:
    file = source_file(name) or Path()
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return digest_of("".join(map(file_digest, files)).encode())


def file_digest(path: str | Path) -> str:
    """Empty where there is no such file. A path that ends in "/" stands for a folder's names."""
    with suppress(OSError, ValueError):
        if str(path).endswith("/"):
            names = {each.name for each in Path(path).iterdir()} - {"__pycache__"}
            return digest_of(ascii(sorted(names)).encode())
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return ""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def noting_files(digests: dict[str, str]) -> Iterator[None]:
    """Add to `digests` each file or folder that the user's code reads meanwhile, by its path."""
    _listen()
    _listening.append(digests)
    try:
        yield
    finally:
        _listening.pop()


@functools.cache
def _listen() -> None:
    def on_event(event: str, details: tuple[Any, ...]) -> None:
        if not _listening or event not in _READING:
            return
        for path in _paths_read(event, details, caller := sys._getframe(1)):
            is_data = not path.startswith((*_INSTALLED, "/proc", "/sys", "/dev"))
            if is_data and _is_on_users_behalf(caller):
                _listening[-1][path] = _digest_when(path, _last_written(path))

    sys.addaudithook(on_event)


def _paths_read(event: str, details: tuple[Any, ...], caller: FrameType) -> list[str]:
    if not isinstance(name := details[0] or ".", str | bytes | os.PathLike):
        return []  # a descriptor, which was opened before
    if event == "sqlite3.connect":  # whose newest rows may still be in its log
        path = Path(os.fsdecode(name).removeprefix("file:").partition("?")[0]).absolute()
        return [str(path), f"{path}-wal"]
    path = Path(os.fsdecode(name)).absolute()
    if event != "open":  # an import lists folders too, but depends only on what it then opens
        return [] if "importlib" in caller.f_code.co_filename else [f"{path}/"]
    with suppress(ValueError):
        path = Path(importlib.util.source_from_cache(str(path)))
    return [] if details[2] & (os.O_WRONLY | os.O_CREAT) else [str(path)]


@functools.lru_cache(4096)
def _digest_when(path: str, written: object) -> str:
    return file_digest(path)


def _last_written(path: str) -> object:
    with suppress(OSError, ValueError):
        return (status := Path(path).stat()).st_ctime_ns, status.st_mtime_ns, status.st_size
    return None


def _is_on_users_behalf(frame: FrameType | None) -> bool:
    while frame and not (name := frame.f_globals.get("__name__", "")).startswith("gym_features."):
        if name in sys.modules and is_users(name):
            return frame.f_code.co_name != "<module>"  # what that reads is among its values
        frame = frame.f_back
    return False


def search_in(folder: str) -> None:
    """Let modules in `folder` be imported."""
    if folder not in sys.path:
        sys.path.append(folder)
        importlib.invalidate_caches()


def check_imported(digests: dict[str, str], folder: str) -> None:
    """Raise unless this process runs the code that `digests` describe, and that `folder` holds."""
    for name, digest in digests.items():
        spec = importlib.import_module(name).__spec__
        if name not in _imported or _imported[name][0] is not spec:
            _imported[name] = spec, module_digest(name)
        if _imported[name][1] != digest:
            raise ImportError(
                f"The module {name} has changed since it was imported, or differs on a worker. "
                "Restart Python, or install the same on every worker."
            )
        stem = Path(folder, *name.split("."))
        file = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if is_users(name) and file_digest(file) not in ("", digest):
            raise ImportError(
                f"{name} is imported from {source_file(name)}, not from {file}. "
                "Rename one of the two, or start Python afresh in the experiment's folder."
            )
