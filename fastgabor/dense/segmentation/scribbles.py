"""Reading the scribbles of several images, so that a class has one number in all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgabor.dense.labels import as_integers, colour_numbers, open_labels, stored_labels
from fastgabor.images.decoding import decode
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.items import content_of, is_encoded, name_of

_WHITE = 0xFFFFFF


class _Layer(NamedTuple):
    """One image's scribbles."""

    labels: np.ndarray  # The classes' numbers, if this were the only file.
    colours: np.ndarray | None = None  # 0xRRGGBB, if they are colours or a palette's indices.


def read_scribbles(items: Sequence[Any]) -> list[np.ndarray]:
    """Integers of one type for each array or file; 0 is unlabelled.

    A file with only white strokes reads as grey, and each palette has its own order. If that
    would give one colour two numbers, or one number two colours, the colours number all classes.
    """
    layers = list(map(_layer, items))
    marks = [layer.labels for layer in layers]
    if _disagree([(labels, colours) for labels, colours in layers if colours is not None]):
        marks = [layer.labels if layer.colours is None else layer.colours for layer in layers]
    if any(own.all() and (own == np.int64(_WHITE)).mean() > 0.5 for own in marks):
        raise ValueError("the scribbles lie on white; make what is unlabelled black or transparent")
    if marks and np.result_type(*{own.dtype for own in marks}).kind == "f":  # uint64 with signed.
        return [own.astype(np.int64) for own in marks]
    return marks


def _layer(item: Any) -> _Layer:
    content = content_of(item)
    if not is_encoded(content):
        values = open_labels(item, "scribbles").values[...]
        return _Layer(np.asarray(as_integers(values, "scribbles")))
    with naming(f"the scribbles ({name_of(item, 0)})"):
        return _from_file(content.read() if hasattr(content, "read") else content)


def _from_file(content: Any) -> _Layer:
    stored = decode(content, mask=True)
    labels = as_integers(stored_labels(stored), "scribbles")
    shown = decode(content) if stored.shape[2] == 1 and stored.dtype == np.uint8 else stored
    if shown.shape[2] == 1:
        return _Layer(labels)
    colours = colour_numbers(shown)
    clear = shown[..., 3] == 0 if shown.shape[2] == 4 else np.zeros(labels.shape, bool)
    if clear.mean() <= 0.5:
        return _Layer(labels, colours * (labels != 0))
    if (shown[colours == 0, 3] == np.iinfo(shown.dtype).max).any():
        raise ImageError("black is unlabelled, so its strokes would be lost; use another colour")
    return _Layer(colours if labels[clear].any() else labels, colours)


def _disagree(layers: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Whether some label has two colours in these files, or some colour has two labels."""
    if len(layers) < 2:
        return False
    pairs = set()
    for labels, colours in layers:
        marked = np.flatnonzero(labels)
        firsts = marked[np.unique(labels.flat[marked], return_index=True)[1]]
        pairs |= set(zip(labels.flat[firsts].tolist(), colours.flat[firsts].tolist(), strict=True))
    return any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True))
