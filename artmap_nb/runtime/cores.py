"""How many threads a call may use."""

import functools
import numbers
import os
import sys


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
    """The cores that this process may use, within its affinity and its container's quota."""
    import joblib  # Slow to import, and small calls never count the cores.

    return int(joblib.cpu_count())
