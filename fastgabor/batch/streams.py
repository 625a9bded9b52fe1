"""`stream`: features of any number of images, a batch at a time."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from fastgabor.batch.inputs import expand, expand_quickly
from fastgabor.batch.settings import in_order, make_filler, shared_mask
from fastgabor.features.filler import OnError
from fastgabor.features.lazy import computed_images, is_dask_array
from fastgabor.features.progress import Progress
from fastgabor.features.streaming import Batch, stream_rows
from fastgabor.images.items import is_path
from fastgabor.images.sources import Images, each_item


def stream(
    images: Images,
    *,
    batch_size: int | None = None,
    on_error: OnError = "raise",
    pca: Any = None,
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
        Whatever `extract` takes, even an endless generator. A path may also be a glob pattern, a
        list of paths (.txt), a zip or tar archive, or a .npy stack.
    batch_size
        The most images in a batch. By default, as many as make 32 MB of features, up to 256.
    on_error
        At a bad image, "raise" yields the rows before it and then raises `ImageError`. "skip"
        leaves it out of the names and the features, and lists it in the batch's `failures`.
    pca
        As for `extract_to`.
    mask, n_jobs, progress, **options
        As for `extract`: `kind`, `bank`, `size`, `grid` and so on.

    Yields
    ------
    Batch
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
    filler = make_filler(options, pca, mask, on_error, n_jobs)
    items, masks = _items(images), None
    if mask is not None:
        masks = itertools.repeat(one) if (one := shared_mask(mask)) else _items(mask)
        if isinstance(masks, list) and isinstance(items, list):
            masks = in_order(mask, masks, items)
    counter = Progress(len(items) if isinstance(items, list) else None, show=progress)
    batches = stream_rows(
        items,
        filler.features,
        masks=masks,
        transform=filler.transform,
        on_error=on_error,
        batch_size=batch_size,
        n_jobs=n_jobs,
        advance=counter.advance,
    )
    return _within(counter, batches)


def _items(images: Images) -> Iterable[Any]:
    if is_path(images):
        return expand(images)
    if isinstance(images, list | tuple):
        return list(each_item(images, expand_quickly))
    return each_item(computed_images(images) if is_dask_array(images) else images, expand)


def _within(counter: Progress, batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    with counter:
        yield from batches
