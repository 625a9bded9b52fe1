"""Locks between processes, which end with their holder and leave no file once released."""

import contextlib
import errno
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

from fastgabor.storage.folders import Folder, LocalFolder
from fastgabor.storage.leases import Lease

_CONTENDED = (errno.EACCES, errno.EAGAIN)


class Lock:
    """An exclusive lock: the operating system's where there is one, and else a `Lease`."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder, self.name = folder, name
        self._path = folder.path / name if isinstance(folder, LocalFolder) else None
        self._descriptor: int | None = None
        self._lease = None if self._path else Lease(folder, name)

    def acquire(self, on_wait: Callable[[], object] | None = None) -> None:
        """Wait for the lock. `on_wait` is called once if another process holds it."""
        pause = 0.01
        while not self.try_acquire():
            if on_wait:
                on_wait()
            on_wait = None
            time.sleep(random.uniform(0, pause))
            pause = min(2 * pause, 5.0 if self._lease else 0.1)  # Contenders for a lease collide.

    def try_acquire(self) -> bool:
        """Take the lock if it is free."""
        return self._try_system_lock() or (self._lease is not None and self._lease.try_acquire())

    def is_held(self) -> bool:
        """Whether another process holds the lock."""
        if self._try_system_lock():
            self.release()
            return False
        return self._lease is None or self._lease.is_held()

    def release(self) -> None:
        """Give the lock up, if it is held."""
        if self._lease:
            self._lease.release()
        elif self._path and self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            _delete(self._path)
            os.close(descriptor)
            if sys.platform == "win32":  # Windows deletes a file only after it is closed.
                _delete(self._path)

    def _try_system_lock(self) -> bool:
        while self._path and not self._lease:
            with contextlib.ExitStack() as opened:
                descriptor = _open(self._path)
                opened.callback(os.close, descriptor)
                try:
                    _lock(descriptor)
                except OSError as error:
                    if error.errno not in _CONTENDED:
                        self._lease = Lease(self.folder, self.name)
                        _delete(self._path)
                    return False
                if _is_at(descriptor, self._path):  # Its last holder may have just deleted it.
                    self._descriptor = descriptor
                    opened.pop_all()
                    return True
        return False


def _open(path: Path) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        if not path.exists():
            raise
        return os.open(path, os.O_RDONLY)  # It is another user's, in a shared folder.


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
