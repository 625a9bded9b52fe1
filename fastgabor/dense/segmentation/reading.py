"""From the images and scribbles that a user gave to the examples that a model learns from."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from fastgabor.dense.inputs import RasterInputs
from fastgabor.dense.maps.plan import Spacing
from fastgabor.dense.segmentation import value_ranges
from fastgabor.dense.segmentation.channels import read_planes
from fastgabor.dense.segmentation.examples import Example
from fastgabor.dense.segmentation.pixel_features import features_for
from fastgabor.dense.segmentation.scribbles import read_scribbles
from fastgabor.dense.segmentation.value_ranges import ValueRange
from fastgabor.filters.bank import GaborBank, spacing_of
from fastgabor.images.raster import Raster, raster_of
from fastgabor.io.errors import ImageError, naming

MOST_CLASSES = 64


def scribbled_images(inputs: RasterInputs) -> tuple[list[Raster], list[np.ndarray]]:
    """The images that have strokes, with their bands in the first one's order, and the strokes."""
    if inputs.labels is None or (len(inputs) > 1 and inputs.labels_are_shared):
        raise ValueError("each image needs scribbles of its own")
    opened, marks = list(map(inputs.open, range(len(inputs)))), []
    rasters: list[Raster] = []
    for raster, own in zip(opened, read_scribbles(inputs.labels, opened), strict=True):
        if own.any():
            rasters.append(raster.in_band_order(rasters[0].band_names) if rasters else raster)
            marks.append(own)
    return rasters, marks


def spacing_for(given: Spacing, bank: GaborBank | None, rasters: list[Raster]) -> Spacing:
    """Unless the user or a file states a spacing, a bank that was `sampled` keeps its own."""
    if given is not None or bank is None:
        return given
    is_unstated = all(len(own.shape) == bank.ndim and not own.is_medical for own in rasters)
    return spacing_of(bank) if is_unstated else None


def read_examples(
    rasters: list[Raster],
    marks: list[np.ndarray],
    bank: GaborBank | None,
    given: Spacing,
    rank: int,
    threads: int,
) -> list[Example]:
    """The scribbled images, volumes or slices, read whole, with the user's labels."""
    examples: list[Example] = []
    for raster, labels in zip(rasters, marks, strict=True):
        with naming(raster.name):
            if raster.bands != rasters[0].bands:
                require_alike(raster.bands, 1, rasters[0].bands, 1)
            for part, spacing, place in parts_of(
                dataclasses.replace(raster, name=""), given, rank, labels
            ):
                reach = features_for(bank, [spacing]).reach(spacing)
                offsets = examples[0].image.offsets if examples else None
                image = read_planes(part, part.whole, reach, offsets, threads)
                own = labels[place] if image.inside is None else labels[place] * image.inside
                if own.any():
                    examples.append(Example(image, spacing, own))
                    expected = len(examples[0].image.values)
                    require_alike(raster.bands, len(image.values), rasters[0].bands, expected)
    return examples


def parts_of(
    raster: Raster, spacing: Spacing, rank: int, labels: np.ndarray | None = None
) -> Iterator[tuple[Raster, tuple[float, ...], tuple[slice | int, ...]]]:
    """The whole image, or for 2-D filters a volume's slices; with `labels`, those with strokes.

    Each comes with its spacing, and with the index that takes it from the whole.
    """
    steps = raster.spacing(spacing)
    if len(raster.shape) == rank:
        yield raster, steps, (slice(None),)
        return
    if rank == 3:
        raise ImageError("it is a 2-D image, but 3-D filters need a volume; leave out volume=True")
    axis, box = int(np.argmax(np.divide(steps, max(steps)) > 0.999)), list(raster.whole)
    for at in range(raster.shape[axis]):
        place: tuple[slice | int, ...] = (slice(None),) * axis + (at,)
        if labels is None or labels[place].any():
            box[axis] = range(at, at + 1)
            part = raster_of(raster.read(tuple(box)).squeeze(axis), raster.bands > 0)
            yield part, steps[:axis] + steps[axis + 1 :], place


def range_of_images(rasters: list[Raster]) -> ValueRange:
    """The range of the scribbled images' sampled values, which must all be in the same units."""
    samples = list(map(value_ranges.sampled_values, rasters))
    ranges = [value_ranges.range_of([own]) for own in samples]
    dtypes = [np.dtype(raster.values.dtype).name for raster in rasters]
    for raster, own, dtype in zip(rasters, ranges, dtypes, strict=True):
        with naming(raster.name):
            value_ranges.require_units(own, dtype, ranges[0], dtypes[0])
    return value_ranges.range_of(samples) if len(samples) > 1 else ranges[0]


def class_weights(class_weight: object, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What a pixel of each class weighs."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        return counts.mean() / counts
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(f"class_weight must hold finite weights of 0 or more, not {class_weight}")
    return weights


def numbered(marks: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each pixel's place among the classes, or −1 if it has none of them."""
    labels, marked = np.full(marks.shape, -1, np.int8), marks != 0
    matches = marks[marked]
    labels[marked] = np.where(np.isin(matches, classes), np.searchsorted(classes, matches), -1)
    return labels


def classes_in(marks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The scribbles' values, and how many pixels have each."""
    values = np.concatenate([own[own != 0] for own in marks] or [[]])
    classes, counts = np.unique(values, return_counts=True)
    if len(classes) < 2:
        found = f"only the class {classes[0]}" if len(classes) else "only 0, which is unlabelled"
        raise ValueError(
            f"the scribbles hold {found}; mark two or more classes, the background too"
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"the scribbles hold {len(classes):,} different values, but {MOST_CLASSES} classes are "
            "the most; draw them with a hard brush on an empty layer, and save it as PNG or TIFF"
        )
    return classes, counts


def require_alike(bands: int, planes: int, first_bands: int, first_planes: int) -> None:
    if (bands, planes) != (first_bands, first_planes):
        kinds = (
            f"{n} bands" if n else "grey" if p == 1 else "colour"
            for n, p in ((bands, planes), (first_bands, first_planes))
        )
        raise ImageError("it holds {}, but the first scribbled image holds {}".format(*kinds))
