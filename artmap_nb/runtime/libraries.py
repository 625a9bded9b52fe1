"""Holding other libraries to one thread while a model is fitted."""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator

from threadpoolctl import ThreadpoolController


def _controller() -> ThreadpoolController:
    # A controller knows only the libraries that were loaded when it was made.
    return _controller_with("scipy.linalg" in sys.modules, "sklearn" in sys.modules)


@functools.cache
def _controller_with(scipy: bool, scikit_learn: bool) -> ThreadpoolController:
    return ThreadpoolController()


class _Hold:
    """Settings of the whole process. The first caller changes them, and the last restores them."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.lock, self.callers, self.changes = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self._change()
            self.callers += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.changes.close()

    def _change(self) -> None:
        blas = _controller().select(user_api="blas")
        if any(library.num_threads != 1 for library in blas.lib_controllers):
            limits = contextlib.ExitStack()
            _on_a_passing_thread(lambda: limits.enter_context(blas.limit(limits=1)))
            self.changes.callback(_on_a_passing_thread, limits.close)
        self.changes.enter_context(warnings.catch_warnings())
        # Empty clusters are dropped, and any rotation that ICA stops at gives equal distances.
        warnings.filterwarnings("ignore", "Number of distinct clusters|FastICA did not converge")


def _on_a_passing_thread(step: Callable[[], object]) -> None:
    """threadpoolctl lets no other thread lift a limit on OpenBLAS while its setter is alive."""
    thread = threading.Thread(target=step, name="fastgabor-limits")
    try:
        thread.start()
    except RuntimeError:  # No more threads may start.
        step()
    else:
        thread.join()


_hold = _Hold()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.renew)


@contextlib.contextmanager
def serial_libraries() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread, since their sums depend on the number."""
    with _hold, _controller().limit(limits=1):  # Some limits belong to the calling thread.
        yield
