"""`extract`: images in, one row of features each out."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from artmap_nb.runtime.threads import check_n_jobs, thread_map
from fastgabor.features.base import Features
from fastgabor.features.kinds import make_features
from fastgabor.features.lazy import extract_lazily, is_dask_array
from fastgabor.features.linear import Engine
from fastgabor.filters.bank import GaborBank
from fastgabor.images.errors import ImageError
from fastgabor.images.resize import Shape
from fastgabor.images.sources import Images, as_items, batches, is_single, named, read_pixels
from fastgabor.numerics.memory import check_out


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
    if mask is not None and kind != "texture":
        raise ValueError(f"mask does not apply to kind={kind!r}")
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
    check_n_jobs(n_jobs)
    items = as_items(images)
    total = None if isinstance(items, Iterator) else len(items)
    masks = _Masks(mask, total)
    grows = out is None and total is None
    rows = np.empty((total or 0, features.count), np.float32) if out is None else out
    if out is not None:
        check_out(out, (len(out) if total is None else total, features.count), np.float32)

    done = 0
    with progress_bar(progress, total) as advance:

        def fill(index: int) -> None:
            item = batch[index - done]
            try:
                fill_row(features, item, rows[index], *masks.of(index))
            except ImageError as error:
                raise named(error, item, index) from error.__cause__
            advance()

        for batch in batches(items) if isinstance(items, Iterator) else [items]:
            stop = done + len(batch)
            if grows:
                rows.resize((stop, features.count), refcheck=False)  # In place, not by copying.
            elif stop > len(rows):
                raise ValueError(f"out has {len(rows)} rows, but there are more images")
            thread_map(fill, range(done, stop), n_jobs)
            done = stop
    if done < len(rows):
        raise ValueError(f"out has {len(rows)} rows, but there were only {done} images")
    masks.check_count(done)
    return rows


def fill_row(features: Features, item: Any, row: np.ndarray, *mask: np.ndarray) -> None:
    """Decode one item and write its features. An `ImageError` gives the cause, not the name."""
    if row.flags.c_contiguous and row.flags.aligned:
        features.fill(read_pixels(item), np.asarray(row), *mask)
    else:
        fill_row(features, item, contiguous := np.empty(len(row), np.float32), *mask)
        row[:] = contiguous


class _Masks:
    """No mask, one for all images, or one for each."""

    def __init__(self, mask: Images | None, total: int | None) -> None:
        self.each = mask is not None and not is_single(mask)
        self.items: Sequence[Any] = [] if mask is None else list(as_items(mask))
        if total is not None:
            self.check_count(total)

    def check_count(self, images: int) -> None:
        if self.each and images != len(self.items):
            raise ValueError(f"there are {len(self.items)} masks for {images} images")

    def of(self, index: int) -> list[np.ndarray]:
        if self.each and index >= len(self.items):
            raise ImageError("has no mask")
        try:
            return list(map(read_pixels, [self.items[index]] if self.each else self.items))
        except ImageError as error:
            raise ImageError(f"its mask: {error}") from error


@contextlib.contextmanager
def progress_bar(show: bool, total: int | None) -> Iterator[Callable[[], Any]]:
    """A function that counts one image, from any thread."""
    if not show:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    lock = threading.Lock()
    with tqdm(total=total, unit=" images") as bar:

        def advance() -> None:
            with lock:
                bar.update()

        yield advance
