"""Working memory that each thread reuses from image to image."""

import math
import threading

import numpy as np

from artmap_nb.runtime.vectors import aligned_empty

_LARGEST_KEPT_SCRATCH = 4 << 20  # In values. Larger work dwarfs the cost of fresh pages.


class Scratch(threading.local):
    """Float32 working memory for one purpose, of which each thread has its own."""

    values = np.empty(0, np.float32)

    def __call__(self, size: int) -> np.ndarray:
        """At least `size` values, holding leftovers; valid until this thread asks again."""
        if size > len(self.values):
            if size > _LARGEST_KEPT_SCRATCH:
                return aligned_empty(int(size))
            self.values = aligned_empty(int(size) * 3 // 2)
            self.values.fill(0)  # Stray bit patterns in padding can be denormal, and so slow.
        return self.values

    def shaped(self, *shape: int) -> np.ndarray:
        """The same, as an array of exactly this shape."""
        size = math.prod(shape)
        return self(size)[:size].reshape(shape)
