"""Masks, missing pixels and large offsets."""

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import ndimage

from fastgabor import GaborBank, convolve, feature_maps, region_features
from fastgabor.filters import blocks, reading
from tests import reference
from tests.dense.test_maps import BORDERS, assert_close, bank_of
from tests.pictures import grey_photograph, noise


def blobs(*shape):
    return ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 9) > 0


@pytest.mark.parametrize("options", [{}, {"pool": "max", "log": True, "smooth": 1, "stride": 3}])
@pytest.mark.parametrize("outside", [np.nan, -np.inf, -3.4028235e38, 1e12])
def test_what_lies_outside_changes_nothing(options, outside):
    image, mask = grey_photograph(), blobs(120, 170)
    expected, step = feature_maps(image, mask=mask, **options), options.get("stride", 1)
    assert (np.isfinite(expected) == mask[::step, ::step]).all()
    changed, given = np.where(mask, image, np.float32(outside)), mask if outside == 1e12 else None
    np.testing.assert_array_equal(feature_maps(changed, mask=given, **options), expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((60, 70), {}),
        ((40, 41, 42), {"volume": True}),
        ((60, 60, 60), {"slice_axis": (1, 2), "pool": "max"}),
    ],
)
def test_a_rectangle_is_treated_as_an_image_of_its_own(shape, options):
    image, mask, box = noise(*shape), np.zeros(shape, bool), (slice(0, 28),) * len(shape)
    mask[box] = True
    found = feature_maps(image, mask=mask, **options)
    assert_close(found[:, *box], feature_maps(image[box], **options))


@pytest.mark.parametrize("smooth", [0, 1])
def test_edges_make_no_texture_and_hide_none(smooth):
    mask, options = blobs(300, 300), {"pool": "mean", "smooth": smooth}
    depth, light = ndimage.distance_transform_edt(mask), np.linspace(0, 30, 300)
    maps = feature_maps(noise(300, 300) / 25 + light, mask=mask, **options)
    ratios = maps[:, mask & (depth < 3)].mean(axis=1) / maps[:, depth > 10].mean(axis=1)
    assert abs(ratios - 1).max() < 0.25


def test_smoothing_averages_valid_pixels_alone():
    image, mask = grey_photograph(), blobs(120, 170)
    maps = np.nan_to_num(feature_maps(image, bank_of([5]), mask=mask))
    sums, weights = (ndimage.gaussian_filter(a, 5.0, axes=(-2, -1)) for a in (maps, 1.0 * mask))
    found = feature_maps(image, bank_of([5]), mask=mask, smooth=1)
    assert_close(found[:, mask], sums[:, mask] / weights[mask], 1e-3)


def test_each_band_has_holes_of_its_own():
    image = noise(40, 50, 3).astype("f4")
    image[5:20, 9:30, 0] = image[..., 2] = np.nan
    options = {"smooth": 1, "log": True}
    expected = [feature_maps(band, bank_of(), **options) for band in np.moveaxis(image, -1, 0)]
    assert np.isfinite(expected[1]).all()
    assert np.isnan(expected[2]).all()
    found = feature_maps(image, bank_of(), color="bands", **options)
    np.testing.assert_allclose(found, np.concatenate(expected), rtol=1e-5)


@pytest.mark.parametrize("border", ["zero", "mirror", "wrap"])
@pytest.mark.parametrize("options", [{}, {"smooth": 1, "log": True, "pool": "mean", "stride": 2}])
def test_blocks_and_dask_equal_the_whole(monkeypatch, border, options):
    image, mask, options = noise(260, 300), blobs(260, 300), {"border": border, **options}
    mask[:100, :110] = False
    whole = feature_maps(image, bank_of(), mask=mask, **options)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400_000)
    monkeypatch.setattr(reading, "_PIECE", 50**2)
    for given, own in (
        (zarr.array(image), zarr.array(mask)),
        (da.from_array(image, 70), mask),
        (da.from_array(np.where(mask, image, np.nan), 70), None),
    ):
        found = np.asarray(feature_maps(given, bank_of(), mask=own, **options))
        np.testing.assert_allclose(found, whole, atol=2e-5 * np.nanmax(whole))


def test_convolve_and_regions_take_a_mask():
    image, mask = grey_photograph(), blobs(120, 170)
    maps = feature_maps(image, bank_of(), mask=mask)
    assert_close(
        abs(convolve(image, bank_of(), border="mirror", mask=mask))[:, mask], maps[:, mask]
    )
    table = region_features(
        np.where(mask, image, np.nan), np.ones(mask.shape), bank_of(), mask=mask
    )
    _, area, mean, *_ = table.values()
    np.testing.assert_allclose([*area, *mean], [mask.sum(), np.nanmean(maps[0])], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"log": True, "smooth": 1}, {"volume": True}])
@pytest.mark.parametrize(("offset", "scale"), [(101_325.0, 4e-4), (-(2**30), 1)])
def test_an_offset_changes_nothing(options, offset, scale):
    texture = noise(*(20, 20, 20) if "volume" in options else (90, 100)).astype(int) * scale
    expected = feature_maps(texture - texture.mean(), **options)
    assert_close(feature_maps(texture + offset, **options), expected, 1e-3)
    lazy = feature_maps(da.from_array(texture + offset, 45), **options)
    assert_close(lazy.compute(), expected, 1e-3)


@pytest.mark.parametrize("border", BORDERS)
def test_filters_that_see_an_offset_keep_both_it_and_the_texture(border):
    image = 101_325 + noise(50, 60) / 2550
    inner = (slice(None), slice(12, -12), slice(12, -12))
    for options in ({}, {"phase": np.pi / 2}, {"zero_mean": True}):
        bank = GaborBank(4, sigma=2, orientations=3, **options)
        expected = reference.convolve(image, bank.kernels, border)
        for found in (
            convolve(image, bank, border=border),
            *convolve([image] * 9, bank, border=border),
        ):
            assert_close(found, expected)
            assert_close(found[inner], expected[inner])
        pooled = feature_maps(image, bank, border=border, pool="min", stride=2)
        assert_close(pooled, abs(expected).min(axis=0)[None, ::2, ::2])
