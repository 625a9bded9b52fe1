"""Mutual exclusion where there are no locks: in an object store, or on a mount without `flock`.

Each contender writes an empty file of its own, its claim, and then lists the claims. It holds the
lease if no other is alive. Of two contenders, at least one sees the other.
"""

import contextlib
import errno
import hashlib
import os
import re
import secrets
import socket
import sys
import threading
import time
from pathlib import Path

from fastgabor.storage.folders import Folder

# A claim expires if it is not renewed for this long, or as soon as its process is seen to be gone.
LEASE_SECONDS = 60.0
CLAIM = r"\.(\w{8})-(\d+)-\w{8}"  # Follows the lease's name: machine, process and random token.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Lease:
    """The lease called `name` in a folder."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder, self.name = folder, name
        self._claim = f"{name}.{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._renewal: tuple[threading.Thread, threading.Event] | None = None

    def try_acquire(self) -> bool:
        """Take the lease if it is free. Two that try at once may both fail."""
        free = False
        try:
            free = not self._claim_and_list()
        finally:
            if not free:
                self.folder.delete([self._claim])
        if not free:
            return False
        released = threading.Event()
        self._renewal = threading.Thread(target=self._renew, args=[released], daemon=True), released
        self._renewal[0].start()
        return True

    def is_held(self) -> bool:
        """Whether another process holds it. This waits until other machines renew or expire."""
        try:
            others = first = self._claim_and_list()
            while others and others.items() <= first.items() and not any(map(_process, others)):
                time.sleep(LEASE_SECONDS / 60)
                others = self._claim_and_list()
            return bool(others)
        finally:
            self.folder.delete([self._claim])

    def release(self) -> None:
        if self._renewal:
            (thread, released), self._renewal = self._renewal, None
            released.set()
            thread.join(1)
            with contextlib.suppress(OSError):  # The claim will expire anyway.
                self.folder.delete([self._claim])

    def _claim_and_list(self) -> dict[str, float]:
        """Write our claim, delete expired ones, and return the other live ones with their times."""
        self.folder.write(self._claim, b"")
        claims = {
            name: stat.time
            for name, stat in self.folder.files(f"{self.name}.").items()
            if re.fullmatch(CLAIM, name.removeprefix(self.name))
        }
        now = claims.pop(self._claim, None) or time.time()  # By the server's clock.
        dead = {name for name in claims if now - claims[name] > LEASE_SECONDS or _has_ended(name)}
        self.folder.delete(dead)
        return {name: claims[name] for name in claims.keys() - dead}

    def _renew(self, released: threading.Event) -> None:
        while not released.wait(LEASE_SECONDS / 12):
            with contextlib.suppress(OSError):
                self.folder.write(self._claim, b"")


def _machine() -> str:
    """An id of this machine. A host name is not enough, since containers and clones share it."""
    marks = [socket.gethostname()]
    with contextlib.suppress(OSError):
        marks.append(str(Path("/proc/self/ns/pid").readlink()))
        marks.append(_BOOT_ID.read_text())
    return hashlib.sha256(" ".join(marks).encode()).hexdigest()[:8]


def _process(claim: str) -> int | None:
    """The process that made a claim, if it can be looked for here."""
    machine, process = re.findall(f"{CLAIM}$", claim)[0]
    here = machine == _machine() and sys.platform != "win32"
    return int(process) if here else None


def _has_ended(claim: str) -> bool:
    try:
        if process := _process(claim):
            os.kill(process, 0)
    except OSError as error:
        return error.errno == errno.ESRCH
    return False
