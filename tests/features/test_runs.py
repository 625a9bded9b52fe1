"""Kinds fill a run of rows in a few calls: whatever the run, the threads or the memory layout."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from artmap_nb.runtime.vectors import LANES
from fastgabor import GaborBank, ImageError, convolve, extract
from fastgabor.features.kinds import make_features
from fastgabor.features.signature import Signature
from fastgabor.images.prepare import Contrast, prepared
from tests import reference
from tests.pictures import noise, photograph

KINDS = ["linear", "energy", "edges", "c1", "texture"]


def rows_of(features, images, threads=1):
    rows = np.full((len(images), features.count), np.nan, np.float32)
    assert not features.fill_rows(images, rows, threads=threads)
    return rows


@pytest.mark.parametrize("threads", [2, 7, 64])
@pytest.mark.parametrize(
    "options",
    [
        *({"kind": kind, "size": (530, 1100)} for kind in ("energy", "c1")),
        {"kind": "edges", "size": (300, 700), "levels": 2},
        {"kind": "texture", "bank": GaborBank([4, 40]), "color": True},
        {"kind": "linear", "size": 500, "grid": 90, "engine": "fused"},
        {"kind": "linear", "size": 700, "grid": 90, "engine": "fft", "bank": GaborBank(6)},
        None,
    ],
)
def test_one_large_image_has_the_same_bytes_on_any_threads(options, threads):
    features = make_features(**options) if options else Signature()
    image = noise(1100, 1500, 3).astype(np.float32)
    assert_array_equal(rows_of(features, [image], threads), rows_of(features, [image]))


@pytest.mark.parametrize("features", [*map(make_features, KINDS), Signature()])
def test_a_bad_image_spoils_no_other(features):
    images = [noise(30 + seed, 41, 1, seed=seed).astype(float) for seed in range(10)]
    alone = np.vstack([rows_of(features, [image]) for image in images])
    images[0][3, 3], images[8][0, 0] = np.nan, -np.inf
    errors = features.fill_rows(images, rows := np.empty_like(alone))
    assert errors.keys() == {0, 8}
    assert_array_equal(np.delete(rows, [0, 8], 0), np.delete(alone, [0, 8], 0))


@given(
    dtype=st.sampled_from(["u1", "u2", ">u2", "i2", "i8", "f2", "f4", ">f8", "f8"]),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 600), st.sampled_from([1, 3])),
    steps=st.tuples(*[st.sampled_from([1, -1, 2])] * 3),
    axes=st.permutations(range(3)),
)
def test_any_layout_in_memory(dtype, shape, steps, axes):
    image = noise(*shape)
    whole = np.zeros([2 * shape[axis] for axis in axes], dtype).transpose(np.argsort(axes))
    view = whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    view[:] = image
    expected = reference.channels(image if shape[2] == 3 else image[..., 0], shape[:2])[0]
    assert_allclose(prepared(view, contrast=Contrast.UNCHANGED)[0], expected, atol=1e-4)


@given(
    old=st.tuples(st.integers(1, 200), st.integers(1, 70)),
    new=st.tuples(st.integers(1, 200), st.integers(1, 70)),
    order=st.sampled_from("CF"),
)
def test_colours_at_any_size(old, new, order):
    image = np.asarray(noise(*old, 3), order=order)
    found = prepared(image, new, color=True, contrast=Contrast.UNCHANGED)
    assert_allclose(found, reference.channels(image, new, color=True), atol=1e-4)


def test_a_mask_from_pillow_counts_each_pixel_once():
    image, mask = photograph(40, 50), noise(40, 50) > 99
    from_pillow = np.asarray(Image.fromarray(mask))  # Its bytes are 255, not 1.
    rows = [extract(image, kind="texture", mask=each) for each in (mask, from_pillow)]
    assert_array_equal(*rows)


@pytest.mark.parametrize("order", "CF")
def test_tiny_arrays_of_one_form_keep_their_own_bits_and_faults(order):
    images = [np.asarray(noise(20, 31, seed=seed), "f4", order=order) for seed in range(3)]
    alone = np.vstack([extract(image, kind="edges") for image in images])
    assert_array_equal(extract(images, kind="edges"), alone)
    images[1] = np.ma.masked_greater(images[1], 200)
    with pytest.raises(ImageError, match="image 1: holds NaN"):
        extract(images, kind="edges")


def test_a_run_may_mix_types_and_layouts():
    image = noise(30, 41, 3)
    images = [image, image[::-1, :, ::-1] / 7, image[..., 0].T.astype("u2"), image.astype("f4")]
    for kind in ("linear", "texture"):
        alone = np.vstack([extract(image, kind=kind) for image in images])
        assert_array_equal(extract(images, kind=kind, n_jobs=1), alone)


@pytest.mark.parametrize("kind", KINDS)
def test_bands_are_images_of_their_own(kind):
    features = make_features(kind, size=20)
    images = noise(2, 25, 30, 6) * np.geomspace(1e-3, 1e3, 6)
    expected = rows_of(features, [image[..., [band]] for image in images for band in range(6)])
    banded = dataclasses.replace(features, color="bands", bands=6)
    assert_array_equal(rows_of(banded, images), expected.reshape(2, -1))
    assert_array_equal(banded.index().band, np.arange(6).repeat(features.count))


def test_texture_in_the_images_own_units():
    image, bank = noise(40, 50) * 3.5 + 100, GaborBank(5)
    maps = abs(reference.convolve(image, bank.kernels, "mirror"))
    expected = np.column_stack([maps.mean(axis=(1, 2)), maps.std(axis=(1, 2))])
    found = extract(image, kind="texture", bank=bank, contrast=False)
    assert_allclose(found[0], expected.ravel(), rtol=1e-5)


@pytest.mark.parametrize("size", [None, 100])
@pytest.mark.parametrize("wild", [np.nan, np.inf, -3.4e38, -9999.0, 1e20])
def test_what_lies_beyond_the_filters_reach_does_not_count(wild, size):
    image, mask = photograph(200, 260).astype(np.float32) / 1e3, np.zeros((200, 260), bool)
    mask[10:40, 10:50] = mask[170:, 200:] = True
    spoilt, options = image.copy(), {"kind": "texture", "mask": mask, "size": size}
    spoilt[150:, :90] = wild
    clean = extract(image, **options)
    assert_allclose(extract(spoilt, **options), clean, atol=1e-5 * clean.max())
    if size is None:
        expected = reference.texture(image, GaborBank.energy().kernels, mask)
        assert_allclose(clean[0], expected.ravel(), atol=2e-5 * clean.max())


@pytest.mark.parametrize("missing", [np.nan, np.finfo("f4").min])
def test_missing_pixels_within_reach_count_as_the_regions_mean(missing):
    image, mask = noise(60, 70).astype(np.float32), np.hypot(*np.ogrid[-30:30, -35:35]) < 20
    expected = reference.texture(
        np.where(mask, image, image[mask].mean()), GaborBank.energy().kernels, mask
    )
    image[~mask] = missing
    found = extract(image, kind="texture", mask=mask)
    assert_allclose(found[0], expected.ravel(), atol=2e-5 * found.max())
    image[30, 35] = missing
    for options in ({"mask": mask}, {}):
        with pytest.raises(ImageError, match="NaN, infinity or no-data"):
            extract(image, kind="texture", **options)


def of_every_kind():
    images, wide = (
        [photograph(70, 101), noise(33, 20, 3)],
        GaborBank([3, 30], orientations=[0.4, 2]),
    )
    rows = [rows_of(features, images) for features in (*map(make_features, KINDS), Signature())]
    rows.append(rows_of(make_features(engine="fft", bank=wide, grid=7), images))
    return [*rows, convolve(noise(150, 46), wide, border="mirror").view(np.float32)]


@pytest.mark.parametrize("lanes", sorted({4, 8, 16} - {LANES}))
def test_every_kind_with_other_lanes(lanes, tmp_path):
    """The other tests run at this processor's own width."""
    code = f"""if True:
        import numpy, sys
        from tests.features.test_runs import LANES, of_every_kind
        assert LANES == {lanes}
        numpy.savez(sys.argv[1], *of_every_kind())
    """
    settings = {"FASTGABOR_LANES": str(lanes), "PYTHONPATH": os.pathsep.join(sys.path)}
    if lanes == 4:  # As a processor with that width would run it: with no fused multiply-add.
        settings["NUMBA_CPU_NAME"] = "generic"
    command = [sys.executable, "-c", code, tmp_path / "rows.npz"]
    subprocess.run(command, env=os.environ | settings, check=True)
    for found, expected in zip(np.load(command[-1]).values(), of_every_kind(), strict=True):
        assert_allclose(found, expected, atol=5e-5 * abs(expected).max())
