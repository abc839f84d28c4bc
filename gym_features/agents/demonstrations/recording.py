"""Recording an expert."""

import warnings
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.demonstrations.data import Demonstrations, as_demonstrations, starts_of
from gym_features.agents.demonstrations.experts import Expert, Teacher
from gym_features.agents.demonstrations.rollouts import Driver, Rollout, Scene, Steps


def record_demonstrations(
    env: Any,
    expert: Expert = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    side_cameras: bool = False,
    partial: bool = True,
) -> Demonstrations:
    """Let an expert drive a single or vector environment, for some episodes or some steps.

    An error that stops it carries the steps so far, as its attribute `demonstrations`.

    Args:
        expert: a function of the raw observation, anything with `predict`, or a `StateExpert`.
            Left out, it is the environment's own `expert_action()`.
        side_cameras: also keep what the environment's `side_cameras()` shows, with its corrected
            labels, as further episodes. Those have no rewards.
        partial: Ctrl-C ends the recording, and the steps so far are returned. If False, it is
            raised like an error.
    """
    if (episodes is None) == (steps is None):
        raise ValueError("Say how much to record with either episodes= or steps=.")
    name, amount = ("steps", steps) if episodes is None else ("episodes", episodes)
    budget: dict[str, Any] = {name: checks.whole_number(name, amount)}
    rollout = Rollout(env, None if seed is None else checks.whole_number("seed", seed, low=0))
    driver: Driver = Teacher(expert, env).drive
    packed = _demonstrations
    if checks.flag("side_cameras", side_cameras):
        driver, packed = _labelling_every_view(rollout, driver), _views
    try:
        recorded = rollout.run(driver, **budget)
    except BaseException as error:
        if not rollout.has_steps:
            raise
        count, shown = rollout.count, packed(rollout, rollout.take())
        if partial and isinstance(error, KeyboardInterrupt):
            warnings.warn(f"The recording was interrupted after {count:,} steps.", stacklevel=2)
            return shown
        vars(error)["demonstrations"] = shown
        error.add_note(f"The {count:,} steps so far are in this error's `demonstrations`.")
        raise
    return packed(rollout, recorded)


def _demonstrations(scene: Scene, steps: Steps) -> Demonstrations:
    starts = starts_of(steps.episodes)
    last = np.array([steps.last_observations[number] for number in steps.episodes[starts]])
    return Demonstrations(
        scene.observations.batch(steps.observations),
        scene.actions.batch(steps.labels),
        starts,
        steps.rewards,
        scene.observations.batch(last),
        steps.terminated[np.roll(starts, -1)],
    )


def _labelling_every_view(rollout: Rollout, driver: Driver) -> Driver:
    """A driver whose labels hold an observation and an action for each camera."""
    core = rollout.env.unwrapped
    holders = [each.unwrapped for each in getattr(core, "envs", [core])]
    car = getattr(core, "single", holders[0])
    if not hasattr(car, "side_cameras") or car.observation_space != rollout.observations.space:
        raise ValueError(
            "side_cameras=True needs LaneKeeping-v0 in this process, "
            "with no wrapper that changes its observations."
        )

    def drive(scene: Scene, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, actions = driver(scene, chosen)
        states = np.concatenate([each.states for each in holders])
        views = np.concatenate(car.side_cameras(states), axis=-1)[chosen]
        centre = np.concatenate([scene.points[chosen], labels], axis=1)
        return np.concatenate([centre[:, None], views], axis=1), actions

    return drive


def _views(scene: Scene, steps: Steps) -> Demonstrations:
    width = scene.observations.size
    return as_demonstrations(
        Demonstrations(view[:, :width], view[:, width:], starts_of(steps.episodes))
        for view in steps.labels.swapaxes(0, 1)
    )
