"""What `Recognizer` says besides a class: familiarity, flaws, matches and an embedding."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import fastgabor
from fastgabor import Recognizer
from fastgabor.recognizers.kernel_ridge import ridge
from fastgabor.recognizers.kernel_ridge.posterior import Posterior
from tests.pictures import grey_photograph, noise
from tests.recognizers.helpers import WORDS, digits, quick_best
from tests.recognizers.test_best import LABELS, described, fitted, small_problem


@functools.cache
def split():
    """A model of half the digits, new images of those, and images of the others."""
    known = np.random.default_rng(0).permutation(np.flatnonzero(LABELS < 5))
    return fitted(known[:75]), known[75:], np.flatnonzero(LABELS >= 5)


def test_the_posterior_against_a_gaussian_process_solved_by_hand():
    (kernel, targets), noises = small_problem(), np.geomspace(0.01, 0.5, 23)
    kernel = kernel.astype(np.float32)

    def by_hand(train, query):
        covariance = kernel[np.ix_(train, train)] + 1.0 + np.diag(noises[train])
        weights = np.linalg.solve(covariance, row := kernel[query, train] + 1.0)
        return weights @ targets[train], 2 - weights @ row

    solution = ridge.solve_exactly(kernel[:20, :20], targets[:20], noises[:20])
    posterior = Posterior.of(solution, targets[:20], [])
    for new in (20, 21):
        posterior = posterior.extended(kernel[new, : new + 1], new % 3, noises[new])
    found = posterior.answer(kernel[22:, :22], np.ones(1))
    assert_allclose(np.hstack([found[0][0], found[1]]), np.hstack(by_hand(range(22), 22)), 0, 1e-4)
    means, variances = posterior.left_out(np.arange(22) % 3, noises[:22])
    expected = [np.hstack(by_hand(np.delete(range(22), index), index)) for index in range(22)]
    assert_allclose(np.c_[means, variances], expected, atol=1e-4)


def test_familiarity_is_a_p_value_that_tells_unseen_classes():
    model, known, unseen = split()
    usual, odd = (model.familiarity_features(described()[part]) for part in (known, unseen))
    assert (usual >= 0.05).mean() > 0.9
    assert 0.35 < np.median(usual) < 0.65
    assert roc_auc_score([1] * len(usual) + [0] * len(odd), [*usual, *odd]) > 0.95
    assert 1 / 76 <= odd.min() == pytest.approx(1 / 76)
    assert len(set(odd)) == len(odd)


def test_probabilities_fall_to_chance_for_other_kinds_of_image_alone():
    model, known, _ = split()
    foreign = [noise(side, side) for side in (16, 64, 200)] + [grey_photograph(90, 90)]
    assert_allclose(found := model.predict_proba(foreign), 0.2, atol=0.05)
    assert_array_equal(model.predict(foreign), found.argmax(axis=1))
    assert model.predict_proba_features(described()[known]).max(axis=1).mean() > 0.95


def test_rejection():
    model = quick_best(min_familiarity=0.2).fit(digits()[0][:30], WORDS[LABELS[:30]])
    images = [digits()[0][0], noise(64, 64)]
    assert model.predict(images).tolist() == ["zero", -1]
    assert model.score(images, ["zero", -1]) == 1
    labels, probabilities, familiarity = model.set_params(unknown_label="other").assess(images)
    assert labels.tolist() == ["zero", "other"]
    assert_array_equal(probabilities, model.predict_proba(images))
    assert_array_equal(familiarity, model.familiarity(images))
    with pytest.raises(ValueError, match="is one of the classes"):
        model.set_params(unknown_label="one").predict(images)
    with pytest.raises(ValueError, match="min_familiarity must be"):
        model.set_params(min_familiarity=5).predict(images)


def test_a_threshold_that_few_examples_cannot_reach_is_pointed_out():
    with pytest.warns(UserWarning, match="with 10 examples no familiarity is under 1/11"):
        fitted(slice(10), min_familiarity=0.05).predict_features(described()[:1])


def test_matches():
    model = fitted(slice(30))
    found = model.match_features(described()[[7, 30]], k=3)
    assert found.names[0, 0] == "image 7" and found.distances[0, 0] < 1e-3
    assert (np.diff(found.distances) > 0).all()
    assert_array_equal(found.labels, LABELS[found.exemplars])
    assert found.labels[1].tolist() == [0, 0, 0]
    assert model.match(digits()[0][:2], k=99).exemplars.shape == (2, 30)
    assert model.match([], k=2).names.shape == (0, 2)


def test_the_embedding_serves_neighbours_and_clusters_of_unseen_classes_too():
    model, known, unseen = split()
    for part, least in ((known, 0.9), (unseen, 0.5)):
        rows = model.transform_features(described()[part])
        clusters = KMeans(5, n_init=3, random_state=0).fit_predict(rows)
        assert adjusted_rand_score(LABELS[part], clusters) > least
    assert_array_equal(model.transform_features(described()[unseen[:1]]), rows[:1])
    images = digits()[0][:80]
    twice = (other := quick_best()).fit_transform(iter(images[[0, 1, 0]]), [0, 1, 0])
    assert_array_equal(twice, other.transform(images[[0, 1, 0]]))
    steps = make_pipeline(quick_best(), KNeighborsClassifier(1)).set_output(transform="pandas")
    assert steps.fit(images[:50], LABELS[:50]).score(images[50:], LABELS[50:80]) > 0.8


@pytest.mark.parametrize(
    "method",
    ["familiarity", "match", "transform", "assess", "remove", "score_samples", "decision_function"],
)
def test_unfitted(method):
    with pytest.raises(NotFittedError):
        getattr(Recognizer(), method)(digits()[0][:1])


def tiles(seed, count, flawed=False):
    """Striped tiles with a dark edge of any width; a flawed one has a pinhole, which is fainter."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        stripes = ndimage.gaussian_filter(rng.normal(size=(128, 128)), (12, 0.7))
        tile = 100 + rng.uniform(20, 80) * stripes + rng.normal(0, 4, stripes.shape)
        tile[:, : rng.integers(8)] -= 80
        top, left = rng.integers(20, 100, 2)
        tile[top : top + 3, left : left + 3] -= 24 * flawed
        yield tile


@pytest.fixture(scope="module")
def inspector():
    return Recognizer().fit(tiles(0, 40))


def test_one_class_flags_pinholes_that_the_whole_image_hides(inspector):
    rows = inspector.describe([*tiles(1, 20), *tiles(2, 20, flawed=True)])
    labels = inspector.predict_features(rows)
    assert inspector.classes_ is None and set(labels) == {1, -1}
    assert (labels[:20] == 1).mean() >= 0.85 and (labels[20:] == -1).mean() >= 0.85
    wholes = Recognizer().fit_features(Recognizer().describe(tiles(0, 40)))
    familiarity = wholes.familiarity_features(rows[:, : wholes.features_.count])
    assert (familiarity[20:] < 0.05).mean() < 0.5
    single = [inspector.familiarity_features(row[None])[0] for row in rows[:3]]
    assert_array_equal(single, inspector.familiarity_features(rows)[:3])


def test_one_class_is_saved_and_goes_on_learning(inspector, tmp_path):
    fastgabor.save(inspector, tmp_path / "m")
    model, images = fastgabor.load(tmp_path / "m"), list(tiles(3, 2))
    assert_array_equal(model.familiarity(images), inspector.familiarity(images))
    assert len(model.partial_fit([*images, *tiles(0, 2)]).examples_) == 42
    assert model.match(images).labels is None
    with pytest.raises(ValueError, match="fitted without labels"):
        model.partial_fit(images, [0, 1])
    with pytest.raises(ValueError, match="no class scores"):
        model.predict_proba(images)


def test_local_flaws_ignore_brightness_and_contrast(inspector):
    (tile,) = tiles(4, 1, flawed=True)
    rows = inspector.describe([tile, 0.3 * tile + 50])
    assert_allclose(rows[0], rows[1], atol=2e-3)


@pytest.mark.parametrize("images", [[np.zeros((1, 1))], [noise(9, 9), np.ones((5, 5, 3))]])
def test_one_class_of_very_few_or_flat_images(images):
    model = Recognizer().fit(images)
    assert 1 / (len(images) + 1) <= model.familiarity([grey_photograph(50, 50)])[0] <= 1
    assert np.isfinite(model.transform(images)).all()
