import pickle

import dask.array as da
import numpy as np
import pytest
import skimage.data
import tifffile
import zarr
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import fastgabor
from fastgabor import GaborBank, ImageError, PixelClassifier
from fastgabor.dense.segmentation import classifier, pixel_features
from tests.dense.mosaics import cracks, mosaic, strokes, tiles
from tests.pictures import noise

TRUTH = tiles([[1, 2], [3, 4]], (200, 230))
OTHER = tiles([[4, 1, 3], [2, 4, 1]], (210, 301))


@pytest.fixture(scope="module")
def model():
    return PixelClassifier().fit(mosaic(TRUTH), 10 * strokes(TRUTH))


def test_textures_are_learnt_as_regions_and_found_elsewhere(model):
    assert (model.smooth_, model.classes_.tolist()) == ("regions", [10, 20, 30, 40])
    assert (model.predict(mosaic(TRUTH)) == 10 * TRUTH).mean() > 0.97
    assert (model.predict(mosaic(OTHER, seed=1)) == 10 * OTHER).mean() > 0.96
    assert (model.predict(mosaic(np.full((90, 90), 3), seed=2)) == 30).all()


def test_thin_lines_are_not_smoothed_away():
    image, _, scribbles = cracks(0)
    model, (other, truth, _) = PixelClassifier().fit(image, scribbles), cracks(1)
    assert model.smooth_ in (0, 1)
    assert roc_auc_score(truth.ravel(), model.predict_proba(other)[..., 1].ravel()) > 0.98


def test_small_things_without_scribbles_are_kept():
    y, x = np.indices((200, 200))
    truth = 1 + (
        (np.hypot(y - 50, x - 50) < 30) | ((np.hypot(y % 25 - 12, x % 25 - 12) < 4) & (y > 125))
    )
    image = 80.0 * truth + np.random.default_rng(0).normal(0, 10, truth.shape)
    found = PixelClassifier().fit(image, strokes(truth, 20) * (y < 110)).predict(image)
    assert (found[137::25, 12::25] == 2).all()
    assert (found == truth).mean() > 0.95


def test_membranes(data):
    image, label = (
        np.asarray(Image.open(data / f"isbi2012/{kind}_20.png")) for kind in ("image", "label")
    )
    truth = 1 + (label < 128)
    model = PixelClassifier().fit(image, truth * (np.arange(512) % 128 == 60))
    assert roc_auc_score(truth.ravel()[::7], model.predict_proba(image)[..., 1].ravel()[::7]) > 0.92


@pytest.mark.parametrize("smooth", ["regions", 2])
def test_probabilities_agree_with_labels_for_any_threads_and_blocks(smooth, monkeypatch):
    image = mosaic(OTHER)
    one, two = (PixelClassifier(smooth=smooth, n_jobs=n).fit(image, strokes(OTHER)) for n in (1, 2))
    shares, labels = one.predict_proba(image), one.predict(image)
    assert (shares.shape, shares.dtype, one.smooth_) == ((210, 301, 4), np.float32, smooth)
    np.testing.assert_allclose(shares.sum(axis=2), 1, atol=1e-4)
    np.testing.assert_array_equal(shares.argmax(axis=2) + 1, labels)
    np.testing.assert_array_equal(two.predict_proba(image), shares)
    monkeypatch.setattr(classifier, "_BLOCK", 110)
    monkeypatch.setattr(pixel_features, "_BLOCK_VALUES", 500_000)
    assert (one.predict(zarr.array(image)) == labels).mean() > 0.999


def test_several_images_may_each_show_some_classes():
    truths = [tiles([[1, 2]], (190, 240)), tiles([[3], [4]], (220, 200)), OTHER]
    images = [mosaic(truth) for truth in truths]
    model = PixelClassifier().fit(images, [strokes(truths[0]), strokes(truths[1]), 0 * OTHER])
    for found, truth in zip(model.predict(images), truths, strict=True):
        assert (found == truth).mean() > 0.95
    assert model.predict_proba(np.stack([images[0]] * 2)).shape == (2, 190, 240, 4)


def test_a_class_may_hold_several_textures():
    truth = tiles([[1, 2, 3], [4, 5, 6]], (240, 330))
    classes = np.array([0, 1, 2, 1, 2, 2, 1])
    model = PixelClassifier().fit(mosaic(truth), classes[strokes(truth)])
    assert (model.predict(mosaic(truth, seed=1)) == classes[truth]).mean() > 0.96


def test_colour_and_folders_paired_by_name(tmp_path):
    tints = np.array([[0, 0, 0], [30, -15, 0], [0, -8, 40]])
    truths = {"2": tiles([[1, 2]], (80, 90)), "10": tiles([[3], [1]], (70, 100))}
    for folder in ("images", "strokes"):
        (tmp_path / folder).mkdir()
    for name, truth in truths.items():
        image = 100 + noise(*truth.shape, 3) // 8 + tints[truth - 1]
        Image.fromarray(image.astype("u1")).save(tmp_path / f"images/{name}.png")
        Image.fromarray(strokes(truth).astype("u1")).save(tmp_path / f"strokes/{name}_strokes.png")
    model = PixelClassifier().fit(tmp_path / "images", tmp_path / "strokes")
    assert (model.predict(tmp_path / "images/10.png") == truths["10"]).mean() > 0.9


@pytest.mark.parametrize("smooth", ["regions", 1])
def test_saving_and_pickling(tmp_path, smooth):
    image, bank = np.dstack([mosaic(TRUTH), mosaic(TRUTH, 1)]), GaborBank([3, 6])
    model = PixelClassifier(bank, smooth=smooth, channel_axis=-1).fit(image, strokes(TRUTH))
    fastgabor.save(model, tmp_path / "m.model")
    for copy in (fastgabor.load(tmp_path / "m.model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(image), model.predict_proba(image))
    with pytest.raises(ImageError, match="3 bands, but the first scribbled image holds 2 bands"):
        model.predict(np.dstack([image, image[..., :1]]))
    model.arrays_[0] = model.arrays_[0][:, 1:]
    with pytest.raises(ValueError, match="do not fit"):
        model._check_state()


def test_images_on_another_scale_are_refused(model):
    image = mosaic(TRUTH)
    np.testing.assert_array_equal(model.predict(image.astype("f4")), model.predict(image))
    with pytest.raises(ImageError, match="bring it to their scale"):
        model.predict(image / 255)
    with pytest.raises(NotFittedError):
        clone(model).predict(image)


def test_two_pixels_are_enough_to_fit():
    scribbles = np.zeros((20, 30), int)
    scribbles[5, 5], scribbles[15, 25] = -1, 4
    image = np.indices((20, 30))[1] > 14
    assert PixelClassifier().fit(image, scribbles).predict(image)[10, [2, 28]].tolist() == [-1, 4]


@pytest.mark.parametrize(
    ("images", "scribbles", "words"),
    [
        (noise(20, 20), np.eye(20, dtype=int), "only the class 1"),
        (noise(20, 20), np.zeros((20, 20)), "only 0"),
        (noise(20, 20), noise(20, 21) % 3, r"is \(20, 20\), but the scribbles are \(20, 21\)"),
        (noise(20, 20), noise(20, 20), "hard brush"),
        (noise(20, 20), noise(20, 20) / 100, "whole numbers"),
        (noise(20, 20), np.where(np.eye(20), 255, 0xFFFFFF), "lie on white"),
        ([noise(20, 20)] * 2, noise(20, 20) % 3, "scribbles of its own"),
        ([noise(20, 20), noise(20, 20, 3)], [noise(20, 20) % 3] * 2, "holds colour"),
    ],
)
def test_mistakes(images, scribbles, words):
    with pytest.raises(ValueError, match=words):
        PixelClassifier().fit(images, scribbles)


def test_floats_to_1_and_to_255_are_not_mixed_up():
    image = mosaic(TRUTH).astype(float)
    model = PixelClassifier(smooth=0).fit(image / 255, strokes(TRUTH))
    assert model.predict(image / 25500).shape == TRUTH.shape  # A dark frame.
    with pytest.raises(ImageError, match="bring it to their scale"):
        model.predict(image)


@pytest.mark.parametrize("smooth", ["regions", 0])
def test_a_large_offset_changes_nothing(smooth):
    image, other = mosaic(TRUTH) / 300, mosaic(OTHER, 1) / 300
    plain, raised = (
        PixelClassifier(smooth=smooth).fit(image + level, strokes(TRUTH)).predict(other + level)
        for level in (0, 101_325)
    )
    assert (plain == raised).mean() > 0.99
    # Textures 1 and 3 differ only in their angle, which single pixels ignore on purpose.
    kinds = np.array([0, 1, 2, 3 if smooth == "regions" else 1, 4])
    assert (kinds[raised] == kinds[OTHER]).mean() > 0.93


@pytest.mark.parametrize(
    ("learnt", "given"),
    [((16, 0), (256, 0)), ((256, 0), (16, 0)), ((16, 0), (16, 32768)), ((16, 32768), (16, 0))],
)
def test_values_far_from_the_learnt_ones_are_refused(learnt, given):
    image, _, scribbles = cracks(0)
    first, second = ((image.clip(0, 255) * a + b).astype("u2") for a, b in (learnt, given))
    model = PixelClassifier(smooth=0).fit(first, scribbles)
    with pytest.raises(ImageError, match=r"far from the .* of the scribbled images"):
        model.predict(second)
    first[:10, :10] = 65535  # Neither a glint nor a slightly brighter exposure is another scale.
    assert model.predict(first + (first < 60000) * np.uint16(100)).all()


def test_named_bands_are_matched_by_name(tmp_path):
    truth = tiles([[1, 2]], (60, 80))
    bands = {"DAPI": 90 * truth + noise(60, 80) // 4, "GFP": 270 - 90 * truth, "RFP": 0 * truth}

    def saved(*names):
        path, metadata = tmp_path / f"{''.join(names)}.ome.tif", {"Channel": {"Name": names}}
        values = np.array([bands[name] for name in names], "u2")
        tifffile.imwrite(path, values, metadata=metadata | {"axes": "CYX"})
        return path

    images = [saved("DAPI", "GFP"), saved("GFP", "DAPI")]
    model = PixelClassifier().fit(images, [strokes(truth)] * 2)
    first, second = model.predict(images)
    np.testing.assert_array_equal(first, second)
    assert (first == truth).mean() > 0.97
    with pytest.raises(ImageError, match="RFP"):
        model.predict(saved("DAPI", "RFP"))


@pytest.mark.parametrize("smooth", ["regions", 2])
def test_nothing_outside_the_mask_counts(smooth):
    inside = np.hypot(*(np.indices(TRUTH.shape) - 105)) < 95
    image, found = mosaic(TRUTH), []
    for outside, mask in (0, inside), (1e4 * noise(*TRUTH.shape), inside), (np.nan, None):
        changed = np.where(inside, image, outside).astype("f4")
        model = PixelClassifier(smooth=smooth).fit(changed, strokes(TRUTH), mask)
        found.append(model.predict_proba(changed, mask))
        np.testing.assert_array_equal(found[-1], found[0])
    np.testing.assert_array_equal(np.isnan(found[0]).all(axis=2), ~inside)
    labels = model.predict(da.from_array(image, 70), da.from_array(inside, 90))
    np.testing.assert_array_equal(labels, (found[0].argmax(axis=2) + 1) * inside)
    assert (labels == TRUTH)[inside].mean() > (0.96 if smooth == "regions" else 0.6)


def test_class_weights_move_the_boundary_as_in_scikit_learn():
    image, truth, scribbles = cracks(0, deviation=60)
    rare = np.mean(scribbles[scribbles > 0] == 2)
    areas = [
        np.mean(PixelClassifier(smooth=0, class_weight=w).fit(image, scribbles).predict(image) == 2)
        for w in ({2: 0}, None, {1: 3, 2: 3}, "balanced", {1: rare, 2: 1 - rare})
    ]
    assert 0 == areas[0] < areas[1] == pytest.approx(areas[2], abs=1e-3)
    assert areas[1] < 1.2 * np.mean(truth == 2) < areas[3] == pytest.approx(areas[4], abs=1e-3)
    for wrong in "even", {1: -1}, {7: 1}:
        with pytest.raises(ValueError, match="class_weight"):
            PixelClassifier(class_weight=wrong).fit(image, scribbles)


def test_more_labels_are_better_up_to_whole_images():
    cases, (other, truth, _) = [cracks(seed, 50) for seed in range(3)], cracks(9, 50)
    images, truths, scribbles = map(list, zip(*cases, strict=True))
    errors = [
        np.mean(PixelClassifier().fit(*examples).predict(other) != truth)
        for examples in [(images[0], scribbles[0]), (images[0], truths[0]), (images, truths)]
    ]
    assert errors[0] > errors[1] > errors[2]


def test_auto_keeps_its_own_strokes_on_small_things_among_textures():
    y, x = np.indices((200, 230))
    specks = np.hypot(y % 40 - 20, x % 40 - 20) < 2.5
    truth = np.where(specks, 3, tiles([[1, 2]], specks.shape))
    image = np.where(specks, 255, mosaic(tiles([[1, 2]], specks.shape)))
    scribbles = np.where(specks, 3 * (y < 80), strokes(tiles([[1, 2]], specks.shape)))
    found = PixelClassifier().fit(image, scribbles).predict(image + 1e-3)  # No stroke is kept.
    assert (found == scribbles)[scribbles > 0].mean() > 0.95
    assert (found[truth == 3] == 3).mean() > 0.9


@pytest.mark.parametrize("material", [skimage.data.grass, skimage.data.gravel])
def test_auto_takes_regions_where_only_they_fit_the_strokes(material):
    sample, truth = material(), tiles([[1, 2]], (192, 256))
    image = np.where(truth == 1, sample[:192, :256], sample.T[:192, :256])
    assert (PixelClassifier().fit(image, strokes(truth, 50)).predict(image) == truth).mean() > 0.8
    assert PixelClassifier().fit(image, truth).smooth_ == "regions"


def test_corrections_along_boundaries_keep_the_regions():
    image, scribbles, (y, x) = mosaic(TRUTH), strokes(TRUTH, 90), np.indices(TRUTH.shape)
    for top, left in (20, 112), (60, 116), (140, 112), (180, 115), (97, 30), (100, 190):
        scribbles = np.where(np.hypot(y - top, x - left) < 7, TRUTH, scribbles)
        assert PixelClassifier().fit(image, scribbles).smooth_ == "regions"


def test_a_sampled_bank_keeps_its_spacing():
    image, bank = mosaic(TRUTH), GaborBank([2.5, 5], zero_mean=True)
    for find in (
        lambda own, **given: fastgabor.segment(image, 4, own, **given),
        lambda own, **given: (
            PixelClassifier(own, **given).fit(image, strokes(TRUTH)).predict(image)
        ),
    ):
        np.testing.assert_array_equal(find(bank.sampled(0.5)), find(bank, spacing=0.5))


@pytest.mark.parametrize("classes", [[1, 2], [1, 3, 2]])
def test_a_dab_is_learnt_beside_a_large_filled_area(classes):
    truth = tiles([classes], (150, 240))
    image = np.random.default_rng(0).normal(40.0 * truth, 5)
    scribbles = truth * (truth != 2)
    scribbles[70:74, 200:204] = 2
    assert (PixelClassifier(smooth=0).fit(image, scribbles).predict(image) == truth).mean() > 0.95


def test_an_image_that_changed_in_place_is_described_anew():
    image, truth, scribbles = cracks(0)
    model = PixelClassifier().fit(image := image.astype("f4"), scribbles)
    image[:] = image[::-1]
    assert (model.predict(image) == truth[::-1]).mean() > 0.93


def test_the_model_of_pixels_uses_a_given_bank():
    y, x = np.indices((120, 160))
    image, truth = np.where(x < 80, np.sin(x), np.sin(y)), 1 + (x >= 80)
    scribbles, banks = truth * (y % 30 == 9), [GaborBank(6, orientations=[0])]
    for bank in [*banks, GaborBank.from_kernels([banks[0].kernel(0)])]:
        model = PixelClassifier(bank, smooth=0).fit(image, scribbles)
        assert (model.predict(image) == truth).mean() > 0.97


def blobs(seed, spacing=(2, 1, 1)):
    """Balls, and discs that look the same within a slice but lie in no other."""
    z, y, x = np.indices((24, 72, 72)) * np.reshape(spacing, (3, 1, 1, 1))
    round_ = np.hypot(y % 24 - 12, x % 24 - 12)
    is_ball = (y // 24 + x // 24 + seed) % 2 == 0
    balls = is_ball & (np.hypot(round_, z % 24 - 12) < 7)
    discs = ~is_ball & (round_ < 7) & (z % 24 == 12)
    return 60.0 * (balls | discs) + np.random.default_rng(seed).normal(0, 8, z.shape), 1 + balls


def test_strokes_on_a_few_slices_segment_a_volume_in_3d(tmp_path, monkeypatch):
    (volume, truth), (other, expected) = blobs(0), blobs(1)
    scribbles = truth * np.isin(np.arange(24), [4, 6, 9, 10])[:, None, None]
    model = PixelClassifier(volume=True, spacing=(2, 1, 1)).fit(volume, scribbles)
    fastgabor.save(model, tmp_path / "a.model")
    found = fastgabor.load(tmp_path / "a.model").predict(other)
    assert 2 * np.sum((found == 2) & (expected == 2)) / np.sum([found == 2, expected == 2]) > 0.9
    assert (found[18] == expected[18]).mean() > 0.98  # A slice through both balls and discs.
    monkeypatch.setattr(pixel_features, "_BLOCK_VALUES", 3_000_000)
    assert (model.predict(zarr.array(other)) == found).mean() > 0.9999
    with pytest.raises(ImageError, match="volume"):
        model.predict(other[0])
    with pytest.raises(ValueError, match="needs 2-D filters"):
        model.set_params(smooth="regions").fit(volume, scribbles)


def test_a_volume_gives_a_scarce_class_nothing_that_is_only_a_little_like_it():
    z, y, x = np.indices((24, 72, 72))
    ball = np.hypot(np.hypot(y - 30, x - 30), 2 * z - 12) < 7
    volume = 60.0 * ball + 45 * (z > 19) + np.random.default_rng(0).normal(0, 8, z.shape)
    scribbles = (1 + ball) * np.isin(z, [5, 7]) * (y % 10 == 0)
    found = PixelClassifier(volume=True, spacing=(2, 1, 1)).fit(volume, scribbles).predict(volume)
    assert 2 * np.sum((found == 2) & ball) / np.sum([found == 2, ball]) > 0.7


def test_lengths_follow_the_spacing():
    image, truth, scribbles = cracks(0, deviation=10)
    model = PixelClassifier(smooth=0, spacing=0.5).fit(image, scribbles)
    finer = ndimage.zoom(image, (3, 1), order=1, grid_mode=True, mode="nearest")
    found = model.set_params(spacing=(0.5 / 3, 0.5)).predict(finer)[1::3]
    assert (found == model.set_params(spacing=0.5).predict(image)).mean() > 0.99
    assert (found == truth).mean() > 0.96


def test_a_medical_file_is_taken_slice_by_slice(tmp_path):
    itk = pytest.importorskip("SimpleITK")
    truths = [tiles([[1, 2]], (90, 100)), tiles([[2], [1]], (90, 100))]
    image = itk.GetImageFromArray(np.stack(list(map(mosaic, truths)), axis=1))
    image.SetSpacing((0.5, 4, 0.5))
    itk.WriteImage(image, path := tmp_path / "a.nrrd")
    model = PixelClassifier().fit(path, np.stack([strokes(truths[0], 20), 0 * truths[0]], axis=1))
    assert (model.predict(path) == np.stack(truths, axis=1)).mean() > 0.9
    # An array does not state its pixels' size, so it is taken to be the learnt one.
    np.testing.assert_array_equal(model.predict(mosaic(truths[1])), model.predict(path)[:, 1])
    with pytest.raises(ImageError, match=r"volume=True"):
        fastgabor.segment(path, 2)
