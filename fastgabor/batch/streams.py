"""`stream`: features of any number of images, a batch at a time."""

from collections.abc import Generator
from typing import Any

from fastgabor.batch.settings import make_extractor, with_inputs
from fastgabor.extraction.progress import Progress
from fastgabor.extraction.results import Batch, OnError
from fastgabor.io.inputs import Images


def stream(
    images: Images,
    *,
    batch_size: int | None = None,
    on_error: OnError = "raise",
    pca: object = None,
    mask: Images | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Generator[Batch, None, None]:
    """Yield batches of names and features, in order and in constant memory.

    The next batch is decoded and extracted on other threads while you use this one.

    Parameters
    ----------
    images
        Whatever `extract` takes, even an endless generator.
    batch_size
        The most images in a batch. By default a power of two: at most 256, and 32 MB of rows.
    on_error
        At a bad image, "raise" yields the rows before it and then raises `ImageError`. "skip"
        leaves it out of the names and the features, and lists it in the batch's `failures`.
    pca
        As for `extract_to`.
    mask, n_jobs, progress, **options
        As for `extract`: `kind`, `bank`, `size`, `grid` and so on.

    Yields
    ------
    `Batch`
        It unpacks as `names, features`. It also has `indices`, each row's place in the input,
        and `failures`, each with a `row`, a `name` and a `cause`.

    Examples
    --------
    >>> import numpy as np
    >>> images = (np.eye(side) for side in (20, 30, 40))
    >>> for names, features in stream(images, batch_size=2):
    ...     print(names, features.shape)
    ['image 0', 'image 1'] (2, 57600)
    ['image 2'] (1, 57600)
    """
    extractor = make_extractor(options, pca, mask, on_error, n_jobs)
    extractor, inputs = with_inputs(extractor, images, mask)
    return extractor.batches(inputs, batch_size, Progress(inputs.count, show=progress))
