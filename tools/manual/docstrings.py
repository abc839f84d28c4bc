"""A Griffe extension that gives each class its real signature, and describes all its arguments.

Agents and codings make their constructors at run time, where Griffe, which reads source, does not
look. Their arguments are described by their base classes, or by a coding's coder.
"""

import inspect
import re
import sys
from typing import Any

import griffe

ARGS = re.compile(r"^Args:\n((?:    .*(?:\n|\Z))+)", re.MULTILINE)
ARGUMENT = re.compile(r"^    (\w[\w, ]*):(.*(?:\n        .*)*)", re.MULTILINE)
LABELLED_LINE = re.compile(r"(?<=\n)([A-Z][a-z]+:) ")  # such as an environment's "Rewards: ..."
LATER_SECTIONS = re.compile(r"^(?=\w+:\n    )|\Z", re.MULTILINE)


def descriptions(docstring: str) -> dict[str, str]:
    section = ARGS.search(docstring)
    entries = ARGUMENT.findall(section[1]) if section else []
    return {name: text for names, text in entries for name in names.split(", ")}


def with_arguments(docstring: str, described: dict[str, str]) -> str:
    """Replace the section `Args`. Arguments that share a description share an entry."""
    groups: dict[str, list[str]] = {}
    for name, text in described.items():
        groups.setdefault(text, []).append(name)
    comma = ",\N{NO-BREAK SPACE}"  # after a plain space, Griffe expects a type
    entries = "".join(f"    {comma.join(names)}:{text}\n" for text, names in groups.items())
    section = f"\n\nArgs:\n{entries}\n" if entries else ""
    text = LATER_SECTIONS.sub(lambda _: section, ARGS.sub("", docstring), count=1)
    text = LABELLED_LINE.sub(r"- **\1** ", text)
    return text.replace("\nExample:\n", "\nExamples:\n").strip()


def constructor(kind: type) -> griffe.Function:
    parameters = [griffe.Parameter("self", kind=griffe.ParameterKind.positional_or_keyword)]
    for each in inspect.signature(kind).parameters.values():
        default = getattr(each.default, "__name__", repr(each.default))
        parameters.append(
            griffe.Parameter(
                each.name,
                kind=griffe.ParameterKind[each.kind.name.lower()],
                default=None if each.default is each.empty else default,
            )
        )
    return griffe.Function("__init__", parameters=griffe.Parameters(*parameters))


class Arguments(griffe.Extension):
    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        if text := func.docstring and func.docstring.value:
            func.docstring.value = with_arguments(text, descriptions(text))

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        # reference.py has imported every class that gets an entry.
        kind = getattr(sys.modules.get(cls.module.path), cls.name, None)
        if not (cls.docstring and inspect.isfunction(kind.__init__)):
            return
        cls.set_member("__init__", constructor(kind))
        described: dict[str, str] = {}
        for source in reversed((*kind.__mro__, *getattr(kind, "coder_class", object).__mro__)):
            described |= descriptions(inspect.cleandoc(source.__doc__ or ""))
        names = [name for name in inspect.signature(kind).parameters if name in described]
        cls.docstring.value = with_arguments(cls.docstring.value, {n: described[n] for n in names})
