"""Checking an experiment's description, and turning it into a plan and its setups."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import gymnasium as gym

from gym_features.checks import number, one_of, whole_number
from gym_features.envs.registration import make_env
from gym_features.experiments.catalog import agent_file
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
from gym_features.experiments.comparison.setups import SavedExpert, Setup, installed_version
from gym_features.experiments.comparison.store import Store
from gym_features.experiments.comparison.worker import check_setup
from gym_features.experiments.recipes import CODERS, as_typed
from gym_features.experiments.untuned import Untuned

MAX_CANDIDATES, MAX_RUNS = 100_000, 2_000_000
_JUDGING_LIMITS = {
    "episodes": 10**6,
    "checkpoints": 1000,
    "checkpoint_episodes": 10**6,
    "max_episode_steps": 10**9,
}
# Given at the top, these hold for each environment that does not set its own.
_SHARED_KEYS = ("steps", "threshold", *_JUDGING_LIMITS)
_KEYS = ("envs", "agents", "codings", "seeds", "baseline", *_SHARED_KEYS)
_ENV_KEYS = ("id", "arguments", *_SHARED_KEYS)
_AGENT_KEYS = ("agent", "envs", "codings", "coder")
_EXAMPLES = {"envs": 'envs = ["MountainCar-v0"]', "agents": "[agents.sarsa]", "seeds": "seeds = 30"}
_MOST_PROBLEMS = 10


class Experiment(NamedTuple):
    plan: Plan
    setups: dict[str, Setup]  # by key


class _Contender(NamedTuple):
    """An agent with one coding on one task, before its grid is spread out."""

    task: Task
    agent: str
    coding: str
    kind: str
    settings: dict[str, Any]
    size: int


def check_experiment(
    description: Description, store: Store, seeds: Any = None, steps: Any = None
) -> Experiment:
    """Raises one ValueError for all that is wrong. `seeds` and `steps` replace its own."""
    user_code.search_in(str(description.folder))
    with ExitStack() as cleanup:
        return _Checker(description, store, cleanup).check(seeds, steps)


class _Checker:
    def __init__(self, description: Description, store: Store, cleanup: ExitStack) -> None:
        self.name, self.table, self.folder = description
        self.store, self.cleanup = store, cleanup
        self.problems: dict[str, str] = {}  # what: where
        self.samples: dict[str, Untuned] = {}  # by task; each holds an environment
        self.experts: dict[str, SavedExpert] = {}
        self.setups: dict[str, Setup] = {}

    def check(self, seeds: Any, steps: Any) -> Experiment:
        table = self.table | ({} if seeds is None else {"seeds": seeds})
        self._check_keys(table)
        seeds = []
        with self._noting("The experiment"):
            seeds = _seeds(table["seeds"])
        tasks = list(self._tasks(steps))
        field = list(self._field(tasks))
        _check_size(sum(contender.size for contender in field), len(seeds))
        entries = []
        for contender in field:
            place = f"{_heading('agents', contender.agent)} on {contender.task.name}"
            with self._noting(place), grid.pointing_out_brackets(contender.settings):
                entries.append(self._entry(contender))
        if not self.problems:
            with self._noting("The experiment"):
                self._check_field(entries)
        self._raise_problems()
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
                own = shared | own | ({} if steps is None else {"steps": steps})
                if "steps" not in own:
                    raise ValueError(
                        "It has no steps. Add steps = 200_000 above the first [table]."
                    )
                budget = whole_number("steps", own["steps"], 1, 2**53)
                env_id, arguments = own.get("id", name), own.get("arguments", {})
                if not (isinstance(env_id, str) and isinstance(arguments, dict)):
                    raise ValueError('Write id = "CartPole-v1", and arguments = {name = value}.')
                env = self.cleanup.enter_context(make_env(env_id, arguments))
                self.samples[name] = Untuned(env)
                threshold = own.get("threshold", _spec(env).reward_threshold)
                threshold = None if threshold is None else number("threshold", threshold)
                judged = {
                    key: whole_number(key, own[key], 1, most)
                    for key, most in _JUDGING_LIMITS.items()
                    if key in own
                }
                yield Task(name, env_id, arguments, budget, threshold, Judging(**judged))

    def _field(self, tasks: list[Task]) -> Iterator[_Contender]:
        codings = self._section("codings")
        for name, table in codings.items():
            with self._noting(_heading("codings", name)):
                for coder in _listed(table.get("coder", name)):
                    one_of("coder", as_typed(coder), CODERS)
                self._chosen(table, "envs")
        for name, table in self._section("agents").items():
            with self._noting(_heading("agents", name)):
                kind = contenders.checked_kind(table.get("agent", name))
                settings = _agent_settings(table, is_users=":" in kind)
                takes_all = contenders.learns_from_features(kind) and "coder" not in table
                chosen = self._chosen(table, "codings") if takes_all or "codings" in table else []
                for task in (task for task in tasks if task.name in self._chosen(table, "envs")):
                    fitting = [c for c in chosen if task.name in self._chosen(codings[c], "envs")]
                    for coding in fitting or [""]:
                        merged = _with_coding(settings, coding, codings.get(coding))
                        yield _Contender(task, name, coding, kind, merged, grid.grid_size(merged))

    def _entry(self, contender: _Contender) -> Entry:
        task, kind = contender.task, contender.kind
        sample = self.samples[task.name]
        spec = user_code.sendable(gym.registry[_spec(sample.env).id])
        modules = user_code.modules_behind(kind, task.id, spec)
        code = {name: user_code.digest_on_disk(name) for name in modules}
        user_code.check_not_shadowed(code, self.folder)
        user_code.check_imported(code)
        release, candidates = installed_version("gym-features"), []
        for settings, named in grid.grid_points(contender.settings):
            if not user_code.is_stock(spec):  # settings may come from random play
                user_code.seed_global_generators(0)
            recipe = contenders.resolve(kind, task, sample, settings)
            used = {"coder": recipe.coder, **recipe.coder_settings, **recipe.agent_settings}
            expert = None
            if "expert" in recipe.agent_settings and kind in contenders.CONTENDERS:
                expert = self._expert(recipe.agent_settings.pop("expert"))
            setup = Setup(recipe, task.judging, spec, code, expert, str(self.folder), release)
            if setup.key not in self.setups and not self.store.has(setup.key):
                check_setup(setup)
            self.setups[setup.key] = setup
            candidates.append(Candidate(setup.key, named | grid.flattened(used) | named))
        axes = grid.grid_axes(contender.settings)
        return Entry(task.name, contender.agent, contender.coding, kind, axes, candidates)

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

    def _expert(self, path: Any) -> SavedExpert:
        if not isinstance(path, str):
            raise ValueError(f"expert must be the path of a saved agent, not {path!r}.")
        if path not in self.experts:
            file = agent_file(self.folder / path)
            self.experts[path] = SavedExpert(file.name, file.read_bytes())
        return self.experts[path]

    def _section(self, key: str) -> dict[str, dict[str, Any]]:
        """`[key.NAME]` tables. Names alone stand for empty ones."""
        value = self.table.get(key, {})
        if not isinstance(value, dict) and all(isinstance(n, str) for n in _listed(value)):
            return {name.strip(): {} for name in _listed(value)}
        if isinstance(value, dict) and all(isinstance(each, dict) for each in value.values()):
            return {str(name): table for name, table in value.items()}
        problem = f"{key} must be a list of names, or a [{key}.NAME] table for each."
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


def _check_size(candidates: int, seeds: int) -> None:
    if candidates > MAX_CANDIDATES or candidates * seeds > MAX_RUNS:
        raise ValueError(
            f"The experiment has {candidates:,} settings and {candidates * seeds:,} runs; the "
            f"limits are {MAX_CANDIDATES:,} and {MAX_RUNS:,}. Use smaller grids or fewer seeds."
        )


def _agent_settings(table: dict[str, Any], is_users: bool) -> dict[str, Any]:
    for key in table.keys() - set(_AGENT_KEYS):
        if key in ("seed", "seeds", "steps") or (key in _KEYS and not is_users):
            shared = "seeds" if key == "seed" else key
            raise ValueError(f"All contenders share {shared}. Set it above the first [table].")
        is_near = difflib.get_close_matches(key.lower(), _AGENT_KEYS, cutoff=0.8)
        if is_near and not is_users and key != "n_envs":
            one_of("key", key, _AGENT_KEYS)
    return {key: value for key, value in table.items() if key not in ("agent", "envs", "codings")}


def _with_coding(settings: dict[str, Any], name: str, table: Any) -> dict[str, Any]:
    if table is None:
        return settings
    coding = {"coder": name} | {key: value for key, value in table.items() if key != "envs"}
    if twice := sorted(settings.keys() & coding.keys()):
        raise ValueError(f"{twice[0]} is also set by {_heading('codings', name)}. Keep one.")
    return coding | settings


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _heading(section: str, name: str) -> str:
    return f"[{section}.{name}]"


def _spec(env: gym.Env) -> Any:
    return env.unwrapped.spec
