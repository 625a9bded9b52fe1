"""What the decoders report, and their helpers for bytes."""

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from fastgabor.numerics.pointers import integer_record

# What became of a file. If ANNOTATED, it has pixels, but may be turned or CMYK.
# A PIPE is left open, with its descriptor in `file`.
DECLINED, PLAIN, ANNOTATED, TOO_LARGE, TRUNCATED, DAMAGED, PIPE = range(7)
RECORD = integer_record("status height width channels itemsize file")


@inlined
def word_at(content: np.ndarray, at: int) -> int:
    """Four bytes as a big-endian number."""
    word = 0
    for i in range(4):
        word = word << 8 | content[np.uint64(at + i)]
    return word


@routine
def swap_pairs(pixels: np.ndarray) -> None:
    """Turn big-endian 16-bit samples, as flat bytes, to little-endian."""
    for i in range(len(pixels) // 2):
        pixels[2 * i], pixels[2 * i + 1] = pixels[2 * i + 1], pixels[2 * i]
