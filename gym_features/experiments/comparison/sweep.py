"""Running whatever a plan still lacks, and storing it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from gym_features.agents.playing.pacing import progress_shown
from gym_features.experiments.comparison.experiment import Experiment
from gym_features.experiments.comparison.pools import Pool, open_pool
from gym_features.experiments.comparison.search import search_grid
from gym_features.experiments.comparison.setups import Setup
from gym_features.experiments.comparison.store import Store
from gym_features.experiments.comparison.worker import HAND_IN_SECONDS, Batch, lost_run, run_batch

_LARGEST_BATCH = 200


class Sweep:
    """Quick runs travel in batches, so that sending and storing them costs little beside them."""

    def __init__(self, experiment: Experiment, store: Store, retry_failed: bool) -> None:
        self.plan, self.setups = experiment
        self.store, self.retry_failed = store, retry_failed
        self.executed = 0
        self._settled = 0  # runs that were stored already
        # Seconds a run, by key, and for want of that by task and agent.
        self._pace: dict[Any, float] = {}
        self._started: set[tuple[str, int]] = set()

    def run(self, workers: int, scheduler: Any, progress_bar: bool) -> None:
        modules = {name for setup in self.setups.values() for name in setup.code}
        with (
            open_pool(workers, scheduler, modules) as pool,
            progress_shown(progress_bar, self.plan.run_count, "Runs") as show,
        ):
            for stage in (self._first_stage(), self._winners()):
                self._finish(self._missing(stage), pool, show)
            show(self.plan.run_count)

    def _first_stage(self) -> Iterator[tuple[str, Sequence[int]]]:
        search_seeds = self.plan.search_seeds
        for entry in self.plan.entries:
            for candidate in entry.candidates:
                yield candidate.key, search_seeds if entry.is_grid else self.plan.seeds

    def _winners(self) -> Iterator[tuple[str, Sequence[int]]]:
        for entry in self.plan.entries:
            if entry.is_grid and (winner := search_grid(self.store, self.plan, entry).winner):
                yield winner.key, self.plan.seeds

    def _missing(self, wanted: Iterable[tuple[str, Sequence[int]]]) -> Iterator[Batch]:
        for key, seeds in wanted:
            missing = []
            if (key, seeds[0]) not in self._started:  # two contenders may be the same
                self._started.add((key, seeds[0]))
                done = self.store.seeds_done(key, count_failed=not self.retry_failed)
                missing = [seed for seed in seeds if seed not in done]
            self._settled += len(seeds) - len(missing)
            yield Batch(self.setups[key], missing)

    def _finish(self, work: Iterable[Batch], pool: Pool, show: Callable[[int], None]) -> None:
        """What a worker hands back unmade goes round again. So does a lost batch, run by run."""
        while work:
            left: list[Batch] = []
            with closing(pool(run_batch, self._portioned(work))) as results:
                for (setup, seeds), finished in results:
                    if finished is None and len(seeds) > 1:
                        left += [Batch(setup, [seed]) for seed in seeds]
                        continue
                    runs = finished.runs if finished else [lost_run(seeds[0])]
                    self.store.add(setup.key, setup.settings, runs)
                    self.executed += len(runs)
                    show(self._settled + self.executed)
                    if finished:
                        self._pace[setup.key] = self._pace[_family(setup)] = finished.pace
                    if seeds[len(runs) :]:
                        left.append(Batch(setup, seeds[len(runs) :]))
            work = left

    def _portioned(self, work: Iterable[Batch]) -> Iterator[Batch]:
        for setup, seeds in work:
            start = 0
            while start < len(seeds):
                pace = self._pace.get(setup.key) or self._pace.get(_family(setup), HAND_IN_SECONDS)
                size = min(max(int(HAND_IN_SECONDS / 3 / pace), 1), _LARGEST_BATCH)
                yield Batch(setup, seeds[start : start + size])
                start += size


def _family(setup: Setup) -> tuple[str, str]:
    return setup.recipe.env, setup.recipe.agent
