"""All that one training run needs, as plain data: tuned settings under the user's own."""

import functools
import inspect
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import gymnasium as gym

from gym_features.checks import number, one_of, plain, whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.simulation import is_from_make
from gym_features.envs.registration import make_env
from gym_features.experiments import untuned
from gym_features.experiments.catalog import AGENTS, load, parameter_names
from gym_features.wrappers.actions import DiscreteActions, action_menu
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.stack import layers

CODERS = (*CODINGS, "none")
_EXPLORATION_AMOUNTS = ("epsilon", "temperature")


@dataclass(frozen=True)
class Recipe:
    env: str
    agent: str
    coder: str
    steps: int
    env_arguments: dict[str, Any] = field(default_factory=dict)
    coder_settings: dict[str, Any] = field(default_factory=dict)
    agent_settings: dict[str, Any] = field(default_factory=dict)
    action_levels: Any = None  # for `DiscreteActions`, if the agent needs it

    def raw_env(self, **arguments: Any) -> gym.Env:
        """A new environment with the actions that the agent takes, but uncoded observations."""
        return self.discretize(make_env(self.env, {**self.env_arguments, **arguments}))

    def discretize(self, env: gym.Env) -> gym.Env:
        return env if self.action_levels is None else DiscreteActions(env, self.action_levels)

    def coded(self, raw_env: gym.Env) -> gym.Env:
        """`raw_env` as the agent sees it."""
        env = self.discretize(raw_env)
        return env if self.coder == "none" else CODINGS[self.coder](env, **self.coder_settings)

    def make_agent(self, seed: int | None, raw_env: gym.Env | None = None) -> Any:
        """A new agent in a new environment, or in `raw_env`. It has yet to learn."""
        env = self.coded(make_env(self.env, self.env_arguments) if raw_env is None else raw_env)
        settings = dict(self.agent_settings)
        if self.agent == "dqn":
            settings.setdefault("policy", untuned.dqn_policy(env))
        if isinstance(settings.get("expert"), str):
            settings["expert"] = load(settings["expert"])
        return AGENTS[self.agent].load_class()(env=env, seed=seed, **settings)

    def judging_env(self, agent: Any) -> gym.Env:
        """A new environment to evaluate `agent` in. A maze that has changed stays changed."""
        env = self.raw_env()
        trained_in = getattr(getattr(agent, "env", None), "unwrapped", None)
        if isinstance(trained_in, CompiledEnv):
            env.unwrapped.states[:] = trained_in.states  # type: ignore[attr-defined]
        return env


def recipe_for(
    env: str | gym.Env,
    agent: str | None = None,
    coder: str | None = None,
    steps: int | None = None,
    env_arguments: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    fallback: untuned.Untuned | None = None,
) -> Recipe:
    """Fill in whatever is left out, and check every name.

    Args:
        settings: Arguments of the coder or the agent, `action_levels`, or `epsilon` or
            `temperature` for a constant exploration. A decay that gives no number of steps takes
            the whole run, or for exploration the share given as its `fraction`.
        fallback: Of the same environment, so that many recipes share its random rollouts.
    """
    env_arguments = dict(env_arguments or {})
    sample = make_env(env, env_arguments) if isinstance(env, str) else env
    try:
        name = env if isinstance(env, str) else getattr(sample.unwrapped.spec, "id", str(sample))
        fallback, settings = fallback or untuned.Untuned(sample), dict(settings or {})
        return _resolve(sample, fallback, name, agent, coder, steps, env_arguments, settings)
    finally:
        if sample is not env:
            sample.close()


def _resolve(
    env: gym.Env,
    fallback: untuned.Untuned,
    name: str,
    agent: str | None,
    coder: str | None,
    steps: int | None,
    env_arguments: dict[str, Any],
    settings: dict[str, Any],
) -> Recipe:
    task = _tuned_task(env)
    if agent is None:
        agent = task.get("agent") or fallback.agent(as_typed(coder), settings)
    agent = one_of("agent", as_typed(agent), AGENTS)
    kind = AGENTS[agent]
    relatives = [other for other in AGENTS if AGENTS[other].family == kind.family]
    tuned = dict(next((task[each] for each in (agent, *relatives) if each in task), {}))
    tuned_coder, tuned_steps = tuned.pop("coder", "none"), tuned.pop("steps", None)

    if coder is None and (fallback.is_coded or settings.get("features") == "linear"):
        coder = "none"
    elif coder is None:
        coder = tuned_coder if tuned_steps else fallback.coder(kind.family)
    coder = one_of("coder", as_typed(coder), CODERS)
    if steps is None:
        steps = tuned_steps or fallback.steps(kind.family)
    steps = whole_number("steps", steps, 1, 2**62)

    agent_names = parameter_names(kind.load_class())
    coder_names = coder_parameters(coder)
    shorthands = _EXPLORATION_AMOUNTS if "exploration" in agent_names else ()
    for key in settings:
        one_of("setting", key, (*agent_names, *coder_names, *shorthands, "action_levels"))
    levels = settings.get("action_levels", usual_levels(kind.family, env.action_space))
    if not tuned_steps or coder != tuned_coder:
        actions = _action_count(env.action_space, levels)
        tuned = fallback.coder_settings(kind.family, coder, actions, settings)
        tuned |= fallback.agent_settings(kind.family, agent)
    if callable(settings.get("learning_rate")):  # the user's own schedule
        tuned.pop("final_learning_rate", None)
    if amounts := {key: settings.pop(key) for key in shorthands if key in settings}:
        settings["exploration"] = {**settings.get("exploration", {}), **amounts}
    merged = plain({**tuned, **settings})
    _spread_over_run(merged, steps)

    return Recipe(
        name,
        agent,
        coder,
        steps,
        env_arguments,
        {key: value for key, value in merged.items() if key in coder_names},
        {
            key: value
            for key, value in merged.items()
            if key in agent_names and key not in coder_names
        },
        plain(levels),
    )


def usual_levels(family: str, actions: gym.Space) -> int | None:
    """The levels of the `DiscreteActions` that such an agent needs, if any."""
    if isinstance(actions, gym.spaces.Discrete):
        needs_menu = family == "dqn" and actions.start  # SB3 counts from 0
    else:
        needs_menu = family in ("td", "planning", "dqn")
    return 3 if needs_menu else None


def _action_count(actions: gym.Space, levels: Any) -> int:
    if levels is not None:
        return len(action_menu(actions, levels))
    return int(actions.n) if isinstance(actions, gym.spaces.Discrete) else 1


def coder_parameters(coder: str) -> list[str]:
    return [] if coder == "none" else [*parameter_names(CODINGS[coder].coder_class), "keys"]


def as_typed(name: Any) -> Any:
    """A name in our spelling, whatever its letter case."""
    return name.strip().lower().replace("_", "-") if isinstance(name, str) else name


def _spread_over_run(settings: dict[str, Any], steps: int) -> None:
    if settings.get("final_learning_rate") is not None:
        settings.setdefault("learning_rate_steps", steps)
    exploration = settings.get("exploration")
    if isinstance(exploration, dict) and exploration.get("end") is not None:
        fraction = number("fraction", exploration.pop("fraction", 1), 0, 1)
        exploration.setdefault("steps", max(round(fraction * steps), 1))


def _tuned_task(env: gym.Env) -> dict[str, Any]:
    """The tuned settings for `env`, unless it may differ from what they were tuned on."""
    *wrappers, base = layers(env)
    spec = base.spec
    if spec is None or spec.id not in _tuned():
        return {}
    unwrapped = all(is_from_make(each) or untuned.is_recorder(each) for each in wrappers)
    # An option of Gymnasium's can change the rewards outright. Ours keep to one kind of task.
    usual = {name: each.default for name, each in inspect.signature(type(base)).parameters.items()}
    usual |= gym.registry.get(spec.id, spec).kwargs
    changed = {key for key, value in spec.kwargs.items() if plain(value) != plain(usual.get(key))}
    is_standard = spec.namespace == "gym_features" or changed <= {"render_mode"}
    return _tuned()[spec.id] if unwrapped and is_standard else {}


@functools.cache
def _tuned() -> dict[str, dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for file in (resources.files("gym_features.experiments") / "tuned").iterdir():
        if file.name.endswith(".toml"):
            for env_id, entries in tomllib.loads(file.read_text("utf-8")).items():
                tasks.setdefault(env_id, {}).update(entries)
    return tasks
