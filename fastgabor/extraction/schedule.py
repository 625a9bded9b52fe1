"""How a chunk of images is shared among threads, from an estimate of the time that it takes."""

import contextlib
import math
import os
from typing import NamedTuple

from artmap_nb.runtime.cores import thread_count
from fastgabor.extraction.kind import Kind
from fastgabor.io.inputs import Inputs, held_bytes
from fastgabor.io.items import Item, Source

# In seconds. Shorter runs do not pay: each costs up to 0.2 ms of Python, and a thread that has
# just woken has a cold cache.
_SHORTEST_RUN, _LONGEST_RUN = 1.5e-3, 50e-3
_DECODING = 4e-9  # Seconds for each pixel.
_SAMPLES = 8
_USUAL_SHAPE = (512, 512)  # For an image that gives no hint.


class Schedule(NamedTuple):
    """Runs of consecutive images, each for one thread to decode and then filter in one call."""

    runs: list[slice]
    threads: int
    threads_an_image: int  # More than 1 if there are fewer images than threads.


def schedule(count: int, seconds: float, n_jobs: int | None) -> Schedule:
    """For `count` images of `seconds` each. Runs shorten at the end, so threads end together."""
    if (worth := int(count * seconds / _SHORTEST_RUN)) < 2:
        return Schedule([slice(0, count)] if count else [], 1, 1)
    allowed = thread_count(n_jobs)
    threads = min(allowed, worth, count)
    least, most = (math.ceil(limit / seconds) for limit in (_SHORTEST_RUN, _LONGEST_RUN))
    runs, start = [], 0
    while start < count:
        length = most if threads == 1 else min(most, max(least, (count - start) // (2 * threads)))
        runs.append(slice(start, start := min(count, start + length)))
    return Schedule(runs, threads, max(1, allowed // count))


def seconds_an_image(inputs: Inputs, features: Kind) -> float:
    """A rough mean, from a few of the images and without decoding any."""
    sample = inputs.images[:: -(-len(inputs) // _SAMPLES) or 1]
    total = 0.0
    for item in sample:
        shape = item.likely_shape() if isinstance(item, Source) else getattr(item, "shape", ())
        if len(shape) in (2, 3) and min(shape) > 0:
            total += features.cost((shape[0], shape[1]))
        else:
            shape = _shape_by_size(item)
            total += features.cost(shape) + _DECODING * math.prod(shape)
    return max(total / max(1, len(sample)), 1e-6)


def _shape_by_size(item: Item) -> tuple[int, int]:
    """A guess at an encoded image's shape, which assumes two pixels for each byte."""
    size = getattr(item, "size", None) or held_bytes(item)
    if isinstance(item, str):
        with contextlib.suppress(OSError, ValueError):
            size = os.path.getsize(item)  # noqa: PTH202 (a Path costs more than the stat)
    if isinstance(size, tuple) and len(size) == 2 and min(size) > 0:  # A Pillow image's.
        return size[::-1]
    return (side := math.isqrt(2 * size), side) if isinstance(size, int) and size else _USUAL_SHAPE
