"""Features of a Dask array, as a Dask array."""

import functools

import dask.array as da
import numpy as np

from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.results import batch_rows
from fastgabor.features.base import Features
from fastgabor.io.arrays import PLAIN, dask_stack, is_dask_array
from fastgabor.io.inputs import Column, Images, Inputs
from fastgabor.io.masks import check_mask_count


def extract_lazily(
    images: da.Array,
    features: Features,
    mask: Images | None,
    *,
    out: np.ndarray | None,
    n_jobs: int | None,
    progress: bool,
) -> da.Array:
    """`extract`, with a task for each block of whole images. Nothing is computed."""
    if out is not None or progress:
        raise ValueError(
            "out and progress do not apply to a Dask array; use the result's store method, "
            "and Dask's own progress bar"
        )
    features.check_mask(mask)
    stack = dask_stack(images, features.reader.layout)
    # Zeros of the same shape settle the bands and pair the masks, without computing anything.
    blanks = Inputs(np.broadcast_to(np.zeros((), stack.dtype), stack.shape))
    features, blanks = features.open(blanks, None if is_dask_array(mask) else mask)
    # Rows can be far larger than their images, so long blocks are cut.
    most = batch_rows(features)
    lengths = [min(most, n - start) for n in stack.chunks[0] for start in range(0, n, most)]
    chunks = (tuple(lengths) or (0,),)
    columns = [stack] if mask is None else [stack, _masks(mask, blanks.listed())]
    arguments = [da.arange(len(stack), chunks=chunks), ("image",)]
    for number, column in enumerate(columns):
        axes = ("image", *(f"{number}.{axis}" for axis in range(1, column.ndim)))
        arguments += [column.rechunk(chunks + (-1,) * (column.ndim - 1)), axes]
    return da.blockwise(
        functools.partial(_block_rows, Extractor(features, n_jobs=1 if n_jobs is None else n_jobs)),
        ("image", "feature"),
        *arguments,
        new_axes={"feature": features.count},
        concatenate=True,
        meta=np.empty((0, 0), np.float32),
        token="gabor",
    )


def _masks(mask: Images, paired: Inputs) -> da.Array:
    """A Dask array with one mask for each image."""
    if not is_dask_array(mask):
        masks = paired.masks
        return da.from_array(np.fromiter(masks, object) if isinstance(masks, list) else masks, -1)
    if not PLAIN.is_stack(mask.shape):
        return da.broadcast_to(mask, (len(paired), *mask.shape))
    check_mask_count(len(mask), len(paired))
    return mask


def _block_rows(
    extractor: Extractor, indices: np.ndarray, images: np.ndarray, masks: Column = None
) -> np.ndarray:
    masks = None if masks is None else list(masks)
    return extractor.rows(Inputs(images, masks, start=int(indices[0]) if len(indices) else 0))
