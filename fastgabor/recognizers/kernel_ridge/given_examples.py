"""From what a caller gives a `Recognizer` to learn, to checked bytes, labels, weights and names."""

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb import validation
from fastgabor.features.base import Features
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import name_of
from fastgabor.recognizers.base import check_rows
from fastgabor.recognizers.kernel_ridge.examples import TrainingImages
from fastgabor.recognizers.kernel_ridge.similarity import as_bytes
from fastgabor.recognizers.training_data import Read, gather

GOOD = 1  # The label of images that have none.


def given_images(
    read: Read,
    inputs: Inputs,
    labels: np.ndarray | None,
    sample_weight: ArrayLike | None,
    features: Features,
) -> TrainingImages:
    """From images, a batch at a time, so that their descriptions never all exist as floats."""
    if sample_weight is not None:  # A mistake should show before any image is read.
        _checked_weights(sample_weight, inputs.count if labels is None else len(labels))
    data = gather(read(inputs, features), labels, as_bytes)
    weights = _checked_weights(sample_weight, data.seen)[data.indices]
    pairs = zip(data.names, data.indices, strict=True)
    names = np.array([None if name == name_of(None, at) else name for name, at in pairs], "O")
    labels = np.full(len(names), GOOD) if data.labels is None else data.labels
    return TrainingImages(data.rows, labels, weights, names, np.array(data.indices))


def given_rows(
    X: ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None, features: Features
) -> TrainingImages:
    """From rows that `describe` made."""
    count = len(rows := check_rows(X, features))
    labels = np.full(count, GOOD) if y is None else validation.check_labels(y, count)
    weights = _checked_weights(sample_weight, count)
    return TrainingImages(as_bytes(rows), labels, weights, np.full(count, None), np.arange(count))


def _checked_weights(sample_weight: ArrayLike | None, count: int | None) -> np.ndarray:
    """A weight for each image. `count` is None while their number is unknown."""
    weights = np.ones(count or 0) if sample_weight is None else np.array(sample_weight, float)
    if weights.ndim != 1 or count not in (None, len(weights)):
        raise ValueError(f"sample_weight needs one value an image, not the shape {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    return weights
