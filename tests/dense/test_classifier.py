import pickle

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import fastgabor
from fastgabor import GaborBank, ImageError, PixelClassifier
from fastgabor.dense.segmentation import classifier
from tests.dense.mosaics import mosaic, strokes, tiles
from tests.pictures import noise

TRUTH = tiles([[1, 2], [3, 4]], (200, 230))
OTHER = tiles([[4, 1, 3], [2, 4, 1]], (210, 301))


@pytest.fixture(scope="module")
def model():
    return PixelClassifier().fit(mosaic(TRUTH), 10 * strokes(TRUTH))


def cracks(seed, deviation=25):
    """Thin dark lines at all angles, and a few pixels of each class."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 9)
    truth = 1 + (abs(field) < 1.5 * np.hypot(*np.gradient(field)))
    scribbles = truth * (np.arange(200) % 40 == 7)[:, None]
    return 200 - 50.0 * truth + rng.normal(0, deviation, truth.shape), truth, scribbles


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
