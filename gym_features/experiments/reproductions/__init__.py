"""The experiments of `gym-features reproduce`. Each is a function from seeds to a Reproduction."""

from typing import TYPE_CHECKING, NamedTuple

from gym_features.checks import one_of, whole_number
from gym_features.lazy import import_optional

if TYPE_CHECKING:
    from gym_features.experiments.reproductions.reproduction import Reproduction


class Entry(NamedTuple):
    module: str  # as text, so that listing them imports nothing; the function has the entry's name
    runs: int
    summary: str


REPRODUCTIONS = {
    "two-tilings": Entry("coding", 1, "A worked example: a value is one weight a tiling"),
    "pond-features": Entry("coding", 10, "The size, number and shape of features in the pond"),
    "square-wave": Entry("coding", 100, "Figure 9.8: narrow, medium and broad features"),
    "walk-aggregation": Entry("prediction", 10, "Figures 9.1 and 9.2: Monte Carlo and TD(0)"),
    "walk-tilings": Entry("prediction", 30, "Figure 9.10: 50 tilings against one"),
    "walk-groups": Entry("prediction", 30, "50 groups of 20 against tile coding"),
    "walk-bases": Entry("prediction", 30, "Figure 9.5: the Fourier basis against polynomials"),
    "n-step-walk": Entry("prediction", 50, "Figure 7.2: n-step TD on the 19-state walk"),
    "n-step-groups": Entry("prediction", 50, "Figure 9.2 (right): n-step TD on 20 groups"),
    "lambda-return": Entry("prediction", 50, "Figure 12.8: the lambda-return, online and offline"),
    "baird": Entry("off_policy", 100, "Figure 11.2: off-policy TD diverges"),
    "baird-tdc": Entry("off_policy", 100, "Figure 11.5: TDC does not"),
    "mountain-car-values": Entry("mountain_car", 10, "Figure 10.1: the cost to go"),
    "mountain-car": Entry("mountain_car", 100, "Figure 10.2: SARSA at three step sizes"),
    "n-step-sarsa": Entry("mountain_car", 100, "Figure 10.3: one-step against 8-step SARSA"),
    "sarsa-lambda": Entry("mountain_car", 30, "Figure 12.10: SARSA(lambda) with replacing traces"),
    "frozen-lake": Entry("tabular", 100, "Five ways to explore, with and without discounting"),
    "cliff": Entry("tabular", 200, "Example 6.6: SARSA against Q-learning"),
    "maximization-bias": Entry("tabular", 2000, "Figure 6.5: Q-learning against Double Q-learning"),
    "access-control": Entry("tabular", 10, "Figure 10.5: differential SARSA on a queue"),
    "dyna-maze": Entry("planning", 30, "Figure 8.2: 0, 5 and 50 planning steps"),
    "blocking-maze": Entry("planning", 200, "Figure 8.4: Dyna-Q+ when the path closes"),
    "shortcut-maze": Entry("planning", 200, "Figure 8.5: Dyna-Q+ when a shortcut opens"),
    "prioritized-sweeping": Entry("planning", 30, "Example 8.4: against Dyna-Q"),
    "dqn-input": Entry("dqn", 5, "DQN on MountainCar: raw against tile-coded observations"),
    "dqn-exploration": Entry("dqn", 5, "DQN on MountainCar: epsilon-greedy against Boltzmann"),
    "dqn-replay": Entry("dqn", 5, "DQN on MountainCar: uniform against prioritized replay"),
    "dqn-sarsa": Entry("dqn", 5, "DQN beside linear SARSA on the same tiles: steps and time"),
    "causal-confusion": Entry("imitation", 10, "A brake light: a clone fits better, drives worse"),
    "drift": Entry("imitation", 10, "A clone leaves the road; side cameras or DAgger keep it on"),
    "horizon": Entry("imitation", 10, "Cost grows quadratically for cloning, linearly for DAgger"),
    "memory": Entry("imitation", 10, "A hidden pedestrian needs stacked history or an LSTM"),
    "two-ways-round": Entry("imitation", 10, "One Gaussian averages two ways round an obstacle"),
}


def reproduce(name: str, runs: int | None = None, seed: int = 0) -> "Reproduction":
    """Run one of `REPRODUCTIONS` on the seeds from `seed` up: its usual number, or `runs`."""
    entry = REPRODUCTIONS[one_of("reproduction", name, REPRODUCTIONS)]
    runs = entry.runs if runs is None else whole_number("runs", runs, 1, 100_000)
    seed, module = (
        whole_number("seed", seed, 0),
        import_optional(f"{__name__}.{entry.module}", name),
    )
    return getattr(module, name.replace("-", "_"))(range(seed, seed + runs))
