"""Requests to object stores, through fsspec. Nothing is cached, and network faults are retried.

Errors are reworded here, because the libraries' own messages can quote a signed URL or a key.
"""

import errno
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from fastgabor.io.errors import ImageError
from fastgabor.io.extras import require
from fastgabor.io.urls import SCHEMES, Location, locate

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")

CONNECTIONS = 64
RETRY_SECONDS = 120.0

# These classes are matched by name, because their libraries need not be installed.
_NETWORK_FAULTS = frozenset(
    {"ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"}
    | {"ResponseParserError", "ClientConnectionError", "ClientPayloadError", "TransportError"}
    | {"ServiceRequestError", "ServiceResponseError", "ChecksumError", "FlexibleChecksumError"}
)
_BUSY = (408, 429, 500, 502, 503, 504)

_reached: set[tuple[str, str]] = set()  # Schemes and buckets that this process has reached.


class Stat(NamedTuple):
    size: int
    version: str  # Changes whenever the content does.
    time: float = 0.0  # Of the last write, by the store's clock.


def filesystem(location: Location) -> "AbstractFileSystem":
    """fsspec's shared client for a store, with the user's configuration."""
    require(library := SCHEMES[location.scheme], f"a {location.scheme}:// URL")
    import fsspec

    # Other processes write here, so a cached listing would soon be wrong.
    options: dict[str, object] = {"use_listings_cache": False}
    if library == "s3fs":
        theirs = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": CONNECTIONS} | theirs
    elif location.account:
        options["account_name"] = location.account
    return fsspec.filesystem(location.scheme, **options)


def read(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """An object, or its bytes from `start` up to `end`."""
    # By default s3fs makes an extra request for the size, in order to read in parts.
    options = {"max_concurrency": 1} if SCHEMES[locate(url).scheme] == "s3fs" else {}
    return _request(url, lambda fs, at: fs.cat_file(at.path, start=start, end=end, **options))


def read_with(url: str, parse: Callable[[IO[bytes]], T]) -> T:
    """What `parse` makes of an object as a file. Only the parts that it reads are downloaded."""

    def call(fs: "AbstractFileSystem", location: Location) -> T:
        with fs.open(location.path, block_size=1 << 16) as file:
            return parse(file)

    return _request(url, call)


def write(url: str, data: bytes) -> None:
    """Create or replace an object. A reader gets the old one or the new one, never a part."""
    _request(url, lambda fs, at: fs.pipe_file(at.path, data))


def copy(url: str, to: str) -> None:
    """Copy an object within its store. The copy is complete when this returns."""
    if SCHEMES[locate(url).scheme] == "adlfs":  # Its `cp_file` only starts a copy.
        write(to, read(url))
    else:
        _request(url, lambda fs, at: fs.cp_file(at.path, locate(to).path))


def delete(url: str) -> None:
    """Delete an object, if it is there. Unlike fsspec's `rm`, this expands no wildcards."""
    try:
        _request(url, lambda fs, at: fs.rm_file(at.path))
    except FileNotFoundError:
        return


def stat(url: str) -> Stat | None:
    """An object's size, version and time, or None if there is no such object."""
    try:
        info = _request(url, lambda fs, at: fs.info(at.path))
    except FileNotFoundError:
        return None
    return _stat_of(info) if info["type"] == "file" else None


def _stat_of(info: Mapping[str, Any]) -> Stat:
    """Read fsspec's description of an object, in which each store uses its own keys."""

    def first(*keys: str) -> Any:
        return next((info[key] for key in keys if info.get(key) is not None), None)

    written = first("LastModified", "last_modified", "mtime", "created")
    seconds = written.timestamp() if hasattr(written, "timestamp") else written or 0.0
    version = str(first("ETag", "generation", "etag") or seconds).strip('"')
    return Stat(int(info["size"]), version, seconds)


def listing(folder: str, stem: str = "") -> dict[str, Stat]:
    """The objects at any depth below a prefix, whose names from there on begin with `stem`."""
    start = locate(folder := folder.rstrip("/") + "/").path
    found = _request(folder, lambda fs, at: fs.find(at.path, prefix=stem, detail=True))
    if not isinstance(found, dict):  # adlfs gives a list if the prefix is itself an object.
        return {}
    return {
        path.lstrip("/").removeprefix(start): _stat_of(info)
        for path, info in found.items()
        # Web consoles make an empty object, whose name ends in a slash, for each folder.
        if path.lstrip("/").startswith(start + stem) and info["type"] == "file" and path[-1] != "/"
    }


def check_bucket(url: str) -> None:
    """Raise FileNotFoundError if the bucket does not exist."""
    missing = FileNotFoundError(errno.ENOENT, "its bucket does not exist", url)
    # s3fs and gcsfs may say that a bucket does not exist if the rights cover only its objects, so
    # they are asked for a listing. adlfs, in turn, lists a missing container as an empty one.
    try:
        if SCHEMES[locate(url).scheme] != "adlfs":
            _request(url, lambda fs, at: fs.find(at.bucket, prefix=f"{at.key}/"))
        elif not _request(url, lambda fs, at: fs.exists(at.bucket)):
            raise missing
    except FileNotFoundError:
        raise missing from None


def _request(url: str, call: Callable[["AbstractFileSystem", Location], T]) -> T:
    location, deadline, pause = locate(url), time.monotonic() + RETRY_SECONDS, 0.1
    while True:
        try:
            result = call(filesystem(location), location)
            _reached.add(location[:2])
            return result
        except (ImportError, MemoryError, ImageError):
            raise
        except Exception as error:
            # A store that has never answered is probably misconfigured, so waiting is no use.
            answers = location[:2] in _reached or _status_and_code(error)[0] in (429, 503)
            if not (answers and _is_transient(error) and time.monotonic() < deadline):
                raise _reworded(error, url) from None
        time.sleep(random.uniform(pause / 2, pause))
        pause = min(2 * pause, 5.0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status_and_code(error: BaseException) -> tuple[object, str]:
    """The HTTP status and S3's name for the error, where there are any."""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, response.get("Error", {}).get("Code", "")
        if status := getattr(cause, "status_code", None) or getattr(cause, "code", None):
            return status, ""
        if str(cause).startswith("Forbidden"):  # gcsfs raises a plain OSError for this status.
            return 403, ""
    return None, ""


def _is_transient(error: BaseException) -> bool:
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    status, code = _status_and_code(error)
    return bool(kinds & _NETWORK_FAULTS) or status in _BUSY or code == "RequestTimeout"


def _reworded(error: Exception, url: str) -> OSError:
    status, code = _status_and_code(error)
    kind = type([*_causes(error)][-1]).__name__
    detail = code or (f"status {status}" if isinstance(status, int) else kind)
    if _is_transient(error):
        return ConnectionError(errno.EHOSTUNREACH, f"the store does not answer ({detail})", url)
    if isinstance(error, FileNotFoundError):
        if error.filename and SCHEMES[locate(url).scheme] == "s3fs":  # Such as a file of tokens.
            return OSError(errno.EIO, "a file that the store's configuration names is missing", url)
        cause = "its bucket does not exist" if code == "NoSuchBucket" else os.strerror(errno.ENOENT)
        return FileNotFoundError(errno.ENOENT, cause, url)
    if isinstance(error, PermissionError) or status in (401, 403) or "Credential" in kind:
        return PermissionError(errno.EACCES, f"no access ({detail}); check the credentials", url)
    return OSError(errno.EIO, f"the request failed ({detail})", url)
