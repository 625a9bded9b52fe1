"""Features of a Dask array, as a Dask array."""

import functools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgabor.features.base import Features
from fastgabor.features.filler import Filler, batch_rows
from fastgabor.images.items import named, read_pixels
from fastgabor.images.masks import check_mask_count
from fastgabor.images.sources import Images, as_items, is_single


def is_dask_array(images: Images) -> bool:
    """Whether `images` is one. Dask is not imported."""
    return isinstance(images, getattr(sys.modules.get("dask.array"), "Array", ()))


def extract_lazily(
    images: Any,
    features: Features,
    mask: Images | None,
    *,
    out: np.ndarray | None,
    n_jobs: int | None,
    progress: bool,
) -> Any:
    """`extract`, with a task for each block of whole images. Nothing is computed."""
    import dask.array as da

    if out is not None or progress:
        raise ValueError(
            "out and progress do not apply to a Dask array; use the result's store method, "
            "and Dask's own progress bar"
        )
    stack = _whole_images(images)
    # Rows can be far larger than their images, so long blocks are cut.
    most = batch_rows(features)
    lengths = [min(most, n - start) for n in stack.chunks[0] for start in range(0, n, most)]
    chunks = (tuple(lengths) or (0,),)
    columns = [stack] if mask is None else [stack, _masks(mask, len(stack))]
    arguments = [da.arange(len(stack), chunks=chunks), ("image",)]
    for number, column in enumerate(columns):
        axes = ("image", *(f"{number}.{axis}" for axis in range(1, column.ndim)))
        arguments += [column.rechunk(chunks + (-1,) * (column.ndim - 1)), axes]
    filler = Filler(features=features, n_jobs=1 if n_jobs is None else n_jobs)
    return da.blockwise(
        functools.partial(_block_rows, filler),
        ("image", "feature"),
        *arguments,
        new_axes={"feature": features.count},
        concatenate=True,
        meta=np.empty((0, 0), np.float32),
        token="gabor",
    )


def computed_images(images: Any) -> Iterator[Any]:
    """A Dask array's images, computing each block once."""
    for block in _whole_images(images).blocks:
        yield from block.compute()


def _whole_images(images: Any) -> Any:
    if any(map(math.isnan, images.shape)):
        raise ValueError("the Dask array's shape is unknown; call its compute_chunk_sizes() first")
    stack = images[None] if is_single(images) else images
    return stack.rechunk(dict.fromkeys(range(1, stack.ndim), -1))


def _masks(mask: Images, count: int) -> Any:
    """A Dask array with one mask for each image."""
    import dask.array as da

    if is_single(mask):
        one = mask if is_dask_array(mask) else da.from_array(read_pixels(mask, raw=True), chunks=-1)
        return da.broadcast_to(one, (count, *one.shape))
    masks: Any = as_items(mask)
    if not hasattr(masks, "shape"):
        masks = da.from_array(np.fromiter(masks, object), chunks=-1)
    check_mask_count(len(masks), count)
    return da.asarray(masks)


def _block_rows(filler: Filler, indices: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    rows, errors = filler.fill(list(zip(*columns, strict=True)))
    for row, error in errors.items():
        raise named(error, columns[0][row], indices[row])
    return rows
