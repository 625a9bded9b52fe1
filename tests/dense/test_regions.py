import tracemalloc

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from skimage.measure import regionprops_table

from fastgabor import GaborBank, ImageError, feature_maps, map_names, region_features
from fastgabor.dense.regions import region_features as regions
from tests.dense import reference
from tests.pictures import grey_photograph, noise

BANK = GaborBank([3, 5], orientations=9)


def values_of(table):
    return np.column_stack(list(table.values())[2:])


def patches(shape, side, count=40):
    coarse = np.random.default_rng(0).integers(0, count, [-(-n // side) for n in shape])
    return np.kron(coarse, np.ones([side] * len(shape), int))[tuple(map(slice, shape))]


@given(
    shape=st.tuples(st.integers(2, 200), st.integers(2, 200)),
    side=st.sampled_from([1, 3, 20]),
    options=st.sampled_from([{}, {"pool": "max", "log": True, "smooth": 0.7, "border": "wrap"}]),
)
def test_against_the_maps(shape, side, options):
    image, labels = noise(*shape), patches(shape, side)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "_BLOCK_BYTES", 500_000)
        table = region_features(image, labels, BANK, **options)
    expected = reference.region_features(feature_maps(image, BANK, **options), labels)
    np.testing.assert_allclose(values_of(table), expected, atol=2e-5 * expected.max())


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, -(2**63), -1, 2**63 - 1]),
        np.array([0, 5, 2**63, 2**64 - 1], np.uint64),
        np.array([0, -128, 3, 127], np.int8),
        np.array([0.0, 1, 2, 70000], np.float32),
    ],
)
def test_any_integers_are_labels(values):
    image, numbers = grey_photograph(), patches((120, 170), 9, 4)
    table = region_features(image, values[numbers], BANK)
    assert table["label"].tolist() == values[1:].tolist()
    np.testing.assert_array_equal(
        values_of(table), values_of(region_features(image, numbers, BANK))
    )


def test_it_joins_with_scikit_image():
    labels = patches((120, 170), 11, 400)
    ours = pd.DataFrame(region_features(grey_photograph(), labels, spacing=(2, 1.5)))
    theirs = pd.DataFrame(regionprops_table(labels, properties=["label", "area"], spacing=(2, 1.5)))
    joined = ours.merge(theirs, on="label")
    assert len(joined) == len(ours) == len(theirs)
    np.testing.assert_allclose(joined["area_x"], joined["area_y"])
    assert list(ours)[:4] == ["label", "area", *(f"{map_names()[0]}_{s}" for s in ("mean", "std"))]


@pytest.mark.parametrize("slice_axis", [None, (0, 1, 2)])
def test_volumes_with_bands(slice_axis):
    volume, labels = noise(12, 20, 17, 2), patches((12, 20, 17), 5)
    table = region_features(volume, labels, BANK, slice_axis=slice_axis, channel_axis=-1)
    maps = feature_maps(volume, BANK, slice_axis=slice_axis or 0, channel_axis=-1)
    np.testing.assert_allclose(values_of(table), reference.region_features(maps, labels), rtol=1e-4)
    assert list(table)[-1].startswith("band1_")


def test_threads_storage_and_files_change_nothing(tmp_path):
    image, labels = noise(500, 600), patches((500, 600), 30)
    expected = values_of(region_features(image, labels, n_jobs=1))
    np.testing.assert_array_equal(values_of(region_features(image, labels, n_jobs=2)), expected)
    stored = region_features(zarr.array(image), zarr.array(labels))
    np.testing.assert_allclose(values_of(stored), expected, rtol=1e-4)
    Image.fromarray(image).save(tmp_path / "image.png")
    colours = np.dstack([labels, 0 * labels, labels]).astype("u1")
    Image.fromarray(colours).save(tmp_path / "labels.png")
    table = region_features(tmp_path / "image.png", tmp_path / "labels.png")
    np.testing.assert_array_equal(values_of(table), expected)
    assert table["label"][0] == 0x010001


def test_colours_are_not_taken_for_a_volume():
    with pytest.raises(ValueError, match="as if they had channels"):
        region_features(noise(9, 9, 3), noise(9, 9, 3))


def test_no_regions_give_an_empty_table_and_a_mask_one_row():
    assert {
        len(column) for column in region_features(noise(9, 9), np.zeros((9, 9), int)).values()
    } == {0}
    assert region_features(noise(9, 9), np.eye(9, dtype=bool))["area"].tolist() == [9]


@pytest.mark.parametrize("no_data", [np.nan, -3.4028235e38])
def test_missing_pixels_matter_only_inside_a_region(no_data, monkeypatch):
    monkeypatch.setattr(regions, "_BLOCK_BYTES", 100_000)
    image, labels = grey_photograph().astype("f4"), np.pad(patches((40, 60), 20, 9), [(40,), (55,)])
    expected = values_of(region_features(image, labels, BANK))
    image[:9] = no_data
    np.testing.assert_allclose(values_of(region_features(image, labels, BANK)), expected, rtol=1e-3)
    image[:9], image[0, 0] = 100, no_data
    assert np.isfinite(values_of(region_features(image, labels, BANK, log=True))).all()
    image[45, 60] = no_data
    with pytest.raises(ImageError, match=f"region {labels[45, 60]} holds NaN"):
        region_features(image, labels, BANK)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.ones((9, 8), int), r"\(9, 9\), but the labels are \(9, 8\)"),
        (np.ones((9, 9, 3), int), r"but the labels are \(9, 9, 3\)"),
        (np.ones(81, int), "shape"),
        (np.full((9, 9), 0.5), "whole numbers"),
        (np.full((9, 9), np.nan), "whole numbers"),
        (np.full((9, 9), "a"), "whole numbers"),
    ],
)
def test_mistakes(labels, words):
    with pytest.raises(ValueError, match=words):
        region_features(noise(9, 9), labels)


def test_masked_labels_are_no_region_and_the_column_is_in_native_order():
    labels = np.ma.masked_equal(patches((20, 30), 5, 4).astype(">i4"), 2)
    found = region_features(noise(20, 30), labels, BANK)["label"]
    assert (found.tolist(), found.dtype.isnative) == ([1, 3], True)


@pytest.mark.parametrize("options", [{"output": "real", "pool": "min"}, {"smooth": 20}])
def test_all_statistics(options, monkeypatch):
    monkeypatch.setattr(regions, "_BLOCK_BYTES", 300_000)
    image, labels = grey_photograph(), patches((120, 170), 7, 5)
    labels[0, 0] = 9
    table = region_features(image, labels, BANK, statistics="all", **options)
    maps = feature_maps(image, BANK, **options)[-1].astype(float)
    name = map_names(BANK, **{k: v for k, v in options.items() if k != "smooth"})[-1]
    functions = {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max}
    for title, function in (
        functions | {"skewness": stats.skew, "kurtosis": stats.kurtosis}
    ).items():
        expected = [function(maps[labels == label]) for label in range(1, 5)]
        np.testing.assert_allclose(table[f"{name}_{title}"][:4], expected, rtol=2e-3, atol=1e-4)
    assert table[f"{name}_skewness"][4] == table[f"{name}_kurtosis"][4] == 0
    chosen = region_features(image, labels, BANK, statistics=["max", "mean"], **options)
    assert list(chosen)[-2:] == [f"{name}_max", f"{name}_mean"]
    with pytest.raises(ValueError, match="statistics must be"):
        region_features(image, labels, statistics=["median"])


def test_scattered_labels_take_no_more_memory_than_compact_ones(monkeypatch):
    monkeypatch.setattr(regions, "_BLOCK_BYTES", 500_000)
    image, peaks = noise(400, 400), []
    compact = np.arange(image.size).reshape(image.shape) // 40
    for labels in (compact, compact, np.random.default_rng(0).permuted(compact)):
        tracemalloc.start()
        region_features(image, labels, BANK, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_mask_from_pillow_is_the_region_1():
    inside = np.asarray(Image.fromarray(noise(20, 30) > 128))  # Its true bytes are 255.
    table = region_features(noise(20, 30), inside, GaborBank(4))
    assert table["label"].tolist() == [1]
    assert table["area"].tolist() == [np.count_nonzero(inside)]
