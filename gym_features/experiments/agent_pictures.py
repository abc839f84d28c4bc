"""Pictures of what an agent has learnt: its values, its policy and its learning curve."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import EngFormatter, MaxNLocator

from gym_features.checks import whole_number
from gym_features.coders.layout import Layout
from gym_features.experiments.plots import new_figure, save_figure
from gym_features.experiments.slices import Dims, Slice, appearance_of
from gym_features.storage import PathLike
from gym_features.wrappers.actions import action_menu

_SHADE: dict[str, Any] = {
    "facecolor": (1, 1, 1, 0.55),
    "edgecolor": (0.25, 0.25, 0.25, 0.55),
    "hatch": "////",
    "linewidth": 0,
}
# The first seven are Okabe and Ito's, which the colour-blind can tell apart.
_COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#6a3d9a", "#8c564b", "#b2df8a", "#222222", "#fb9a99"),
)
_TIE_COLOR, _FLOOR_COLOR = "#bbbbbb", "#faf8f0"
# The marks of a map on which no episode stands.
_OFF_THE_FLOOR = {"#": "#464e5c", "H": "#1c2333", "C": "#1c2333", "G": "#e4572e"}
_ARROWS = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}
_ARROW_STYLE: dict[str, Any] = {
    "angles": "xy",
    "scale_units": "xy",
    "scale": 1.8,
    "units": "x",
    "width": 0.06,
    "pivot": "middle",
    "color": _COLORS[0],
    "zorder": 3,
}
_MOST_PANELS, _MOST_ARROWS, _MOST_NUMBERS = 6, 50, 14  # the last two along a side of a map


def plot_values(
    agent: Any,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    dims: Dims = None,
    at: Any = None,
) -> Figure:
    """Draw the value that an agent gives each state, hatched where training never went.

    For an agent that controls, this is the value of its greedy action. A clone learns no values,
    so its picture shows how sure it is of its action. A maze, a lake or a cliff is drawn as a map.

    Args:
        agent: Any agent of `gym_features.agents`, also a loaded one.
        path: The file to save the picture in. Its ending sets the format, such as .png or .pdf.
        ax: Matplotlib axes to draw on, instead of a new figure.
        dims: One or two dimensions of the raw observation, by number or by name. By default, the
            first two that varied in training.
        at: An observation that gives the other dimensions their values. By default, a typical one
            from training.

    Returns:
        The Matplotlib figure.
    """
    view = Slice(agent, dims, at)

    def greedy_value(observations: Any, count: int) -> np.ndarray:
        actions = view.with_masks(agent.predict, observations, count)[0] - agent.action_space.start
        return agent.q_values(observations)[np.arange(count), actions]

    is_clone = hasattr(agent, "confidence")
    own = getattr(agent, "confidence" if is_clone else "value", None)
    values = view.map((lambda observations, _: own(observations)) if own else greedy_value)
    title, label = (
        ("confidence", "Log-likelihood of its action") if is_clone else ("values", "Value")
    )
    if is_clone and np.ptp(values) < 1e-6:
        view.caption.append("This clone is equally sure everywhere, and learns no values")
    with _drawing(path, ax) as (axes,):
        _draw_amounts(axes, view, values, label, "viridis")
        _finish(axes, view, title)
    return axes.figure.figure


def plot_policy(
    agent: Any,
    path: PathLike | None = None,
    *,
    ax: Axes | None = None,
    dims: Dims = None,
    at: Any = None,
    action: int | None = None,
) -> Figure:
    """Draw the action that an agent takes in each state, hatched where training never went.

    This is the real action, as `gf.controller` gives it. For a prediction agent, it is the
    likeliest action of the policy being evaluated. The arguments are those of `plot_values`, and:

    Args:
        action: Which number to draw, of an action that has several. By default, each of the first
            six gets a panel, or only the first if `ax` is given.

    Returns:
        The Matplotlib figure.
    """
    view = Slice(agent, dims, at)
    actions, layout = _real_actions(view)
    parts = range(min(layout.size, _MOST_PANELS if ax is None else 1))
    if action is not None:
        parts = range(first := whole_number("action", action, 0, layout.size - 1), first + 1)
    names = list(view.appearance.action_names)
    with _drawing(path, ax, len(parts)) as panels:
        for axes, part in zip(panels, parts, strict=True):
            low, high, keys = layout.low[part], layout.high[part], []
            label = names[part] if len(names) == layout.size else f"Action {part}"
            label = "Action" if label == "Action 0" and layout.size == 1 else label
            if layout.listed[part] and high - low < len(_COLORS):
                choices = [f"{label} = {each}" for each in range(int(low), int(high) + 1)]
                choices = names if layout.size == 1 and len(names) == len(choices) else choices
                keys = _draw_choices(axes, view, actions[..., part] - low, choices)
            else:
                bounds = {"vmin": low, "vmax": high} if np.isfinite(high - low) else {}
                _draw_amounts(axes, view, actions[..., part], label, "coolwarm", **bounds)
            _finish(axes, view, "policy", keys)
    return panels[0].figure.figure


def plot_learning(agent: Any, path: PathLike | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the returns of the episodes that an agent learnt from, over its whole life.

    These include its exploration. For a task with no end, it draws the reward per step.

    Args:
        agent: Any agent of `gym_features.agents`, also a loaded one.
        path: The file to save the picture in.
        ax: Matplotlib axes to draw on, instead of a new figure. Several agents can share them.

    Returns:
        The Matplotlib figure.
    """
    per_step = appearance_of(agent).is_endless
    scores, lengths = np.asarray(agent.episode_returns), np.asarray(agent.episode_lengths)
    steps, what = np.cumsum(lengths), "episodes"
    if len(scores) < 2 and agent.num_timesteps and hasattr(agent, "reward_curve"):
        (steps, scores), per_step, what = agent.reward_curve, True, "stretches"
    elif per_step:
        scores = scores / lengths
    if getattr(agent, "num_episodes", 0) > max(len(scores), 1):  # only the latest are kept
        steps += agent.num_timesteps - steps[-1]
    count = len(scores) if len(scores) <= 100 else min(len(scores) // 5, 100)
    with _drawing(path, ax) as (axes,):
        if count:
            groups = np.array_split(scores, count)
            ends = [each[-1] for each in np.array_split(steps, count)]
            means, marker = list(map(np.mean, groups)), "o" * (count < 10)
            (line,) = axes.plot(ends, means, marker=marker, label=_title(agent))
            if count < len(scores):
                low, high = np.transpose([np.quantile(group, [0.1, 0.9]) for group in groups])
                axes.fill_between(ends, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
                if not axes.texts:
                    _caption(axes, [f"the mean, and the middle 80% of {what}"])
        else:
            axes.text(0.5, 0.5, "No episode has ended", ha="center", transform=axes.transAxes)
        axes.set(xlabel="Steps", ylabel="Reward per step" if per_step else "Return")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        is_shared = len(axes.lines) > 1
        axes.set_title("Learning" if is_shared else f"{_title(agent)}: learning", pad=16)
        if is_shared:
            axes.legend()
    return axes.figure.figure


@contextmanager
def _drawing(path: PathLike | None, ax: Axes | None, count: int = 1) -> Iterator[list[Any]]:
    """The axes to draw on. Afterwards their figure is saved."""
    if not (ax is None or isinstance(ax, Axes)):
        raise TypeError(f"ax must be one Matplotlib Axes, not {ax!r}.")
    with mpl.rc_context({"text.parse_math": False}):  # users' names are plain text
        panels: list[Any] = [ax]
        if ax is None:
            rows = 1 + (count > 3)
            figure, grid = new_figure(rows, -(-count // rows), squeeze=False)
            figure.set_size_inches(1.2 * figure.get_size_inches())
            panels = list(grid.flat[:count])
            for spare in grid.flat[count:]:
                spare.remove()
        yield panels
        if path is not None:
            save_figure(panels[0].figure.figure, path)


def _real_actions(view: Slice) -> tuple[np.ndarray, Layout]:
    """The numbers of the action at each place, or NaN if several are as likely; and their space."""
    agent, interface = view.agent, view.agent.interface
    own = Layout(agent.action_space)
    has_chances = not agent.controls and agent.has_menu

    def act(observations: Any, count: int) -> np.ndarray:
        if not has_chances:
            actions = view.with_masks(agent.predict, observations, count)[0]
            return own.points(actions)[0].astype(float)
        chances = view.with_masks(agent.action_probabilities, observations, count)
        is_top = np.isclose(chances, chances.max(axis=1, keepdims=True))
        return np.where(is_top.sum(axis=1) > 1, np.nan, is_top.argmax(axis=1) + own.low)[:, None]

    actions = view.map(act)
    if interface.raw_actions is None:
        return actions, own
    layout = Layout(interface.raw_actions)
    menu = layout.points(action_menu(layout.space, interface.action_levels))[0]
    return actions * 0 + menu[np.nan_to_num(actions[..., 0]).astype(int)], layout


def _draw_amounts(
    axes: Axes, view: Slice, amounts: np.ndarray, label: str, colors: str, **bounds: Any
) -> None:
    cells = _map_of(view)
    if cells is None and len(view.dims) == 1:
        axes.plot(view.ticks[0], amounts, "." if view.counts_cells(0) else "-")
        axes.set_ylabel(label)
        return
    if cells is not None:
        amounts = np.where(_is_floor(cells), amounts.reshape(cells.shape), np.nan)
    # What was never trained may be wild, and must not take the colours from what was.
    known = amounts[np.isfinite(amounts)]
    trained = amounts[np.isfinite(amounts) & ~view.unvisited().reshape(amounts.shape)]
    if not bounds and trained.size and np.ptp(trained):
        bounds = {"vmin": trained.min(), "vmax": trained.max()}
    image = _image(axes, view, amounts, cmap=colors, **bounds)
    low, high = (known < image.norm.vmin).any(), (known > image.norm.vmax).any()
    extend = ("neither", "min", "max", "both")[low + 2 * high]
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label, extend=extend)
    if cells is not None and max(cells.shape) <= _MOST_NUMBERS:
        for row, column in np.argwhere(np.isfinite(amounts)):
            amount = amounts[row, column]
            is_dark = (
                image.norm(amount) < 0.55 and not view.unvisited()[row * cells.shape[1] + column]
            )
            text = f"{amount:.2f}" if abs(amount) < 10 else f"{amount:.3g}"
            style = {"color": "white" if is_dark else "black", "size": 6 + 12 / max(cells.shape)}
            axes.text(column, row, text, ha="center", va="center", **style)


def _draw_choices(axes: Axes, view: Slice, chosen: np.ndarray, names: Sequence[str]) -> list[Patch]:
    """`chosen` counts from 0, and is NaN for a tie. Gives the keys for a legend."""
    cells, is_tie = _map_of(view), np.isnan(chosen)
    if cells is not None and max(cells.shape) <= _MOST_ARROWS and set(names) == set(_ARROWS):
        _image(axes, view, np.zeros(cells.shape), cmap=ListedColormap([_FLOOR_COLOR]))
        is_floor = _is_floor(cells).ravel()
        rows, columns = np.divmod(np.flatnonzero(is_floor & ~is_tie), cells.shape[1])
        moves = np.array([_ARROWS[name] for name in names])[chosen[is_floor & ~is_tie].astype(int)]
        axes.quiver(columns, rows, *moves.T, **_ARROW_STYLE)
        rows, columns = np.divmod(np.flatnonzero(is_floor & is_tie), cells.shape[1])
        label = "several are as likely" if len(rows) else None
        return axes.plot(columns, rows, "o", color=_TIE_COLOR, label=label) * bool(label)  # type: ignore[return-value]
    names, colors = [*names, "several are as likely"], [*_COLORS[: len(names)], _TIE_COLOR]
    chosen = np.where(is_tie, len(names) - 1, chosen).astype(int)
    if cells is None and len(view.dims) == 1:
        axes.scatter(view.ticks[0], chosen, 16, np.array(colors)[chosen], marker="s", linewidths=0)
        shown = len(names) - (not is_tie.any())
        axes.set_yticks(range(shown), names[:shown])
        axes.set_ylim(-0.5, shown - 0.5)
        return []
    shaped = chosen.reshape(view.shape if cells is None else cells.shape)
    _image(axes, view, shaped, cmap=ListedColormap(colors), vmin=-0.5, vmax=len(colors) - 0.5)
    return [Patch(color=colors[each], label=names[each]) for each in np.unique(chosen)]


def _finish(axes: Axes, view: Slice, title: str, keys: Sequence[Any] = ()) -> None:
    """Add the map or the axes' names, the shading, the title and the legend."""
    cells, unvisited = _map_of(view), view.unvisited()
    if cells is not None:
        unvisited = unvisited.reshape(cells.shape) & _is_floor(cells)
        _draw_map(axes, view, cells)
    for index, axis in enumerate((axes.xaxis, axes.yaxis)[: len(view.dims) * (cells is None)]):
        axis.set_label_text(view.names[view.dims[index]])
        if view.counts_cells(index):
            axis.set_major_locator(MaxNLocator(integer=True))
    left, right, *heights = _extent(view)
    axes.set_xlim(left, right)
    if unvisited.any():
        transform = axes.transData if heights else axes.get_xaxis_transform()
        outline = _outline(np.atleast_2d(unvisited), left, right, *(heights or (0, 1)))
        shade = _SHADE if heights else _SHADE | {"facecolor": (0.5, 0.5, 0.5, 0.25)}
        axes.add_artist(PathPatch(outline, transform=transform, **shade))
        keys = [*keys, Patch(label="training never went here", **shade)]
    if keys:
        below = mpl.transforms.offset_copy(
            axes.transAxes, axes.figure.figure, y=-30 * (cells is None), units="points"
        )
        axes.legend(
            handles=keys,
            ncols=min(len(keys), 4),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=below,
            fontsize="small",
            frameon=False,
            columnspacing=1,
            handletextpad=0.4,
        )
    axes.set_title(f"{_title(view.agent)}: {title}", pad=6 + 10 * len(view.caption))
    _caption(axes, view.caption)


def _draw_map(axes: Axes, view: Slice, cells: np.ndarray) -> None:
    colors = np.zeros((*cells.shape, 4))
    for mark, color in _OFF_THE_FLOOR.items():
        colors[cells == mark] = to_rgba(color)
    _image(axes, view, colors)
    axes.set(xticks=[], yticks=[], aspect="equal", ylim=(len(cells) - 0.5, -0.5))
    if max(cells.shape) <= _MOST_ARROWS:
        rows, columns = np.array(cells.shape) - 0.5
        axes.hlines(np.arange(0.5, rows), -0.5, columns, "#00000030", linewidth=0.6)
        axes.vlines(np.arange(0.5, columns), -0.5, rows, "#00000030", linewidth=0.6)
        size = min(13, 200 / max(cells.shape))
        for row, column in np.argwhere(np.isin(cells, list("GHC"))):
            axes.text(
                column, row, cells[row, column], c="white", size=size, ha="center", va="center"
            )
        for row, column in np.argwhere(cells == "S"):
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            axes.text(column - 0.42, row - 0.42, "S", size=0.6 * size, va="top", bbox=box)


def _caption(axes: Axes, lines: Sequence[str]) -> None:
    style: dict[str, Any] = {"ha": "center", "size": "small", "color": "#555555"}
    axes.annotate("\n".join(lines), (0.5, 1), (0, 4), "axes fraction", "offset points", **style)


def _title(agent: Any) -> str:
    return type(agent).__name__


def _map_of(view: Slice) -> np.ndarray | None:
    """The marks of the task's map by row and column, if its cells are the slice's places."""
    cells = np.array(list(map(list, view.appearance.grid)))
    return cells if cells.size and view.shape == (cells.size,) else None


def _is_floor(cells: np.ndarray) -> np.ndarray:
    return ~np.isin(cells, list(_OFF_THE_FLOOR))


def _extent(view: Slice) -> list[float]:
    """The outer edges of the first and the last place, along each axis."""
    cells = _map_of(view)
    ticks = view.ticks if cells is None else list(map(np.arange, cells.shape[::-1]))
    halves = [(each[-1] - each[0]) / max(len(each) - 1, 1) / 2 or 0.5 for each in ticks]
    return [
        edge for t, half in zip(ticks, halves, strict=True) for edge in (t[0] - half, t[-1] + half)
    ]


def _image(axes: Axes, view: Slice, pixels: np.ndarray, **style: Any) -> Any:
    placing: dict[str, Any] = {"extent": _extent(view), "origin": "lower", "aspect": "auto"}
    return axes.imshow(pixels, interpolation="nearest", **placing, **style)


def _outline(covered: np.ndarray, left: float, right: float, bottom: float, top: float) -> Path:
    """One path around the covered cells, as a rectangle for each run of them in a row."""
    rows, columns = np.nonzero(np.diff(covered, axis=1, prepend=False, append=False))
    x = np.linspace(left, right, covered.shape[1] + 1)[columns].reshape(-1, 2)
    y = np.linspace(bottom, top, len(covered) + 1)[np.c_[rows[::2], rows[::2] + 1]]
    return Path.make_compound_path_from_polys(np.dstack([x[:, [0, 1, 1, 0]], y[:, [0, 0, 1, 1]]]))
