import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgabor import GaborBank, ImageError, convolve
from fastgabor.filters import blocks, convolution
from tests import reference
from tests.filters.helpers import assert_right, depths
from tests.pictures import grey_photograph, noise, photograph

BORDERS = ["zero", "mirror", "mirror101", "edge", "wrap"]
odd = st.integers(0, 12).map(lambda radius: 2 * radius + 1)


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(1, 300), st.integers(1, 700)),
    sides=st.lists(st.tuples(odd, odd), min_size=1, max_size=5),
    is_complex=st.booleans(),
    border=st.sampled_from(BORDERS),
)
def test_any_kernels(shape, sides, is_complex, border):
    rng = np.random.default_rng(0)
    units = [1, 1j] if is_complex else [1, 0]
    kernels = [rng.normal(size=(*side, 2)) @ units * 10.0 ** rng.integers(-4, 4) for side in sides]
    assert_right(rng.normal(size=shape), GaborBank.from_kernels(kernels), border)


def short_and_tall(phase):
    return GaborBank([4, 9, 30], orientations=[0.3, 1], phase=phase, size=[11, 37, 241])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(4, 4), (64, 64), (500, 610)])
@pytest.mark.parametrize("phase", [None, [0, 0.7]])
def test_gabor_kernels_short_and_tall(border, shape, phase):
    assert_right(noise(*shape) - 128.0, short_and_tall(phase), border)


@pytest.mark.parametrize("phase", [None, [0, 0.7]])
def test_the_sizes_above_reach_both_methods(phase):
    assert set(depths((500, 610), short_and_tall(phase)) > 0) == {True, False}


def test_an_impulse_gives_the_kernel():
    image, kernel = np.zeros((5, 7)), np.arange(35.0).reshape(5, 7) - 17
    image[2, 3] = 1
    found = convolve(image, GaborBank.from_kernels([kernel, 0 * kernel]))
    np.testing.assert_allclose(found[0], kernel, atol=1e-5)
    assert not found[1].any()


def test_magnitude_and_phase():
    image, bank = grey_photograph(), GaborBank([4, 6], orientations=8)
    response = convolve(image, bank)
    assert response.dtype == np.complex64
    magnitude, phase = (convolve(image, bank, output=output) for output in ("magnitude", "phase"))
    rounding = 1e-6 * magnitude.max()  # Magnitudes sum their parts in another order.
    np.testing.assert_allclose(magnitude * np.exp(1j * phase), response, rtol=0, atol=rounding)
    np.testing.assert_array_equal(convolve(image, output="magnitude"), abs(convolve(image)))


def test_stacks_colour_threads_and_out(tmp_path):
    stack = np.stack([photograph(40, 50)[::step] for step in (1, -1)] * 5)
    expected = np.array([convolve(image, n_jobs=1) for image in stack])
    grey = reference.convolve(stack[0] @ reference.GREY, reference.hamilton_kernels())
    assert reference.error_by_filter(expected[0], grey) < 2e-5
    out = np.lib.format.open_memmap(tmp_path / "maps.npy", "w+", np.float32, expected.shape)
    assert convolve(stack, out=out, n_jobs=2) is out
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(convolve(stack[:1], n_jobs=2), expected[:1])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("leading", [(), (2,)])
def test_stored_and_lazy_arrays_have_no_seams(monkeypatch, border, leading):
    images, bank = noise(*leading, 150, 200), GaborBank([3, 6], orientations=2)
    expected = convolve(images, bank, border=border)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400_000)
    monkeypatch.setattr(convolution, "_RUN_PIXELS", 1000)
    lazy = convolve(da.from_array(images, (*[1] * len(leading), 70, 64)), bank, border=border)
    assert isinstance(lazy, da.Array)
    results = [lazy.compute()]
    for given_images in (images, zarr.array(images)):
        out = zarr.zeros(expected.shape, chunks=(*leading, 3, 32, 32), dtype=expected.dtype)
        results.append(convolve(given_images, bank, border=border, out=out)[:])
    for found in results:
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


def test_bands_and_many_small_images():
    stack, bank = noise(40, 5, 12, 14), GaborBank(3, orientations=2)
    expected = convolve(list(stack.reshape(-1, 12, 14)), bank).reshape(40, 10, 12, 14)
    np.testing.assert_array_equal(convolve(stack, bank, channel_axis=1), expected)
    np.testing.assert_array_equal(convolve(stack[3], bank, channel_axis=0), expected[3])
    out = zarr.zeros(expected.shape, dtype=expected.dtype)
    np.testing.assert_array_equal(convolve(stack, bank, channel_axis=1, out=out)[:], expected)
    faulty = stack.astype(float)
    faulty[17, 2, 0, 0] = np.nan
    with pytest.raises(ImageError, match=r"image 17: holds NaN.* or pass a mask$"):
        convolve(faulty, bank, channel_axis=1)


def test_working_memory_is_one_copy_of_the_image():
    image, bank = noise(3000, 3000), GaborBank(6, orientations=2)
    out = np.empty((2, *image.shape), np.float32)
    convolve(image[:99], bank, output="magnitude")
    tracemalloc.start()
    convolve(image, bank, output="magnitude", out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * image.size + 25e6


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"border": "reflect"}, ValueError, "border"),
        ({"output": "power"}, ValueError, "output"),
        ({"output": "phase"}, ValueError, "complex bank"),
        ({"bank": [np.ones((3, 3))]}, TypeError, "from_kernels"),
        ({"out": np.empty((64, 9, 9))}, ValueError, "float32"),
        ({"images": [noise(9, 9), noise(9, 8)]}, ImageError, r"image 1: is \(9, 8\)"),
        ({"images": []}, ImageError, "no images"),
        ({"images": noise(9, 9) * 1e40}, ImageError, "rescale"),
    ],
)
def test_mistakes(options, error, words):
    with pytest.raises(error, match=words):
        convolve(**{"images": noise(9, 9), **options})
