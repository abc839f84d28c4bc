"""Recording an expert."""

from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.demonstrations.data import Demonstrations, as_demonstrations
from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.playing.rollouts import Driver, Rollout, Steps, start_rollout


def record_demonstrations(
    env: Any,
    expert: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    side_cameras: bool = False,
) -> Demonstrations:
    """Let an expert drive a single or vector environment, for some episodes or some steps.

    Args:
        expert: a function of the observation, anything with `predict`, or a `StateExpert`.
            Left out, it is the environment's own `expert_action()`.
        side_cameras: also keep what the environment's `side_cameras()` shows, with its corrected
            labels, as further episodes. Those have no rewards.
    """
    if (episodes is None) == (steps is None):
        raise ValueError("Say how much to record with either episodes= or steps=.")
    name, amount = ("steps", steps) if episodes is None else ("episodes", episodes)
    budget: dict[str, Any] = {name: checks.whole_number(name, amount)}
    rollout = start_rollout(env, None if seed is None else checks.whole_number("seed", seed, low=0))
    driver = Teacher(expert, rollout).drive
    if checks.flag("side_cameras", side_cameras):
        return _with_side_cameras(rollout, driver, budget)
    recorded = rollout.run(driver, **budget)
    starts = _starts(recorded)
    last = np.array([recorded.last_observations[number] for number in recorded.episodes[starts]])
    return Demonstrations(
        rollout.observations.batch(recorded.observations),
        rollout.actions.batch(recorded.labels),
        starts,
        recorded.rewards,
        rollout.observations.batch(last),
        recorded.terminated[np.roll(starts, -1)],
    )


def _with_side_cameras(rollout: Rollout, driver: Driver, budget: dict[str, Any]) -> Demonstrations:
    core = rollout.env.unwrapped
    holders = [each.unwrapped for each in getattr(core, "envs", [core])]
    car = getattr(core, "single", holders[0])
    if not hasattr(car, "side_cameras") or car.observation_space != rollout.observations.space:
        raise ValueError(
            "side_cameras=True needs LaneKeeping-v0 in this process, "
            "with no wrapper that changes its observations."
        )
    width = rollout.observations.width

    def label_every_view(scene: Rollout, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, actions = driver(scene, chosen)
        states = np.concatenate([each.states for each in holders])
        views = np.concatenate(car.side_cameras(states), axis=-1)[chosen]
        centre = np.concatenate([scene.rows[chosen], labels], axis=1)
        return np.concatenate([centre[:, None], views], axis=1), actions

    recorded = rollout.run(label_every_view, **budget)
    return as_demonstrations(
        Demonstrations(view[:, :width], view[:, width:], _starts(recorded))
        for view in recorded.labels.swapaxes(0, 1)
    )


def _starts(steps: Steps) -> np.ndarray:
    return np.diff(steps.episodes, prepend=-1) != 0
