"""Pieces of HTML. They are built as a tree, so that whatever is given as text stays text."""

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from gym_features.experiments.statistics import Estimate


def tag(kind: str, /, *children: Element | str, **attributes: str) -> Element:
    """An element. Write `class_` for `class`."""
    element = Element(kind, {name.rstrip("_"): value for name, value in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def note(words: str) -> Element:
    return tag("p", words, class_="note")


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Element:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scrolling")


def interval_bars(estimates: Sequence[Estimate | None], with_zero: bool = False) -> list[Element]:
    """A drawing of each estimate, all on one scale."""
    ends = [end for each in estimates if each for end in each if np.isfinite(end)]
    ends += [0.0] * (with_zero or not ends)
    least, span = min(ends), max(ends) - min(ends)

    def place(value: float) -> float:
        return 100 * (value - least) / span if span else 50

    bars = []
    for found in estimates:
        parts = [tag("div", class_="zero", style=f"left:{place(0):.1f}%")] if with_zero else []
        if found and np.isfinite(found.low):
            extent = f"left:{place(found.low):.1f}%;right:{100 - place(found.high):.1f}%"
            parts.append(tag("div", class_="interval", style=extent))
        if found:
            parts.append(tag("div", class_="point", style=f"left:{place(found.mean):.1f}%"))
        bars.append(tag("div", *parts, class_="scale"))
    return bars
