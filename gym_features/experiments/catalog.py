"""The agents that can be asked for by name, and opening a saved one of any kind."""

import inspect
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from gym_features import agents
from gym_features.checks import one_of
from gym_features.storage import PathLike, read_header, reading

# In a run's folder. DQN keeps SB3's zip format.
AGENT_FILES = ("agent.npz", "agent.zip")


class AgentKind(NamedTuple):
    class_name: str
    # Agents of one family share tuned settings, and the rules for untuned tasks.
    family: str

    def load_class(self) -> Any:
        return getattr(agents, self.class_name)


AGENTS = {
    "sarsa": AgentKind("Sarsa", "td"),
    "expected-sarsa": AgentKind("ExpectedSarsa", "td"),
    "q-learning": AgentKind("QLearning", "td"),
    "linear-td": AgentKind("LinearTD", "prediction"),
    "dyna-q": AgentKind("DynaQ", "planning"),
    "prioritized-sweeping": AgentKind("PrioritizedSweeping", "planning"),
    "dqn": AgentKind("DQN", "dqn"),
    "bc": AgentKind("BehaviorCloning", "imitation"),
    "dagger": AgentKind("DAgger", "imitation"),
}


def parameter_names(kind: type) -> list[str]:
    """The constructor's arguments that a recipe may set, with those it passes to its bases."""
    names: list[str] = []
    for base in kind.__mro__:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())
            names += [
                p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            ]
            if parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
                break
    fixed = ("self", "env", "space", "seed")
    return [name for name in dict.fromkeys(names) if name not in fixed and name[0] != "_"]


def load(path: PathLike, env: Any = None, **settings: Any) -> Any:
    """Open a saved agent of any kind, or the one in a run's folder."""
    path = agent_file(Path(path))
    with path.open("rb") as file, reading(path), zipfile.ZipFile(file) as archive:
        is_dqn = "policy.pth" in archive.namelist()
    kinds = {kind.class_name: kind for kind in AGENTS.values()}
    name = "DQN" if is_dqn else one_of("saved agent", read_header(path).get("agent"), kinds)
    return kinds[name].load_class().load(path, env=env, **settings)


def agent_file(path: Path) -> Path:
    """`path` itself, or the agent's file if it is a run's folder."""
    candidates = [path / name for name in AGENT_FILES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise FileNotFoundError(
        f"There is no saved agent at {path}. Give a run's folder or an agent's file."
    )
