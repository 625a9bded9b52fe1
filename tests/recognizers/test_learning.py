"""How `Recognizer` goes on learning: further examples, repeats, corrections, weights, removal."""

import copy
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgabor
from fastgabor import Recognizer
from fastgabor.recognizers.kernel_ridge import model as memory
from fastgabor.recognizers.kernel_ridge.growing_array import GrowingArray
from tests.recognizers.helpers import WORDS, digits, quick_best, write_digits
from tests.recognizers.test_best import LABELS, described, first, fitted
from tests.storage.models import STORED, examples


def scores(model):
    return model.predict_proba_features(described()[220:])


def solved_afresh(model):
    """The regression on a model's examples, with the settings and calibration that it has."""
    own = model._model
    exact = own.solved(own.examples, 1, own.similarity, own.centres, own.penalty)
    other = copy.copy(model)
    other._model = memory.dataclasses.replace(exact, sharpness=own.sharpness, biases=own.biases)
    return other


def test_single_examples_and_corrections_are_learnt_exactly_without_a_new_fit():
    train = np.flatnonzero(LABELS[:200] != 4)
    model = fitted(train)
    weights, wrong = model.block_weights_, (LABELS[train[:1]] + 1) % 10
    model.partial_fit_features(described()[train[:1]], wrong)
    for index in (4, 14, 200, 201, 202):
        model.partial_fit_features(described()[[index]], LABELS[[index]])
    model.partial_fit_features(described()[203:212], LABELS[203:212])
    assert model.block_weights_ == weights
    assert model.exemplar_labels_[0] == wrong
    exact = solved_afresh(model)
    assert_allclose(scores(model), scores(exact), atol=1e-3)
    found, expected = (one.familiarity_features(described()[220:]) for one in (model, exact))
    assert_allclose(found, expected, atol=0.006)
    assert_allclose(model.match_features(described()[203:212]).distances, 0, atol=1e-3)


def test_a_stream_ends_as_good_as_a_fit():
    model = fitted(slice(100))
    for index in range(100, 160):
        model.partial_fit_features(described()[[index]], LABELS[[index]])
    assert model.block_weights_ != fitted(slice(100)).block_weights_
    assert abs(scores(model) - scores(fitted(slice(160)))).mean() < 0.002


def test_a_model_with_fewer_centres_than_examples_learns_a_new_class(monkeypatch):
    monkeypatch.setattr(memory, "_EXACT", 100)
    monkeypatch.setattr(memory, "_CENTRES", 100)
    model, new = fitted(np.flatnonzero(LABELS[:220] != 4)), first([0, 0, 0, 0, 10])
    weights = model.block_weights_
    model.partial_fit_features(described()[new], LABELS[new])
    right = model.predict_features(described()[220:]) == LABELS[220:]
    assert model.block_weights_ == weights
    assert right[LABELS[220:] == 4].mean() > 0.8 and right.mean() > 0.9
    assert model.match_features(described()[:4]).exemplars.tolist() == [[0], [1], [2], [3]]


@pytest.mark.parametrize("count", [30, 100])
def test_an_image_counts_once_even_if_its_bytes_are_rounded_otherwise(count):
    rows, labels, model = described()[:count], LABELS[:count], fitted(slice(count))
    expected = scores(model)
    elsewhere = np.clip(rows + np.random.default_rng(0).uniform(-2e-4, 2e-4, rows.shape), -1, 1)
    assert (np.rint(127 * elsewhere) != model.examples_).any(axis=1).all()
    assert_array_equal(scores(model.partial_fit_features(elsewhere, labels)), expected)
    twice = Recognizer().fit_features(np.vstack([rows, elsewhere]), np.tile(labels, 2))
    assert_array_equal(scores(twice), expected)


def test_an_image_that_differs_in_one_pixel_is_another_example():
    other = digits()[0][0].copy()
    other[3, 3] += 30
    assert len(Recognizer().fit([digits()[0][0], other], [0, 1]).examples_) == 2


def test_a_new_label_is_a_correction():
    labels = WORDS[LABELS[:30]].astype("U9")
    labels[7] = "a mistake"
    model = Recognizer().fit_features(described()[:30], labels)
    model.partial_fit_features(described()[[7]], ["seven"])
    assert model.classes_.tolist() == sorted(WORDS)
    right = Recognizer().fit_features(described()[:30], WORDS[LABELS[:30]])
    assert_array_equal(scores(model), scores(right))


def test_two_labels_in_one_call_are_pointed_out():
    with pytest.warns(UserWarning, match="image 1 and image 3 look the same"):
        model = Recognizer().fit_features(described()[[0, 1, 2, 1]], list("abcd"))
    assert model.exemplar_labels_.tolist() == list("adc")


def test_removal_by_image_name_index_or_mask(tmp_path):
    files = write_digits(tmp_path, {0: "a", 1: "b", 2: "c"}, stop=30)
    paths, labels = np.array(list(files)), np.array(list(files.values()))
    whole, gone = quick_best().fit(paths, labels), labels == "b"
    expected = scores(quick_best().fit(paths[~gone], labels[~gone]))
    for how in (
        {"images": digits()[0][[1, 11, 21]]},
        {"exemplars": paths[gone]},
        {"exemplars": np.flatnonzero(gone)},
        {"exemplars": whole.exemplar_labels_ == "b"},
    ):
        model = copy.copy(whole).remove(**how)
        assert model.exemplar_names_.tolist() == paths[~gone].tolist()
        assert_array_equal(scores(model), expected)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"images": digits()[0][[0, 50]]}, "image 1: not one of the model's examples"),
        ({"exemplars": ["image 0", "cat.png"]}, "no example is named 'cat.png'"),
        ({"exemplars": [5]}, "must pick from 5 examples"),
        ({"exemplars": [True] * 5}, "no example would be left"),
        ({}, "either images or exemplars"),
    ],
)
def test_a_mistaken_removal_removes_nothing(how, message):
    model = fitted(slice(5))
    with pytest.raises(ValueError, match=message):
        model.remove(**how)
    assert len(model.examples_) == 5


def test_nameless_images_never_share_a_name():
    model = Recognizer().fit_features(described()[[0, 0, 1, 2]], [0, 0, 1, 2]).remove(exemplars=2)
    model = pickle.loads(pickle.dumps(model)).partial_fit_features(described()[[3]], [3])
    assert model.exemplar_names_.tolist() == ["image 0", "image 2", "image 4"]


def test_weights_are_relative_and_zero_leaves_out():
    weights = np.where(np.arange(40) < 30, 1e-3, 0)
    model = quick_best().fit(iter(digits()[0][:40]), LABELS[:40], sample_weight=weights)
    assert_allclose(scores(model), scores(fitted(slice(30))), atol=1e-6)
    model.partial_fit_features(described()[[29]], LABELS[[29]], sample_weight=[0])
    assert_allclose(scores(model), scores(fitted(slice(29))), atol=1e-6)


def test_doubtful_labels_of_little_weight_do_little_harm():
    doubtful = np.arange(100) >= 60
    labels = np.where(doubtful, (LABELS[:100] + 1) % 10, LABELS[:100])

    def accuracy(weights):
        model = Recognizer().fit_features(described()[:100], labels, weights)
        return (model.predict_features(described()[220:]) == LABELS[220:]).mean()

    assert accuracy(np.where(doubtful, 0.002, 1)) > 0.85 > 0.7 > accuracy(None)


@pytest.mark.parametrize("weight", [1e3, 1e6, 1e300])
@pytest.mark.parametrize("heavy", [[7], [7, 17, 8], np.flatnonzero(LABELS[:100] == 7)])
def test_heavy_examples_do_not_silence_the_others(heavy, weight):
    weights = np.ones(100)
    weights[heavy] = weight
    model = Recognizer().fit_features(described()[:100], LABELS[:100], weights)
    model.partial_fit_features(described()[[100]], LABELS[[100]], sample_weight=[weight])
    plain, found = (
        scores(one).argmax(axis=1) == LABELS[220:] for one in (fitted(slice(101)), model)
    )
    others = ~np.isin(LABELS[220:], LABELS[heavy])
    assert found[others].mean() > plain[others].mean() - 0.05


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_a_common_factor_of_the_weights_changes_nothing(factor):
    weights = 1.0 + np.arange(40) % 3
    plain, scaled = (
        Recognizer().fit_features(described()[:40], LABELS[:40], each)
        for each in (weights, factor * weights)
    )
    assert_allclose(scores(scaled), scores(plain), atol=1e-6)


def test_a_heavy_class_is_likelier_but_weights_that_balance_change_little():
    train = first([0] * 3 + [5] + [0] * 4 + [20])
    rows, labels = described()[train], LABELS[train]
    plain, balanced, heavy = (
        scores(Recognizer().fit_features(rows, labels, np.where(labels == 3, weight, 1)))[:, 0]
        for weight in (1, 4, 100)
    )
    assert abs(balanced - plain).mean() < 0.02
    assert heavy.mean() > plain.mean() + 0.05


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [1, np.nan, 1], [0, 0, 0], 1])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match=r"sample_weight|no example"):
        quick_best().fit(digits()[0][:3], [0, 1, 2], sample_weight=weights)


def test_declared_classes_have_columns(tmp_path):
    model = Recognizer().partial_fit_features(described()[[1, 3]], [1, 3], classes=[3, 2, 1, 0])
    fastgabor.save(model, tmp_path / "m")
    model = fastgabor.load(tmp_path / "m").partial_fit_features(described()[[2]], [2])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert (scores(model) > 0).all(axis=0).tolist() == [False, True, True, True]


def test_copies_learn_apart():
    model = fitted(slice(100)).partial_fit_features(described()[[100]], LABELS[[100]])
    other = copy.copy(model)
    expected = scores(model.partial_fit_features(described()[[101]], LABELS[[101]]))
    other.partial_fit_features(described()[[102]], LABELS[[102]])
    assert_array_equal(scores(model), expected)


def test_only_one_successor_writes_in_an_arrays_room():
    start = GrowingArray(np.arange(3)).plus(np.array([3]))
    one, two = start.plus(np.array([4])), start.plus(np.array([5]))
    assert np.shares_memory(start.values, one.values)
    assert (one.values.tolist(), two.values.tolist()) == ([0, 1, 2, 3, 4], [0, 1, 2, 3, 5])


def test_format_1_gains_the_new_methods_and_knows_its_own_examples():
    model, (images, labels) = fastgabor.load(STORED / "1-recognizer.model"), examples(0, 6)
    fresh, queries = Recognizer().fit(images, labels), examples(40, 52)[0]
    assert_allclose(model.score_samples(queries), fresh.score_samples(queries), atol=1e-3)
    assert model.match(images).names[:, 0].tolist() == [f"image {index}" for index in range(6)]
    expected = model.predict_proba(queries)
    assert_array_equal(model.partial_fit(images, labels).predict_proba(queries), expected)
    assert len(model.partial_fit(*examples(4, 8)).examples_) == 8


def format_1(again, labels=None):
    """The stored model of format 1, as if it had been given its examples in this order."""
    with np.load(STORED / "1-recognizer.model") as archive:
        stored = json.loads(archive["model.json"])["model"]["state"]
        old = {name: archive[at["array"]] for name, at in stored.items() if "array" in str(at)[:8]}
    old |= {name: old[name][again] for name in ("examples_", "labels_", "coef_")}
    old["coef_"] /= np.bincount(again)[again, None]
    old |= {"centres_": np.arange(len(again)), "mirror_": stored["mirror_"], "n_jobs": None}
    old |= {"features_": fastgabor.load(STORED / "1-recognizer.model").features_}
    old["labels_"] = old["labels_"] if labels is None else np.array(labels)
    (model := Recognizer.__new__(Recognizer)).__setstate__(old)
    return model


@pytest.mark.parametrize(
    ("again", "labels", "kept"),
    [
        ([*range(6)] * 2, None, 6),
        ([*range(6), 0], [0, 2, 1, 0, 2, 1, 1], 6),
        ([*range(6), 0], [0, 2, 1, 1, 2, 1, 1], 7),  # Class 0 would otherwise have no example.
    ],
)
def test_format_1_with_repeated_examples_gives_its_probabilities(again, labels, kept):
    model, images = format_1(again, labels), examples(0, 6)[0]
    expected = fastgabor.load(STORED / "1-recognizer.model").predict_proba(images)
    assert len(model.examples_) == kept
    assert_allclose(model.predict_proba(images), expected, atol=1e-9)


def test_an_image_that_format_1_had_under_two_labels_can_be_corrected_or_removed():
    model, (images, labels) = format_1([*range(6), 0], [0, 2, 1, 0, 2, 1, 1]), examples(0, 1)
    assert model.partial_fit(images, labels).match(images).labels[0, 0] == labels[0]
    assert model.remove(images).exemplar_names_.tolist() == [f"image {n}" for n in range(1, 6)]


def test_an_image_given_again_without_a_weight_keeps_its_own():
    model = Recognizer().fit_features(described()[:20], LABELS[:20], np.full(20, 0.05))
    expected = scores(model)
    assert_array_equal(scores(model.partial_fit_features(described()[:5], LABELS[:5])), expected)
    model.partial_fit_features(described()[:5], LABELS[:5], sample_weight=np.ones(5))
    assert not np.allclose(scores(model), expected)


def test_an_example_that_another_thread_teaches_meanwhile_is_kept(monkeypatch):
    model, updated = fitted(slice(10)), memory.RidgeModel.updated

    def interrupted(*arguments):
        monkeypatch.undo()
        model.partial_fit_features(described()[[11]], LABELS[[11]])
        return updated(*arguments)

    monkeypatch.setattr(memory.RidgeModel, "updated", interrupted)
    model.partial_fit_features(described()[[10]], LABELS[[10]])
    assert model.exemplar_labels_[10:].tolist() == LABELS[[11, 10]].tolist()


def test_removal_keeps_the_declared_classes_but_those_that_it_empties():
    model = Recognizer().partial_fit_features(described()[:4], [0, 0, 1, 2], classes=range(5))
    assert model.remove(exemplars=[0, 2]).classes_.tolist() == [0, 2, 3, 4]


@pytest.mark.parametrize("chosen", [{1, 2}, [["image 1", "image 2"]], np.array([1, 2], object)])
def test_removal_takes_any_collection(chosen):
    assert fitted(slice(4)).remove(exemplars=chosen).exemplar_labels_.tolist() == [0, 3]


def test_copies_are_found_among_the_frames_of_a_fixed_camera():
    """Any two frames are nearly alike, and each is compared in full with only a few others."""
    generator, scene = np.random.default_rng(0), np.rint(120 * described()[0])
    frames = (scene + (generator.random((300, len(scene))) < 0.1)) / 127
    copies = (
        frames[::10]
        + (generator.random((30, len(scene))) < 0.01) * (frames[::10] * 127 == scene) / 127
    )
    model = Recognizer().fit_features(np.vstack([frames, copies]))
    assert model.exemplar_names_.tolist() == [f"image {index}" for index in range(300)]
    assert len(model.partial_fit_features(copies).examples_) == 300
