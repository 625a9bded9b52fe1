"""One thread pool for serial kernels, which concurrent callers share and which survives a fork."""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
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
    tasks = [functools.partial(assist, seat) for seat in seats]
    pool = _pool
    try:
        pool.offer(tasks)
        work()
    finally:
        stopped = True
        pool.withdraw(tasks)
        for seat in seats:  # Waits for a helper at work, and shuts out one that is still waking.
            seat.acquire()
    if errors:
        raise errors[min(errors)]
    return results


class _Pool:
    """Helper threads, started as they are needed.

    `ThreadPoolExecutor` refuses work once the main thread has ended, and takes several times as
    long to hand it over. Every step here is one atomic operation, so none needs a lock.
    """

    def __init__(self) -> None:
        self.tasks: collections.OrderedDict[Callable[[], None], None] = collections.OrderedDict()
        self.sleepers: list[threading.Lock] = []
        self.numbers = itertools.count(1)

    def offer(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Let free helpers run `tasks`. The caller wakes one, and each wakes two more."""
        for task in tasks:
            self.tasks[task] = None
        self._wake()

    def withdraw(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Take back those of `tasks` that no helper has taken."""
        for task in tasks:
            self.tasks.pop(task, None)

    def _wake(self) -> None:
        try:
            self.sleepers.pop().release()  # The last to sleep has the warmest cache.
        except IndexError:
            if (number := next(self.numbers)) < cores.usable_cores():
                helper = threading.Thread(
                    target=self._serve, name=f"fastgabor-{number}", daemon=True
                )
                with contextlib.suppress(RuntimeError):  # No more threads: callers do the work.
                    helper.start()

    def _serve(self) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            while self._run_a_task():
                pass
            self.sleepers.append(alarm)
            if self.tasks:  # Offered while this thread was neither looking nor asleep.
                self._wake()
            alarm.acquire()

    def _run_a_task(self) -> bool:
        try:
            task, _ = self.tasks.popitem(last=False)
        except KeyError:
            return False
        for _ in range(min(2, len(self.tasks))):
            self._wake()
        task()
        return True


def _forget_threads() -> None:
    global _pool
    cores.usable_cores.cache_clear()
    _pool = _Pool()


_pool = _Pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
