"""Near copies among the examples must not make new images seem unfamiliar."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from fastgabor import Recognizer
from fastgabor.recognizers.kernel_ridge import ridge
from fastgabor.recognizers.kernel_ridge.posterior import Posterior

LABELS = np.arange(72) % 3
COPIES = {"cropped": np.s_[:, 1:, 1:], "mirrored": np.s_[:, :, ::-1]}


def textures():
    noise, widths = np.random.default_rng(0).random((72, 48, 48)), [1, (1, 2), 2]
    pairs = zip(noise, LABELS, strict=True)
    return np.array([ndimage.gaussian_filter(image, widths[label]) for image, label in pairs])


def with_copies(kind):
    images = textures()[:36]
    return Recognizer().fit([*images, *images[COPIES[kind]]], np.tile(LABELS[:36], 2))


@pytest.mark.parametrize("kind", COPIES)
def test_new_images_stay_familiar(kind):
    found = with_copies(kind).assess(textures()[36:])
    assert (found.familiarity >= 0.05).mean() > 0.8
    assert found.probabilities.max(axis=1).mean() > 0.85


def test_correcting_an_image_that_has_a_copy_gives_what_fit_would():
    model, images = with_copies("cropped"), textures()
    model.partial_fit(images[:1], [1])
    fresh = Recognizer().fit_features(model.examples_ / 127, model.exemplar_labels_)
    assert_allclose(model.familiarity(images[36:42]), fresh.familiarity(images[36:42]))


def test_leaving_out_a_group_equals_a_regression_without_it():
    points, labels = np.random.default_rng(0).random((12, 3)), np.arange(12) % 2
    kernel = np.exp(-np.square(points[:, None] - points).sum(axis=2))
    solution = ridge.solve_exactly(kernel, targets := ridge.indicators(labels), 0.1)
    posterior = Posterior.of(solution, targets, [np.array([2, 0, 4])])
    means, variances = posterior.left_out(labels, np.full(12, 0.1))
    rest, full = np.delete(np.arange(12), [0, 2, 4]), kernel + ridge.OFFSET
    weights = np.linalg.solve(full[np.ix_(rest, rest)] + 0.1 * np.eye(9), full[rest, 2])
    assert_allclose(means[2], weights @ targets[rest])
    assert_allclose(variances[2], full[2, 2] - weights @ full[rest, 2])
