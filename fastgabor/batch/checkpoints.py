"""What is noted of each finished chunk, and the fingerprints that show when its inputs change."""

import hashlib
import json
from typing import Any, NamedTuple

from fastgabor.images.reader import stamp_of
from fastgabor.io import stores
from fastgabor.io.background import concurrent_map
from fastgabor.io.downloads import Queued, Remote
from fastgabor.io.errors import Errors
from fastgabor.io.inputs import Inputs

Causes = list[tuple[int, str]]  # Why images failed, by their rows in the output.


class Checkpoint(NamedTuple):
    """A chunk counts if its inputs have these summed fingerprints, and its rows this checksum."""

    good: int
    failed: int
    causes: Causes
    checksum: int = 0
    version: str = ""  # An object store's, which vouches for the rows without their being read.

    @classmethod
    def of(cls, chunk: Inputs, fingerprints: list[int], causes: Causes) -> "Checkpoint":
        failed = sum(fingerprints[row - chunk.start] for row, _ in causes)
        return cls(sum(fingerprints) - failed, failed, causes)

    @classmethod
    def decode(cls, data: bytes | None) -> "Checkpoint | None":
        """None if there is none, or it is cut off or damaged."""
        text, _, digest = (data or b"").rpartition(b"\n")
        if digest != hashlib.sha256(text).hexdigest().encode():
            return None
        good, failed, causes, *rest = json.loads(text)
        return cls(good, failed, list(map(tuple, causes)), *rest)

    def encode(self) -> bytes:
        text = json.dumps(self).encode()
        return text + b"\n" + hashlib.sha256(text).hexdigest().encode()


def checkpoint_after(chunk: Inputs, before: list[int] | None, errors: Errors) -> Checkpoint:
    """Of a chunk that has just been read, given its `fingerprints_before`."""
    causes = [(chunk.start + index, str(error)) for index, error in errors.items()]
    return Checkpoint.of(chunk, before or fingerprints_of(chunk), causes)


def fingerprints_of(chunk: Inputs) -> list[int]:
    """One for each image with its mask. They are summed, so a total does not depend on chunks."""
    columns = [_stamps(items) for items in (chunk.images, chunk.masks) if items is not None]
    texts = map(repr, zip(range(chunk.start, chunk.start + len(chunk)), *columns, strict=True))
    return [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts]


def fingerprints_before(chunk: Inputs) -> list[int] | None:
    """Taken before the images are read, so that a later change cannot go unseen.

    None for objects in a store, whose versions come with their downloads.
    """
    remote = chunk.masks is None and all(isinstance(item, Remote) for item in chunk.images)
    return None if remote else fingerprints_of(chunk)


def as_state(fingerprints: int) -> str:
    return f"{fingerprints % (1 << 64):016x}"


def _stamps(items: Any) -> list[object]:
    if isinstance(items, list) and len(items) > 1 and all(item is items[0] for item in items):
        return [stamp_of(items[0])] * len(items)  # One mask for all.
    items = [item.item if isinstance(item, Queued) else item for item in items]
    unseen = [item for item in items if isinstance(item, Remote) and item.length() is None]
    concurrent_map(stamp_of, unseen, stores.CONNECTIONS)
    return list(map(stamp_of, items))
