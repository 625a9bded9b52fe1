"""`Recognizer`'s mathematics against brute force, and what only it promises."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.base import clone

from fastgabor import Recognizer
from fastgabor.features.signature import BLOCKS, mirroring
from fastgabor.recognizers.kernel_ridge import calibration, ridge, similarity, weighting
from fastgabor.recognizers.kernel_ridge import model as memory
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes
from tests.pictures import grey_photograph, noise
from tests.recognizers.helpers import digits

LABELS = digits()[1][:300]


@functools.cache
def described():
    return Recognizer().describe(digits()[0][:300])


def fitted(train, **parameters):
    return Recognizer(**parameters).fit_features(described()[train], LABELS[train])


def first(counts):
    """The first so many examples of each digit."""
    return np.concatenate([np.flatnonzero(digit == LABELS)[:n] for digit, n in enumerate(counts)])


def small_problem():
    points = np.random.default_rng(0).normal(size=(23, 4))
    return np.exp(-cdist(points, points, "sqeuclidean") / 4), ridge.indicators(np.arange(23) % 3)


def test_exact_answers_for_examples_left_out():
    kernel, targets = small_problem()
    found, kernel = ridge.solve_exactly(kernel, targets, 0.05), kernel + ridge.OFFSET
    assert_allclose((kernel + 0.05 * np.eye(23)) @ found.coefficients, targets, atol=1e-9)
    for index in range(23):
        rest = np.delete(range(23), index)
        solved = np.linalg.solve(kernel[rest][:, rest] + 0.05 * np.eye(22), targets[rest])
        assert_allclose(found.left_out[index], kernel[index, rest] @ solved, atol=1e-9)


@pytest.mark.parametrize("noise", [np.full(23, 0.05), np.geomspace(0.01, 1, 23)])
def test_nystroem_answers_for_examples_left_out(monkeypatch, noise):
    monkeypatch.setattr(ridge, "_CHUNK", 7)
    monkeypatch.setattr(ridge, "_AXES", 3)
    (kernel, targets), centres = small_problem(), np.array([0, 3, 6, 7, 8, 13, 14, 22])
    tall = kernel[:, centres]
    found = ridge.solve_with_centres(tall[centres], tall.__getitem__, centres, targets, noise)
    kernel += ridge.OFFSET

    def solve(examples, centres):
        rows = kernel[examples][:, centres]
        prior = kernel[centres][:, centres] + ridge._JITTER * np.eye(len(centres))
        weighted = rows.T / noise[examples]
        return np.linalg.solve(weighted @ rows + prior, weighted @ targets[examples])

    assert_allclose(found.coefficients, solve(np.arange(23), centres), atol=1e-8)
    for place, index in enumerate(centres):
        others = centres[centres != index]
        expected = kernel[index, others] @ solve(np.delete(range(23), index), others)
        assert_allclose(found.left_out[place], expected, atol=1e-6)


@pytest.mark.parametrize("dimensions", [2, 8, 60])
@pytest.mark.parametrize(("noise", "tolerance"), [(1e-4, 0.05), (0.02, 0.005)])
def test_nystroem_in_float32_answers_as_in_float64(dimensions, noise, tolerance):
    points, centres = np.random.default_rng(0).normal(size=(1200, dimensions)), np.arange(400)
    kernel = np.exp(-cdist(points, points[centres], "sqeuclidean") / (2.5 * dimensions))
    kernel[centres, centres] += 2e-3  # As compression does.
    targets = ridge.indicators((points[:, 0] > 0) + 2 * (points[:, 1] > 0))
    rough, fine = (
        ridge.solve_with_centres(tall[centres], tall.__getitem__, centres, targets, noise)
        for tall in (kernel.astype(np.float32), kernel)
    )
    assert abs((kernel + ridge.OFFSET) @ (rough.coefficients - fine.coefficients)).max() < tolerance
    assert_allclose(rough.left_out, fine.left_out, atol=tolerance)


def test_the_gradient_of_the_cost():
    train = first([9, 4, 1, 2])
    examples, labels = similarity.as_bytes(described()[train]), LABELS[train]
    kernels = similarity.block_similarities(examples, similarity.kernel_rates(examples), 1)
    arguments = (
        kernels.astype(float),
        calibration.LeaveOneOutLoss.of(labels, np.linspace(0.7, 1.3, len(labels))),
    )
    point = np.random.default_rng(0).normal(0, 0.5, len(BLOCKS) + 3)
    ahead, behind = (
        approx_fprime(point, lambda at: weighting.cost(at, *arguments)[0], step)
        for step in (0.01, -0.01)
    )
    # Less the prior's share, which would hide the rest.
    found, expected = weighting.cost(point, *arguments)[1] - point, (ahead + behind) / 2 - point
    assert abs(expected).min() > 1e-4
    assert_allclose(found, expected, rtol=0.01, atol=3e-5)


@pytest.mark.parametrize("mirror", [0.0, 0.4])
def test_similarity_in_tiles(monkeypatch, mirror):
    monkeypatch.setattr(similarity, "_LEAST_SHARE", 3)
    examples, (order, signs) = similarity.as_bytes(described()[:10]), mirroring()
    rates, weights = similarity.kernel_rates(examples), np.linspace(0.01, 0.2, len(BLOCKS))
    expected = np.zeros((10, 10))
    for others, count in ((examples, 1), (examples[:, order] * signs, mirror)):
        for block, rate, weight in zip(BLOCKS, rates, weights, strict=True):
            shares = np.array([1, 2, 1, 2, 4, 2, 1, 2, 1] if block.regions > 1 else [16]) / 16
            sides = (np.hsplit(x[:, block.columns], block.regions) for x in (examples, others))
            for share, a, b in zip(shares, *sides, strict=True):
                expected += count * weight * share * np.exp(-rate * cdist(a, b, "sqeuclidean"))
    kernel = similarity.Similarity(rates, weights, mirror)
    every, some = kernel.coded(examples), np.array([9, 0, 2, 3, 4, 6, 7])
    assert_allclose(kernel.among(every, 2), expected, rtol=1e-5)
    assert_allclose(kernel.own(every), expected.diagonal(), rtol=1e-5)
    assert_allclose(kernel.between(every.take(slice(1, None)), every, 1), expected[1:], rtol=1e-5)
    assert_allclose(kernel.between(every.take([0]), every.take(some), 2), expected[:1, some], 1e-5)


def test_similarity_of_the_most_distant_bytes():
    rows = np.full((2, similarity.COLUMNS), [[127], [-127]], np.int8)
    rates, weights = np.full(len(BLOCKS), 1e-8), np.eye(len(BLOCKS))[-1]
    kernel = similarity.Similarity(rates, weights, 0.0)
    found = kernel.among(kernel.coded(rows), 1)
    assert found[0].tolist() == pytest.approx([1, np.exp(-1e-8 * 254**2 * BLOCKS[-1].entries)])


def test_samples_are_spread_over_the_classes():
    labels = np.repeat([0, 1, 2], [50, 2, 20])
    assert np.bincount(labels[spread_over_classes(labels, 22)]).tolist() == [10, 2, 10]
    labels = np.arange(9000) % 1000
    assert set(np.bincount(labels[weighting._sample(labels)])) == {0, 5}


def test_one_example_a_class():
    scores = fitted(first([1] * 10)).predict_proba_features(described()[10:])
    accuracy = (scores.argmax(axis=1) == LABELS[10:]).mean()
    assert accuracy > 0.65
    assert scores.max(axis=1).mean() == pytest.approx(accuracy, abs=0.15)


@pytest.mark.parametrize(("few", "least"), [(1, 0.5), (3, 0.75)])
def test_small_classes_hold_their_own_against_large_ones(few, least):
    train = first([few, 20] * 5)
    test = np.delete(range(300), train)
    right = fitted(train).predict_features(described()[test]) == LABELS[test]
    assert right[LABELS[test] % 2 == 0].mean() > least
    assert right[LABELS[test] % 2 == 1].mean() > 0.85


def test_scores_follow_the_noise_in_the_labels():
    labels = LABELS % 2 ^ (np.random.default_rng(0).random(300) < 0.25)
    model = Recognizer().fit_features(described()[:200], labels[:200])
    assert 0.6 < model.predict_proba_features(described()[200:]).max(axis=1).mean() < 0.8
    assert fitted(slice(200)).predict_proba_features(described()[200:]).max(axis=1).mean() > 0.9


def test_a_single_class():
    assert_array_equal(fitted(first([4])).predict_proba_features(described()[:3]), np.ones((3, 1)))


def test_tells_mirror_images_apart_when_they_are_the_classes():
    twos = digits()[0][:300][LABELS == 2][:20]
    model = Recognizer().fit([*twos[:10], *twos[:10, :, ::-1]], [0] * 10 + [1] * 10)
    assert model.mirror_ < 0.4
    assert model.predict([*twos[10:], *twos[10:, :, ::-1]]).tolist() == [0] * 10 + [1] * 10


def test_finds_that_colour_tells_the_classes_apart():
    corners, labels = noise(40, 2).astype(int), np.arange(40) % 2
    crops = np.array([grey_photograph(300, 300)[y : y + 40, x : x + 40] for y, x in corners])
    images = crops[..., None] * np.array([[1, 0.9, 0.8], [0.8, 0.9, 1]])[labels, None, None]
    model, prior = Recognizer().fit(images[:20], labels[:20]), fitted(first([1, 1]))
    assert model.score(images[20:], labels[20:]) == 1
    assert sum(model.block_weights_.values()) == pytest.approx(1)
    assert model.block_weights_["colour regions"] > 1.2 * prior.block_weights_["colour regions"]


def test_partial_fit_is_fit_on_everything():
    images, model = digits()[0], Recognizer()
    train = np.argsort(-LABELS[:40], kind="stable")  # Later classes sort before the earlier.
    model.partial_fit_features(described()[train[:1]], LABELS[train[:1]])
    model.partial_fit(images[train[1:9]], LABELS[train[1:9]])
    model.partial_fit_features(described()[train[9:]], LABELS[train[9:]])
    expected = fitted(train).predict_proba_features(described())
    assert_array_equal(model.predict_proba_features(described()), expected)


def test_large_sets_keep_their_accuracy_with_fewer_centres(monkeypatch):
    exact = fitted(slice(200)).predict_proba_features(described()[200:])
    monkeypatch.setattr(memory, "_EXACT", 100)
    monkeypatch.setattr(memory, "_CENTRES", 100)
    monkeypatch.setattr(memory, "_CALIBRATION", 80)
    monkeypatch.setattr(weighting, "_SAMPLE", 40)
    model = fitted(slice(200))
    scores = model.predict_proba_features(described()[200:])
    assert np.bincount(LABELS[model._model.centres]).tolist() == [10] * 10
    assert (scores.argmax(axis=1) == exact.argmax(axis=1)).mean() > 0.95
    assert abs(scores - exact).mean() < 0.01
    threaded = fitted(slice(200), n_jobs=2)
    assert_array_equal(threaded.predict_proba_features(described()[200:]), scores)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1.5])
def test_foreign_rows_are_refused_and_change_nothing(value):
    model, rows = fitted(slice(20)), described()[:20].copy()
    expected = model.predict_proba_features(rows)
    rows[17, 5] = value
    for learn in (model.fit_features, model.partial_fit_features):
        with pytest.raises(ValueError, match="from describe"):
            learn(rows, LABELS[:20] + 1)
    with pytest.raises(ValueError, match="from describe"):
        model.predict_features(rows)
    assert_array_equal(model.predict_proba_features(described()[:20]), expected)


def test_clone():
    assert vars(clone(fitted(slice(5), n_jobs=2))) == Recognizer(n_jobs=2).get_params()
