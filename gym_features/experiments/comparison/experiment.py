"""Checking an experiment's description, and turning it into a plan and its setups."""

import difflib
import functools
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from gym_features.checks import flag, number, one_of, whole_number
from gym_features.envs.registration import make_env
from gym_features.experiments.arguments import env_flags, seeded_globals, with_flags
from gym_features.experiments.catalog import agent_file, as_typed, import_object, parameters_of
from gym_features.experiments.comparison import contenders, grid, user_code
from gym_features.experiments.comparison.experiment_file import Description
from gym_features.experiments.comparison.plan import (
    SEARCH_SEEDS,
    Candidate,
    Entry,
    Judging,
    Plan,
    Task,
)
from gym_features.experiments.comparison.setups import SavedAgent, Setup, mapped
from gym_features.experiments.comparison.store import Runs
from gym_features.experiments.comparison.user_code import Traced
from gym_features.experiments.comparison.worker import check_setup
from gym_features.experiments.evaluation import DEFAULT_MAX_STEPS
from gym_features.experiments.recipes import Recipe, coder_parameters
from gym_features.experiments.untuned import Untuned

MAX_CANDIDATES, MAX_RUNS = 100_000, 2_000_000
_COUNTS = {  # with the most that each may be
    "steps": 2**53,
    "training_episodes": 10**8,
    "episodes": 10**6,
    "checkpoints": 10**5,
    "checkpoint_episodes": 10**6,
    "max_episode_steps": 10**9,
    "rollouts": 10**6,
}
_WORDS = {"measure": ("greedy", "online", "error"), "weighting": ("uniform", "visits")}
# Given at the top, these hold for each environment that does not set its own.
_SHARED_KEYS = (*_COUNTS, *_WORDS, "threshold", "score_range")
_KEYS = ("envs", "agents", "codings", "seeds", "baseline", "tuned", *_SHARED_KEYS)
_ENV_KEYS = ("id", "arguments", *_SHARED_KEYS)
_AGENT_KEYS = ("agent", "envs", "codings", "tuned", "seeds")
_EXAMPLES = {"envs": 'envs = ["MountainCar-v0"]', "agents": "[agents.sarsa]", "seeds": "seeds = 30"}
# One value of these is a list, but how deep depends on the space.
_LAYOUTS = ("centers", "edges", "policy", "behavior")
_MOST_PROBLEMS = 10


class Experiment(NamedTuple):
    plan: Plan
    setups: dict[str, Setup]  # by key


class _Sample(NamedTuple):
    """What the contenders on one task share."""

    untuned: Untuned  # holds an environment
    spec: Traced
    files: list[str]


class _Contender(NamedTuple):
    """An agent with one coding on one task, before its grid is spread out."""

    entry: Entry
    task: Task
    kind: str
    maker: Any
    settings: dict[str, Any]
    size: int


def check_experiment(
    description: Description, store: Runs, seeds: Any = None, steps: Any = None
) -> Experiment:
    """Raises one ValueError for all that is wrong. `seeds` and `steps` replace its own."""
    user_code.search_in(str(description.folder))
    with ExitStack() as cleanup:
        return _Checker(description, store, cleanup).check(seeds, steps)


class _Checker:
    def __init__(self, description: Description, store: Runs, cleanup: ExitStack) -> None:
        self.name, self.table, self.folder = description
        self.store, self.cleanup = store, cleanup
        self.problems: dict[str, str] = {}  # what: where
        self.samples: dict[str, _Sample] = {}  # by task
        self.traced: dict[int, Traced] = {}  # by the id of its value
        self._saved = functools.cache(self._read_agent)
        self.setups: dict[str, Setup] = {}

    def check(self, seeds: Any, steps: Any) -> Experiment:
        table = self.table | ({} if seeds is None else {"seeds": seeds})
        self._check_keys(table)
        is_overridden = seeds is not None
        seeds = []
        with self._noting("The experiment"):
            seeds = _seeds(table["seeds"])
        tasks = list(self._tasks(steps))
        field = list(self._field(tasks, SEARCH_SEEDS if is_overridden or not seeds else len(seeds)))
        _check_size(field, len(seeds))
        entries = []
        for contender in field:
            place = f"{_heading('agents', contender.entry.agent)} on {contender.task.name}"
            with self._noting(place), _explaining_refusals(contender.settings):
                entries.append(self._entry(contender))
        if not self.problems:
            with self._noting("The experiment"):
                self._check_field(entries)
        self._raise_problems()
        traced = (each for setup in self.setups.values() for each in setup.traced)
        if unreadable := sorted(set().union(*(each.unreadable for each in traced))):
            warnings.warn(
                f"Your code holds a {unreadable[0]}, whose content cannot be recorded. Runs that "
                "depend on it are made again each time, unless it is created inside a function.",
                stacklevel=1,
            )
        plan = Plan(self.name, seeds, table.get("baseline"), tasks, entries)
        return Experiment(plan, self.setups)

    def _check_keys(self, table: dict[str, Any]) -> None:
        for key in table:
            with self._noting("The experiment"):
                one_of("key", key, _KEYS)
        self._raise_problems()
        for key, example in _EXAMPLES.items():
            if key not in table or table[key] in ([], {}):
                problem = f"It has no {key}. Add a line such as {example}"
                place = "." if key == "agents" else ", above the first [table]."
                self.problems[problem + place] = "The experiment"
        self._raise_problems()

    def _tasks(self, steps: Any) -> Iterator[Task]:
        shared = {key: self.table[key] for key in _SHARED_KEYS if key in self.table}
        for name, own in self._section("envs").items():
            with self._noting(_heading("envs", name)):
                for key in own:
                    one_of("key", key, _ENV_KEYS)
                yield self._task(name, shared | own | ({} if steps is None else {"steps": steps}))

    def _task(self, name: str, table: dict[str, Any]) -> Task:
        own = {key: value for key, value in grid.with_none(table).items() if value is not None}
        counts = {k: whole_number(k, own[k], 1, most) for k, most in _COUNTS.items() if k in own}
        steps, episodes = counts.pop("steps", None), counts.pop("training_episodes", None)
        if not (steps or episodes):
            raise ValueError(
                "It has no steps. Add steps = 200_000, or training_episodes = 500, above the first "
                "[table]."
            )
        words = {k: one_of(k, as_typed(own[k]), known) for k, known in _WORDS.items() if k in own}
        judging = Judging(**counts | words)  # type: ignore[arg-type]
        env_id, arguments = own.get("id", name), own.get("arguments", {})
        if not (isinstance(env_id, str) and isinstance(arguments, dict)):
            raise ValueError('Write id = "CartPole-v1", and arguments = {name = value}.')
        if arguments.get("max_episode_steps", 0) is None:  # None would be the registered limit
            arguments["max_episode_steps"] = -1
        read: dict[str, str] = {}
        with seeded_globals(0), user_code.noting_files(read):
            arguments = env_flags(env_id, arguments)
            env = self.cleanup.enter_context(make_env(env_id, arguments))
        spec: Any = gym.registry[env.unwrapped.spec.id]  # type: ignore[union-attr]
        traced = Traced(spec, *(each.entry_point for each in (spec, *spec.additional_wrappers)))
        user_code.files_read[traced.digest] |= read
        # A library could read the files that these name out of Python's sight.
        paths = [
            path for path in (spec.kwargs | arguments).values() if isinstance(path, str | Path)
        ]
        self.samples[name] = _Sample(Untuned(env), traced, list(map(user_code.file_digest, paths)))
        usual = (
            None if judging.measure == "error" or "threshold" in table else spec.reward_threshold
        )
        threshold = own.get("threshold", usual)
        threshold = None if threshold is None else number("threshold", threshold)
        scale = _score_range(own.get("score_range"), judging)
        return Task(name, env_id, arguments, steps, threshold, judging, episodes, scale)

    def _field(self, tasks: list[Task], most_seeds: int) -> Iterator[_Contender]:
        codings = self._section("codings")
        for name, table in codings.items():
            with self._noting(_heading("codings", name)):
                for coder in _listed(table.get("coder", name)):
                    coder_parameters(as_typed(coder))
                self._chosen(table, "envs")
        for name, table in self._section("agents").items():
            with self._noting(_heading("agents", name)):
                agent = table.get("agent", name)
                kind, maker = contenders.find_contender(agent)
                settings = _agent_settings(table, maker)
                tuned = table.get("tuned", self.table.get("tuned", True))
                tuned = flag("tuned", with_flags({"tuned": tuned}, {"tuned"})["tuned"])
                if (count := table.get("seeds")) is not None:
                    count = whole_number("Its share of the seeds", count, 1, most_seeds)
                takes_all = kind == "ours" and maker.family != "imitation" and "coder" not in table
                chosen = self._chosen(table, "codings") if takes_all or "codings" in table else []
                for task in (task for task in tasks if task.name in self._chosen(table, "envs")):
                    contenders.check_fit(kind, maker, task)
                    fitting = [c for c in chosen if task.name in self._chosen(codings[c], "envs")]
                    for coding in fitting or [""]:
                        merged = _with_coding(settings, coding, codings.get(coding))
                        entry = Entry(task.name, name, coding, as_typed(agent), [], [], tuned)
                        entry = replace(entry, seed_count=count)
                        yield _Contender(entry, task, kind, maker, merged, grid.grid_size(merged))

    def _entry(self, contender: _Contender) -> Entry:
        entry, task, kind, maker, table, _ = contender
        sample, candidates = self.samples[task.name], []
        time_limit = task.arguments.get("max_episode_steps") or sample.spec.value.max_episode_steps
        longest = max(time_limit or 0, task.judging.max_episode_steps or 0) or DEFAULT_MAX_STEPS
        step_limit = task.steps or longest * task.schedule[-1]
        # The other measures score the task as it is played, and a restart would end an episode.
        may_restart = task.judging.measure == "greedy" and not task.training_episodes
        env = sample.untuned.env
        for named in grid.grid_points(table):
            with seeded_globals(0):  # settings may come from random play
                recipe, origins = contenders.resolve(
                    kind, maker, task, sample.untuned, grid.nested(named), entry.tuned
                )
            setup = Setup(
                kind,
                self._described(recipe, kind),
                sample.spec,
                sample.files,
                task.judging,
                task.training_episodes,
                step_limit,
                str(self.folder),
                may_restart and recipe.restarting(env) is not env,
            )
            if setup.key not in self.setups and not self.store.under(setup.key):
                check_setup(setup)
            user_code.check_imported(setup.code, setup.folder)
            self.setups[setup.key] = setup
            candidates.append(_candidate(setup.key, named, recipe.coder, origins))
        axes = grid.grid_axes(table)
        return replace(entry, axes=axes, candidates=candidates, is_ours=kind == "ours")

    def _described(self, recipe: Recipe, kind: str) -> dict[str, Any]:
        settings = dict(recipe.agent_settings)
        for name in ("expert", "policy", "behavior") if kind in ("ours", "imitation") else ():
            if isinstance(path := settings.get(name), str):
                if name == "expert" or (self.folder / path).exists():
                    settings[name] = self._saved(path)
                elif ":" in path:
                    settings[name] = import_object(path)
        if isinstance(coder := recipe.coder, str) and ":" in coder:
            coder = import_object(coder)
        fields = vars(recipe) | {"agent_settings": settings, "coder": coder, "origins": {}}
        return mapped(fields, self._traced)

    def _traced(self, value: Any) -> Traced:
        if id(value) not in self.traced:
            self.traced[id(value)] = Traced(value)
        return self.traced[id(value)]

    def _read_agent(self, path: str) -> SavedAgent:
        file = agent_file(self.folder / path)
        return SavedAgent(file.name, file.read_bytes())

    def _check_field(self, entries: list[Entry]) -> None:
        for (_, label), count in Counter((entry.env, entry.label) for entry in entries).items():
            if count > 1:
                raise ValueError(f"Two contenders would be called {label!r}. Rename one.")
        taken = {entry.coding for entry in entries}
        if unused := [name for name in self._section("codings") if name not in taken]:
            raise ValueError(
                f"No agent takes {_heading('codings', unused[0])}. Remove it, or add "
                f'codings = ["{unused[0]}"] to the table of an agent that sets no coder.'
            )
        if "baseline" in self.table:
            one_of("baseline", self.table["baseline"], dict.fromkeys(e.label for e in entries))

    def _section(self, key: str) -> dict[str, dict[str, Any]]:
        """`[key.NAME]` tables. A name or a class alone stands for one with nothing else in it."""
        value = self.table.get(key, {})
        what = {"agents": "agent", "codings": "coder", "envs": "id"}[key]
        if not isinstance(value, dict):
            names = [getattr(each, "__name__", each) for each in _listed(value)]
            if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
                value = dict(zip(map(str.strip, names), _listed(value), strict=True))
        if isinstance(value, dict) and all(
            isinstance(each, dict | str) or callable(each) for each in value.values()
        ):
            return {str(n): t if isinstance(t, dict) else {what: t} for n, t in value.items()}
        problem = f"{key} must be a list of different names, or a [{key}.NAME] table for each."
        self.problems[problem] = "The experiment"
        return {}

    def _chosen(self, table: dict[str, Any], key: str) -> list[str]:
        """The environments or codings that `table` keeps to, or else all of them."""
        names = list(self._section(key))
        if key == "codings" and key in table and not names:
            raise ValueError('There are no [codings.NAME] tables. For one coder: coder = "tiles".')
        chosen = _listed(table.get(key, names))
        if key == "envs" and names and not chosen:
            raise ValueError("envs lists nothing. Leave it out to run on every environment.")
        return [one_of(key[:-1], name, names) for name in dict.fromkeys(map(str, chosen))]

    @contextmanager
    def _noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # constructors of other libraries raise anything
            self.problems.setdefault(str(error) or repr(error), place)

    def _raise_problems(self) -> None:
        lines = [f"{place}: {problem}" for problem, place in self.problems.items()]
        if len(lines) > _MOST_PROBLEMS:
            lines[_MOST_PROBLEMS:] = [f"... and {len(lines) - _MOST_PROBLEMS:,} more."]
        if lines:
            raise ValueError("\n  ".join([f"Nothing was run. In {self.name}:", *lines]))


def _seeds(value: Any) -> Sequence[int]:
    if not isinstance(value, list):
        return range(whole_number("seeds", value, 1, SEARCH_SEEDS))
    seeds = [whole_number("Each seed", seed, 0, SEARCH_SEEDS - 1) for seed in value]
    if len(set(seeds)) < len(seeds):
        raise ValueError("seeds lists a seed twice, which would count one run as two.")
    return seeds


def _check_size(field: list[_Contender], seeds: int) -> None:
    candidates = sum(each.size for each in field)
    runs = sum(each.size * min(each.entry.seed_count or seeds, seeds) for each in field)
    if candidates > MAX_CANDIDATES or runs > MAX_RUNS:
        raise ValueError(
            f"The experiment has {candidates:,} settings and {runs:,} runs; the "
            f"limits are {MAX_CANDIDATES:,} and {MAX_RUNS:,}. Use smaller grids or fewer seeds."
        )


def _score_range(ends: Any, judging: Judging) -> list[float] | None:
    if ends is None:
        return None
    scale = [number("Each end of score_range", end) for end in _listed(ends)]
    if len(scale) != 2 or judging.sign * (scale[1] - scale[0]) <= 0:
        raise ValueError(f"score_range must be [a bad score, a good score], not {ends!r}.")
    return scale


def _agent_settings(table: dict[str, Any], maker: Any) -> dict[str, Any]:
    settings = {key: value for key, value in table.items() if key not in _AGENT_KEYS}
    parameters = parameters_of(maker)
    if shared := sorted(settings.keys() & {"seed", "steps"}):
        raise _shared("seeds" if shared[0] == "seed" else shared[0])
    # Where another library's agent takes text, "none" may be one of its words.
    is_ours = hasattr(maker, "agent_name")
    words = [n for n, each in parameters.items() if isinstance(each.default, str) and not is_ours]
    return grid.with_none(settings, keeping=("coder", *words))


@contextmanager
def _explaining_refusals(table: dict[str, Any]) -> Iterator[None]:
    """A setting that the agent refuses may be a key of the experiment, or a grid by mistake."""
    try:
        yield
    except (ValueError, TypeError) as error:
        keys = (*_AGENT_KEYS, "coder")
        for name in (name for name in table if repr(name) in str(error) and name not in keys):
            if name in _KEYS:
                raise _shared(name) from None
            if difflib.get_close_matches(name.lower(), keys, cutoff=0.8):
                one_of("key", name, keys)
        if listed := [n for n in _LAYOUTS if n in str(error) and isinstance(table.get(n), list)]:
            cure = f"A list is a grid: one value of {listed[0]} needs another pair of brackets."
            raise ValueError(f"{error} {cure}") from None
        raise


def _shared(key: str) -> ValueError:
    return ValueError(f"All contenders share {key}. Set it above the first [table].")


def _candidate(
    key: str, named: dict[str, Any], coder: Any, origins: dict[str, dict[str, Any]]
) -> Candidate:
    """What was given appears as it was `named`."""
    groups = {origin: grid.flattened(settings) for origin, settings in origins.items()}
    source = "tuned" if groups.get("tuned") else "default"
    groups[source] = {"coder": coder} | groups.get(source, {})
    parameters = dict(named)
    for settings in groups.values():
        parameters |= settings
    others = {
        origin: [n for n in settings if n not in named] for origin, settings in groups.items()
    }
    return Candidate(key, parameters, others | {"given": list(named)})


def _with_coding(settings: dict[str, Any], name: str, table: Any) -> dict[str, Any]:
    if table is None:
        return settings
    coding = {"coder": name} | {key: value for key, value in table.items() if key != "envs"}
    coding = grid.with_none(coding, keeping=["coder"])
    if twice := sorted(settings.keys() & coding.keys()):
        raise ValueError(f"{twice[0]} is also set by {_heading('codings', name)}. Keep one.")
    return coding | settings


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _heading(section: str, name: str) -> str:
    return f"[{section}.{name}]"
