"""The kinds of contender: which settings each takes, how it is made, and how it is trained."""

import inspect
import itertools
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym

from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.linear.base import Agent
from gym_features.agents.playing.episodes import episode
from gym_features.agents.playing.policies import Policy, RandomPolicy
from gym_features.agents.registry import Registered, agent_class, agent_names
from gym_features.checks import number, one_of
from gym_features.experiments import zoo
from gym_features.experiments.arguments import flag_names, with_flags
from gym_features.experiments.catalog import as_typed, import_object, parameters_of
from gym_features.experiments.comparison.measures import BudgetSpent, Progress
from gym_features.experiments.comparison.plan import Task
from gym_features.experiments.recipes import Recipe, coder_parameters, recipe_for
from gym_features.experiments.untuned import USUAL_STEPS, Untuned
from gym_features.lazy import import_optional
from gym_features.wrappers.masks import MaskReader

_BASELINES = {f"sb3-{name}": f"stable_baselines3:{name.upper()}" for name in zoo.ALGORITHMS} | {
    "imitation-bc": f"{__package__}.imitation_baselines:ImitationBC",
    "imitation-dagger": f"{__package__}.imitation_baselines:ImitationDAgger",
    "random": f"{__name__}:RandomPlayer",
}
_ADAPTING = ("history", "action_bounds", "action_levels")
_SB3_STACK = ("n_envs", "normalize", "env_wrapper")
_STEPS_REMEMBERED = 2**19  # an agent keeps at least so many episodes' returns


class RandomPlayer(RandomPolicy):
    """Plays its budget out, for the returns that it gets meanwhile."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        super().__init__(env, seed)
        act, masks = Policy(self, env).act, MaskReader(env)
        seeds = itertools.chain([seed], itertools.repeat(None))
        self._steps = (step for each in seeds for step in episode(env, act, masks, each))

    def learn(self, steps: int) -> None:
        for _ in itertools.islice(self._steps, steps):
            pass


def find_contender(agent: Any) -> tuple[str, Any]:
    """The kind and the class or function. The kind is "ours", "sb3", "imitation" or "other"."""
    if isinstance(agent, str) and ":" in agent:
        agent = import_object(agent)
    elif isinstance(agent, str) or not callable(agent):
        name = agent if agent in agent_names() else as_typed(agent)
        try:
            one_of("agent", name, (*agent_names(), *_BASELINES))
        except ValueError as error:
            cure = 'Under a name of your own, add a line such as agent = "sarsa" or "module:Class".'
            raise ValueError(f"{error} {cure}") from None
        if name in _BASELINES:
            import_optional(_BASELINES[name].partition(":")[0], name)
            kind = "other" if name == "random" else name.partition("-")[0]
            return kind, pkgutil.resolve_name(_BASELINES[name])
        agent = agent_class(name)
    return "ours" if isinstance(agent, type) and issubclass(agent, Registered) else "other", agent


def imitates(kind: str, maker: Any) -> bool:
    return kind == "imitation" or (kind == "ours" and maker.family == "imitation")


def check_fit(kind: str, maker: Any, task: Task) -> None:
    """Raise unless the task's measure and budget mean something for such an agent."""
    measure, predicts = task.judging.measure, kind == "ours" and not maker.controls
    if predicts and measure != "error":
        cure = 'Add measure = "error" above the first [table].'
        raise ValueError(f"It predicts values and learns no policy, so it has no return. {cure}")
    if measure == "error" and not predicts:
        raise ValueError('measure = "error" is for agents that predict values, such as linear-td.')
    if imitates(kind, maker) and (measure != "greedy" or task.training_episodes):
        raise ValueError(
            "It learns from labels, not from episodes: it needs steps and greedy play."
        )


def resolve(
    kind: str, maker: Any, task: Task, sample: Untuned, given: dict[str, Any], tuned: bool
) -> tuple[Recipe, dict[str, dict[str, Any]]]:
    """Check the names of the `given` settings. Also gives all those in force, by their origin."""
    settings, steps = dict(given), None if task.training_episodes else task.steps
    coder = as_typed(settings.pop("coder", None))
    if kind == "ours":
        recipe = recipe_for(sample.env, maker, coder, steps, None, settings, sample, tuned=tuned)
        return replace(
            recipe, agent=maker, env_arguments=task.arguments
        ), recipe.settings_by_origin()

    env, parameters = sample.env, parameters_of(maker)
    is_tuple = kind == "sb3" and isinstance(env.observation_space, gym.spaces.Tuple)
    coder = coder or ("one-hot" if is_tuple else "none")  # SB3 takes no Tuple
    coder_names = coder_parameters(coder)
    also = (*coder_names, *_ADAPTING, *_SB3_STACK * (kind == "sb3"))
    _check_settings(maker, settings, also)
    origins = {"given": with_flags(settings, flag_names(parameters) | {"normalize"} & {*also})}
    if kind == "sb3":
        origins |= _baseline_settings(maker.__name__.lower(), env, coder, steps, settings, tuned)
    settings = {name: value for group in origins.values() for name, value in group.items()}
    adapting = {n: settings.pop(n) for n in _ADAPTING if n in settings and n not in parameters}
    coding = {name: settings.pop(name) for name in coder_names if name in settings}
    env_id = env.unwrapped.spec.id  # type: ignore[union-attr]
    recipe = Recipe(env_id, maker, coder, steps or 0, task.arguments, coding, settings, **adapting)
    return recipe, origins


def _baseline_settings(
    algorithm: str, env: Any, coder: Any, steps: int | None, given: dict[str, Any], tuned: bool
) -> dict[str, dict[str, Any]]:
    actions, needed = env.action_space, {}
    if algorithm == "dqn" and not (isinstance(actions, gym.spaces.Discrete) and not actions.start):
        needed["action_levels"] = 3
    if algorithm == "sac" and not isinstance(actions, gym.spaces.Box):
        raise ValueError(f"SAC needs continuous actions, not {actions}. Give it envs = [...].")
    task, length, found = zoo.zoo_settings(algorithm, env.unwrapped.spec.id)
    origin = f"from the RL Zoo ({task}, {length:,} steps)"
    if task == "default":
        found = zoo.budget_settings(algorithm, steps or USUAL_STEPS, env.observation_space)
        origin = "scaled to the budget"
    is_raw = coder == "none" and "history" not in given
    dropped = {*given, *(() if is_raw else ("normalize", "env_wrapper", "policy"))}
    if "action_levels" in given:
        dropped |= {"use_sde", "sde_sample_freq"}
    groups = {origin: found if tuned else {}, "default": needed}
    return {
        key: {n: v for n, v in each.items() if n not in dropped} for key, each in groups.items()
    }


def build(
    kind: str, maker: Any, settings: dict[str, Any], seed: int, new_env: Callable[[], gym.Env]
) -> Any:
    """An untrained contender. `new_env` gives it coded environments."""
    if kind == "sb3":
        return zoo.make_model(maker, new_env, seed, **settings)
    env = new_env()
    if kind != "ours":
        env.reset(seed=seed)
        env.action_space.seed(seed)
    agent = maker(env=env, seed=seed, **settings)
    if kind == "other":
        _check_verbs(agent)
    elif imitates(kind, maker):
        Teacher(agent.expert, env)  # checks that there is an expert, as `learn` would later
    return agent


def is_linear(maker: Any) -> bool:
    return isinstance(maker, type) and issubclass(maker, Agent)


def train(kind: str, agent: Any, progress: Progress) -> None:
    """Spend the budget, showing `progress` how far it has come along the way."""
    steps = progress.steps_allowed
    if is_linear(type(agent)):
        _train_linear(agent, progress)
    elif imitates(kind, type(agent)):
        agent.learn(steps, callback=lambda _: progress.look(agent.num_timesteps))
    elif (sb3 := sys.modules.get("stable_baselines3")) and isinstance(
        agent, sb3.common.base_class.BaseAlgorithm
    ):
        _train_sb3(agent, progress)
    elif isinstance(agent, RandomPolicy) and not progress.needs_log:
        return
    else:
        with suppress(BudgetSpent):
            _train_other(agent, progress)


def _train_linear(agent: Agent, progress: Progress) -> None:
    """Each callback stops a compiled loop, so there are as few as will do."""
    interval, stride = progress.schedule[0], 1
    when: Any = {"callback_episodes" if progress.episodes else "callback_interval": interval}
    if progress.is_online and (progress.episodes or interval > _STEPS_REMEMBERED):
        when = {"callback_interval": _STEPS_REMEMBERED}
    elif progress.survey_steps and not progress.episodes:  # which shift the checkpoints
        when["callback_interval"] = stride = max(interval // 20, 1)

    def show(_: Any) -> None:
        progress.log.catch_up(agent)
        progress.look(agent.num_timesteps, stride)

    agent.learn(progress.steps_allowed, show, episodes=progress.episodes, **when)
    progress.log.catch_up(agent)


def _train_sb3(model: Any, progress: Progress) -> None:
    from stable_baselines3.common.logger import Logger

    def on_step(*_: Any) -> bool:
        # The newest step has not been learnt from yet.
        progress.look(model.num_timesteps - model.n_envs, model.n_envs)
        # SB3 would finish its rollout, and learn from steps beyond the budget.
        return model.num_timesteps <= progress.steps_allowed

    if episodes := progress.episodes:  # its schedules then follow the episodes
        follow = model._update_current_progress_remaining
        model._update_current_progress_remaining = lambda *_: follow(len(progress.log), episodes)
    model.set_logger(Logger(None, []))  # its own leaves a temporary folder behind
    with suppress(BudgetSpent):
        model.learn(progress.steps_allowed, callback=on_step)
    if not all(weights.isfinite().all() for weights in model.policy.parameters()):
        raise FloatingPointError("The network's weights are no longer finite. Lower learning_rate.")


def _train_other(agent: Any, progress: Progress) -> None:
    stops = [progress.steps_allowed] if progress.episodes else progress.schedule
    for done, until in itertools.pairwise([0, *stops]):
        agent.learn(until - done)
        if (taken := getattr(agent, "num_timesteps", 0)) > progress.steps_allowed:
            raise ValueError(f"It took {taken:,} steps, which is over the budget.")
        progress.look(until)


def _check_settings(maker: Any, settings: dict[str, Any], others: tuple[str, ...]) -> None:
    parameters = inspect.signature(maker).parameters
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    names = [name for name in parameters if name not in ("env", "seed") and name[0] != "_"]
    for name, value in settings.items():
        if not is_open:
            one_of("setting", name, (*names, *others))
        # Other libraries would find a quoted number only in the middle of a run.
        if name in parameters and isinstance(value, str) and not value.startswith("lin_"):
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
