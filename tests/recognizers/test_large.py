"""Large models, which compare compressed codes. Here a small one is made to."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import fastgabor
from fastgabor.recognizers.kernel_ridge import model as ridge_model
from tests.recognizers.test_best import LABELS, described, fitted
from tests.recognizers.test_learning import scores, solved_afresh


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge_model, "_UNCOMPRESSED", 100)
        patch.setattr(ridge_model, "_PAIR_WORK", (5000, 5000))
        return fitted(slice(200), n_jobs=2)


def test_it_answers_much_as_an_uncompressed_one(model):
    assert model._model.codes.values.shape[1] < 8000
    assert 0 < abs(scores(model) - scores(fitted(slice(200)))).mean() < 0.003
    found = model.match_features(described()[:5])
    assert found.exemplars.ravel().tolist() == [0, 1, 2, 3, 4] and found.distances.max() < 1e-3


def test_its_kernel_is_symmetric_and_positive(model):
    similarity = type(own := model._model.similarity)(own.rates, own.weights, 0.4, own.compression)
    coded = similarity.coded(model.examples_[:33])
    kernel = similarity.between(coded, coded, 1)
    assert_allclose(kernel, kernel.T, rtol=1e-6)
    assert np.linalg.eigvalsh(kernel).min() > 0


def test_answers_do_not_depend_on_the_batch(model):
    single = [model.predict_proba_features(row[None])[0] for row in described()[220:225]]
    assert_array_equal(single, scores(model)[:5])


def test_it_is_saved_and_learns_further_exactly(model, tmp_path):
    fastgabor.save(model, tmp_path / "m")
    loaded = fastgabor.load(tmp_path / "m")
    assert_array_equal(scores(loaded), scores(model))
    for one in (loaded, kept := copy.copy(model)):
        one.partial_fit_features(described()[200:205], LABELS[200:205])
    assert_array_equal(scores(loaded), scores(kept))
    assert_allclose(scores(loaded), scores(solved_afresh(loaded)), atol=2e-3)


@pytest.mark.parametrize("name", ["code_mean_", "code_axes_", "code_steps_"])
def test_damaged_codes_are_refused(model, name):
    state = model.__getstate__()
    for wrong in (state[name][:-1], [np.ravel(part) for part in state[name]]):
        with pytest.raises(ValueError, match="damaged"):
            fastgabor.Recognizer().__setstate__(state | {name: wrong})


def test_with_fewer_centres_it_still_learns_from_all(monkeypatch):
    for name, value in {"_UNCOMPRESSED": 30, "_EXACT": 40, "_CENTRES": 40}.items():
        monkeypatch.setattr(ridge_model, name, value)
    model = fitted(slice(220))
    assert len(centres := model._model.centres) == 40

    def loss(one):
        logs = log_softmax(one.decision_function_features(described()[220:]), axis=1)
        return -logs[range(80), LABELS[220:]].mean()

    assert loss(model) < 0.95 * loss(fitted(centres))
