import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve

from fastgabor import GaborBank
from fastgabor.dense.cell_means import cell_means, resized
from tests.pictures import noise


@pytest.mark.parametrize("shape", [(4, 4), (36, 52), (412, 700), (12, 3100)])
@pytest.mark.parametrize(("cell", "signed"), [(1, True), (2, True), (4, True), (4, False)])
def test_against_the_definition(shape, cell, signed):
    image = noise(*shape).astype("f4") - 128
    bank = GaborBank(3, orientations=3, sigma=1.2, zero_mean=True, normalize="area")
    wider = np.pad(image.astype(float), bank.shapes.max() // 2, "symmetric")
    responses = np.array([fftconvolve(wider, kernel, "valid") for kernel in bank.kernels])
    extremes = [responses.real.max(axis=0), -responses.real.min(axis=0)]
    maps = np.array([*abs(responses), *extremes]) if signed else abs(responses)[:, ::2]
    expected = maps.reshape(len(maps), shape[0] // cell, -1, shape[1] // cell, cell).mean((2, 4))
    found = cell_means(resized(image[None], shape), bank, cell, signed, threads=2)
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("cell", "signed"), [(3, True), (6, False), (1, False)])
def test_other_sides_are_refused(cell, signed):
    with pytest.raises(ValueError, match="side must be"):
        cell_means(resized(noise(1, 24, 24).astype("f4"), (24, 24)), GaborBank(3), cell, signed)
