"""Running one job for each of many cases, on all cores or on a Dask cluster."""

import itertools
import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config

T = TypeVar("T")
Case = TypeVar("Case")

# Enough waiting work for a cluster that scales with demand to ask for more workers.
_CLUSTER_BACKLOG = 32
# Ctrl-C reaches workers too, and an idle one would print a traceback. joblib ends them instead.
_DEAF_TO_CTRL_C = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}


def run_each(job: Callable[[Any], T], cases: Iterable[Any], workers: int = -1) -> Iterator[T]:
    """`job(case)` for each case, in order. joblib keeps each worker to its share of the threads."""
    pool = Parallel(workers, return_as="generator", **_DEAF_TO_CTRL_C)
    return pool(delayed(job)(case) for case in cases)


def run_on_cores(
    job: Callable[[Case], T], cases: Iterable[Case], workers: int = -1
) -> Generator[tuple[Case, T | None], None, None]:
    """Each case with `job(case)`, as they finish, or with None if it kills its worker.

    Cases are drawn only as workers are about to need them. One worker means this process.
    """
    remaining = iter(cases)
    while suspects := (yield from _until_a_worker_dies(job, remaining, workers)):
        yield from _find_culprits(job, suspects, workers)


def run_on_cluster(
    job: Callable[[Case], T], cases: Iterable[Case], client: Any
) -> Generator[tuple[Case, T | None], None, None]:
    """`run_on_cores` through a Dask client. Dask itself repeats the work of a lost worker."""
    from distributed import KilledWorker, as_completed

    remaining, finished = iter(cases), as_completed(loop=client.loop)
    submitted: dict[Any, Case] = {}
    while True:
        window = _CLUSTER_BACKLOG + 2 * sum(client.nthreads().values())
        for case in itertools.islice(remaining, max(window - len(submitted), 0)):
            # Inside a function, Dask does not take the case for a graph to rewrite.
            future = client.submit(lambda case=case: job(case), pure=False)
            submitted[future] = case
            finished.add(future)
        if not submitted:
            return
        for future in finished.next_batch():
            if future.status == "cancelled":
                raise ConnectionError("The Dask scheduler has gone. Start it again to go on.")
            try:
                result = future.result()
            except KilledWorker:
                result = None
            yield submitted.pop(future), result


def _until_a_worker_dies(
    job: Callable[[Case], T], cases: Iterable[Case], workers: int
) -> Generator[tuple[Case, T], None, list[Case]]:
    """Yields what finishes. Returns the cases that were under way, if a death broke the pool."""
    under_way: dict[int, Case] = {}

    def calls() -> Iterator[Any]:
        for number, case in enumerate(cases):
            under_way[number] = case
            yield delayed(_numbered)(job, number, case)

    with parallel_config("loky", inner_max_num_threads=1, **_DEAF_TO_CTRL_C):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        for number, result in pool(calls()):
            yield under_way.pop(number), result
    except BrokenExecutor:
        if not under_way:
            raise
    return list(under_way.values())


def _find_culprits(
    job: Callable[[Case], T], suspects: list[Case], workers: int
) -> Iterator[tuple[Case, T | None]]:
    """Run the suspects again by halves. Only one that kills a worker when alone is to blame."""
    middle = len(suspects) // 2
    for half in filter(None, (suspects[:middle], suspects[middle:])):
        remaining = iter(half)
        left = [*(yield from _until_a_worker_dies(job, remaining, workers)), *remaining]
        if left and len(half) == 1:
            yield half[0], None
        else:
            yield from _find_culprits(job, left, workers)


def _numbered(job: Callable[[Case], T], number: int, case: Case) -> tuple[int, T]:
    return number, job(case)
