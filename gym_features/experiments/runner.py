"""Running one job for each of many cases, on all cores or on a Dask cluster."""

import functools
import itertools
import multiprocessing
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, wait
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import cloudpickle
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import ProcessPoolExecutor

T = TypeVar("T")
Case = TypeVar("Case")
# Each case with its result as they finish, or with None if it kills its worker.
Results = Generator[tuple[Case, T | None], None, None]
# Yields what finishes, and returns the cases that were under way where a worker died.
Attempt = Generator[tuple[Case, T], None, list[Case]]
Pool = Callable[[Callable[[Any], Any], Iterable[Any]], Results[Any, Any]]

# Enough waiting work for a cluster that scales with demand to ask for more workers.
_CLUSTER_BACKLOG = 32
_SECONDS_TO_START_WORKERS = 2.0
_IDLE_SECONDS = 60
_dask_thread = threading.local()


def run_each(job: Callable[[Case], T], cases: Sequence[Case]) -> list[T]:
    """`job(case)` for each case, in order. A single one runs here, and spares starting workers."""
    return Parallel(1 if len(cases) == 1 else -1, **_tied_to_us())(map(delayed(job), cases))


def run_on_cores(
    job: Callable[[Case], T], cases: Iterable[Case], workers: int, crew: str = ""
) -> Results[Case, T]:
    """Cases are drawn only as workers are about to need them. One worker means this process.

    Workers are kept from call to call for as long as `crew` is the same.
    """
    if workers == 1:
        return ((case, job(case)) for case in cases)
    return _blaming(functools.partial(_attempt_on_cores, job, workers, crew), cases)


def run_where_quicker(job: Callable[[Case], T], cases: Iterable[Case]) -> Results[Case, T]:
    """Here at first, and on all cores once the work has proved long enough to be worth them."""
    remaining, spent = iter(cases), 0.0
    for case in remaining:
        began = time.process_time()
        yield case, job(case)
        spent += min(time.process_time() - began, _SECONDS_TO_START_WORKERS)  # it may have compiled
        if spent > 2.5 * _SECONDS_TO_START_WORKERS:
            yield from run_on_cores(job, remaining, cpu_count())


def run_on_cluster(
    job: Callable[[Case], T], cases: Iterable[Case], client: Any, crew: str
) -> Results[Case, T]:
    """`run_on_cores` through a Dask client. Dask itself repeats the work of a lost worker."""
    return _blaming(functools.partial(_attempt_on_cluster, job, client, crew), cases)


def _blaming(
    attempt: Callable[[Iterator[Case]], Attempt[Case, T]], cases: Iterable[Case]
) -> Results[Case, T]:
    """Suspects are run again by halves. Only one that kills a worker when alone is to blame."""
    remaining = iter(cases)
    while suspects := (yield from attempt(remaining)):
        if len(suspects) > 1:
            yield from _blaming(attempt, suspects[: len(suspects) // 2])
            yield from _blaming(attempt, suspects[len(suspects) // 2 :])
        elif (yield from attempt(iter(suspects))):
            yield suspects[0], None


def _attempt_on_cores(
    job: Callable[[Case], T], workers: int, crew: str, cases: Iterator[Case]
) -> Attempt[Case, T]:
    under_way: dict[int, Case] = {}

    def calls() -> Iterator[Any]:
        for number, case in enumerate(cases):
            under_way[number] = case
            yield delayed(_numbered)(job, number, case)

    with parallel_config("loky", inner_max_num_threads=1, **_tied_to_us(crew)):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        for number, result in pool(calls()):
            yield under_way.pop(number), result
    except BrokenExecutor:
        if not under_way:
            raise
    return list(under_way.values())


def _numbered(job: Callable[[Case], T], number: int, case: Case) -> tuple[int, T]:
    return number, job(case)


def _attempt_on_cluster(
    job: Callable[[Case], T], client: Any, crew: str, cases: Iterator[Case]
) -> Attempt[Case, T]:
    from distributed import KilledWorker, as_completed

    finished = as_completed(loop=client.loop)
    suspects: list[Case] = []
    submitted: dict[Any, Case] = {}
    while True:
        window = _CLUSTER_BACKLOG + 2 * sum(client.nthreads().values())
        for case in itertools.islice(cases, max(window - len(submitted), 0)):
            call = cloudpickle.dumps(functools.partial(job, case))
            future = client.submit(_in_own_process, call, crew, key=f"runs-{uuid.uuid4().hex}")
            submitted[future] = case
            finished.add(future)
        if not submitted:
            return suspects
        for future in finished.next_batch():
            if future.status == "cancelled":
                raise ConnectionError("The Dask scheduler has gone. Start it again to go on.")
            case = submitted.pop(future)
            try:
                yield case, future.result()
            except (KilledWorker, BrokenExecutor):
                suspects.append(case)


def _in_own_process(call: bytes, crew: str) -> Any:
    """A Dask worker's threads share its clock and its random numbers, and cannot be stopped."""
    from distributed import get_worker

    if getattr(_dask_thread, "crew", None) != crew:
        multiprocessing.current_process().daemon = False  # or it may start no process
        _dask_thread.pool = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, **_tied_to_us())
    worker, pool, _dask_thread.crew = get_worker(), _dask_thread.pool, None
    task = worker.state.tasks[worker.get_current_task()]
    future = pool.submit(_call_pickled, call)
    while not wait([future], timeout=0.5).done:
        if task.state == "cancelled":  # the command has ended
            return pool.shutdown(kill_workers=True)
    result, _dask_thread.crew = future.result(), crew
    return result


def _call_pickled(call: bytes) -> Any:
    return cloudpickle.loads(call)()


def _tied_to_us(crew: str = "") -> dict[str, Any]:
    return {"initializer": _follow, "initargs": (_lifeline()[0], crew)}


@functools.cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe on which nothing is sent. It closes when this process ends, however it ends."""
    return multiprocessing.Pipe(duplex=False)


def _follow(lifeline: Connection, crew: str) -> None:
    def end_with_parent() -> None:
        try:
            lifeline.recv()
        finally:
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    # Ctrl-C reaches workers too, and an idle one would print a traceback. joblib ends them instead.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
