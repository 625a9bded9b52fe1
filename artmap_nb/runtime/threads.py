"""One thread pool for serial kernels, shared by concurrent callers, and safety across a fork."""

import collections
import contextlib
import functools
import itertools
import logging  # noqa: F401  Its hook must run after ours at a fork: the compiler takes its lock.
import math
import numbers
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

Item = TypeVar("Item")
Result = TypeVar("Result")

# A re-entrant lock that a fork waits for. Hold it around work that would leave a child with a
# lock taken for good, such as FFTW's planning. It is the lock under which Numba compiles, so
# there is no order of two locks to get wrong. Never wait for another thread while holding it.
fork_guard: contextlib.AbstractContextManager[None] = global_compiler_lock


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
    check_n_jobs(n_jobs)
    if len(items) < 2 or (threads := min(thread_count(n_jobs), len(items))) == 1:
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
            if (number := next(self.numbers)) < _cores():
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
    """The cores that this process may use, as joblib counts them; it is slow to import."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, _quota(Path("/sys/fs/cgroup"))]
    if (value := os.environ.get("LOKY_MAX_CPU_COUNT", "")).isdigit():
        limits.append(int(value))
    return max(1, min(limits))


def _quota(cgroup: Path) -> int:
    """A container's allowance of processor time, in cores, under either version of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # No limit is written "max" or -1.
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                return math.ceil(quota / period)
    return sys.maxsize


def _before_fork() -> None:
    global_compiler_lock.acquire()
    ffi.lib._lock.__enter__()  # LLVM's own lock, which freeing its objects takes at any time.


def _after_fork() -> None:
    ffi.lib._lock.__exit__(None, None, None)
    global_compiler_lock.release()


def _forget_threads() -> None:
    global _pool
    _cores.cache_clear()
    _pool = _Pool()


_pool = _Pool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
    os.register_at_fork(after_in_child=_forget_threads)
