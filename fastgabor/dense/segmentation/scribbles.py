"""Reading the scribbles of several images, so that a class has one number in all of them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgabor.dense.labels import (
    aligned,
    as_integers,
    colour_numbers,
    open_stored_labels,
    stored_labels,
)
from fastgabor.dense.soft_edges import refuse_soft_edges
from fastgabor.images.formats.described import Described
from fastgabor.images.opening import open_item
from fastgabor.images.raster import Raster
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.items import Item, Snapshot, content_of, is_encoded, name_of

_WHITES = (0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0xFFFFFFFFFFFF)
_LARGEST_COUNTED = 64  # Classes that are numbered by counting go no higher.
_ELONGATED = 27  # The outline squared, over the area: 16 for a square, and 20 for a disc.
_RENUMBER = "make what is unlabelled 0, black or transparent, and number the classes from 1"


class _Layer(NamedTuple):
    """One image's scribbles."""

    labels: Raster  # The classes' numbers, if this were the only file.
    colours: np.ndarray | None = None  # 0xRRGGBB, if they are colours or a palette's indices.


def read_scribbles(items: Sequence[Item], images: Sequence[Raster] = ()) -> list[np.ndarray]:
    """Integers of one type for each array or file, on the grid of its image. 0 is unlabelled.

    A file with only white strokes reads as grey, and each palette has its own order. If that
    would give one colour two numbers, or one number two colours, the colours number all classes.
    """
    volumes = [len(image.shape) == 3 for image in images] or [False] * len(items)
    layers = list(map(_layer, items, volumes))
    pairs = [(labels.values, colours) for labels, colours in layers if colours is not None]
    by_colour, marks = _disagree(pairs), []
    for place, (labels, colours) in enumerate(layers):
        if by_colour and colours is not None:
            labels = dataclasses.replace(labels, values=colours)
        with naming(labels.name):
            _refuse_other_ground(labels.values)
            refuse_soft_edges(labels.values)
        if images:
            with naming(images[place].name):
                labels = aligned(labels, images[place], "scribbles")
        marks.append(labels.values)
    if marks and np.result_type(*{own.dtype for own in marks}).kind == "f":  # uint64 with signed.
        return [own.astype(np.int64) for own in marks]
    return marks


def _layer(item: Item, volume: bool) -> _Layer:
    if hasattr(item, "read"):  # It is decoded twice.
        item = Snapshot(name_of(item, 0), item.read())
    opened = open_stored_labels(item, "scribbles", volume)
    stored, colours = opened.read(opened.whole), None
    with naming(opened.name):
        labels, shown = as_integers(stored_labels(stored), "scribbles"), stored
        if opened.channel_axis and stored.shape[-1] == 1 and is_encoded(content_of(item)):
            picture: Described = open_item(item, volume=volume, bands=False)
            shown = picture.pixels[(slice(None),) * stored.ndim]
        if shown.shape[-1] > 1 and shown.dtype.kind == "u":
            labels, colours = _with_colours(labels, shown)
        elif np.ma.is_masked(item) or (shown.dtype.kind == "f" and shown is not stored):
            _refuse_lost_zeros(
                labels, item.mask if np.ma.is_masked(item) else np.isnan(shown[..., 0])
            )
    return _Layer(dataclasses.replace(opened, values=labels, channel_axis=None), colours)


def _with_colours(labels: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A file's labels, and the colours in which a viewer shows them."""
    colours = colour_numbers(shown)
    clear = shown[..., 3] == 0 if shown.shape[-1] == 4 else np.zeros(labels.shape, bool)
    if clear.mean() <= 0.5:
        return labels, colours * (labels != 0)
    if (shown[colours == 0, 3] == np.iinfo(shown.dtype).max).any():
        raise ImageError("black is unlabelled, so its strokes would be lost; use another colour")
    return colours if labels[clear].any() else labels, colours


def _refuse_other_ground(labels: np.ndarray) -> None:
    """Refuse strokes on a ground such as 255 or −1, which would become a class."""
    marked = labels[labels != 0]
    if 2 * len(marked) <= labels.size:
        return
    ground = int(np.partition(marked, len(marked) // 2)[len(marked) // 2])
    others = marked[marked != ground]
    share = (len(marked) - len(others)) / labels.size
    if share <= 0.5 or not (len(others) or ground == _WHITES[2]):
        return
    highest = int(others.max(initial=0))
    far_above = highest <= _LARGEST_COUNTED and ground > max(8, 3 * highest)
    white = ground in _WHITES and highest < ground and (share > 0.8 or ground == _WHITES[2])
    if ground < 0 or (len(others) and far_above) or (white and share < 1):
        raise ImageError(f"they lie on {'white' if ground == _WHITES[2] else ground}; {_RENUMBER}")
    # Whole label images often have a background of 1, around classes as thin as vessels.
    if ground != 1 and share > 0.75 and labels.ndim == 2 and _are_strokes(labels, ground):
        shown = f"#{ground:06x}" if ground > 0xFFFF else ground
        raise ImageError(f"they lie on {shown}; {_RENUMBER}. If {shown} is a class, number it 1")


def _are_strokes(labels: np.ndarray, ground: int) -> bool:
    """Whether the rest is long, narrow shapes of two or more values, which seldom touch."""
    from scipy import ndimage

    if len(np.unique(labels[labels != ground])) < 2:
        return False
    shapes, count = ndimage.label(labels != ground, np.ones((3, 3)))
    outlines, contacts = np.zeros(count + 1), 0
    for own, shape in (labels, shapes), (labels.T, shapes.T):
        changes = own[1:] != own[:-1]
        one, other = shape[1:][changes], shape[:-1][changes]
        outlines += np.bincount(np.maximum(one, other), minlength=count + 1)
        contacts += int(np.count_nonzero(one == other))
    areas = np.bincount(shapes.ravel())[1:]
    in_strokes = areas[outlines[1:] ** 2 > _ELONGATED * areas].sum()
    return bool(in_strokes > 0.6 * areas.sum() and contacts < outlines.sum() / 10)


def _refuse_lost_zeros(labels: np.ndarray, missing: np.ndarray) -> None:
    """Refuse strokes of 0 on a ground that is declared missing. Both would be unlabelled."""
    strokes = np.count_nonzero(labels)
    zeros = labels.size - strokes - np.count_nonzero(missing)
    if missing.mean() > 0.5 and 0 < zeros < 3 * strokes:
        raise ImageError(f"they lie on no-data, and the strokes of 0 would be lost; {_RENUMBER}")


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
