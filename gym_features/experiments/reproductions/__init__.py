"""The experiments of `gym-features reproduce`.

Each is a function `(runs: int = <the usual number>, seed: int = 0) -> Reproduction`, which uses
the seeds from `seed` up.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gym_features.checks import one_of, whole_number
from gym_features.lazy import import_optional

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Row(NamedTuple):
    label: str
    measured: Any  # an Estimate, a number or text
    reference: Any = ""


class Reproduction(NamedTuple):
    rows: Sequence[Row]
    figure: "Figure"


# name: ("module:function", what it shows). As text, so that listing them imports nothing.
REPRODUCTIONS: dict[str, tuple[str, str]] = {
    # Features, exploration and planning
    "two-tilings": ("coding:two_tilings", "A worked example: a value is one weight a tiling"),
    "pond-features": ("coding:pond_features", "The size, number and shape of features in the pond"),
    "square-wave": ("coding:square_wave", "Figure 9.8: narrow, medium and broad features"),
    "walk-aggregation": ("prediction:aggregation", "Figures 9.1 and 9.2: Monte Carlo and TD(0)"),
    "walk-tilings": ("prediction:tilings", "Figure 9.10: 50 tilings against one"),
    "walk-groups": ("prediction:groups_or_tiles", "50 groups of 20 against tile coding"),
    "mountain-car-values": ("mountain_car:cost_to_go", "Figure 10.1: the cost to go"),
    "mountain-car": ("mountain_car:learning_curves", "Figure 10.2: SARSA at three step sizes"),
    "frozen-lake": ("tabular:frozen_lake", "Five ways to explore, with and without discounting"),
    "cliff": ("tabular:cliff", "Example 6.6: SARSA against Q-learning"),
    "dyna-maze": ("planning:dyna_maze", "Figure 8.2: 0, 5 and 50 planning steps"),
    "blocking-maze": ("planning:blocking_maze", "Figure 8.4: Dyna-Q+ when the path closes"),
    "shortcut-maze": ("planning:shortcut_maze", "Figure 8.5: Dyna-Q+ when a shortcut opens"),
    "prioritized-sweeping": ("planning:prioritized_sweeping", "Example 8.4: against Dyna-Q"),
    # DQN
    "dqn-input": ("dqn:inputs", "DQN on MountainCar: raw against tile-coded observations"),
    "dqn-exploration": ("dqn:exploration", "DQN on MountainCar: epsilon-greedy against Boltzmann"),
    "dqn-replay": ("dqn:replay", "DQN on MountainCar: uniform against prioritized replay, by size"),
    "dqn-sarsa": ("dqn:beside_sarsa", "DQN beside linear SARSA on the same tiles: steps and time"),
    # Imitation
    "causal-confusion": (
        "imitation:causal_confusion",
        "A brake light makes a clone fit better and drive worse; DAgger and a mask search cure it",
    ),
    "drift": ("imitation:drift", "A clone leaves the road; side cameras or DAgger keep it on"),
    "horizon": ("imitation:horizon", "Cost grows quadratically for cloning, linearly for DAgger"),
    "memory": ("imitation:memory", "A hidden pedestrian needs stacked history or an LSTM"),
    "two-ways-round": (
        "imitation:two_ways_round",
        "One Gaussian averages two ways round an obstacle; richer heads choose",
    ),
}


def reproduce(name: str, runs: int | None = None, seed: int = 0) -> Reproduction:
    """Run one of `REPRODUCTIONS`, with its usual number of runs unless `runs` is given."""
    module, function = REPRODUCTIONS[one_of("reproduction", name, REPRODUCTIONS)][0].split(":")
    counts = {} if runs is None else {"runs": whole_number("runs", runs, 1, 100_000)}
    experiment = getattr(import_optional(f"{__name__}.{module}", name), function)
    return experiment(seed=whole_number("seed", seed, 0), **counts)
