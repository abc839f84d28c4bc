"""Running whatever a plan still lacks, here or on a cluster, and storing it."""

import functools
import math
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from gym_features.experiments.comparison.experiment import Experiment
from gym_features.experiments.comparison.search import TaskScores
from gym_features.experiments.comparison.store import Runs
from gym_features.experiments.comparison.user_code import is_users, source_file
from gym_features.experiments.comparison.worker import (
    HAND_IN_SECONDS,
    Batch,
    lost_run,
    run_batch,
)
from gym_features.experiments.runner import Pool, run_on_cluster, run_on_cores
from gym_features.lazy import import_optional

_LARGEST_BATCH = 200


class Sweep:
    """Quick runs travel in batches, so that sending and storing them costs little beside them."""

    def __init__(
        self,
        experiment: Experiment,
        store: Runs,
        pool: Pool,
        retry_failed: bool = False,
        show: Callable[[int], None] = lambda done: None,
    ) -> None:
        self.plan, self.setups = experiment
        self.store, self.pool, self.retry_failed, self.show = store, pool, retry_failed, show
        self.executed = 0
        self._settled = 0  # runs that were stored already
        self._pace: dict[Any, float] = {}  # seconds a run, by key, and for want of that by family
        self._begun: dict[tuple[str, int], int] = {}  # how many seeds, by key and first seed

    def run_candidates(self) -> None:
        for_each = ((entry, self.plan.first_seeds(entry)) for entry in self.plan.entries)
        self._run((each.key, seeds) for entry, seeds in for_each for each in entry.candidates)

    def run_winners(self) -> None:
        tasks = [TaskScores(self.store, self.plan, task) for task in self.plan.tasks]
        grids = [task.search(entry) for task in tasks for entry in task.entries if entry.is_grid]
        self._run((s.winner.key, self.plan.seeds_of(s.entry)) for s in grids if s.winner)
        self.show(self.plan.run_count)

    def _run(self, wanted: Iterable[tuple[str, Sequence[int]]]) -> None:
        """What a worker hands back unmade goes round again. So does a lost batch, run by run."""
        work = [batch for key, seeds in wanted if (batch := self._missing(key, seeds)).seeds]
        while work:
            left: list[Batch] = []
            with closing(self.pool(run_batch, self._portioned(work))) as results:
                for (setup, seeds), finished in results:
                    if finished is None and len(seeds) > 1:
                        left += [Batch(setup, [seed]) for seed in seeds]
                        continue
                    runs = finished.runs if finished else [lost_run(seeds[0])]
                    self.store.add(setup.key, setup.settings, runs)
                    self.executed += len(runs)
                    self.show(self._settled + self.executed)
                    if finished:
                        self._pace[setup.key] = self._pace[setup.family] = finished.pace
                    if seeds[len(runs) :]:
                        left.append(Batch(setup, seeds[len(runs) :]))
            work = left

    def _missing(self, key: str, seeds: Sequence[int]) -> Batch:
        begun, done = self._begun.get((key, seeds[0]), 0), self.store.under(key)
        self._begun[key, seeds[0]] = max(begun, len(seeds))  # two contenders may be the same
        missing = [s for s in seeds[begun:] if s not in done or self.retry_failed > done[s].is_ok]
        self._settled += len(seeds) - len(missing)
        return Batch(self.setups[key], missing)

    def _portioned(self, work: list[Batch]) -> Iterator[Batch]:
        """Batches shrink towards the end, so that the workers finish together."""
        left = sum(len(batch.seeds) for batch in work)
        for setup, seeds in work:
            start = 0
            while start < len(seeds):
                pace = self._pace.get(setup.key) or self._pace.get(setup.family, HAND_IN_SECONDS)
                size = math.ceil(min(HAND_IN_SECONDS / 3 / pace, _LARGEST_BATCH, left / 3))
                yield (batch := Batch(setup, seeds[start : start + size]))
                start, left = start + size, left - len(batch.seeds)


@contextmanager
def open_pool(experiment: Experiment, workers: int, scheduler: Any) -> Iterator[Pool]:
    """A cluster is sent those of the user's modules that are single files."""
    setups = experiment.setups.values()
    crew = uuid.uuid4().hex  # old workers would have the user's code as it was then
    if scheduler is None:
        crew = str(Path.cwd()) if all(setup.is_stock for setup in setups) else crew
        yield functools.partial(run_on_cores, workers=workers, crew=crew)
        return
    with _connected(scheduler) as client:
        for name in filter(is_users, {name for setup in setups for name in setup.code}):
            if (file := source_file(name)) and file.name == f"{name}.py":
                client.upload_file(str(file), load=False)
        if not client.nthreads():
            warnings.warn("The scheduler has no workers yet. Waiting for them.", stacklevel=1)
        yield functools.partial(run_on_cluster, client=client, crew=crew)


def _connected(scheduler: Any) -> Any:
    distributed = import_optional("distributed", "A scheduler")
    if isinstance(scheduler, distributed.Client):
        return nullcontext(scheduler)
    if isinstance(scheduler, str):
        try:
            distributed.comm.get_address_host_port(scheduler)
        except ValueError as error:
            raise ValueError(f"Give the scheduler as tcp://HOST:PORT ({error}).") from None
    try:
        return distributed.Client(scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
