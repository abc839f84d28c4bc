"""Recording an expert."""

import warnings
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.demonstrations.data import Demonstrations, starts_of
from gym_features.agents.demonstrations.experts import Expert, Teacher, no_labels
from gym_features.agents.demonstrations.rollouts import Driver, Rollout, Scene, Steps, answered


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
        env: The environment to drive.
        expert: A function of the raw observation, anything with `predict`, a `StateExpert` or a
            `Keyboard`. The default is the environment's own `expert_action()`. Where it abstains,
            by answering None, the legal action nearest to 0 is taken and the step is not kept.
        episodes: How many whole episodes to record.
        steps: How many steps to take, in place of `episodes`.
        seed: The seed of the first reset.
        side_cameras: Also keep what the environment's `side_cameras()` shows, with its corrected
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
        rollout.drive(driver, **budget)
    except BaseException as error:
        if not rollout.has_steps or (shown := packed(rollout, rollout.take())) is None:
            raise
        count = rollout.count
        if partial and isinstance(error, KeyboardInterrupt):
            warnings.warn(f"The recording was interrupted after {count:,} steps.", stacklevel=2)
            return shown
        vars(error)["demonstrations"] = shown
        error.add_note(f"The {count:,} steps so far are in this error's `demonstrations`.")
        raise
    if (shown := packed(rollout, rollout.take())) is None:
        raise no_labels()
    return shown


def _demonstrations(scene: Scene, steps: Steps) -> Demonstrations | None:
    starts, given = starts_of(steps.episodes), answered(steps.labels)
    last = np.array([steps.last_observations[number] for number in steps.episodes[starts]])
    shown = Demonstrations(
        scene.observations.batch(steps.observations),
        scene.actions.batch(np.nan_to_num(steps.labels, copy=False)),
        starts,
        steps.rewards,
        scene.observations.batch(last),
        steps.terminated[np.roll(starts, -1)],
    )
    return shown if given.all() else shown[given] if given.any() else None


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


def _views(scene: Scene, steps: Steps) -> Demonstrations | None:
    width, starts = scene.observations.size, starts_of(steps.episodes)
    views = np.concatenate(steps.labels.swapaxes(0, 1))
    shown = Demonstrations(views[:, :width], views[:, width:], np.resize(starts, len(views)))
    return shown[answered(shown.actions)]
