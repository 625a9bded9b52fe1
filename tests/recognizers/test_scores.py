"""The promised share of good images is turned away, and the unranked scores decide `predict`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fastgabor import Recognizer
from tests.pictures import noise
from tests.recognizers.helpers import digits
from tests.recognizers.test_best import LABELS, described, first, fitted


def smoothed_noise(count, width=1.5):
    tiles = np.random.default_rng(0).normal(size=(count, 64, 64))
    return ndimage.gaussian_filter(tiles, (0, width, width))


@functools.cache
def good_rows():
    return Recognizer().describe(smoothed_noise(40), flaws=True)


@pytest.mark.parametrize("kind", ["flaws", "whole images", "two classes", "near copies"])
def test_a_new_image_ranks_as_the_examples_do(kind):
    """Then its familiarity is uniform, so a threshold turns away the share that it names."""
    rows, labels, rng, found = good_rows(), None, np.random.default_rng(0), []
    if kind in ("whole images", "two classes"):
        rows = rows[:, : Recognizer().make_features().count]
    if kind == "two classes":
        rows = np.stack([rows, Recognizer().describe(smoothed_noise(40, 3))], axis=1)
        labels = [0, 1] * 10
    for _ in range(12):
        train, new = np.split(rng.permutation(rows), [10 if labels else 20])
        train, new = (part.reshape(-1, rows.shape[-1]) for part in (train, new[:20]))
        if kind == "near copies":
            train = np.vstack([train, 0.98 * train + 0.02 * train.mean(axis=0) + 1e-3])
        found.append(Recognizer().fit_features(train, labels).familiarity_features(new))
    assert 0.44 < np.mean(found) < 0.62
    assert 0.005 < np.mean(np.concatenate(found) < 0.05) < 0.09


@pytest.mark.parametrize("threshold", [None, 0.1, 0.35, 1])
def test_one_class_decides_as_an_outlier_detector(threshold):
    model, rows = Recognizer(min_familiarity=threshold).fit_features(good_rows()[:20]), good_rows()
    scores, decisions = model.score_samples_features(rows), model.decision_function_features(rows)
    assert_array_equal(decisions, scores - model.offset_)
    assert_array_equal(model.predict_features(rows), np.where(decisions < 0, -1, 1))
    assert_array_equal(decisions < 0, model.familiarity_features(rows) < (threshold or 0.05))


def test_four_good_images_still_give_scores_that_sort_the_flaws():
    tiles = smoothed_noise(5)
    flawed = np.repeat(tiles[4:], 3, axis=0)
    flawed[:, 30:33, 10:50] -= np.array([0, 1, 3])[:, None, None]
    model = Recognizer().fit(tiles[:4])
    for scores in (model.score_samples(flawed), model.decision_function(flawed)):
        assert (np.diff(scores) < -0.1).all()
    assert model.decision_function(flawed).min() > 0  # As `predict` can reject nothing.


def test_logits_give_the_class_and_the_probabilities_before_they_fade():
    model, rows = fitted(slice(100)), described()[:50]
    logits = model.decision_function_features(rows)
    assert_array_equal(model.classes_[logits.argmax(axis=1)], model.predict_features(rows))
    assert_allclose(softmax(logits, axis=1), model.predict_proba_features(rows), atol=1e-6)
    assert model.score_samples([noise(64, 64)]) < model.score_samples_features(rows).min()
    assert model.decision_function([]).shape == (0, 10)


def test_two_classes_get_one_value_which_ranks_unfamiliar_images_too():
    model = fitted(first([10, 10]))
    chosen = np.flatnonzero(LABELS < 2)[20:40]
    images = np.pad(digits()[0][chosen], ((0, 0), (1, 1), (1, 1)))
    decisions = model.decision_function(images)
    assert_array_equal(decisions > 0, model.predict(images) == 1)
    assert roc_auc_score(LABELS[chosen], decisions) > 0.95


def test_a_declared_class_without_examples_has_the_lowest_logit():
    model = Recognizer().partial_fit_features(described()[[1, 3]], [1, 3], classes=[1, 2, 3])
    logits = model.decision_function_features(described()[:4])
    assert np.isfinite(logits).all() and (logits.argmin(axis=1) == 1).all()
