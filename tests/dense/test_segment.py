import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from fastgabor import GaborBank, segment
from fastgabor.dense.segmentation import gaussians, potts
from tests.dense.mosaics import agreement, mosaic, texture, tiles
from tests.pictures import noise

SCATTERED = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]


@pytest.mark.parametrize(
    ("numbers", "shape", "least"),
    [
        ([[1, 2]], (70, 101), 0.93),
        ([[1, 2, 3], [4, 5, 6]], (251, 366), 0.96),
        (SCATTERED, (300, 300), 0.95),
        ([[1, 2], [3, 1]], (1100, 1250), 0.98),
    ],
)
def test_textures_in_any_layout_and_size(numbers, shape, least):
    truth = tiles(numbers, shape)
    labels = segment(mosaic(truth), truth.max())
    assert labels.dtype == np.int32
    assert agreement(labels, truth) > least
    assert list(dict.fromkeys(labels.ravel().tolist())) == list(range(1, truth.max() + 1))


def test_outex(data):
    truth = np.unique(Image.open(data / "outex/gt.png"), return_inverse=True)[1]
    scores = [agreement(segment(data / f"outex/{n:03}.png", 5), truth) for n in range(15, 20)]
    assert np.mean(scores) > 0.98


def test_a_small_region_is_not_traded_for_half_of_a_large_one():
    truth = 1 + (np.hypot(*(np.indices((300, 300)) - 90)) < 35)
    assert agreement(segment(mosaic(truth), 2), truth) > 0.99


@pytest.mark.parametrize("deviation", [0, 8])
def test_plain_shapes_have_exact_edges(deviation):
    truth = tiles(SCATTERED, (200, 230))
    image = 60.0 * truth + np.random.default_rng(0).normal(0, deviation, truth.shape)
    assert agreement(segment(image, 3), truth) > 0.98


def test_colour_counts_where_grey_shows_nothing():
    truth, grey = tiles(SCATTERED, (240, 240)), 128 + 20 * texture(0, (240, 240))
    tints = np.array([[0, 0, 0], [20, -10.2, 0], [0, -7.8, 40]])
    image = grey[..., None] + tints[truth - 1]
    assert agreement(segment(image, 3), truth) > 0.96
    np.testing.assert_array_equal(
        segment(np.moveaxis(image, 2, 0), 3, channel_axis=0), segment(image, 3)
    )


def test_bands_count_whatever_their_units():
    truth = tiles([[1, 2], [3, 4]], (200, 200))
    bands = [1e6 * mosaic(1 + truth % 2), 1e-3 * mosaic(1 + (truth > 2), seed=1)]
    assert agreement(segment(np.array(bands), 4, channel_axis=0), truth) > 0.93


def test_the_answer_depends_on_neither_threads_nor_units():
    truth = tiles(SCATTERED, (400, 400))
    image = mosaic(truth)
    labels = segment(image, 3, n_jobs=1)
    np.testing.assert_array_equal(segment(image, 3, n_jobs=2), labels)
    assert agreement(segment(image * 1e-7 + 1e-4, 3), labels) > 0.999
    assert agreement(segment(np.dstack([image] * 3), 3), labels) > 0.999
    assert agreement(segment(image, 3, GaborBank([3, 5, 10], orientations=6)), truth) > 0.95


@given(shape=st.tuples(st.integers(1, 70), st.integers(1, 200)), n=st.integers(1, 40))
def test_any_image_gets_exactly_n_classes(shape, n):
    n = max(1, min(n, shape[0] * shape[1] // 16))
    labels = segment(noise(*shape), n)
    assert labels.shape == shape
    assert np.unique(labels).tolist() == list(range(1, n + 1))


def test_a_flat_image_is_one_class():
    assert (segment(np.full((50, 50, 3), 0.3), 3) == 1).all()


@pytest.mark.parametrize("n", [0, -2, 2.5, "3", True, 7, None])
def test_an_impossible_n(n):
    with pytest.raises(ValueError, match="n must be a whole number from 1 to 6"):
        segment(noise(10, 10), n)


def test_a_large_offset_changes_nothing():
    image = mosaic(tiles(SCATTERED, (240, 240))) / 300
    assert agreement(segment(image + 101_325, 3), segment(image, 3)) > 0.999


@pytest.mark.parametrize("plain", [False, True])
def test_nothing_outside_the_mask_counts(plain):
    truth = tiles(SCATTERED, (300, 320))
    radius = np.hypot(*(np.indices(truth.shape) - 150))
    image, inside = 60.0 * truth if plain else mosaic(truth), (radius < 140) & (radius > 20)
    labels = segment(image, 3, mask=inside)
    np.testing.assert_array_equal(labels > 0, inside)
    assert agreement(labels[inside], truth[inside]) > 0.95
    np.testing.assert_array_equal(segment(np.where(inside, image, np.nan), 3), labels)
    np.testing.assert_array_equal(segment(np.where(inside, image, 1e6), 3, mask=inside), labels)


@given(seed=st.integers(0, 99), share=st.sampled_from([0, 0.02, 0.5, 0.98]), n=st.integers(1, 3))
def test_any_mask_gets_exactly_n_classes(seed, share, n):
    inside = np.random.default_rng(seed).random((70, 90)) < share
    labels = segment(np.where(inside, noise(70, 90), np.nan), n)
    assert not labels[~inside].any()
    assert np.unique(labels[inside]).tolist() == list(range(1, n + 1)) * bool(share)


def test_a_bank_may_be_in_the_units_of_the_spacing():
    image = mosaic(tiles([[1, 2]], (100, 120)))
    found = segment(image, 2, GaborBank([0.75, 2], orientations=6), spacing=0.25)
    np.testing.assert_array_equal(found, segment(image, 2, GaborBank([3, 8], orientations=6)))


def test_a_volume_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match=r"give it one slice.*PixelClassifier\(volume=True\)"):
        segment(np.zeros((9, 30, 30)), 2)


def test_costs_are_those_of_students_t():
    rng = np.random.default_rng(0)
    maps, labels = (
        rng.normal(size=(19, 30, 41)).cumsum(0).astype("f4"),
        rng.integers(0, 3, (30, 41), "i4"),
    )
    moments = gaussians.moments_of([maps], [labels], [np.ones((30, 41), "f4")])
    found = gaussians.costs(maps, gaussians.fit_gaussians(moments, 0, 0), 7.0, 1)
    models = [
        stats.multivariate_t(own.mean(1), np.cov(own, ddof=0), df=7)
        for own in (maps[:, labels == k] for k in range(3))
    ]
    expected = -np.array([model.logpdf(np.moveaxis(maps, 0, -1)) for model in models])
    assert np.ptp(found - expected) < 1e-2  # They differ by a constant.


@pytest.mark.parametrize("seed", range(5))
def test_the_potts_solver_finds_the_best_labelling(seed):
    costs = np.random.default_rng(seed).uniform(0, 5, (2, 3, 4)).astype("f4")
    tried = np.array(list(itertools.product((0, 1), repeat=12))).reshape(-1, 3, 4)

    def energy(a):
        straight = (a[:, 1:] != a[:, :-1]).sum((1, 2)) + (a[..., 1:] != a[..., :-1]).sum((1, 2))
        slanted = (a[:, 1:, 1:] != a[:, :-1, :-1]) * 1 + (a[:, 1:, :-1] != a[:, :-1, 1:])
        return np.choose(a, costs).sum((1, 2)) + 0.5 * (straight + slanted.sum((1, 2)) / 2**0.5)

    assert energy(potts.relabel(costs, 0.5)[None])[0] == pytest.approx(
        energy(tried).min(), rel=0.01
    )
