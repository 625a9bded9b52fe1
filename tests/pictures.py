"""Pictures for tests."""

import functools

import numpy as np


@functools.cache
def photograph(height=120, width=170):
    """A read-only RGB crop of a photograph that scikit-learn ships."""
    from sklearn.datasets import load_sample_image

    crop = np.ascontiguousarray(load_sample_image("china.jpg")[100:, 120:][:height, :width])
    crop.flags.writeable = False
    return crop


def grey_photograph(height=120, width=170):
    return photograph(height, width)[:, :, 1].copy()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)
