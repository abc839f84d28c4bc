"""A maze's map: read from text, checked, and turned into a table of moves."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from gym_features.checks import whole_number

START, GOAL, WALL, FLOOR = "SG#."
# Each action's change of (row, column): up, right, down, left.
DIRECTIONS = ((-1, 0), (0, 1), (1, 0), (0, -1))
MAX_CELLS = 2**20


class Layout(NamedTuple):
    """Three boolean arrays of shape (rows, columns)."""

    walls: np.ndarray
    starts: np.ndarray
    goals: np.ndarray

    def scaled(self, scale: Any) -> "Layout":
        """Each cell as a square of `scale` cells a side. A start keeps to its square's top left."""
        scale = whole_number("scale", scale, 1, int((MAX_CELLS / self.walls.size) ** 0.5))
        walls, goals = (
            cells.repeat(scale, 0).repeat(scale, 1) for cells in (self.walls, self.goals)
        )
        starts = np.zeros_like(walls)
        starts[::scale, ::scale] = self.starts
        return Layout(walls, starts, goals)

    def steps_to_goal(self) -> np.ndarray:
        """The length of each cell's shortest path to a goal, or -1 if it has none."""
        return _distances(self.goals, ~self.walls)

    def moves(self, earlier: "Layout") -> np.ndarray:
        """Where each action leads from each cell, when this layout has replaced `earlier`.

        An agent that a new wall has closed over can walk through new walls until it is out.
        """
        cells = np.arange(self.walls.size, dtype=np.int32)
        targets = _neighbours(self.walls.shape)
        walls, solid = self.walls.ravel(), (self.walls & earlier.walls).ravel()
        blocked = np.where(walls[:, None], solid[targets], walls[targets])
        return np.where(blocked | (solid | self.goals.ravel())[:, None], cells[:, None], targets)

    def characters(self) -> np.ndarray:
        return np.select([self.walls, self.starts, self.goals], [WALL, START, GOAL], FLOOR)


def read_layout(name: str, text: Any) -> Layout:
    """The layout in `text`, one string or a list of rows. Errors call it `name`."""
    rows = _rows(name, text)
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"{name} is ragged: row {number} (from 0), {row[:80]!r}, has {len(row)} cells, "
                f"but row 0 has {len(rows[0])}. Fill it up with '{FLOOR}' or '{WALL}'."
            )
    cells = np.array(list(map(list, rows)))
    layout = Layout(cells == WALL, cells == START, cells == GOAL)
    for what, mark, found in (("start", START, layout.starts), ("goal", GOAL, layout.goals)):
        if not found.any():
            raise ValueError(f"{name} has no {what}. Mark one with '{mark}'.")
    if place := _first(layout.starts & (layout.steps_to_goal() < 0)):
        raise ValueError(f"{name} has no reachable goal: walls shut in the start at {place}.")
    return layout


def check_change(before: Layout, after: Layout) -> None:
    """Refuse a change of layout that moves more than walls, or that could trap the agent."""
    if after.walls.shape != before.walls.shape:
        raise ValueError(
            f"changed_layout has {after.walls.shape} rows and columns, but layout has "
            f"{before.walls.shape}. Give both, in one size."
        )
    if place := _first((before.starts != after.starts) | (before.goals != after.goals)):
        raise ValueError(
            f"changed_layout may only move walls, but it has another start or goal at {place}."
        )
    visited = _distances(before.starts, ~before.walls & ~before.goals) >= 0
    exposed = _distances(visited, ~(before.walls & after.walls) & ~after.goals) >= 0
    if place := _first(exposed & ~after.walls & (after.steps_to_goal() < 0)):
        raise ValueError(
            f"changed_layout would shut in an agent at {place}. Fill that pocket with walls."
        )


def _rows(name: str, text: Any) -> list[str]:
    if isinstance(text, list | tuple) and all(isinstance(row, str) for row in text):
        text = "\n".join(text)
    if not isinstance(text, str):
        raise TypeError(
            f"{name} must be text or a list of rows, like ['S.#', '..G'], not {text!r}."
        )
    too_large = ValueError(f"{name} is over the limit of {MAX_CELLS:,} cells.")
    if len(text) > 8 * MAX_CELLS:
        raise too_large
    rows = list(filter(None, map(str.strip, text.lstrip("\ufeff").upper().splitlines())))
    if sum(map(len, rows)) > MAX_CELLS:
        raise too_large
    for number, row in enumerate(rows):
        if rest := row.lstrip(START + GOAL + WALL + FLOOR):
            raise ValueError(
                f"{name} has {rest[0]!r} in row {number}, column {len(row) - len(rest)} (from 0). "
                f"Use '{START}' for a start, '{GOAL}' a goal, '{WALL}' a wall and '{FLOOR}' floor."
            )
    return rows


def _first(faulty: np.ndarray) -> str:
    return "row {}, column {}".format(*np.argwhere(faulty)[0]) if faulty.any() else ""


def _neighbours(shape: tuple[int, ...]) -> np.ndarray:
    """The cell in each direction from each cell; at the border, the cell itself."""
    row, column = np.indices(shape).reshape(2, -1)
    moved = [(row + down, column + right) for down, right in DIRECTIONS]
    cells = [np.ravel_multi_index(place, shape, mode="clip") for place in moved]
    return np.stack(cells, axis=1, dtype=np.int32)


def _distances(sources: np.ndarray, passable: np.ndarray) -> np.ndarray:
    """Breadth-first search: the steps from the nearest source through passable cells, or -1."""
    neighbours = _neighbours(sources.shape)
    unreached = (passable & ~sources).ravel().tolist()
    distances = np.where(sources, 0, -1).ravel().tolist()
    frontier = deque(np.flatnonzero(sources).tolist())
    while frontier:
        cell = frontier.popleft()
        for neighbour in neighbours[cell].tolist():
            if unreached[neighbour]:
                unreached[neighbour], distances[neighbour] = False, distances[cell] + 1
                frontier.append(neighbour)
    return np.reshape(distances, sources.shape)
