"""Where runs are made: on this machine's cores, or on a Dask cluster."""

import functools
import sys
import sysconfig
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gym_features.experiments.comparison.user_code import source_file
from gym_features.experiments.runner import run_on_cluster, run_on_cores
from gym_features.lazy import import_optional

# Takes a job and its cases, as `run_on_cores` does.
Pool = Callable[[Any, Iterable[Any]], Generator[tuple[Any, Any], None, None]]


@contextmanager
def open_pool(workers: int, scheduler: Any, modules: Iterable[str]) -> Iterator[Pool]:
    """A cluster is sent those of the user's `modules` that are single files and not installed."""
    if scheduler is None:
        yield functools.partial(run_on_cores, workers=workers)
        return
    with _connected(scheduler) as client:
        installed = sysconfig.get_path("purelib")
        for name in sorted(modules):
            file = source_file(sys.modules[name])
            if file and file.name == f"{name}.py" and not file.is_relative_to(installed):
                client.upload_file(str(file))
        if not client.nthreads():
            warnings.warn("The scheduler has no workers yet. Waiting for them.", stacklevel=1)
        yield functools.partial(run_on_cluster, client=client)


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    distributed = import_optional("distributed", "A scheduler")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    if isinstance(scheduler, str):
        try:
            distributed.comm.get_address_host_port(scheduler)
        except ValueError as error:
            raise ValueError(f"Give the scheduler as tcp://HOST:PORT ({error}).") from None
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
    with client:
        yield client
