"""How many threads a call may use."""

import contextlib
import functools
import math
import numbers
import os
import sys
from pathlib import Path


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
        return min(_share_of_cores(), usable_cores())
    return min(n_jobs, usable_cores()) if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


def _share_of_cores() -> int:
    # joblib and Dask tell each worker process its share through these variables.
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(variable, "")).isdigit():
            return max(1, int(value))
    # multiprocessing tells its workers nothing, and there is usually one for each core.
    multiprocessing = sys.modules.get("multiprocessing")
    return 1 if multiprocessing and multiprocessing.parent_process() else usable_cores()


@functools.cache
def usable_cores() -> int:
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
