import numpy as np
import pytest

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import (
    LANES,
    aligned_empty,
    fma,
    load,
    select,
    splat,
    store,
    total,
    transpose_tile,
)


@kernel
def _mix(a, b, out):
    x, y = load(a, 1, LANES), load(b, 1, LANES)
    x += y
    store(out, 0, fma(x, splat(a[0], LANES), min(x, y) - max(x, y) * y / x))
    store(out, LANES, select(x > y, x, y))
    return total(y)


@kernel
def _transpose(source, target):
    transpose_tile(source, 1, source.shape[1], target, 0, LANES)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_equals_numpy(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, LANES + 1)).astype(dtype)
    out = np.empty((2, LANES), dtype)
    x, y = a[1:] + b[1:], b[1:]
    assert _mix(a, b, out) == pytest.approx(y.sum(), abs=1e-5)
    expected = x * a[0] + np.minimum(x, y) - np.maximum(x, y) * y / x
    np.testing.assert_allclose(out, [expected, np.maximum(x, y)], rtol=1e-4)


def test_transpose_tile():
    source = np.arange(LANES * (LANES + 3), dtype=np.float32).reshape(LANES, -1)
    target = aligned_empty((LANES, LANES))
    _transpose(source, target)
    assert target.ctypes.data % 64 == 0
    np.testing.assert_array_equal(target, source[:, 1 : LANES + 1].T)
