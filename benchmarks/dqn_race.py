"""Our tuned DQN against SB3's with the RL Zoo's tuned settings: time and steps to a good policy.

    python benchmarks/dqn_race.py MountainCar-v0 --seeds 10

Both are judged every 1,000 steps on the same 20 greedy episodes, off the clock. A Zoo run takes
minutes, so each is kept in --store and not run again. It stops at the threshold, except on
CartPole, where the question is whether it stays there.
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
import torch
from harness import duration, show

from gym_features.experiments.recipes import recipe_for
from gym_features.experiments.reproductions.dqn_curves import (
    first_reaching,
    greedy_curve,
    greedy_return,
)
from gym_features.experiments.zoo import zoo_model, zoo_settings

THRESHOLDS = {"MountainCar-v0": -110, "CartPole-v1": 475, "Acrobot-v1": -85}
INTERVAL = 1000


def zoo_curve(task, seed, store):
    path = store / f"zoo-{task}-{seed}.json"
    if not path.exists():
        steps = zoo_settings("dqn", task).total_timesteps
        stop_at = math.inf if task == "CartPole-v1" else THRESHOLDS[task]
        curve = greedy_curve(zoo_model("dqn", task, seed), task, steps, INTERVAL, stop_at)
        store.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(curve.tolist()))
    return np.array(json.loads(path.read_text()))


def our_run(task, seed):
    """The curve, and the final return on 100 episodes of the run's own."""
    recipe = recipe_for(task, "dqn")
    model = recipe.make_agent(seed)
    curve = greedy_curve(model, task, recipe.steps, INTERVAL)
    return curve, greedy_return(model, task, episodes=100, seed=20_000 + 100 * seed)


def summary(curves, threshold):
    """The median steps and seconds, and the share of later checks that held the threshold."""
    firsts = np.array([first_reaching(curve, threshold) for curve in curves])
    pairs = zip(curves, firsts, strict=True)
    later = np.concatenate([curve[curve[:, 0] > steps, 2] for curve, (steps, _) in pairs])
    reached = f"{np.isfinite(firsts[:, 0]).sum()} of {len(curves)}"
    return (
        reached,
        *np.median(firsts, axis=0),
        (later >= threshold).mean() if len(later) else np.nan,
    )


def race(task, seeds, zoo_seeds, store):
    curves, finals = zip(*(our_run(task, seed) for seed in range(seeds)), strict=True)
    zoo_curves = [zoo_curve(task, seed, store) for seed in range(zoo_seeds)]
    ours, zoo = summary(curves, THRESHOLDS[task]), summary(zoo_curves, THRESHOLDS[task])
    rows = [
        (name, reached, f"{steps:,.0f}", duration(seconds), f"{held:.0%}")
        for name, (reached, steps, seconds, held) in (("ours", ours), ("RL Zoo", zoo))
    ]
    rows.append(("ratio", "", f"{zoo[1] / ours[1]:.1f}x", f"{zoo[2] / ours[2]:.1f}x", ""))
    headings = "", "Reached", "Median steps", "Median time", "Held afterwards"
    show(f"{task} to {THRESHOLDS[task]}", headings, rows)
    steps, seconds, _ = np.mean([curve[-1] for curve in curves], axis=0)
    print(f"Ours after {steps:,.0f} steps ({duration(seconds)}): mean return {np.mean(finals):.1f}")
    print(f"By seed: {np.round(finals, 1).tolist()}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=THRESHOLDS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--zoo-seeds", type=int, help="if fewer than --seeds")
    parser.add_argument("--store", type=Path, default=Path("results/dqn"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    race(options.task, options.seeds, options.zoo_seeds or options.seeds, options.store)
