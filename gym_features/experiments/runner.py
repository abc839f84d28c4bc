"""Running one job for each of many seeds, on all cores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import Parallel, delayed

T = TypeVar("T")


def run_each(job: Callable[[Any], T], cases: Iterable[Any], workers: int = -1) -> Iterator[T]:
    """`job(case)` for each case, in order. joblib keeps each worker to its share of the threads."""
    return Parallel(n_jobs=workers, return_as="generator")(delayed(job)(case) for case in cases)
