"""A job's images, cut into chunks, and the record that tells this job from others."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Sequence

import numpy as np

from fastgabor.batch.checkpoints import Causes, as_state, fingerprints_of
from fastgabor.batch.formats.base import FORMAT, VERSION, Record
from fastgabor.batch.settings import column_names, described, row_length
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.results import Failure, batch_rows
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import name_of

MAX_CHUNK_BYTES = 2 << 30


class RowError(ImageError):
    """A bad image has stopped a job, which could have skipped it."""


class JobPlan:
    """Everything that decides an output's content.

    A chunk is a run of consecutive images: the unit of work, and of what a kill loses.
    """

    def __init__(self, inputs: Inputs, extractor: Extractor, chunk_size: int | None) -> None:
        self.inputs, self.extractor = inputs, extractor
        self.chunk_rows = check_chunk_size(chunk_size, extractor)
        self.shape = (len(inputs), row_length(extractor))
        self.numbers = range(-(-len(inputs) // self.chunk_rows))

    def chunk(self, number: int) -> Inputs:
        return self.inputs[number * self.chunk_rows : (number + 1) * self.chunk_rows]

    def length(self, number: int) -> int:
        return min(self.chunk_rows, len(self.inputs) - number * self.chunk_rows)

    def columns(self) -> Sequence[str]:
        return column_names(self.extractor)

    def failures(self, causes: Causes) -> list[Failure]:
        return [Failure(row, name_of(self.inputs.images[row], row), cause) for row, cause in causes]

    def error(self, causes: Causes) -> RowError:
        """The error that names the first failure."""
        return RowError(str(self.failures([min(causes)])[0]))

    def state(self) -> str:
        """The fingerprint of every input as it is now."""
        return as_state(sum(sum(fingerprints_of(part)) for part in self.inputs.chunks(4096)))

    @functools.cached_property
    def record(self) -> Record:
        """The part of an output's record that is known before the work."""
        masks = self.inputs.masks
        names = self.inputs.names() + ([] if masks is None else Inputs(masks).names())
        digest = hashlib.sha256("\0".join([*names, ""]).encode(errors="surrogatepass"))
        return {
            "format": FORMAT,
            "version": VERSION,
            "release": release(),
            "shape": list(self.shape),
            "chunk_size": self.chunk_rows,
            "settings": described(self.extractor) | {"mask": masks is not None},
            "names_sha256": digest.hexdigest(),
        }

    def mismatch(self, finished: Record) -> str | None:
        """How a finished output's job differs from this one, in words that follow "made with"."""
        if change := self.difference(finished):
            return change
        return None if finished["state"] == self.state() else "input files that have since changed"

    def is_recorded_in(self, theirs: Record) -> bool:
        return all(theirs.get(key) == value for key, value in self.record.items())

    def difference(self, theirs: Record, *, unfinished: bool = False) -> str | None:
        """How another job's record differs from this one's, in words that follow "with"."""
        ours = self.record
        if theirs["version"] > VERSION:
            return f"a later release of fastgabor ({theirs['release']})"
        if unfinished and theirs["version"] < VERSION:
            return f"an earlier release of fastgabor ({theirs['release']})"
        for name in ours["settings"] | theirs["settings"]:
            was, value = (record["settings"].get(name, "default") for record in (theirs, ours))
            if was != value:
                simple = not isinstance(was, dict) and not isinstance(value, dict)
                return f"{name}={was}, not {value}" if simple else f"a different {name} setting"
        if theirs["shape"] != ours["shape"]:
            return f"{theirs['shape'][0]:,} images, not {ours['shape'][0]:,}"
        if theirs["names_sha256"] != ours["names_sha256"]:
            return "other inputs, or the same in another order"
        changed = (key for key in ours if unfinished and theirs[key] != ours[key])
        return next((f"{key}={theirs[key]}, not {ours[key]}" for key in changed), None)


def check_chunk_size(chunk_size: int | None, extractor: Extractor) -> int:
    if chunk_size is None:
        return batch_rows(extractor.features)
    most = MAX_CHUNK_BYTES // (4 * extractor.features.count)
    if not isinstance(chunk_size, int | np.integer) or not 1 <= chunk_size <= most:
        raise ValueError(f"chunk_size must be from 1 to {most:,}, not {chunk_size!r}")
    return int(chunk_size)


@functools.cache
def release() -> str:
    try:
        return importlib.metadata.version("fastgabor")
    except importlib.metadata.PackageNotFoundError:  # Run from a source folder.
        return "unknown"
