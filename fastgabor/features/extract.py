"""`extract`: images in, one row of features each out."""

from typing import Any

import numpy as np

from fastgabor.extraction.extractor import Extractor
from fastgabor.features.kinds import make_features
from fastgabor.features.options import documents_options
from fastgabor.io.arrays import is_dask_array
from fastgabor.io.inputs import Images


@documents_options
def extract(
    images: Images,
    *,
    mask: Images | None = None,
    out: np.ndarray | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> np.ndarray:
    """Gabor features of one image or many; by default, Hamilton's 57,600.

    A row depends only on its image and the settings, never on the batch or the threads.
    `size` and `grid` may be 16,384 a side, and a row may have 268 million features. Tables for the
    shapes already seen are kept, up to 192 MB.

    Parameters
    ----------
    images
        An array or tensor, a PIL image, an open file, a file's bytes or a path; or any iterable or
        dataset of these. Sizes may differ. A path may name a folder, a glob pattern, a list of
        paths (.txt), a zip or tar archive, or a .npy stack. (H, W) is one image, and so is
        (H, W, C) with C of 1, 3 (RGB) or 4 (RGBA); (n, H, W) and (n, H, W, C) are stacks.
    {options}
    mask
        For texture: one mask for all images, or one for each. Non-zero pixels count. A folder or
        archive of masks is paired with the images by name.
    out
        A float32 array or memmap of shape (n, features) to fill.
    n_jobs
        Threads; by default, this process's share of the cores. A single large image is shared
        among them, and a call of under about 2 ms stays on the caller's thread.
    progress
        Show a progress bar on standard error.

    Returns
    -------
    ndarray
        float32, of shape (n, features). `feature_index` says what each column is. For a Dask array
        it is a lazy Dask array, and each block uses one thread unless `n_jobs` says otherwise.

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
    >>> extract(rng.random((32, 32, 6)), kind="texture", channel_axis=-1).shape  # Six bands.
    (1, 384)
    """
    features = make_features(**options)
    if is_dask_array(images):
        from fastgabor.features.dask_arrays import extract_lazily

        return extract_lazily(images, features, mask, out=out, n_jobs=n_jobs, progress=progress)
    features, inputs = features.open(images, mask)
    return Extractor(features, n_jobs=n_jobs).rows(inputs, out, progress)
