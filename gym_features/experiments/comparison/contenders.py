"""The kinds of contender: which settings each takes, how it is made, and how it is trained."""

import dataclasses
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.linear.base import LinearAgent
from gym_features.agents.playing.rollouts import Scene
from gym_features.checks import number, one_of
from gym_features.experiments.catalog import AGENTS
from gym_features.experiments.comparison.judge import Judge
from gym_features.experiments.comparison.plan import Task
from gym_features.experiments.comparison.user_code import import_object
from gym_features.experiments.recipes import (
    CODERS,
    Recipe,
    as_typed,
    coder_parameters,
    recipe_for,
    usual_levels,
)
from gym_features.experiments.untuned import Untuned
from gym_features.experiments.zoo import zoo_settings
from gym_features.lazy import import_optional

# name: "module:class", within this package
_SB3 = {f"sb3-{name.lower()}": f"sb3_baselines:{name}" for name in ("DQN", "PPO", "A2C")}
_BASELINES = {
    **_SB3,
    "imitation-bc": "imitation_baselines:ImitationBC",
    "imitation-dagger": "imitation_baselines:ImitationDAgger",
    "random": "contenders:RandomPolicy",
}
CONTENDERS = (*(name for name in AGENTS if AGENTS[name].family != "prediction"), *_BASELINES)


class RandomPolicy:
    """Draws uniformly from the legal actions."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.space = env.action_space
        self.space.seed(seed)

    def predict(self, observation: Any, action_masks: Any = None, **_: Any) -> tuple[Any, None]:
        mask = None if action_masks is None else np.asarray(action_masks, np.int8)
        return self.space.sample(mask), None


def checked_kind(name: Any) -> str:
    """A contender's name as typed, or the import path of the user's own."""
    if isinstance(name, str) and ":" in name:
        return name
    kind = as_typed(str(name))
    if kind in AGENTS and kind not in CONTENDERS:
        raise ValueError(f"{kind} predicts values and learns no policy, so it has no return.")
    try:
        return one_of("agent", kind, CONTENDERS)
    except ValueError as error:
        cure = 'Under a name of your own, add a line such as agent = "sarsa" or "module:Class".'
        raise ValueError(f"{error} {cure}") from None


def learns_from_features(kind: str) -> bool:
    return kind in AGENTS and AGENTS[kind].family != "imitation"


def load_maker(kind: str) -> Any:
    if kind in AGENTS:
        return AGENTS[kind].load_class()
    if kind not in _BASELINES:
        return import_object(kind)
    module, name = _BASELINES[kind].split(":")
    return getattr(import_optional(f"{__package__}.{module}", kind), name)


def resolve(kind: str, task: Task, untuned: Untuned, given: dict[str, Any]) -> Recipe:
    """Check the names of the `given` settings, and add the tuned ones."""
    sample, settings = untuned.env, dict(given)
    coder = settings.pop("coder", None)
    if kind in AGENTS:
        recipe = recipe_for(sample, kind, coder, task.steps, settings=settings, fallback=untuned)
        return dataclasses.replace(recipe, env=task.id, env_arguments=task.arguments)

    is_sb3 = kind in _SB3
    if coder is None:
        is_tuple = isinstance(sample.observation_space, gym.spaces.Tuple)
        coder = "one-hot" if is_sb3 and is_tuple else "none"  # SB3 takes no Tuple
    coder = one_of("coder", as_typed(coder), CODERS)
    coder_names = coder_parameters(coder)
    coder_settings = {name: settings.pop(name) for name in coder_names if name in settings}
    usual = usual_levels("dqn", sample.action_space) if kind == "sb3-dqn" else None
    levels = settings.pop("action_levels", usual)
    also = ("n_envs", "normalize") if is_sb3 else ()
    _check_settings(load_maker(kind), settings, (*coder_names, "action_levels", *also))
    if is_sb3:
        zoo = zoo_settings(kind.removeprefix("sb3-"), sample.unwrapped.spec.id)  # type: ignore
        stack = {"n_envs": zoo.n_envs, "normalize": zoo.normalize and coder == "none"}
        settings = zoo.arguments | stack | settings
    return Recipe(
        task.id, kind, coder, task.steps, task.arguments, coder_settings, settings, levels
    )


def build(recipe: Recipe, seed: int, new_env: Callable[[], gym.Env]) -> Any:
    """An untrained contender. `new_env` gives it coded environments."""
    if recipe.agent in AGENTS:
        as_given = dataclasses.replace(recipe, coder="none", action_levels=None)
        agent = as_given.make_agent(seed, new_env())
        if AGENTS[recipe.agent].family == "imitation":
            Teacher(agent.expert, Scene(agent.env))  # checks the expert, as `learn` would later
        return agent
    maker = load_maker(recipe.agent)
    if recipe.agent in _SB3:
        from gym_features.experiments.comparison.sb3_baselines import make_model

        return make_model(maker, new_env, seed, **recipe.agent_settings)
    env = new_env()
    env.reset(seed=seed)
    env.action_space.seed(seed)
    agent = maker(env=env, seed=seed, **recipe.agent_settings)
    if recipe.agent not in _BASELINES:
        _check_verbs(agent)
    return agent


def train(agent: Any, recipe: Recipe, judge: Judge) -> Any:
    """Spend the budget, showing `judge` the policy along the way. Gives the final policy."""

    def show(learner: Any) -> None:
        judge.look(learner, learner.num_timesteps)

    if isinstance(agent, LinearAgent):
        return agent.learn(recipe.steps, show, callback_interval=judge.interval)
    if _is_instance(agent, "stable_baselines3.common.base_class", "BaseAlgorithm"):
        from gym_features.experiments.comparison.sb3_baselines import train_model

        return train_model(agent, recipe.steps, judge)
    if recipe.agent == "random":
        return agent
    if recipe.agent in CONTENDERS or _is_instance(
        agent, "gym_features.agents.deep.imitation.cloning", "BehaviorCloning"
    ):
        agent.learn(recipe.steps, callback=show)
        return agent
    for done, until in itertools.pairwise([0, *judge.schedule]):
        agent.learn(until - done)
        if getattr(agent, "num_timesteps", 0) > recipe.steps:
            raise ValueError(f"It took {agent.num_timesteps:,} steps, which is over the budget.")
        judge.look(agent, until)
    return agent


def _is_instance(agent: Any, module: str, name: str) -> bool:
    """`isinstance` that does not import torch to find out."""
    return module in sys.modules and isinstance(agent, getattr(sys.modules[module], name))


def _check_settings(maker: Any, settings: dict[str, Any], others: tuple[str, ...]) -> None:
    parameters = inspect.signature(maker).parameters
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    names = [name for name in parameters if name not in ("env", "seed") and name[0] != "_"]
    for name, value in settings.items():
        if not is_open:
            one_of("setting", name, (*names, *others))
        # Other libraries would find a quoted number only in the middle of a run.
        if name in parameters and isinstance(value, str):
            wanted = parameters[name]
            if type(wanted.default) in (int, float) and "str" not in str(wanted.annotation):
                number(name, value)


def _check_verbs(agent: Any) -> None:
    try:
        inspect.signature(agent.learn).bind(1)
        inspect.signature(agent.predict).bind(0, state=None, episode_start=None, deterministic=True)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            "An agent needs learn(steps) and "
            f"predict(observation, state, episode_start, deterministic): {error}."
        ) from None
