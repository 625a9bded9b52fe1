"""Images in an object store, and reading them ahead so that the network's delays overlap."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import PACKING, Source

_AHEAD, _AHEAD_BYTES = 256, 128 << 20
_AT_ONCE = 48  # Started together, since each start wakes the event loop.
_FIRST_GUESS = 8 << 20  # For the size of objects that were named, and not listed.


class Remote(Source):
    """An image that is an object, or a range of one. Only a fault of its own is an ImageError."""

    __slots__ = ()

    def span(self) -> tuple[str, int | None, int | None]:
        """The URL, and the start and end of the range if there is one."""
        raise NotImplementedError

    def length(self) -> int | None:
        """The bytes to download, if they are known."""
        raise NotImplementedError

    def content(self, download: tuple[bytes, Any] | None = None) -> bytes:
        """`download` has the span's bytes and the object's `Stat`, if they are here already."""
        raise NotImplementedError


def read_ahead(chunks: Iterable[Inputs]) -> Iterator[Inputs]:
    """The same chunks. Reading one of their remote images starts the downloads of the next."""
    waiting: collections.deque[Inputs] = collections.deque()
    windows = None
    try:
        for chunk in chunks:
            if _any_remote(chunk.images) or _any_remote(chunk.masks):
                windows = windows or (_Window(), _Window())
                images, masks = map(_Window.queued, windows, (chunk.images, chunk.masks))
                waiting.append(dataclasses.replace(chunk, images=images, masks=masks))
                while waiting and chunk.start - waiting[0].start >= _AHEAD:
                    yield waiting.popleft()
            else:
                yield from _drained(waiting)
                yield chunk
    except Exception:  # A generator's images come before its error.
        yield from _drained(waiting)
        raise
    yield from _drained(waiting)


def _drained(waiting: collections.deque[Inputs]) -> Iterator[Inputs]:
    while waiting:
        yield waiting.popleft()


def _any_remote(items: Any) -> bool:
    if not isinstance(items, list) or not Remote.__subclasses__():
        return False
    return any(issubclass(kind, Remote) for kind in {*map(type, items)})


@dataclasses.dataclass(slots=True)
class Queued(Source):
    """A remote image with its place in the order of downloads."""

    name: str
    item: Remote
    window: "_Window"
    place: int
    size: int | None
    download: Future[Any] | None = None

    def stamp(self) -> object:
        return self.item.stamp()

    def content(self) -> bytes:
        return self.fetch().content()

    def fetch(self) -> "_Arriving":
        """Hand the download over, so that its bytes last no longer than their reader needs them."""
        self.window.advance(self)
        download, self.download = self.download, None
        return _Arriving(self.name, self.item, self.window, download)


@dataclasses.dataclass(slots=True)
class _Arriving(Source):
    name: str
    item: Remote
    window: "_Window"
    download: Future[Any] | None

    def content(self) -> bytes:
        data = self.item.content(self.download.result() if self.download else None)
        self.window.usual_size = (3 * self.window.usual_size + len(data)) // 4
        return data

    def contents(self, items: Any, limit: int) -> list[bytes]:
        found, limit = [], limit // PACKING
        with contextlib.suppress(ImageError):  # It is raised again in the item's turn.
            for item in items:
                if limit <= 0 or type(item) is not _Arriving or not item.download:
                    break
                found.append(item.content())
                limit -= len(found[-1])
        return found


class _Window:
    """Keeps downloads under way beyond the furthest image that has been asked for."""

    def __init__(self) -> None:
        self.usual_size = _FIRST_GUESS
        self._lock = threading.Lock()
        self._unstarted: collections.deque[Queued] = collections.deque()
        self._ahead: collections.deque[tuple[int, int]] = collections.deque()  # Places and sizes.
        self._count = self._bytes = 0

    def queued(self, items: Any) -> Any:
        """The items, with the remote ones put in line."""
        if not _any_remote(items):
            return items
        items = [
            Queued(item.name, item, self, place, item.length())
            if isinstance(item, Remote)
            else item
            for place, item in enumerate(items, self._count)
        ]
        with self._lock:
            self._count += len(items)
            self._unstarted += (item for item in items if isinstance(item, Queued))
        return items

    def advance(self, wanted: Queued) -> None:
        from fastgabor.io.transfers import start_downloads

        starting: list[Queued] = []
        with self._lock:
            while self._ahead and self._ahead[0][0] <= wanted.place:
                self._bytes -= self._ahead.popleft()[1]
            while self._unstarted and self._unstarted[0].place <= wanted.place:
                starting.append(self._unstarted.popleft())
            if starting or len(self._ahead) <= _AHEAD - _AT_ONCE:
                while self._unstarted and len(self._ahead) < _AHEAD and self._bytes < _AHEAD_BYTES:
                    starting.append(item := self._unstarted.popleft())
                    self._ahead.append((item.place, size := item.size or self.usual_size))
                    self._bytes += size
            downloads = start_downloads([item.item for item in starting]) if starting else []
            for item, download in zip(starting, downloads, strict=True):
                item.download = download
