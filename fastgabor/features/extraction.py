"""`extract`: images in, one row of features each out."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgabor.features.base import Features
from fastgabor.features.filler import Filler, batch_rows
from fastgabor.features.kinds import make_features
from fastgabor.features.lazy import extract_lazily, is_dask_array
from fastgabor.features.linear import Engine
from fastgabor.features.progress import Progress
from fastgabor.features.runs import runs
from fastgabor.filters.bank import GaborBank
from fastgabor.images.items import Snapshot, is_path, named
from fastgabor.images.masks import check_mask_count, paired_by_name
from fastgabor.images.resize import Shape
from fastgabor.images.sources import Images, as_items, count_of, each_item, is_single
from fastgabor.numerics.memory import check_out

_RUN = 4096  # Images. Threads wait for each other at the end of a run.


def extract(
    images: Images,
    *,
    kind: str = "linear",
    bank: GaborBank | None = None,
    size: int | Shape | None = None,
    grid: int | Shape | None = None,
    color: bool = False,
    levels: int | None = None,
    mask: Images | None = None,
    rotation_invariant: bool = False,
    engine: Engine | None = None,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Gabor features of one image or many; by default, Hamilton's 57,600.

    A row depends only on its image and the settings, never on the batch or the threads.

    Parameters
    ----------
    images
        An array, a PIL image, a path, an open file or a folder, or any iterable of these. Sizes
        may differ. (H, W) is one image, and so is (H, W, C) with C of 1, 3 (RGB) or 4 (RGBA);
        (n, H, W) and (n, H, W, C) are stacks.
    kind
        "linear": responses resized to a grid. "energy": contrast-normalised magnitudes pooled to
        a grid. "edges": Draper's magnitudes. "c1": Serre's C1. "texture": the mean and deviation
        of each magnitude.
    bank
        The filters. Each kind has its own default.
    size
        The longest side that images are resized to, or an exact (height, width). The default is
        150; for edges 32; for texture no resizing. Edges and c1 stretch images to a square.
    grid
        The side or (rows, columns) of each map: 30 for linear features, 10 for energy.
    color
        Add the features of the red-green and yellow-blue channels.
    levels
        For edges: the levels of the pyramid, each half as large as the last. The default is 1.
    mask
        For texture: one mask for all images, or one for each. Non-zero pixels count.
    rotation_invariant
        For texture: replace the orientations by the magnitudes of their Fourier harmonics.
    engine
        For linear features: "fused" or "fft". By default, the faster for each image's shape.
    out
        A float32 array or memmap of shape (n, features) to fill.
    n_jobs
        Threads; by default, this process's share of the cores.
    progress
        Show a progress bar on standard error.

    Returns
    -------
    float32 array of shape (n, features). `feature_index` says what each column is. For a Dask
    array it is a lazy Dask array, and each block uses one thread unless `n_jobs` says otherwise.

    Raises
    ------
    ImageError
        A `ValueError` that names the first bad item and the cause.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> extract([rng.random((200, 300)), rng.random((64, 64, 3))]).shape
    (2, 57600)
    >>> extract(rng.random((5, 32, 32)), kind="texture").shape
    (5, 64)
    """
    features = make_features(
        kind,
        bank=bank,
        size=size,
        grid=grid,
        color=color,
        levels=levels,
        rotation_invariant=rotation_invariant,
        engine=engine,
    )
    features.check_mask(mask)
    if is_dask_array(images):
        return extract_lazily(images, features, mask, out=out, n_jobs=n_jobs, progress=progress)
    return extract_rows(images, features, mask=mask, out=out, n_jobs=n_jobs, progress=progress)


def extract_rows(
    images: Images,
    features: Features,
    *,
    mask: Images | None = None,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> np.ndarray:
    """`extract`, for settings that are already checked."""
    filler, items = Filler(features=features, n_jobs=n_jobs), as_items(images)
    total = count_of(items)
    masks = None if mask is None else _masks(mask, items)
    rows = np.empty((total or 0, features.count), np.float32) if out is None else out
    if out is not None:
        check_out(out, (len(out) if total is None else total, features.count), np.float32)
    in_place = out is None or (out.flags.aligned and out.strides[1] == out.itemsize)

    done = 0
    with Progress(total, show=progress, lines=False) as counter:
        for run in runs(items, masks, _RUN if in_place else batch_rows(features)):
            if (stop := done + len(run)) > len(rows):
                if out is not None:
                    raise ValueError(f"out has {len(rows)} rows, but there are more images")
                rows.resize((stop, features.count), refcheck=False)  # Without a copy.
            target = np.asarray(rows[done:stop])
            filled, errors = filler.fill(run, counter.advance, out=target if in_place else None)
            for index, error in errors.items():
                raise named(error, run[index][0], done + index)
            if not in_place:
                target[:] = filled
            done = stop
    if done < len(rows):
        raise ValueError(f"out has {len(rows)} rows, but there were only {done} images")
    return rows


def _masks(mask: Images, items: Any) -> Iterable[Any]:
    """One mask for each image."""
    if is_single(mask):
        return itertools.repeat(Snapshot.of(mask, "the mask", raw=True))
    if is_path(mask) and isinstance(items, list):
        return paired_by_name(list(as_items(mask)), items)
    if isinstance(mask, list | tuple | np.ndarray) and (total := count_of(items)) is not None:
        check_mask_count(len(mask := list(each_item(mask))), total)
    return each_item(mask)
