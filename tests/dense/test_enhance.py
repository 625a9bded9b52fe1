import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from fastgabor import GaborBank, enhance
from fastgabor.filters import blocks
from tests.dense.drawings import grating, minutiae, ridges_with_minutiae


@pytest.mark.parametrize("wavelength", [3.5, 6, 10, 25])
@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.6)])
def test_a_clean_grating_comes_back_up_to_the_edges(wavelength, spacing):
    wave = grating(0.7, wavelength, spacing, 150)
    ridges = enhance(101_325 + 0.1 * wave, spacing=spacing)
    assert ridges.dtype == np.float32
    assert abs(10 * ridges - wave)[35:-35, 35:-35].max() < 0.02
    assert np.mean(ridges * wave > 0) > 0.98


def test_there_are_no_seams_where_angle_and_wavelength_change():
    rings = np.cos(2 * np.pi * 20 * np.log(1 + np.hypot(*np.indices((200, 200)) + 30) / 100))
    error = (enhance(rings) - rings)[20:-20, 20:-20]
    assert abs(error).max() < 0.1
    assert abs(np.diff(error)).max() < 0.06


@pytest.mark.parametrize("noise", [0, 0.7])
@pytest.mark.parametrize("seed", [0, 1])
def test_endings_and_forks_are_kept_and_none_are_invented(noise, seed):
    phase, places = ridges_with_minutiae(seed=seed)
    drawn = np.tanh(2 * np.cos(phase))
    assert all(map(len, minutiae(drawn)))
    ridges = enhance(drawn + np.random.default_rng(0).normal(0, noise, drawn.shape))
    distances = cdist(np.vstack(minutiae(ridges)), places)
    assert distances.min(axis=0).max() < 9
    assert distances.min(axis=1).max() < 9


@pytest.mark.parametrize("noise", [0, 0.05, 1.4])
def test_the_background_is_zero_and_the_print_is_not(noise):
    radius = np.hypot(*np.indices((280, 280)) - 140)
    drawn = grating(2, 9, side=280) * (radius < 70) + np.linspace(0, 2, 280)
    ridges = enhance(drawn + np.random.default_rng(0).normal(0, noise, drawn.shape))
    assert not ridges[radius > (125 if noise > 1 else 90)].any()
    assert np.mean((ridges * grating(2, 9, side=280) > 0)[radius < 70]) > 0.93


def test_flat_images_and_noise_have_no_ridges():
    noise = np.random.default_rng(0).normal(size=(200, 200))
    for image in (np.zeros((1, 1)), np.full((40, 50), 7), noise, np.full((9, 9, 3), 9, np.uint8)):
        assert not enhance(image).any()
    assert np.mean(enhance(ndimage.gaussian_filter(noise, 1.5)) != 0) < 0.1


def test_masks_blocks_dask_and_threads(monkeypatch):
    image = np.cos(ridges_with_minutiae(side=601)[0])[:, :250]
    inside, bank = np.hypot(*np.indices(image.shape) - 150) > 40, GaborBank([6, 9, 12])
    whole = enhance(np.where(inside, image, 1e3), bank, mask=inside, n_jobs=1)
    assert np.array_equal(np.isnan(whole), ~inside)
    assert np.mean((whole * image > 0)[inside]) > 0.97
    np.testing.assert_array_equal(enhance(np.where(inside, image, np.nan), bank, n_jobs=3), whole)
    lazy = enhance(da.from_array(image, 125), bank, mask=inside)
    np.testing.assert_allclose(lazy.compute(), whole, atol=2e-3)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    np.testing.assert_allclose(enhance(image, bank, mask=inside), whole, atol=2e-3)
    assert np.isnan(enhance(image[:30, :30], mask=np.zeros((30, 30), bool))).all()


def test_a_volume_is_refused_with_a_way_out():
    with pytest.raises(ValueError, match="one slice"):
        enhance(np.zeros((9, 9, 9)))


def test_a_bold_ruler_does_not_hide_a_faint_print():
    image = grating(1, 9, side=300)
    image[:24, :60], image[10, 280] = 15 * grating(0, 6)[:24, :60], 300
    assert np.mean((enhance(image) * image > 0)[100:]) > 0.98
