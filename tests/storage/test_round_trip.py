import json
import os
import stat

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastgabor
from artmap_nb import FuzzyARTMAP
from fastgabor.storage import registry
from fastgabor.storage.files import VERSION
from tests.storage.models import MODELS, SMALL, STORED, answers, examples, fitted, inputs_for


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


def reloaded(model, path):
    fastgabor.save(model, path)
    return fastgabor.load(path)


def learn_more(model):
    """Teach it a new class, if it can learn, and say whether it then knows it."""
    learn = getattr(model, "partial_fit", None) or getattr(model, "add", None)
    if learn is None or getattr(model, "classifier", None):
        return
    X = -inputs_for(model, 20, 21)[0]
    if getattr(model, "classes_", ()) is None:  # It knows only what is usual.
        assert model.match(X).distances > 0.01 > learn(X).match(X).distances
        return
    learn(X, ["new"])
    assert model.predict(X).tolist() == getattr(model, "labels_", np.array(["new"])).tolist()


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_and_learns_as_if_never_saved(name, path):
    model = fitted(name)
    loaded, first = reloaded(model, path), path.read_bytes()
    assert repr(loaded) == repr(model)
    assert_equal(answers(loaded), answers(model))
    fastgabor.save(loaded, path)
    assert path.read_bytes() == first
    learn_more(model)
    learn_more(loaded)
    assert_equal(answers(loaded), answers(model))


@pytest.mark.parametrize("stored", sorted(STORED.glob("*.model")), ids=lambda path: path.stem)
def test_files_from_earlier_releases(stored):
    """These files never change. A release that cannot open them would lose users' models."""
    model = fastgabor.load(stored)
    found = answers(model)
    for method, expected in json.loads(stored.with_suffix(".json").read_text()).items():
        if method == "predict":
            assert found[method].tolist() == expected
        else:
            assert_allclose(found[method], expected, atol=1e-3)
    learn_more(model)


def test_every_kind_has_a_stored_file():
    assert all((STORED / f"{VERSION}-{name}.model").exists() for name in MODELS)


@pytest.mark.parametrize("name", registry.OWN | registry.SCIKIT_LEARN)
def test_every_name_leads_to_its_class(name):
    assert registry.name_of_class(registry.class_named(name)) == name


@pytest.mark.parametrize("kind", ["energy", "edges", "c1", "texture"])
def test_every_kind_of_feature(kind, path):
    model = fastgabor.ArtmapRecognizer(kind=kind, size=16).fit(*examples(0, 6))
    assert reloaded(model, path).features_ == model.features_


def test_unfitted_and_unlabelled(path):
    model = reloaded(fastgabor.ExpertRecognizer(n_clusters=2), path)
    assert model.n_clusters == 2
    images, _ = examples(0, 5)
    assert reloaded(model.fit(images), path).predict(images).tolist() == [0, 1, 2, 3, 4]


def test_unusual_values(path):
    table = pd.DataFrame({"länge": [0.0, 1, 2], "b": [3, 1, 2]})
    model = FuzzyARTMAP(
        vigilance=np.float32(0.7), unknown_label=np.nan, random_state=np.random.RandomState(1)
    )
    loaded = reloaded(model.fit(table, [True, False, True]), path)
    assert loaded.feature_names_in_.tolist() == ["länge", "b"]
    assert_array_equal(loaded.predict(table), [True, False, True], strict=True)
    assert np.isnan(loaded.unknown_label)
    assert loaded.random_state.rand() == model.random_state.rand()


def test_the_choice_of_output_is_kept(path):
    steps = fastgabor.GaborFeatures(**SMALL), StandardScaler()
    images, _ = examples(0, 4)
    for model in (steps[0], make_pipeline(*steps)):
        model.set_output(transform="pandas").fit(images)
        found = reloaded(model, path).transform(images)
        pd.testing.assert_frame_equal(found, model.transform(images))


def test_numpy_alone_opens_the_file(path):
    fastgabor.save(model := fitted("fuzzy-artmap"), path)
    with np.load(path) as archive:
        state = json.loads(archive["model.json"])["model"]["state"]
        assert_array_equal(archive[state["lower_"]["array"]], model.lower_)


class Subclass(FuzzyARTMAP):
    pass


@pytest.mark.parametrize(
    "model", [fastgabor.ArtmapRecognizer(classifier=SVC(), **SMALL), Subclass(), "a.model", [1]]
)
def test_what_cannot_be_saved_replaces_nothing(model, path):
    path.write_text("old")
    with pytest.raises(TypeError, match="cannot save a"):
        fastgabor.save(model, path)
    assert path.read_text() == "old"


def test_a_pipelines_cache_is_left_behind(path):
    assert reloaded(make_pipeline(FuzzyARTMAP(), memory="cache"), path).memory is None


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(error, path, monkeypatch):
    def fail(_):
        raise error

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        fastgabor.save(fitted("bank"), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_missing_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match=r"a\.model.b\.model"):
        fastgabor.save(fitted("bank"), path / "b.model")


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_and_permissions_stay(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    fastgabor.save(fitted("bank"), link)
    assert fastgabor.load(path) == fitted("bank")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
