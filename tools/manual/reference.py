"""An MkDocs hook that writes the reference: an entry for every public name, and every command."""

import inspect
import json
import pkgutil
import re
from types import ModuleType
from typing import Any

import gymnasium as gym
import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files

import gym_features as gf
from gym_features.cli import app
from gym_features.envs import canvas, exact
from gym_features.envs.pond_values import pond_values

log = get_plugin_logger("reference")

SHARED_METHODS = (
    "`learn`, `predict`, `save` and the other shared methods are listed under the base classes "
    "[`Agent`][gym_features.rules.Agent], [`ControlAgent`][gym_features.rules.ControlAgent] and "
    "[`PredictionAgent`][gym_features.rules.PredictionAgent]."
)


def is_ours(kind: Any) -> bool:
    return inspect.isclass(kind) and kind.__module__.startswith("gym_features.")


def path_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def exports(module: ModuleType) -> dict[str, Any]:
    """A module's public names, lazy ones included, and the classes that its functions return."""
    lazy = vars(module).get("__getattr__")
    names = [*module.__all__, *(inspect.getclosurevars(lazy).nonlocals["modules"] if lazy else ())]
    found = {name: getattr(module, name) for name in names}
    functions = [each for each in found.values() if inspect.isfunction(each)]
    results = [inspect.signature(each).return_annotation for each in functions]
    found |= {kind.__name__: kind for kind in results if is_ours(kind)}
    return {name: found[name] for name in sorted(found, key=str.lower) if callable(found[name])}


def environments() -> dict[str, Any]:
    specs = [spec for spec in gym.registry.values() if spec.namespace == "gym_features"]
    found = {spec.id.partition("/")[2]: pkgutil.resolve_name(spec.entry_point) for spec in specs}
    helpers = exact.on_policy_distribution, pond_values, canvas.Canvas
    return found | {each.__name__: each for each in helpers}


def members_of(kind: type, listed: set[Any]) -> list[str]:
    """A class's documented methods and properties, but for those that a listed base class shows.

    In a class, a comment that starts with "The rest" marks where the package's own methods begin.
    """
    shown = {base for other in kind.__mro__[1:] if other in listed for base in other.__mro__}
    names = []
    for base in kind.__mro__[::-1]:
        if is_ours(base) and base not in shown:
            for_users = inspect.getsource(base).partition("\n    # The rest ")[0]
            defined = re.findall(r"^    def ([a-zA-Z]\w*)", for_users, re.MULTILINE)
            names += [name for name in defined if getattr(base, name).__doc__]
    return list(dict.fromkeys(names))


def entry(name: str, thing: Any, listed: set[Any]) -> str:
    if not thing.__doc__:
        log.warning(f"{path_of(thing)} is public, but has no docstring.")
    members = members_of(thing, listed) if inspect.isclass(thing) else []
    options = {"heading": name, "toc_label": name, "members": members}
    return f"::: {path_of(thing)}\n    options: {json.dumps(options)}\n"


def commands() -> str:
    lines = ["# Command line"]
    for name, command in typer.main.get_command(app).commands.items():
        lines += ["", f"## gym-features {name}", "", command.help, ""]
        lines += ["| Argument | Default | Meaning |", "|---|---|---|"]
        for each in command.params:
            is_option = each.param_type_name == "option"
            names = [*each.opts, *each.secondary_opts] if is_option else [each.name.upper()]
            default = "" if each.default is None else each.default
            lines.append(f"| `{'`, `'.join(names)}` | {default} | {each.help or ''} |")
    return "\n".join(lines)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {"gf": ("gf", exports(gf))}
    for name in ("agents", "coders", "vector", "rules"):
        pages[name] = f"gf.{name}", exports(getattr(gf, name))
    pages["envs"] = "Environments", environments()
    listed = {thing for _, things in pages.values() for thing in things.values()}
    written: set[Any] = set()
    index = files.get_file_from_path("reference.md")
    for page, (title, things) in pages.items():
        # A name that two modules export has its entry under the first.
        entries = [entry(*each, listed) for each in things.items() if each[1] not in written]
        written.update(things.values())
        links = ", ".join(f"[`{name}`][{path_of(each)}]" for name, each in things.items())
        index.content_string += f"\n## {title}\n\n{links}\n"
        note = SHARED_METHODS if page == "agents" else ""
        text = "\n".join([f"# {title}\n\n{links}\n\n{note}\n", *entries])
        files.append(File.generated(config, f"reference/{page}.md", content=text))
    files.append(File.generated(config, "reference/commands.md", content=commands()))
    return files
