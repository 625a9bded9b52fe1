"""HOG, LBP and their classifiers are as strong as their users would make them."""

import numpy as np
import pytest
from PIL import Image
from skimage import data, feature
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from fastgabor import evaluate
from fastgabor.experiments import classifiers
from fastgabor.experiments.classifiers import CrossValidated, GaussianRidge
from fastgabor.experiments.descriptors import Hog, Lbp, WeightedPart
from tests.experiments.sets import striped_set

PHOTO = data.astronaut()[:128, 150:278]


def parts(descriptor, pixels):
    (row,) = rows = np.empty((1, descriptor.count), np.float32)
    assert not descriptor.fill_rows([pixels], rows)
    return np.split(row, np.cumsum([part.size for part in descriptor.parts])[:-1])


def test_the_descriptors_are_scikit_images():
    expected = feature.hog(PHOTO, 9, (16, 16), (2, 2), channel_axis=-1)
    assert parts(Hog(), PHOTO)[0] == pytest.approx(expected, abs=1e-4)
    grey = np.asarray(Image.fromarray(PHOTO).convert("L"))
    regions, _, unturned, *_ = parts(Lbp(), PHOTO)
    codes = feature.local_binary_pattern(grey, 8, 1, "nri_uniform")[:32, 32:64].astype(int)
    assert regions[59:118] ** 2 == pytest.approx(np.bincount(codes.flat, minlength=59) / 32**2)
    codes = feature.local_binary_pattern(grey, 8, 1, "uniform").astype(int)
    assert unturned[:10] ** 2 == pytest.approx(np.bincount(codes.flat) / 128**2)


def test_deep_images_are_described_as_their_bytes_are():
    pixels = PHOTO[..., :1].copy()
    pixels[0, :2, 0] = 0, 255
    for deep in (pixels / 255, pixels.astype(np.uint16) * 16, pixels.astype(np.int32) - 900):
        assert np.array_equal(parts(Hog(), deep)[0], parts(Hog(), pixels)[0])
    bad = np.full((8, 8, 1), np.nan)
    assert list(Hog().fill_rows([pixels, bad], np.empty((2, Hog().count), np.float32))) == [1]


def test_colour_alone_can_tell_the_classes_apart():
    images, _ = striped_set({"a": 24}, noise=3)
    tints = np.array([[12, -6, 0], [-12, 6, 0]] * 12)  # Both are as bright.
    coloured = (np.array(images)[..., None] // 2 + 64 + tints[:, None, None]).astype(np.uint8)
    result = evaluate(coloured, [0, 1] * 12, methods=["hog", "lbp"], splits=1, train_size=6)
    assert result.accuracy("hog")[0] == result.accuracy("lbp")[0] == 1


def two_parts(count):
    """Three classes, which only the second, lighter part tells apart."""
    rng, labels = np.random.default_rng(count), np.arange(count) % 3
    rows = rng.normal(size=(count, 46)).astype(np.float32)
    rows[:, 40:43] += 3 * np.eye(3)[labels]
    return rows, labels


def test_the_training_images_choose_the_part_that_counts():
    model = GaussianRidge([WeightedPart(40, 1), WeightedPart(6, 0.15)]).fit(*two_parts(60))
    assert model.weights_[1] > 2 * model.weights_[0]
    assert model.score(*two_parts(300)) > 0.9


def test_the_ridge_answers_as_scikit_learns_does_and_nearly_so_from_centres(monkeypatch):
    (rows, labels), (queries, _) = two_parts(90), two_parts(300)
    rows, queries = rows[:, 38:], queries[:, 38:]
    model = GaussianRidge([WeightedPart(8, 1)]).fit(rows, labels)
    scaled = [(x - rows.mean(0)) / (rows.std(0) + rows.std(0).mean() / 2) for x in (rows, queries)]
    unit = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in scaled]
    kernels = [np.exp(model.weights_[0] * (x @ unit[0].T - 1)) + 1 for x in unit]
    reference = KernelRidge(model.penalty_, kernel="precomputed").fit(kernels[0], np.eye(3)[labels])
    expected = reference.predict(kernels[1]).argmax(axis=1)
    assert np.array_equal(model.predict(queries), expected)
    monkeypatch.setattr(classifiers, "_CENTRES", 45)
    assert np.mean(model.fit(rows, labels).predict(queries) == expected) > 0.93


@pytest.mark.filterwarnings("error")
def test_the_networks_classifier_learns_without_a_warning():
    add = {"probe": ("pixels", classifiers.linear_probe())}
    images, labels = striped_set({"a": 6, "b": 6, "c": 6})
    result = evaluate(images, labels, methods=[], add=add, splits=1, shots=[1], n_jobs=1)
    assert result.accuracy("probe")[0] == result.curves[1].accuracy("probe")[0] == 1


def test_cross_validation_finds_the_penalty_and_bears_tiny_classes():
    rows, labels = two_parts(60)
    rows, labels = rows[:, 40:], np.where(labels == 2, 0, labels)  # A strong penalty answers 0.
    model = CrossValidated(LogisticRegression(), (1e-6, 1.0))
    assert model.fit(rows, labels).C_ == 1
    assert model.fit(rows[:2], labels[:2]).C_ == 1e-6
    assert model.fit(rows[:3], labels[:3]).predict(rows).shape == (60,)
