"""Ordinary memory allocation while a Dask worker does our work.

Dask starts workers with MALLOC_TRIM_THRESHOLD_ set. glibc then maps fresh pages for every block
over 128 kB, several times for each decoded image, and the faults can add half to the work.
"""

import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FIXED_MMAP_BYTES = 128 << 10
_ADAPTED_MMAP_BYTES = 32 << 20  # What glibc rises to by itself, with twice that for trimming.

_lock = threading.Lock()
_tasks = 0


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """Let freed blocks be reused. The worker has its own setting back when the last task ends."""
    global _tasks
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    chosen_by_user = "MALLOC_MMAP_THRESHOLD_" in os.environ
    if not trim.isdigit() or chosen_by_user or platform.libc_ver()[0] != "glibc":
        yield
        return
    with _lock:
        _tasks += 1
        _set_thresholds(_ADAPTED_MMAP_BYTES, 2 * _ADAPTED_MMAP_BYTES)
    try:
        yield
    finally:
        with _lock:
            _tasks -= 1
            if not _tasks:
                _set_thresholds(_FIXED_MMAP_BYTES, int(trim))


def _set_thresholds(mmap: int, trim: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, mmap)
    mallopt(_M_TRIM_THRESHOLD, trim)
