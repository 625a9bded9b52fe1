import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgabor import ImageError, extract, stream
from tests.batch.helpers import SMALL


@pytest.mark.parametrize("shape", [(7, 9, 10), (7, 9, 10, 3), (9, 10), (9, 10, 3), (0, 9, 10)])
def test_any_chunks_give_extracts_rows(shape):
    images = np.random.default_rng(0).random(shape)
    lazy, expected = extract(da.from_array(images, chunks=2), **SMALL), extract(images, **SMALL)
    assert isinstance(lazy, da.Array) and (lazy.shape, lazy.dtype) == (expected.shape, "f4")
    assert_array_equal(lazy.compute(), expected, strict=True)


def test_only_what_is_asked_for_is_computed():
    images = np.ones((6, 8, 8))
    images[5, 0, 0] = np.nan
    lazy = extract(da.from_array(images, chunks=(2, 8, 8)), **SMALL)
    assert lazy[:4].compute().shape == (4, 576)
    with pytest.raises(ImageError, match="image 5"):
        lazy.compute()


def test_settings_are_part_of_a_tasks_name():
    images = da.from_array(np.random.default_rng(0).random((2, 16, 16)))
    assert (extract(images, size=8, grid=3) != extract(images, size=9, grid=3)).any().compute()


def test_long_blocks_are_cut():
    assert extract(da.zeros((1000, 8, 8), chunks=-1)).chunksize == (128, 57600)


def test_masks():
    images = np.random.default_rng(0).random((3, 20, 20))
    each = images > 0.5
    for mask, same in [(each[0],) * 2, (each,) * 2, (list(each), each), (da.asarray(each), each)]:
        lazy = extract(da.from_array(images, chunks=2), kind="texture", mask=mask)
        assert_array_equal(lazy.compute(), extract(images, kind="texture", mask=same))


def test_stream():
    images = np.random.default_rng(0).random((5, 9, 9))
    ((_, rows),) = stream(da.from_array(images, chunks=2), **SMALL)
    assert_array_equal(rows, extract(images, **SMALL))


def test_refusals():
    images = da.ones((4, 8, 8))
    with pytest.raises(ValueError, match="out and progress"):
        extract(images, out=np.empty((4, 57600), "f4"))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        extract(images[images[:, 0, 0] > 0])
