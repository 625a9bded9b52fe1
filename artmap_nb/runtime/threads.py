"""One thread pool for serial kernels, which concurrent callers share and which survives a fork."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from artmap_nb.runtime import cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def threads_across(items: int, threads: int) -> int:
    """How many of some slow items to work on at once, if each can also be shared by threads."""
    return threads if items >= 2 * threads else 1


def runs(length: int, step: int) -> list[slice]:
    """Slices of `step` places that cover `length`."""
    return [slice(start, start + step) for start in range(0, length, step)]


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """`[function(item) for item in items]` on threads, raising the earliest item's error.

    The caller works too, so nested and concurrent calls never wait for a free thread.
    Ctrl-C stops every thread after its current item.
    """
    cores.check_n_jobs(n_jobs)
    if len(items) < 2 or (threads := min(cores.thread_count(n_jobs), len(items))) == 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    indices = iter(range(len(items)))
    stopped = False

    def work() -> None:
        while not (stopped or errors) and (index := next(indices, None)) is not None:
            try:
                results[index] = function(items[index])
            except Exception as error:
                errors[index] = error

    def assist(seat: threading.Lock) -> None:
        if seat.acquire(blocking=False):
            try:
                work()
            except BaseException as error:
                errors[-1] = error
            finally:
                seat.release()

    seats = [threading.Lock() for _ in range(threads - 1)]
    offer = [assist]  # Emptied at the end, so that a task still in the queue holds no results.
    try:
        # The caller works alone if no thread may start, as after the main thread has ended.
        with contextlib.suppress(RuntimeError):
            for seat in seats:
                _pool().submit(_take_up, offer, seat)
        work()
    finally:
        stopped = True
        offer.clear()
        for seat in seats:  # Waits for a helper at work, and shuts out one that is still waking.
            seat.acquire()
    if errors:
        raise errors[min(errors)]
    return results


def _take_up(offer: Sequence[Callable[[threading.Lock], None]], seat: threading.Lock) -> None:
    for assist in offer:
        assist(seat)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, cores.usable_cores() - 1), "fastgabor")


if hasattr(os, "register_at_fork"):  # A child has none of the threads, and may have other cores.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=cores.usable_cores.cache_clear)
