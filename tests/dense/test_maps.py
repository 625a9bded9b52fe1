import tracemalloc

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from fastgabor import GaborBank, ImageError, convolve, feature_maps, map_names
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.filters import blocks
from tests.dense import reference
from tests.pictures import grey_photograph, noise, photograph

BORDERS = ["zero", "mirror", "mirror101", "edge", "wrap"]


def bank_of(wavelengths=(3, 7), orientations=3):
    sigma = np.divide(wavelengths, 2)
    return GaborBank(wavelengths, orientations=orientations, sigma=sigma, aspect_ratio=1)


def assert_close(found, expected, tolerance=1e-4):
    assert found.shape == expected.shape
    assert abs(np.asarray(found) - expected).max() <= tolerance * abs(expected).max()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(3, 90), st.integers(3, 130)),
    spacing=st.sampled_from([(1, 1), (0.5, 1.25)]),
    border=st.sampled_from(BORDERS),
    pool=st.sampled_from([None, "mean", "max", "min"]),
    smooth=st.sampled_from([0, 0.1, 0.5, 1, 3]),
    form=st.sampled_from([{}, {"log": True}, {"output": "real"}, {"output": "imag"}]),
    stride=st.sampled_from([1, 1, 2, 5]),
)
def test_against_the_definition(shape, stride, form, **options):
    options |= form
    image = noise(*shape) - 100.0
    found = feature_maps(image, bank_of(), stride=stride, **options)
    assert found.dtype == np.float32
    expected = reference.feature_maps(image, (3, 7), 3, **options)[:, ::stride, ::stride]
    assert_close(found, expected, 1e-3 if "log" in options else 1e-4)


@pytest.mark.parametrize("sigma", [0.3, 2.8, 2.9, 4.3, 10, 37.5, 500])
def test_smoothing_of_any_width(sigma):
    maps = np.zeros((3, 150, 211), np.float32)
    maps[0], maps[1, :70, 99:], maps[2] = (
        noise(150, 211) / 255,
        1,
        np.indices((150, 211))[1] % 3 / 2,
    )
    expected = ndimage.gaussian_filter(maps.astype(float), (0, sigma, sigma), truncate=6)
    assert abs(smoothed(maps, sigma) - expected).max() < 1e-4


def test_plain_maps_are_the_magnitudes_of_convolve():
    for bank in (GaborBank.energy(), GaborBank(5, phase=[0, 1])):
        expected = convolve(photograph(), bank, border="mirror", output="magnitude")
        np.testing.assert_array_equal(feature_maps(photograph(), bank), expected)


@pytest.mark.parametrize("slice_axis", [None, 1])
def test_a_bank_keeps_the_spacing_that_it_was_sampled_for(slice_axis):
    bank, image, spacing = GaborBank(3), noise(40, 50), (0.5, 0.25)
    if slice_axis:
        image, spacing = noise(40, 2, 50), (0.5, 7, 0.25)
    options = {"smooth": 0.5, "slice_axis": slice_axis, "mask": image > 9}
    expected = feature_maps(image, bank, spacing=spacing, **options)
    found = feature_maps(image, bank.sampled((0.5, 0.25)), **options)
    np.testing.assert_array_equal(found, expected)


def test_pooling_keeps_phases_apart_and_maps_have_names():
    bank = GaborBank([4, 6], orientations=3, phase=[0, np.pi / 2])
    plain = feature_maps(grey_photograph(), bank).reshape(2, 3, 2, 120, 170)
    assert_close(
        feature_maps(grey_photograph(), bank, pool="max"), plain.max(1).reshape(4, 120, 170)
    )
    assert map_names(bank, pool="max")[:2] == ["wavelength4_phase0", "wavelength4_phase90"]
    assert map_names(bank)[3] == "wavelength4_angle60_phase90"
    assert map_names(GaborBank.from_kernels([np.eye(3)] * 2)) == ["filter0", "filter1"]
    assert len(set(map_names(GaborBank([4, 4], sigma=[2, 3])))) == 8


def test_the_logarithm_is_finite_and_follows_the_units():
    image = np.pad(noise(30, 30), 60).astype(float)
    logs = feature_maps(image, log=True)
    assert_close(feature_maps(image * 1e-9, log=True), logs + np.log(1e-9), 1e-2)
    assert np.isfinite(feature_maps(0 * image, log=True, smooth=1)).all()


@pytest.mark.parametrize("options", [{}, {"pool": "mean", "smooth": 1, "log": True}, {"stride": 3}])
def test_bands(options):
    image = noise(40, 5, 50) * np.logspace(0, 8, 5)[:, None]
    expected = np.concatenate([feature_maps(image[:, band], **options) for band in range(5)])
    np.testing.assert_array_equal(feature_maps(image, channel_axis=1, **options), expected)
    colours = np.moveaxis(image[:, :3], 1, -1)
    found = feature_maps(colours, color="bands", **options)
    np.testing.assert_array_equal(found, expected[: len(expected) * 3 // 5])


def test_wavelengths_are_in_the_units_of_the_spacing():
    image, bank = grey_photograph(), bank_of((0.375, 0.875))
    assert_close(
        feature_maps(image, bank, spacing=0.125, smooth=1), feature_maps(image, bank_of(), smooth=1)
    )
    assert_close(feature_maps(image, spacing=1e-3, smooth=1), feature_maps(image, smooth=1))
    with pytest.raises(ValueError, match="wavelength"):
        feature_maps(image, bank)


def test_volumes_are_filtered_by_slices(tmp_path):
    volume, spacing = noise(9, 14, 12), np.array([1.5, 1, 0.75])
    options, by_axis = {"pool": "max", "smooth": 0.5, "log": True}, []
    for axis in range(3):
        steps = np.delete(spacing, axis)
        slices = [
            reference.feature_maps(s, (3, 7), 3, steps, **options)
            for s in np.moveaxis(volume, axis, 0)
        ]
        by_axis.append(np.stack(slices, axis + 1))
        assert_close(
            feature_maps(volume, bank_of(), spacing=spacing, slice_axis=axis, **options),
            by_axis[-1],
        )
    tifffile.imwrite(tmp_path / "stack.tif", volume)
    found = feature_maps(
        tmp_path / "stack.tif",
        bank_of(),
        spacing=spacing,
        slice_axis=(0, 1, -1),
        stride=(1, 2, 5),
        **options,
    )
    assert_close(found, np.mean(by_axis, axis=0)[:, :, ::2, ::5])
    bands = feature_maps(np.stack([volume, 2.0 * volume]), slice_axis=1, channel_axis=0)
    assert_close(
        bands, np.concatenate([feature_maps(volume * n, slice_axis=1) for n in (1.0, 2.0)])
    )


@pytest.mark.parametrize(
    ("name", "phantom", "filter_", "options"),
    [
        ("4_a_1", "impulse", (4, 10, 0.5, [np.pi / 3]), {"border": "zero", "slice_axis": 0}),
        ("4_a_2", "impulse", (4, 10, 0.5, 4), {"border": "zero", "slice_axis": (0, 1, 2)}),
        ("4_b_1", "sphere", (8, 20, 2.5, [5 * np.pi / 4]), {"slice_axis": 0}),
        ("4_b_2", "sphere", (8, 20, 2.5, 8), {"slice_axis": (0, 1, 2)}),
    ],
)
def test_ibsi(data, name, phantom, filter_, options):
    arrays, (wavelength, sigma, ratio, angles) = np.load(data / "ibsi2/gabor.npz"), filter_
    bank = GaborBank(wavelength, sigma=sigma, aspect_ratio=ratio, orientations=angles)
    (found,) = feature_maps(arrays[phantom], bank, spacing=2, pool="mean", **options)
    assert abs(found - arrays[name]).max() < 0.01 * np.ptp(arrays[name])


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("options", [{}, {"smooth": 1, "stride": 3, "log": True, "pool": "mean"}])
def test_blocks_leave_no_seams(tmp_path, monkeypatch, border, options):
    image, options = grey_photograph(230, 301), {"border": border, **options}
    whole = feature_maps(image, bank_of(), **options)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 400_000)
    out = zarr.zeros(whole.shape, chunks=(2, 40, 32), dtype="f4")
    assert feature_maps(zarr.array(image, chunks=(90, 70)), bank_of(), out=out, **options) is out
    assert_close(out[:], whole, 2e-5)
    np.save(tmp_path / "image.npy", image)
    out = np.lib.format.open_memmap(tmp_path / "maps.npy", "w+", "f4", whole.shape)
    assert_close(
        feature_maps(np.load(tmp_path / "image.npy", "r"), bank_of(), out=out, **options),
        whole,
        2e-5,
    )
    lazy = feature_maps(da.from_array(image, (113, 7)), bank_of(), **options)
    assert isinstance(lazy, da.Array)
    assert lazy.npartitions > 2
    assert_close(lazy.compute(), whole, 2e-5)


def test_dask_volumes_with_bands_stay_lazy_and_have_no_seams():
    volume, read = noise(2, 40, 50, 45) * np.array([1, 1e4])[:, None, None, None], []
    options = {"channel_axis": 0, "slice_axis": (0, 2), "log": True, "pool": "max", "stride": 2}
    watched = da.from_array(volume, (1, 20, 25, 20)).map_blocks(
        lambda b: read.append(1) or b, meta=volume[:0]
    )
    lazy = feature_maps(watched, bank_of(), **options)
    assert not read
    assert_close(lazy.compute(), feature_maps(volume, bank_of(), **options), 2e-5)


def test_faint_tails_are_no_fault_of_a_block(small_blocks):
    image = np.exp(-np.hypot(*np.indices((200, 200))) / 2)
    assert_close(feature_maps(zarr.array(image), bank_of()), feature_maps(image, bank_of()))
    with pytest.raises(ImageError, match="rescale"):
        feature_maps(zarr.array(image * 1e-20), bank_of())


def test_faint_tails_are_no_fault_of_a_dask_chunk():
    tail = np.exp(-np.hypot(*np.indices((200, 200))) / 2)
    image = np.dstack([tail, noise(200, 200)])
    lazy = feature_maps(da.from_array(image, 100), bank_of(), channel_axis=-1).compute()
    for found, band in zip(np.split(lazy, 2), np.moveaxis(image, -1, 0), strict=True):
        assert_close(found, feature_maps(band, bank_of()))
    for output, factor in (("magnitude", 1e20), ("phase", 1)):
        faint = convolve(da.from_array(image[..., 1] * 1e-20, 100), bank_of(), output=output)
        errors = faint.compute() * factor - convolve(image[..., 1], bank_of(), output=output)
        assert np.median(abs(errors)) < 1e-2


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4 << 20)
    image, out = zarr.ones((2500, 2500), chunks=(256, 256)), np.empty((2, 2500, 2500), "f4")
    feature_maps(image[:300, :300], bank_of(), pool="max", smooth=1)
    tracemalloc.start()
    feature_maps(image, bank_of(), pool="max", smooth=1, out=out, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6


def test_threads_change_no_bit():
    image, options = noise(700, 800), {"pool": "mean", "smooth": 1, "log": True}
    expected = feature_maps(image, n_jobs=1, **options)
    np.testing.assert_array_equal(feature_maps(image, n_jobs=2, **options), expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pool": "sum"}, "pool must be"),
        ({"smooth": -1}, "smooth must be"),
        ({"smooth": 1e9}, "more than 100,000"),
        ({"stride": 1.5}, "whole number"),
        ({"stride": 0}, "stride"),
        ({"spacing": (1, 1, 1)}, "2 spatial axes"),
        ({"color": True}, "color must be"),
        ({"slice_axis": 0}, "a volume is"),
        ({"image": noise(9, 9, 9)}, "if it is a volume"),
        ({"image": noise(9, 9, 9), "slice_axis": (0, 0)}, "slice_axis must be"),
        ({"image": noise(9, 9, 9), "channel_axis": 3}, "no axis"),
        ({"output": "phase"}, "output must be"),
        ({"output": "real", "log": True}, "can be negative"),
        ({"output": "imag", "bank": GaborBank.hamilton()}, "complex bank"),
        ({"mask": np.ones((9, 8))}, r"mask is \(9, 8\)"),
        ({"image": [noise(9, 9)] * 2}, "one image, not 2"),
        ({"bank": GaborBank.from_kernels([np.eye(3)]), "smooth": 1}, "wavelengths"),
        ({"out": zarr.zeros((32, 9, 9), dtype="f8")}, "float32"),
    ],
)
def test_mistakes(options, words):
    with pytest.raises(ValueError, match=words):
        feature_maps(**{"image": noise(9, 9), **options})


@pytest.mark.parametrize("shape", [(64, 64), (24, 24, 24)])
def test_wide_smoothing_that_wraps_needs_little_memory(shape):
    image, options = noise(*shape), {"border": "wrap", "volume": len(shape) == 3, "pool": "max"}
    means = feature_maps(image, **options).mean(axis=tuple(range(1, len(shape) + 1)), keepdims=True)
    feature_maps(image, smooth=1, **options)
    tracemalloc.start()
    found = feature_maps(image, smooth=30, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert_close(found, np.broadcast_to(means, found.shape))


@pytest.mark.parametrize("stride", [2, 4, (7, 1), (1, 3), 1000])
@pytest.mark.parametrize("options", [{}, {"pool": "max", "output": "imag", "border": "zero"}])
def test_a_stride_keeps_the_values(stride, options):
    image, bank = noise(401, 610), GaborBank([4, 30], orientations=[0.3, 1], size=[11, 241])
    down, along = np.broadcast_to(stride, 2)
    expected = feature_maps(image, bank, **options)[:, ::down, ::along]
    assert_close(feature_maps(image, bank, stride=stride, **options), expected, 1e-5)


def test_names_tell_of_signed_outputs_and_named_bands():
    names = map_names(GaborBank(4), output="real", pool="min", bands=["DAPI", "actin"])
    assert names == ["DAPI_wavelength4_real", "actin_wavelength4_real"]
    assert len(set(map_names(pool="max", bands=["red", "red"]))) == 8


@pytest.mark.parametrize("wavelengths", [(3, 6, 3), (3, 30)])
def test_each_scale_and_phase_is_pooled_by_itself(wavelengths):
    image, bank = noise(50, 70), GaborBank(wavelengths, orientations=3, phase=[1, 0])
    each = feature_maps(image, bank).reshape(-1, 3, 2, 50, 70)[..., ::4, ::4]
    found = feature_maps(image, bank, pool="max", stride=4)
    assert_close(found, each.max(axis=1).reshape(-1, 13, 18))
    assert map_names(bank, pool="max")[1].endswith("wavelength3_phase0")
