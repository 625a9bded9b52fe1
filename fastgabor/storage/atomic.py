"""Replacing a file in one step, so that it is never seen half written. Writers take turns.

The temporary file and its lock are named after the target. So whatever a killed writer leaves,
the next one finds and removes, without searching the folder.
"""

import contextlib
import errno
import hashlib
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from fastgabor.io import stores
from fastgabor.io.urls import is_url
from fastgabor.storage.folders import folder_at
from fastgabor.storage.locks import Lock

PathLike = str | os.PathLike[str]

# For each thread and target that `updating` holds: the version of the file that it began with.
_updates: dict[tuple[int, str], object] = {}


@contextlib.contextmanager
def updating(path: PathLike, on_wait: Callable[[], object] | None = None) -> Iterator[None]:
    """Read and replace `path` within this block, and no other writer's change can be lost.

    Writers take turns; `on_wait` is called if this one has to wait. If the file changes all the
    same, replacing it raises FileExistsError.
    """
    target = _target(path)
    if _key(target) in _updates or is_special(path):
        yield
        return
    lock = _lock_of(target)
    try:
        with _naming(path):
            lock.acquire(on_wait)
        _updates[_key(target)] = _version(target)
        yield
    finally:
        _updates.pop(_key(target), None)
        lock.release()


@contextlib.contextmanager
def replacing(
    path: PathLike, mode: str = "b", *, salvage: Path | None = None, **options: Any
) -> Iterator[IO[Any]]:
    """A new file, in mode "b" or "t", that takes the place of `path` if the block succeeds.

    If the block fails, whatever it wrote is kept in `salvage`, or in `salvage`.2 and so on if that
    holds something else. Such a file is removed once a later attempt has written all of its bytes.
    """
    with replacing_path(path, salvage=salvage) as new, new.open("w" + mode, **options) as opened:
        yield opened


@contextlib.contextmanager
def replacing_path(path: PathLike, *, salvage: Path | None = None) -> Iterator[Path]:
    """`replacing`, for a library that opens the file itself. The name has `path`'s ending."""
    if is_url(path):
        with tempfile.TemporaryDirectory() as folder:
            yield (new := Path(folder, f"new{_ending(Path(path))}"))
            _upload(str(path), new.read_bytes())
        return
    if is_special(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = _temporary(target)
    with updating(path), _naming(path):
        try:
            _remove_temporary(target)
            temporary.touch(exist_ok=False)
            if target.exists():  # A private file's replacement must be private from the start.
                temporary.chmod(target.stat().st_mode | 0o600)
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            _check_unchanged(path)
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
            _updates[_key(target)] = _version(target)
            if salvage:
                with contextlib.suppress(OSError):
                    _supersede(salvage, target)
        finally:
            with contextlib.suppress(OSError):
                if salvage and temporary.stat().st_size:
                    temporary.replace(_supersede(salvage, temporary))
            with contextlib.suppress(OSError):
                temporary.unlink()


@contextlib.contextmanager
def replacing_folder(path: PathLike) -> Iterator[Path]:
    """An empty folder, which takes the place of a local `path` if the block succeeds."""
    target = Path(path).resolve()
    work, lock = _temporary(target), _lock_of(target)
    with _naming(path):
        lock.acquire()
        try:
            _remove_temporary(target)
            (work / "new").mkdir(parents=True)
            yield work / "new"
            if target.exists():
                target.rename(work / "old")
            (work / "new").rename(target)
        finally:
            with contextlib.suppress(OSError):
                _remove_temporary(target)
            lock.release()


def remove_leftovers(path: PathLike) -> None:
    """Delete what a killed writer of a local `path` has left."""
    lock = _lock_of(target := Path(path).resolve())
    with contextlib.suppress(OSError):
        if _key(target) not in _updates and lock.try_acquire():
            try:
                _remove_temporary(target)
            finally:
                lock.release()


def _remove_temporary(target: Path) -> None:
    if (temporary := _temporary(target)).is_dir():
        # A writer that was stopped between its two renames has left the old folder here.
        if (temporary / "new").exists() and (temporary / "old").exists() and not target.exists():
            (temporary / "old").rename(target)
        shutil.rmtree(temporary)
    else:
        temporary.unlink(missing_ok=True)


def _supersede(salvage: Path, written: Path) -> Path:
    """Delete the salvaged files that `written` begins with, and return a free name for another."""
    free = []
    for number in itertools.count(1):
        path = Path(f"{salvage}.{number}") if number > 1 else salvage
        if not os.path.lexists(path):
            break
        if path.is_file() and not path.is_symlink() and _begins_with(written, path):
            path.unlink()
            free.append(path)
    return [*free, path][0]


def _begins_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as file, start.open("rb") as part:
        blocks = iter(lambda: part.read(1 << 20), b"")
        return start.stat().st_size > 0 and all(file.read(len(it)) == it for it in blocks)


def _upload(url: str, data: bytes) -> None:
    """One request replaces an object whole, so no lock is needed unless it is being updated."""
    if updated := _key(url) in _updates:
        _check_unchanged(url)
    stores.write(url, data)
    if updated:
        _updates[_key(url)] = _version(url)


def _check_unchanged(path: PathLike) -> None:
    if _version(target := _target(path)) != _updates[_key(target)]:
        cause = "another process has changed it meanwhile, so nothing was written; run this again"
        raise FileExistsError(errno.EEXIST, cause, os.fspath(path))


def _target(path: PathLike) -> Path | str:
    return str(path) if is_url(path) else Path(path).resolve()


def _key(target: Path | str) -> tuple[int, str]:
    return threading.get_ident(), str(target)


def is_special(path: PathLike) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return not is_url(path) and Path(path).exists() and not Path(path).is_file()


def _hidden_name(name: str) -> str:
    return ".fastgabor-" + hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _ending(path: Path) -> str:
    """Libraries choose a format by the ending, which may be a double one such as .nii.gz."""
    return "".join(path.suffixes[-2:])[-16:].lower()


def _temporary(target: Path) -> Path:
    return target.with_name(f"{_hidden_name(target.name)}.tmp{_ending(target)}")


def _lock_of(target: Path | str) -> Lock:
    folder, name = os.path.split(target)
    return Lock(folder_at(folder), f"{_hidden_name(name)}.lock")


def _version(target: Path | str) -> object:
    if isinstance(target, str):
        return stores.stat(target)
    try:
        return (status := target.stat()).st_size, status.st_mtime_ns, status.st_ino
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Make errors name the user's file, where they name the temporary one or none at all."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT) and not error.filename
        if full or _hidden_name(Path(_target(path)).name) in str(error.filename):
            error.filename = os.fspath(path)
        raise
