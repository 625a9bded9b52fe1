import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import fastgabor
from fastgabor import GaborBank, convolve, feature_maps, map_names, region_features
from fastgabor.dense.maps import plan
from fastgabor.filters import blocks
from tests.dense import reference
from tests.dense.test_maps import BORDERS, assert_close
from tests.pictures import noise

# Some share passes, one is another's opposite, and one is like no other.
DIRECTIONS = [(0, 0, 2), (1, 1, -1), (1, -1, -1), (1, 1, 1), (-1, -1, 1), (0, -1, 1), (-3, 1, 2)]


def bank_of(wavelengths=(3, 5), **options):
    return GaborBank.volume(wavelengths, DIRECTIONS, np.divide(wavelengths, 2), **options)


@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 24), st.integers(5, 70)),
    kernels=st.sampled_from([{}, {"zero_mean": True}, {"zero_mean": True, "phase": 0.7}]),
    spacing=st.sampled_from([(1, 1, 1), (1.5, 0.7, 1.1)]),
    border=st.sampled_from(BORDERS),
    output=st.sampled_from(["magnitude", "real"]),
    pool=st.sampled_from([None, "mean", "max", "min"]),
    smooth=st.sampled_from([0, 0, 0.3, 1]),
    stride=st.sampled_from([(1, 1, 1), (2, 3, 4)]),
)
def test_against_the_definition(shape, kernels, stride, **options):
    volume = noise(*shape) - 100.0
    found = feature_maps(volume, bank_of(**kernels), stride=stride, **options)
    expected = reference.volume_maps(volume, (3, 5), DIRECTIONS, **kernels, **options)
    assert_close(found, expected[:, :: stride[0], :: stride[1], :: stride[2]])


@pytest.mark.parametrize("border", ["zero", "wrap"])
def test_wide_slices_are_cut_into_bands(border):
    volume, bank = noise(3, 70, 4000) - 128.0, GaborBank.volume(3, [(-3, 1, 2)], 1.2)
    found = convolve(volume, bank, border=border, n_jobs=1)
    assert_close(found, reference.convolve_volume(volume, bank.kernel(0), border)[None])
    np.testing.assert_array_equal(convolve(volume, bank, border=border, n_jobs=3), found)


@pytest.mark.parametrize("options", [{"zero_mean": True}, {"phase": np.pi / 2}, {"phase": 1.0}])
def test_a_faint_texture_on_a_bright_volume(options):
    volume, bank = 250 + noise(30, 30, 30) // 128, GaborBank.volume(16, [(1, 0, 0)], **options)
    expected = reference.convolve_volume(volume, bank.kernel(0), "mirror")
    found = convolve(volume.astype(np.uint8), bank, border="mirror")[0]
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max(), rtol=0)


@pytest.mark.parametrize("phase", [None, 1.0])
@pytest.mark.parametrize("zero_mean", [False, True])
def test_kernels_and_their_normalisations(phase, zero_mean):
    options, spacing = {"phase": phase, "zero_mean": zero_mean}, (1.5, 0.5, 1)
    expected = reference.volume_kernel(4, (-3, 1, 2), 1.3, spacing, **options)
    area = (2 * np.pi * 1.3**2) ** 1.5 / 0.75
    for normalize, divisor in ((None, 1), ("l2", np.linalg.norm(expected)), ("area", area)):
        bank = GaborBank.volume(4, [(-3, 1, 2)], 1.3, normalize=normalize, **options)
        np.testing.assert_allclose(bank.sampled(spacing).kernel(0), expected / divisor, atol=1e-12)


def test_convolve_gives_responses_and_phases():
    volume, spacing = noise(9, 12, 21) - 128.0, (1.5, 1, 0.5)
    kernels = bank_of().sampled(spacing).kernels
    expected = np.array([reference.convolve_volume(volume, own, "zero") for own in kernels])
    assert_close(convolve(volume, bank_of(), spacing=spacing), expected)
    phases = convolve(volume, bank_of().sampled(spacing), output="phase")
    assert_close(abs(expected) * np.exp(1j * phases), expected)
    default = convolve(volume, volume=True, border="mirror", output="magnitude")
    np.testing.assert_array_equal(default, feature_maps(volume, volume=True))
    assert len(set(map_names(volume=True))) == len(default) == 39


@pytest.mark.parametrize("count", [3, 4, 6, 9, 13, 21, 60])
def test_directions_are_spread_evenly(count):
    directions = GaborBank.volume(4, count).directions
    np.testing.assert_allclose(directions.T @ directions / count, np.eye(3) / 3, atol=0.02)
    nearest = np.arccos(abs(directions @ directions.T - np.eye(count)).max())
    assert nearest > 0.85 * np.sqrt(2 * np.pi / count)


def test_banks_are_saved_and_pickled(tmp_path):
    bank = bank_of(phase=[0, 1], normalize="l2").sampled((1, 0.5, 1.25))
    fastgabor.save(bank, tmp_path / "bank.model")
    for copy in (fastgabor.load(tmp_path / "bank.model"), pickle.loads(pickle.dumps(bank))):
        assert copy == bank != bank.sampled(1)
        np.testing.assert_array_equal(copy.kernel(-1), bank.kernel(-1))
    assert map_names(bank)[3] == "wavelength3_direction1_phase57.3"


@pytest.mark.parametrize("border", ["zero", "mirror101", "wrap"])
@pytest.mark.parametrize("options", [{}, {"smooth": 0.5, "stride": 2, "log": True}])
def test_blocks_and_dask_equal_the_whole(monkeypatch, border, options):
    volume, bank = noise(50, 41, 45), GaborBank.volume([2, 3], 4, zero_mean=True)
    mask = np.linalg.norm(np.indices(volume.shape) - 20, axis=0) < 24
    options = {"border": border, "mask": mask if options else None, **options}
    whole = feature_maps(volume, bank, n_jobs=1, **options)
    np.testing.assert_array_equal(feature_maps(volume, bank, n_jobs=2, **options), whole)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500_000)
    monkeypatch.setattr(blocks, "_SHORTEST_SIDE", 16)
    monkeypatch.setattr(plan, "_UNSMOOTHED_VALUES", 100_000)
    out = zarr.zeros(whole.shape, dtype="f4")
    stored = feature_maps(zarr.array(volume), bank, out=out, **options)[:]
    for found in (stored, feature_maps(da.from_array(volume, 20), bank, **options).compute()):
        np.testing.assert_allclose(found, whole, atol=2e-5 * np.nanmax(whole))


def test_bands_and_regions():
    volume, labels = noise(2, 10, 12, 14), np.arange(10 * 12 * 14).reshape(10, 12, 14) // 500
    maps = feature_maps(volume, bank_of(), channel_axis=0, pool="max")
    np.testing.assert_array_equal(maps[2:], feature_maps(volume[1], bank_of(), pool="max"))
    table = region_features(volume, labels, bank_of(), channel_axis=0, pool="max")
    values = np.column_stack(list(table.values())[2:])
    np.testing.assert_allclose(values, reference.region_features(maps, labels), rtol=1e-4)
    assert len(region_features(volume[0], labels, volume=True)) == 2 + 2 * 39


@pytest.mark.parametrize("function", [feature_maps, convolve])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": noise(9, 9)}, "this is a 2-D image"),
        ({"image": noise(9, 9, 3)}, "this is a 2-D image"),
        ({"channel_axis": 0}, "this is a 2-D image"),
        ({"spacing": (1, 2, 1)}, "1.5 along axis 1.* use 4 or more.*slice_axis=1"),
        ({"spacing": 0.01}, "401³"),
        ({"bank": GaborBank(4), "volume": True}, "GaborBank.volume"),
    ],
)
def test_mistakes(function, options, words):
    options = {"bank": bank_of(), **options}
    with pytest.raises(ValueError, match=words):
        function(options.pop("image", noise(9, 9, 9)), **options)


def test_more_mistakes():
    for directions in (0, 1000, [(0, 0, 0)], [(1, 0)], [(np.nan, 0, 1)], "z"):
        with pytest.raises(ValueError, match="directions"):
            GaborBank.volume(4, directions)
    with pytest.raises(ValueError, match="2-D filters"):
        fastgabor.extract(noise(9, 9), bank=bank_of())
    with pytest.raises(ValueError, match="slice_axis is for 2-D"):
        feature_maps(noise(9, 9, 9), bank_of(), slice_axis=0)
    with pytest.raises(ValueError, match="along axis 2"):
        feature_maps(noise(9, 9, 9), GaborBank(4), slice_axis=0, spacing=(1, 1, 3))


def test_a_medical_image_brings_its_spacing():
    itk = pytest.importorskip("SimpleITK")
    volume, spacing = noise(9, 12, 14), (1, 1.5, 0.5)
    image = itk.GetImageFromArray(volume)
    image.SetSpacing(spacing[::-1])
    for function in (feature_maps, convolve):
        np.testing.assert_array_equal(
            function(image, bank_of()), function(volume, bank_of(), spacing=spacing)
        )
    expected = feature_maps(volume, GaborBank(2), spacing=spacing, slice_axis=1)
    np.testing.assert_array_equal(feature_maps(image, GaborBank(2)), expected)
    with pytest.raises(ValueError, match="use feature_maps"):
        convolve(image, GaborBank(4))
