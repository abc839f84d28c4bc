"""The gridworlds of Sutton and Barto, chapter 8, and mazes of the user's own."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import number, whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.table import Table
from gym_features.envs.maze_layout import Layout, check_change, read_layout
from gym_features.jit import Record, compiled

DYNA_MAZE = (
    ".......#G",
    "..#....#.",
    "S.#....#.",
    "..#......",
    ".....#...",
    ".........",
)
GAP_ON_THE_RIGHT, GAP_ON_THE_LEFT, BOTH_GAPS = (
    ("........G", ".........", ".........", wall, ".........", "...S.....")
    for wall in ("########.", ".########", ".#######.")
)
_NEVER = 2**62
_FLOOR_COLOR, _WALL_COLOR = (250, 248, 240), (70, 78, 92)
_START_COLOR, _GOAL_COLOR = (200, 222, 245), (120, 200, 130)

Text = str | Sequence[str]


@compiled
class Maze(NamedTuple):
    moves: np.ndarray  # the next cell, by layout (before or after the change), cell and direction
    goals: np.ndarray
    starts: np.ndarray
    slip: float
    change_step: int

    def reset(self, agent: Record, rng: np.random.Generator) -> int:
        count = len(self.starts)
        agent.cell = self.starts[int(rng.random() * count) if count > 1 else 0]
        return agent.cell

    def step(self, agent: Record, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        if not 0 <= agent.cell < len(self.goals):
            raise ValueError("state.cell has been set to a cell that is not in the maze.")
        chance = rng.random() if self.slip else 0.0
        if chance < self.slip:
            action = (action + (1 if chance < self.slip / 2 else 3)) & 3
        layout = 1 if agent.clock >= self.change_step else 0
        agent.cell, reward, terminated = self.outcome(layout, agent.cell, action)
        agent.clock += 1
        return agent.cell, reward, terminated

    def outcome(self, layout: int, cell: int, direction: int) -> tuple[int, float, bool]:
        target = self.moves[layout, cell, direction]
        arrived = self.goals[target]
        return target, 1.0 if arrived and target != cell else 0.0, arrived


class MazeEnv(CompiledEnv):
    """A grid with walls, which may move once.

    Actions: 0 up, 1 right, 2 down, 3 left. A wall or the border leaves the agent where it is.
    Observations: `row * columns + column`, from the top left.
    Rewards: 1 for reaching a goal, and otherwise 0.
    Start: A cell marked S; of several, each is as likely.
    End: At a goal. There is no time limit.

    Args:
        layout: One string or a list of rows: S start, G goal, # wall, . floor.
        changed_layout: The same maze with other walls, in force after `change_step` steps. They
            are counted over episodes, from the last `reset` that was given a seed.
        scale: Makes each cell a square of so many cells a side.
        slip: The chance of moving at a right angle to the action, to either side.

    Attributes:
        shape: The numbers of rows and columns.
    """

    metadata = {"render_modes": ["rgb_array", "human", "ansi"], "render_fps": 8}  # noqa: RUF012

    def __init__(
        self,
        layout: Text,
        changed_layout: Text | None = None,
        change_step: int | None = None,
        *,
        scale: int = 1,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        if (changed_layout is None) != (change_step is None):
            raise ValueError("Give both changed_layout and change_step, or neither.")
        before = after = read_layout("layout", layout)
        if changed_layout is not None:
            after = read_layout("changed_layout", changed_layout)
            check_change(before, after)
        self._layouts = before, after = before.scaled(scale), after.scaled(scale)
        self.shape = before.walls.shape
        self.initial_state_distrib = before.starts.ravel() / before.starts.sum()
        dynamics = Maze(
            np.stack([before.moves(before), after.moves(before)]),
            before.goals.ravel(),
            np.flatnonzero(before.starts),
            number("slip", slip, 0, 1),
            _NEVER if change_step is None else whole_number("change_step", change_step, 0, _NEVER),
        )
        super().__init__(
            dynamics,
            {"cell": int, "clock": int},
            spaces.Discrete(before.walls.size),
            spaces.Discrete(4),
            render_mode=render_mode,
        )

    @property
    def clock(self) -> int:
        """The steps taken since the last seeded reset."""
        return self.states["clock"].item()

    @property
    def changed(self) -> bool:
        """Whether the next step will meet the changed layout."""
        return self.clock >= self.dynamics.change_step

    @property
    def layout(self) -> Layout:
        """The `walls`, `starts` and `goals` as they are now."""
        return self._layouts[self.changed]

    @property
    def shortest_path(self) -> int:
        """The fewest steps from a start to a goal in the current layout."""
        return int(self.layout.steps_to_goal()[self.layout.starts].min())

    @property
    def P(self) -> Table:
        """`P[cell][action]` lists (probability, next, reward, terminated) in the current layout."""
        if self.changed not in self._tables:
            self._tables[self.changed] = self._table(int(self.changed))
        return self._tables[self.changed]

    def text(self) -> str:
        cells = self.layout.characters()
        cells.flat[self.state.cell] = "A"
        return "".join("".join(row) + "\n" for row in cells)

    def picture(self) -> np.ndarray:
        from gym_features.envs.canvas import Canvas

        layout, (rows, columns) = self.layout, self.shape
        side = min(max(540 // max(rows, columns), 1), 60)
        colors = np.full((rows, columns, 3), _FLOOR_COLOR, np.uint8)
        for cells, color in zip(layout, (_WALL_COLOR, _START_COLOR, _GOAL_COLOR), strict=True):
            colors[cells] = color
        canvas = Canvas((columns * side, rows * side), (0, rows), (columns, 0), _FLOOR_COLOR)
        canvas.fill(colors)
        if side >= 12:
            for row in range(rows + 1):
                canvas.line([(0, row), (columns, row)], "#00000030")
            for column in range(columns + 1):
                canvas.line([(column, 0), (column, rows)], "#00000030")
            for letter, cells in (("S", layout.starts), ("G", layout.goals)):
                for row, column in np.argwhere(cells):
                    canvas.text((column + 0.5, row + 0.5), letter, _WALL_COLOR, side / 2)
        row, column = divmod(int(self.state.cell), columns)
        canvas.ellipse((column + 0.5, row + 0.5), max(0.33, 4 / side), "#e4572e")
        return canvas.array()

    @cached_property
    def _tables(self) -> dict[bool, Any]:
        """`P` by layout. Being a cached property, it is left out of copies and pickles."""
        return {}

    def _table(self, layout: int) -> dict[int, Any]:
        maze = self.dynamics
        turns = ((0, 1 - maze.slip), (1, maze.slip / 2), (3, maze.slip / 2))
        table = {}
        for cell in range(len(maze.goals)):
            outcomes = [maze.outcome(layout, cell, direction) for direction in range(4)]
            plain = [(int(target), reward, bool(ended)) for target, reward, ended in outcomes]
            table[cell] = {
                action: [(chance, *plain[(action + turn) % 4]) for turn, chance in turns if chance]
                for action in range(4)
            }
        return table


class DynaMazeEnv(MazeEnv):
    """The maze of example 8.1, whose shortest path has 14 steps. See `MazeEnv`."""

    def __init__(self, layout: Text = DYNA_MAZE, **arguments: Any) -> None:
        super().__init__(layout, **arguments)


class BlockingMazeEnv(MazeEnv):
    """Example 8.2: the path of 10 steps closes, and one of 16 opens. See `MazeEnv`."""

    def __init__(
        self,
        layout: Text = GAP_ON_THE_RIGHT,
        changed_layout: Text = GAP_ON_THE_LEFT,
        change_step: int = 1000,
        **arguments: Any,
    ) -> None:
        super().__init__(layout, changed_layout, change_step, **arguments)


class ShortcutMazeEnv(MazeEnv):
    """Example 8.3: a path of 10 steps opens, and the one of 16 stays. See `MazeEnv`."""

    def __init__(
        self,
        layout: Text = GAP_ON_THE_LEFT,
        changed_layout: Text = BOTH_GAPS,
        change_step: int = 3000,
        **arguments: Any,
    ) -> None:
        super().__init__(layout, changed_layout, change_step, **arguments)
