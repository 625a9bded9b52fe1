import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from fastgabor import GaborBank, OrientationField, orientation
from fastgabor.filters import blocks
from tests.dense.drawings import composite, degrees_apart, degrees_between, fibres, grating
from tests.pictures import grey_photograph, noise

MIDDLE = np.s_[60:-60, 60:-60]
SHORT = GaborBank([3.5, 5, 7.5], bandwidth=1.2)


def assert_alike(ours, theirs):
    """Where two directions are nearly as strong, rounding may choose either."""
    ours, theirs = (OrientationField(*map(np.asarray, field)) for field in (ours, theirs))
    inside = ~np.isnan(theirs.strength)
    assert np.array_equal(~np.isnan(ours.strength), inside)
    assert np.quantile(degrees_between(ours.angle, theirs.angle)[inside], 0.995) < 0.1
    assert np.quantile(abs(ours.strength / theirs.strength - 1)[inside], 0.995) < 3e-3


@settings(max_examples=20)
@given(angle=st.floats(0, np.pi), wavelength=st.floats(3.2, 22))
def test_noisy_gratings(angle, wavelength):
    added = np.random.default_rng(0).normal(0, 0.5, (200, 200))
    field = orientation(50 + 4 * (grating(angle, wavelength) + added))
    assert 0 <= field.angle.min() <= field.angle.max() < np.pi
    assert np.median(degrees_between(field.angle[MIDDLE], angle)) < 0.4
    assert np.median(abs(field.wavelength[MIDDLE] / wavelength - 1)) < 0.01
    assert np.median(field.strength[MIDDLE]) == pytest.approx(4, rel=0.03)
    assert np.median(field.coherence[MIDDLE]) > 0.9
    assert degrees_between(field.mean_angle, angle) < 0.3
    assert field.order > 0.98


@pytest.mark.parametrize(
    "bank", [None, GaborBank([4, 5.5, 8, 11], orientations=10), GaborBank.petkov([10, 7, 5])]
)
@pytest.mark.parametrize(("spacing", "smooth"), [((1, 1), None), ((0.7, 1), 0.5), ((1, 1), 0)])
def test_clean_gratings_with_any_bank(bank, spacing, smooth):
    field = orientation(grating(2.0, 6.6, spacing), bank, spacing=spacing, smooth=smooth)
    assert degrees_between(field.angle[MIDDLE], 2.0).max() < 0.1
    np.testing.assert_allclose(field.wavelength[MIDDLE], 6.6, rtol=0.01)
    np.testing.assert_allclose(field.strength[MIDDLE], 1, rtol=0.03)
    assert field.coherence[MIDDLE].min() > 0.95


def test_it_follows_rings_and_gives_physical_wavelengths():
    y, x = np.indices((200, 200)) - 99.5
    field, far = orientation(np.cos(np.hypot(y, x)), spacing=0.1), abs(np.hypot(y, x) - 55) < 20
    assert degrees_between(field.angle, np.arctan2(y, x))[far].max() < 1
    np.testing.assert_allclose(field.wavelength[far], 0.2 * np.pi, rtol=0.03)


@pytest.mark.parametrize(
    ("wavelength", "bank"), [(2.5, None), (50, None), (80, None), (200, None), (12, SHORT)]
)
def test_a_wavelength_beyond_the_bank_is_unknown(wavelength, bank):
    field = orientation(grating(0.6, wavelength, side=256), bank)
    assert np.isnan(field.wavelength[MIDDLE]).all()
    assert np.median(degrees_between(field.angle[MIDDLE], 0.6)) < 1


@pytest.mark.parametrize("blur", [0, 1.5])
def test_isotropic_noise_favours_no_angle(blur):
    """It takes this many pixels for chance to stay below the limit."""
    image = np.random.default_rng(0).standard_normal((2000, 2000), np.float32)
    field = orientation(ndimage.gaussian_filter(image, blur))
    plain = np.histogram(field.angle, 180, (0, np.pi))[0] / image.size
    for shares in (field.histogram()[0], plain):
        assert 2 * abs(np.fft.rfft(shares)[1:]).max() < 0.02
    assert np.median(field.coherence) < (0.5 if blur else 0.2)


@pytest.mark.parametrize(("count", "largest_error"), [(30, 1.5), (120, 5), (300, 16)])
@pytest.mark.parametrize("concentration", [0, 1, 3, 1000])
def test_the_order_of_drawn_fibres(count, largest_error, concentration):
    drawn = fibres(count, concentration, seed=count)
    field = orientation(drawn.image)
    assert field.order == pytest.approx(drawn.order, abs=0.09)
    assert np.nanmedian(degrees_between(field.angle, drawn.truth)) < largest_error
    shares, edges = field.histogram()
    assert abs(shares @ np.exp(1j * (edges[1:] + edges[:-1]))) == pytest.approx(field.order)


def test_a_few_fibres_on_a_noisy_ground_keep_their_order():
    drawn = fibres(8, 8, width=0.8, noise=0.35, seed=1)
    assert orientation(drawn.image).order == pytest.approx(drawn.order, abs=0.14)


def test_two_families_that_cancel_keep_their_peaks():
    image = np.hstack([grating(0.3, 7, side=100), grating(0.3 + np.pi / 2, 7, side=100)])
    field = orientation(image + np.random.default_rng(0).normal(0, 1.5, image.shape))
    assert field.order < 0.15
    assert field.histogram(6)[0][[0, 3]].min() > 0.35


def test_histograms_count_ridges_and_not_the_background():
    image = np.random.default_rng(0).normal(0, 0.03, (400, 400))
    image[:120, :120] += grating(np.radians(35), 7, side=120)
    image[200:320, :120] += grating(np.radians(105), 7, side=120)
    field, upper = orientation(image), np.indices(image.shape)[0] < 160
    shares, edges = field.histogram(18)
    np.testing.assert_allclose(np.degrees(edges), range(0, 181, 10))
    np.testing.assert_allclose(shares[[3, 10]], 0.5, atol=0.04)
    assert shares.sum() == pytest.approx(1)
    assert field.order == pytest.approx(np.cos(np.radians(70)), abs=0.03)
    assert field.histogram(18, upper)[0][3] > 0.95
    assert np.degrees(field.within(~upper).mean_angle) == pytest.approx(105, abs=0.5)
    with pytest.raises(ValueError, match="bins must be"):
        field.histogram(0)


@pytest.mark.parametrize("level", [0, 200, 1e9])
@pytest.mark.parametrize("shape", [(50, 50), (1, 1), (3, 70)])
def test_a_flat_image_has_no_angle(level, shape):
    flat = orientation(np.full(shape, level))
    assert np.isnan(flat[:2]).all()
    assert not np.any(flat[2:])
    assert np.isnan([flat.mean_angle, flat.order]).all()
    assert not flat.histogram()[0].any()


@pytest.mark.parametrize(("offset", "factor"), [(101_325, 0.1), (0, 1e-12), (0, 1e12)])
def test_offsets_and_units_change_nothing(offset, factor):
    image = fibres(20, 1, side=100).image.astype(float)
    field = orientation(offset + factor * image)
    assert_alike(field._replace(strength=field.strength / factor), orientation(image))


def test_a_mask_hides_what_lies_outside_and_makes_no_edge():
    y, x = np.indices((160, 160))
    inside, image = np.hypot(y - 70, x - 90) < 55, 100 + grating(0.4, 7, side=160)
    field = orientation(np.where(inside, image, 1e4 * noise(160, 160)), mask=inside)
    np.testing.assert_array_equal(field, orientation(np.where(inside, image, np.nan)))
    assert np.isnan(field).all(axis=0).tolist() == (~inside).tolist()
    assert np.quantile(degrees_between(field.angle[inside], 0.4), 0.99) < 3
    assert field.order > 0.99
    assert not orientation(np.where(inside, 9.0, 0), mask=inside).strength[inside].any()
    assert np.isnan(orientation(image, mask=inside & False)).all()


@pytest.mark.parametrize("border", ["mirror", "wrap"])
def test_blocks_dask_and_threads_give_the_same_fields(border, monkeypatch):
    image = fibres(60, 1, side=461).image[:, :170]
    options = {"mask": np.hypot(*np.indices(image.shape) - 140) > 30, "border": border}
    whole = orientation(image, SHORT, n_jobs=1, **options)
    np.testing.assert_array_equal(orientation(image, SHORT, n_jobs=3, **options), whole)
    lazy = orientation(da.from_array(image, 155), SHORT, **options)
    assert isinstance(lazy.angle, da.Array)
    assert lazy.order == pytest.approx(whole.order, abs=1e-3)
    assert_alike(da.compute(*lazy), whole)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    assert_alike(orientation(image, SHORT, **options), whole)


def test_a_wide_window_that_wraps_reads_the_image_only_a_few_times():
    image = grating(1, 6, side=128)
    orientation(image)  # Compiling takes memory too.
    tracemalloc.start()
    field = orientation(image, border="wrap", smooth=30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6 and degrees_between(field.angle, 1).max() < 1


def test_slices_get_fields_of_their_own():
    slices = [grey_photograph()[:60, :70], grating(1, 6, side=70)[:60]]
    fields = np.array(orientation(np.stack(slices, axis=1), slice_axis=1))
    np.testing.assert_array_equal(fields[:, :, 1], orientation(slices[1]))


def test_a_field_from_the_last_release_opens():
    field = orientation(grating(1, 6, side=40))
    old = pickle.dumps(field, 0).replace(b"dense.orientations.field", b"dense.orientation")
    angle, _, _, _ = loaded = pickle.loads(old)
    np.testing.assert_array_equal(angle, field.angle)
    assert loaded.order == field.order


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9, 9, 9), {}, "volume=True"),
        ((9, 9, 2), {"channel_axis": 2}, "2 bands"),
        ((9, 9), {"volume": True}, "2-D image"),
        ((9, 9, 9), {"volume": True, "slice_axis": 0}, "pass one"),
        ((9, 9, 9), {"slice_axis": (0, 1)}, "one axis"),
        ((9, 9, 9), {"volume": True, "bank": SHORT}, "GaborBank.volume"),
        ((9, 9, 9), {"bank": GaborBank.volume(4, 3)}, "six or more"),
        ((9, 9), {"bank": GaborBank.from_kernels([[[1]]])}, "wavelengths"),
        ((9, 9), {"bank": SHORT, "spacing": 2}, "at least 2"),
        ((9, 9), {"smooth": -1}, "smooth"),
        ((9, 9), {"smooth": 1e9}, "smooth"),
    ],
)
def test_refusals(shape, options, message):
    with pytest.raises(ValueError, match=message):
        orientation(np.ones(shape), **options)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 0.7, 0.7)])
def test_the_axes_of_fibres_in_noise(spacing):
    drawn = composite(6, side=56, spacing=spacing)
    field = orientation(drawn.image, volume=True, spacing=spacing)
    assert np.nanmedian(degrees_apart(field.axis, drawn.truth)) < 3
    np.testing.assert_allclose(np.linalg.norm(field.axis, axis=0), 1, atol=1e-5)
    assert abs((field.axis * field.normal).sum(axis=0)).max() < 1e-3


@pytest.mark.parametrize("normal", [(1, 0, 0), (2, -3, 6), (-4, 4, 7)])
def test_the_normal_of_sheets(normal):
    normal, middle = np.divide(normal, np.linalg.norm(normal)), np.s_[..., 14:-14, 14:-14, 14:-14]
    sheets = 101_325 + 0.1 * np.cos(2 * np.pi * np.tensordot(normal, np.indices((36,) * 3), 1) / 7)
    field = orientation(sheets, volume=True)
    assert degrees_apart(field.normal[middle], normal[:, None, None, None]).max() < 1
    assert np.isfinite(field.axis).all()
    np.testing.assert_allclose(field.strength[middle], 0.1, rtol=0.2)
    assert field.coherence[middle].min() > 0.9


def test_masked_lazy_and_flat_volumes():
    z, y, x = np.indices((44, 30, 30))
    rods, inside = np.cos(y - z / 2) + np.cos(x), np.hypot(y - 15, x - 15) < 13
    bank = GaborBank.volume(5, bandwidth=2, zero_mean=True)
    field = orientation(np.where(inside, rods, 50), bank, mask=inside)
    assert np.array_equal(np.isnan(field.axis).all(axis=0), ~inside)
    assert degrees_apart(field.mean_axis, np.array([2, 1, 0]) / 5**0.5) < 4
    assert field.order > 0.9
    lazy = orientation(da.from_array(rods, (22, 30, 30)), bank, mask=inside)
    np.testing.assert_allclose(lazy.strength.compute(), field.strength, atol=2e-3)
    assert lazy.order == pytest.approx(field.order, abs=1e-3)
    flat = orientation(np.full((9, 9, 9), 200, np.uint8), volume=True)
    assert np.isnan(flat.axis).all()
    assert np.isnan(flat.order)
    assert not flat.strength.any()


def test_a_bank_keeps_the_spacing_that_it_was_sampled_for():
    stripes = np.tile(np.cos(2 * np.pi * np.arange(96) / 10), (96, 1))
    field = orientation(stripes, GaborBank([4, 6]).sampled(0.5))
    assert field.wavelength[48, 48] == pytest.approx(5, rel=0.03)
