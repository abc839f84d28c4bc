"""All that one training run needs, as data: the user's settings over tuned ones, over defaults."""

import functools
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.registry import lineage, refuse_unknown
from gym_features.checks import number, plain, whole_number
from gym_features.coders.layout import Layout
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.registration import make_env
from gym_features.experiments.arguments import env_flags, flag_names, with_flags
from gym_features.experiments.catalog import as_typed, find_agent, parameters_of
from gym_features.experiments.experts import load_expert
from gym_features.experiments.untuned import USUAL_STEPS, Untuned
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.bounds import BoundedActions
from gym_features.wrappers.coding import coding_for
from gym_features.wrappers.restarts import Restarts
from gym_features.wrappers.stack import first_altering, layers, own_attribute

# Settings of the wrappers between an environment and its coding.
_ADAPTING = ("history", "action_bounds", "action_levels")
_EXPLORATION_AMOUNTS = ("epsilon", "temperature")
# For a setting, those that would change its meaning. Once it is given, they are not filled in.
_COMPANIONS = {
    "learning_rate": ("final_learning_rate", "learning_rate_steps"),
    "trace_decay": ("trace_tolerance",),
    "bonus": ("model",),
    "policy": ("policy_kwargs", "train_freq", "target_update_interval"),
    "train_freq": ("target_update_interval",),
    "gradient_steps": ("train_freq", "target_update_interval"),
    "replay_buffer_class": ("n_steps", "prioritized", "priority_alpha"),
    "exploration_fraction": ("exploration",),
    "exploration_initial_eps": ("exploration",),
    "exploration_final_eps": ("exploration",),
    "offsets": ("tilings",),
    "periodic": ("low", "high"),
    "edges": ("bins", "low", "high"),
    "centers": ("fields",),
}


@dataclass(frozen=True)
class Recipe:
    """An environment, an agent, a coding, a budget and all their settings.

    Attributes:
        agent, coder: A name, "module:Name", or a class.
        steps: The whole budget, of which `survey_steps` went into choosing the settings.
        restart_steps: How often the task was restarted, once a run has found it to have no end.
        origins: For each setting here, whether it was "given", "tuned" or a "default".
    """

    env: str
    agent: Any
    coder: Any
    steps: int
    env_arguments: dict[str, Any] = field(default_factory=dict)
    coder_settings: dict[str, Any] = field(default_factory=dict)
    agent_settings: dict[str, Any] = field(default_factory=dict)
    action_levels: Any = None
    action_bounds: Any = None
    history: int | None = None
    survey_steps: int = 0
    restart_steps: int | None = None
    origins: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> Any:
        return find_agent(self.agent)

    @property
    def agent_name(self) -> str:
        return self.kind.agent_name

    @property
    def learning_steps(self) -> int:
        return self.steps - self.survey_steps

    def settings_by_origin(self) -> dict[str, dict[str, Any]]:
        """What was "given", what was "tuned", and the rest: each "default" of ours or a class's."""
        adapting = {name: getattr(self, name) for name in _ADAPTING if name in self.origins}
        chosen = adapting | self.coder_settings | self.agent_settings
        groups: dict[str, dict[str, Any]] = {"given": {}, "tuned": {}, "default": {}}
        for name, value in chosen.items():
            groups[self.origins.get(name, "default")][name] = value
        for name, parameter in _agent_parameters(self.kind).items():
            if name not in chosen and parameter.default not in (None, parameter.empty):
                groups["default"][name] = parameter.default
        return groups

    def raw_env(self, **arguments: Any) -> gym.Env:
        """A new environment with the actions that the agent takes, but uncoded observations."""
        return self.adapted(make_env(self.env, env_flags(self.env, self.env_arguments | arguments)))

    def adapted(self, env: gym.Env) -> gym.Env:
        """`env` under the wrappers that come before the coding."""
        if self.history is not None and whole_number("history", self.history) > 1:
            wrappers = vars(gym.wrappers)  # the name changed in Gymnasium 1.0
            stack = wrappers.get("FrameStackObservation") or wrappers["FrameStack"]
            env = stack(env, int(self.history))
        if self.action_bounds is not None:
            if not isinstance(self.action_bounds, list) or len(self.action_bounds) != 2:
                raise ValueError(f"action_bounds must be [low, high], not {self.action_bounds!r}.")
            env = BoundedActions(env, *self.action_bounds)
        return env if self.action_levels is None else DiscreteActions(env, self.action_levels)

    def restarting(self, env: gym.Env) -> gym.Env:
        """An environment from `gym.make`, to learn in. An untuned task gets a time limit."""
        has_limit = any(own_attribute(layer, "_max_episode_steps") for layer in layers(env))
        return env if has_limit or "tuned" in self.origins.values() else Restarts(env, self.steps)

    def coded(self, env: gym.Env) -> gym.Env:
        """An environment from `gym.make`, as the agent sees it."""
        env = self.adapted(env)
        return env if self.coder == "none" else coding_for(self.coder)(env, **self.coder_settings)

    def make_agent(self, seed: int | None, env: gym.Env | None = None) -> Any:
        """A new agent in a new environment, or in `env`. It has yet to learn."""
        env = self.coded(make_env(self.env, self.env_arguments) if env is None else env)
        return self.kind(env=env, seed=seed, **opened_settings(self.agent_settings))

    def judging_env(self, agent: Any) -> gym.Env:
        """A new environment to evaluate `agent` in. A maze that has changed stays changed."""
        env = self.raw_env()
        trained_in = getattr(getattr(agent, "env", None), "unwrapped", None)
        if isinstance(trained_in, CompiledEnv):
            env.unwrapped.states[:] = trained_in.states  # type: ignore[attr-defined]
        return env


def recipe_for(
    env: str | gym.Env,
    agent: str | type | None = None,
    coder: str | type | None = None,
    steps: int | None = None,
    env_arguments: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    fallback: Untuned | None = None,
    *,
    tuned: bool = True,
) -> Recipe:
    """Fill in whatever is left out, and check every name.

    Args:
        settings: Arguments of the coder or the agent; `history`, `action_bounds` or
            `action_levels`; or `epsilon` or `temperature` for a constant exploration. A decay that
            gives no number of steps takes the whole run, or for exploration its `fraction` of it.
        fallback: Of the same environment, so that many recipes share its survey.
        tuned: False leaves all that is not given to the constructors.
    """
    arguments, given = dict(env_arguments or {}), plain(dict(settings or {}))
    steps = None if steps is None else whole_number("steps", steps, 1, 2**62)
    arguments = env_flags(env, arguments) if isinstance(env, str) else arguments
    with make_env(env, arguments) if isinstance(env, str) else nullcontext(env) as sample:
        name = env if isinstance(env, str) else getattr(sample.unwrapped.spec, "id", str(sample))
        draft = Recipe(name, agent, as_typed(coder), steps or 0, arguments)
        task, surveys = _tuned_task(sample) if tuned else {}, fallback.surveys if fallback else {}
        draft = _with_adapting(draft, given, agent or task.get("agent"))
        if (adapted := draft.adapted(sample)) is not sample:
            task, surveys = {}, {}
        general = Untuned(adapted, steps, surveys)
        draft = _with_agent(draft, agent or _chosen_agent(task, general, draft, given), adapted)
        return _with_settings(draft, given, task, general, tuned)


def changed_settings(
    recipe: Recipe, settings: Mapping[str, Any], steps: int
) -> tuple[Recipe, dict[str, Any]]:
    """A recipe with other settings for its last `steps`, and those as its agent takes them."""
    parameters, given = _agent_parameters(recipe.kind), plain(dict(settings))
    fixed = recipe.coder_settings | {name: getattr(recipe, name) for name in _ADAPTING}
    for name in given.keys() & fixed.keys() - parameters.keys():
        if given.pop(name) != fixed[name]:
            raise ValueError(f"{name} shapes what was learnt, so it can change only in a new run.")
    given = _as_arguments(recipe.kind, given, ())
    saved = recipe.agent_settings
    repeated = {name for name in saved if recipe.origins.get(name) == "given"} - {"expert"}
    given = {k: v for k, v in given.items() if k not in repeated or v != saved[k]}
    origins = recipe.origins | dict.fromkeys(given, "given")
    if "learning_rate" in given:  # whose decay begins now
        rate = {name: value for name, value in given.items() if name != "exploration"}
        _spread_over_run(rate, origins, steps, parameters)
        given |= rate
    _spread_over_run(given, origins, recipe.learning_steps, parameters)
    dropped = {companion for name in given for companion in _COMPANIONS.get(name, ())}
    kept = {name: value for name, value in saved.items() if name not in dropped}
    return replace(recipe, agent_settings=kept | given, origins=origins), given


def opened_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """An agent's settings, with the expert in the place of the text that names it."""
    expert = settings.get("expert")
    return {**settings, **({"expert": load_expert(expert)} if isinstance(expert, str) else {})}


def coder_parameters(coder: Any) -> list[str]:
    """The names of the settings that a coding takes."""
    if coder == "none":
        return []
    names = parameters_of(coding_for(coder))
    return [name for name in names if name != "env"]


# A draft starts with the user's agent, coder and steps, or None, None and 0.


def _with_adapting(draft: Recipe, given: dict[str, Any], agent: Any) -> Recipe:
    """Move these settings out of `given`, unless the agent has, say, a `history` of its own."""
    own = _agent_parameters(find_agent(agent)) if agent else {}
    adapting = {name: given.pop(name) for name in _ADAPTING if name in given and name not in own}
    return replace(draft, **adapting, origins=dict.fromkeys(adapting, "given"))


def _with_agent(draft: Recipe, agent: Any, env: gym.Env) -> Recipe:
    """Add the agent, and a menu of actions if it needs one."""
    kind, actions = find_agent(agent), env.action_space
    if "expert" not in parameters_of(kind):  # which would show where the actions lie
        _check_bounded(actions)
    is_name = isinstance(agent, str) and ":" not in agent
    draft = replace(draft, agent=kind.agent_name if is_name else agent)
    # A network's outputs count from 0.
    fits = isinstance(actions, gym.spaces.Discrete) and not (kind.is_network and actions.start)
    if fits or not kind.needs_menu or "action_levels" in draft.origins:
        return draft
    return replace(draft, action_levels=3, origins=draft.origins | {"action_levels": "default"})


def _with_settings(
    draft: Recipe, given: dict[str, Any], task: dict[str, Any], general: Untuned, may_tune: bool
) -> Recipe:
    """Add the coder, the budget, and the settings of the coder and the agent."""
    kind = draft.kind
    parameters = _agent_parameters(kind)
    tuned = dict(next((task[name] for name in (*lineage(kind), kind.family) if name in task), {}))
    usual = dict(kind.usual_settings) if tuned else general.agent_settings(kind, draft.coder)
    tuned_coder = tuned.pop("coder", "none") if tuned else None
    tuned_steps, usual_steps = tuned.pop("steps", None), usual.pop("steps", USUAL_STEPS)
    steps = draft.steps or tuned_steps or usual_steps
    coder = draft.coder
    if coder is None and (general.is_coded or given.get("features") == "linear"):
        coder = "none"
    coder = coder or tuned_coder or general.coder(kind)

    coder_names = coder_parameters(coder)
    given = _as_arguments(kind, given, (*coder_names, *_ADAPTING))

    filled, origin = tuned, "tuned"
    if coder != tuned_coder:
        actions: Any = general.env.action_space
        if draft.origins.get("action_levels") == "default":
            actions = DiscreteActions(general.env, draft.action_levels).action_space
        filled = general.coder_settings(kind, coder, getattr(actions, "n", 1), given, may_tune)
        filled, origin = filled | (usual if may_tune else {}), "default"
    dropped = {companion for name in given for companion in _COMPANIONS.get(name, ())}
    known = {*parameters, *coder_names} - dropped
    merged = plain({name: value for name, value in filled.items() if name in known} | given)
    origins = draft.origins | {name: "given" if name in given else origin for name in merged}
    if merged.get("initial_value") == "optimistic":
        gamma = merged.get("gamma", getattr(parameters.get("gamma"), "default", 1))
        merged["initial_value"] = general.optimistic_value(number("gamma", gamma, 0, 1))
    _spread_over_run(merged, origins, steps - general.steps_taken, parameters)

    return replace(
        draft,
        coder=coder,
        steps=steps,
        coder_settings={name: merged[name] for name in merged if name in coder_names},
        agent_settings={name: merged[name] for name in merged if name not in coder_names},
        survey_steps=general.steps_taken,
        origins=origins,
    )


def _as_arguments(kind: Any, given: dict[str, Any], others: tuple[str, ...]) -> dict[str, Any]:
    """Check that each name is the agent's or among `others`, and spell out flags and shorthands."""
    parameters = _agent_parameters(kind)
    shorthands = _EXPLORATION_AMOUNTS if "exploration" in parameters else ()
    refuse_unknown(kind.agent_name, given, (*parameters, *others, *shorthands))
    given = with_flags(given, flag_names(parameters))
    if amounts := {name: given.pop(name) for name in shorthands if name in given}:
        if not isinstance(schedule := given.get("exploration", {}), dict):
            raise ValueError(f"Give either exploration or {next(iter(amounts))}, but not both.")
        given["exploration"] = schedule | amounts
    return given


def _chosen_agent(
    task: dict[str, Any], general: Untuned, draft: Recipe, given: dict[str, Any]
) -> str:
    """The best agent for the task and the budget, among those that take the given settings."""

    def candidates() -> Iterator[tuple[str, str]]:
        """Each with the coder that it would get, as far as the names of settings go."""
        # Other settings than the discount mean something else to another agent.
        is_adjusted = draft.coder or given.keys() - {"gamma"}
        if task and (is_adjusted or not 0 < draft.steps < task.get("fewest_steps", 0)):
            yield task["agent"], "tiles"
        is_finite = isinstance(general.env.action_space, gym.spaces.Discrete)
        if is_finite and draft.coder in (None, "none") and general.states_recur:
            yield ("sarsa", "tiles") if general.is_view else ("certainty-equivalence", "none")
            yield "prioritized-sweeping", "none"
        yield "replay-q", "none"
        yield "sarsa", "tiles"

    first = None
    for agent, coder in candidates():
        names = {*_agent_parameters(find_agent(agent)), *coder_parameters(draft.coder or coder)}
        names |= {*_ADAPTING, *(_EXPLORATION_AMOUNTS if "exploration" in names else ())}
        if given.keys() <= names:
            return agent
        first = first or agent
    return first or "sarsa"  # which will name the setting at fault


def _check_bounded(actions: gym.Space) -> None:
    if (
        isinstance(actions, gym.spaces.Box)
        and np.isinf(Layout(actions).high - Layout(actions).low).any()
    ):
        raise ValueError(
            f"The actions, {actions}, have no bounds to explore within. Give some: "
            "--action-bounds LOW HIGH, or in Python action_bounds=(low, high)."
        )


def _agent_parameters(kind: Any) -> dict[str, Any]:
    return {name: each for name, each in parameters_of(kind).items() if name not in ("env", "seed")}


def _spread_over_run(
    settings: dict[str, Any], origins: dict[str, str], steps: int, parameters: Mapping[str, Any]
) -> None:
    if settings.get("final_learning_rate") is not None and "learning_rate_steps" in parameters:
        settings.setdefault("learning_rate_steps", steps)
        origins.setdefault("learning_rate_steps", origins["final_learning_rate"])
    exploration = settings.get("exploration")
    if isinstance(exploration, dict) and exploration.get("end") is not None:
        fraction = number("fraction", exploration.pop("fraction", 1), 0, 1)
        exploration.setdefault("steps", max(round(fraction * steps), 1))


def _tuned_task(env: gym.Env) -> dict[str, Any]:
    """The tuned settings for `env`, unless it may differ from what they were tuned on."""
    spec = env.unwrapped.spec
    if spec is None or spec.id not in _tuned() or first_altering(env):
        return {}
    # An option of Gymnasium's can change the rewards outright. Ours keep to one kind of task.
    usual = {name: each.default for name, each in parameters_of(type(env.unwrapped)).items()}
    usual |= gym.registry.get(spec.id, spec).kwargs
    changed = {key for key, value in spec.kwargs.items() if plain(value) != plain(usual.get(key))}
    is_standard = spec.namespace == "gym_features" or changed <= {"render_mode"}
    return _tuned()[spec.id] if is_standard else {}


@functools.cache
def _tuned() -> dict[str, dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for file in (resources.files("gym_features.experiments") / "tuned").iterdir():
        if file.name.endswith(".toml"):
            for env_id, entries in tomllib.loads(file.read_text("utf-8")).items():
                tasks.setdefault(env_id, {}).update(entries)
    return tasks | {older: task for task in tasks.values() for older in task.get("older", ())}
