"""Giving each image its label, and telling one image from a table of flattened ones."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgabor.io.arrays import as_array, is_array, is_tensor
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import Item

_FAR_ROWS = 8  # In a picture, rows this far apart differ clearly more than neighbours do.


def pair_labels(inputs: Inputs, y: Any) -> np.ndarray:
    """The labels as a checked array, with one for each image if their number is known."""
    from artmap_nb.validation import check_labels  # It needs scikit-learn.

    if inputs.single:
        check_not_flattened(inputs.images[0], y)
    if isinstance(y, list | tuple) or getattr(y, "dtype", None) == "O":
        if any(getattr(label, "ndim", None) == 0 for label in y):  # Tensors, as datasets give them.
            y = [label.item() if hasattr(label, "item") else label for label in y]
    elif is_tensor(y):
        y = y.tolist()
    labels = check_labels(y)
    if inputs.count is not None:
        check_label_count(inputs.count, labels)
    return labels


def check_label_count(images: int, labels: np.ndarray) -> None:
    if images != len(labels):
        raise ValueError(f"there are {images} images, but {len(labels)} labels")


def check_spelling(labels: Iterable[tuple[str, str]], known: Iterable[str] = ()) -> None:
    """Refuse labels such as Cat and cat, or 1 and 1.0: a typing slip would silently split a class.

    Each label comes with the place where it was found. Those in `known` are always accepted.
    """
    known = set(known)
    first = {simplified(label): ("the model", label) for label in known}
    for place, typed in labels:
        label = unicodedata.normalize("NFC", typed)
        other_place, other = first.setdefault(simplified(label), (place, label))
        if other != label and label not in known:
            raise ValueError(
                f"{other!r} in {other_place} and {label!r} in {place} may be one class; "
                "spell them alike, or further apart"
            )


def simplified(label: str) -> str:
    """A label without the differences that a typing slip or a spreadsheet may have caused."""
    if len(label) < 2:  # A and a are two classes of handwriting.
        return label
    plain = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"(?<=\w)\.0*$|\x1b\[[\d;]*m|[\0-\x1f\u200b\ufeff]", "", plain)


def check_not_flattened(images: Images, y: Any) -> None:
    """Refuse one array with many labels: it is a table of flattened images, or an odd stack."""
    if is_array(images) and len(images.shape) == 2 and hasattr(y, "__len__") and len(y) > 1:
        raise ImageError(
            f"an array of shape {tuple(images.shape)} is one image, but there are {len(y)} "
            "labels; reshape it to (n, height, width), or pass a list of images"
        )


def check_one_is_meant(images: Images, fitted_shape: tuple[int, ...] | None) -> None:
    """Refuse a bare table of numbers, unless it is plainly a picture or has the training shape.

    Other estimators read each row as an image, so a single answer for all could go unnoticed.
    """
    if isinstance(images, list) and images and isinstance(images[0], list):
        flat = images[0] and np.isscalar(images[0][0])
        shape: tuple[int, ...] = (len(images), len(images[0])) if flat else ()
    else:
        shape = tuple(images.shape) if is_array(images) else ()
    if len(shape) != 2 or shape == fitted_shape:
        return
    flattened = fitted_shape and shape[1] % math.prod(fitted_shape) == 0
    if flattened or not _looks_like_a_picture(images, shape):
        raise ImageError(
            f"an array of shape {shape} may be one grey image (pass [image]) or {shape[0]} "
            "flattened images (reshape it to (n, height, width))"
        )


def _looks_like_a_picture(images: Images, shape: tuple[int, ...]) -> bool:
    """Whether each row is much more like the next than like a later one, as in a picture."""
    if shape[0] < 4 * _FAR_ROWS or shape[1] > 8 * shape[0]:
        return False
    values = as_array(images)
    if values.dtype.kind not in "buif":
        return False
    near, far = (_mean_difference(values[:, :: -(-shape[1] // 64)], lag) for lag in (1, _FAR_ROWS))
    # The flattened frames of a film pass that test too, but their rows repeat at a frame's width.
    across = values[:: -(-shape[0] // 32)].T
    widths = [width for width in range(4, shape[1] // 4 + 1) if shape[1] % width == 0]
    repeats = (
        _mean_difference(across, width) < 0.75 * _mean_difference(across, width // 2)
        for width in widths
    )
    return near < 0.75 * far and not any(repeats)


def _mean_difference(values: np.ndarray, lag: int) -> float:
    """The mean difference between rows that are `lag` apart."""
    return float(abs(np.subtract(values[lag:], values[:-lag], dtype=float)).mean())


def first_shape(inputs: Inputs) -> tuple[int, ...] | None:
    """The height and width of the first image, if it is an array in memory."""
    first: Item = inputs.images[0] if inputs.count else None
    return tuple(map(int, first.shape[:2])) if is_array(first) else None
