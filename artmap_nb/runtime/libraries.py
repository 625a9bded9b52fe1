"""Holding other libraries to one thread while a model is fitted."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)


class _Hold:
    """The process's own settings: the first of concurrent callers sets, and the last restores."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.lock, self.callers, self.changes = threading.Lock(), 0, contextlib.ExitStack()
        # threadpoolctl lets only the thread that limited OpenBLAS lift the limit.
        self.keeper = ThreadPoolExecutor(1, thread_name_prefix="fastgabor-limits")

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.keeper.submit(self._change).result()
            self.callers += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.keeper.submit(self.changes.close).result()

    def _change(self) -> None:
        self.changes.enter_context(_controller().select(user_api="blas").limit(limits=1))
        self.changes.enter_context(warnings.catch_warnings())
        # Empty clusters are dropped, and any rotation that ICA stops at gives equal distances.
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")


_hold = _Hold()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.renew)


@contextlib.contextmanager
def serial_libraries() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread, since their sums depend on the number."""
    with _hold, _controller().limit(limits=1):  # Some limits belong to the calling thread.
        yield
