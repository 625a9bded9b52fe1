"""One thread pool for serial kernels. It survives a fork and is shared by concurrent callers."""

import functools
import numbers
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def check_n_jobs(n_jobs: int | None) -> None:
    """Refuse a value that names no number of threads."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")


def thread_count(n_jobs: int | None) -> int:
    """Threads to use: None is this process's share of the cores, -1 all, -2 all but one."""
    check_n_jobs(n_jobs)
    if n_jobs == 1:
        return 1
    if n_jobs is None:
        return min(_share_of_cores(), _cores())
    return min(n_jobs, _cores()) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """`[function(item) for item in items]` on threads, raising the earliest item's error.

    The caller works too, so nested and concurrent calls never wait for a free thread.
    Ctrl-C stops every thread after its current item.
    """
    check_n_jobs(n_jobs)
    if len(items) < 2 or (threads := min(thread_count(n_jobs), len(items))) == 1:
        return [function(item) for item in items]

    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}
    indices = iter(range(len(items)))
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set() and (index := next(indices, None)) is not None:
            try:
                results[index] = function(items[index])
            except Exception as error:
                errors[index] = error
                stop.set()

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_pool().submit(work))
        work()
    finally:
        stop.set()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def _share_of_cores() -> int:
    # joblib and Dask tell each worker process its share through these variables.
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdigit():
            return max(1, int(value))
    # multiprocessing tells its workers nothing, and there is usually one for each core.
    multiprocessing = sys.modules.get("multiprocessing")
    return 1 if multiprocessing and multiprocessing.parent_process() else _cores()


@functools.cache
def _cores() -> int:
    import joblib  # Slow to import, and a single image never gets here.

    return int(joblib.cpu_count())  # Unlike Numba's count, it honours cgroup quotas.


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _cores() - 1), thread_name_prefix="fastgabor")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_cores.cache_clear)
