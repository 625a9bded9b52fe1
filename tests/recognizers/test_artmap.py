import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fastgabor
from fastgabor.recognizers.papers import artmap
from fastgabor.recognizers.papers.tuned_artmap import TunedARTMAP
from tests.recognizers.helpers import digits, small_artmap

IMAGES, LABELS = digits()
TRAIN, QUERIES = (IMAGES[:150], LABELS[:150]), IMAGES[300:400]


def test_default_is_the_papers_pipeline():
    model = fastgabor.ArtmapRecognizer().fit(IMAGES[:60], LABELS[:60])
    assert_array_equal(model.describe(IMAGES[0]), fastgabor.extract(IMAGES[0]))
    assert model.pca_.components_.shape == (50, 57600)
    assert model.classifier_.artmap_.n_features_in_ == 50


@pytest.mark.parametrize("components", [10, None])
def test_a_stand_in_gives_what_a_pipeline_gives(components):
    nearest = KNeighborsClassifier(1)
    model = small_artmap(n_components=components, classifier=nearest).fit(*TRAIN)
    assert not hasattr(nearest, "classes_")
    pca = PCA(components, svd_solver="full") if components else "passthrough"
    pipeline = make_pipeline(fastgabor.GaborFeatures(size=24, grid=6), pca, nearest).fit(*TRAIN)
    assert_array_equal(model.predict(QUERIES), pipeline.predict(QUERIES))


@pytest.mark.parametrize("classes", [2, 3])
def test_margins_become_scores(classes):
    model = small_artmap(classifier=LinearSVC(C=1e-4)).fit(IMAGES[:90], LABELS[:90] % classes)
    scores = model.predict_proba(QUERIES)
    assert_allclose(scores.sum(axis=1), 1)
    assert_array_equal(scores.argmax(axis=1), model.predict(QUERIES))
    with pytest.raises(ValueError, match="LinearSVC cannot learn further images"):
        model.partial_fit(IMAGES[:1], [0])


def test_an_incremental_stand_in_is_told_the_classes():
    model = small_artmap(n_components=5, classifier=SGDClassifier(random_state=0))
    model.partial_fit(IMAGES[:20], LABELS[:20] % 2, classes=[0, 1, 2])
    before = model.classifier_.coef_.copy()
    assert (model.partial_fit(IMAGES[:9], [2] * 9).classifier_.coef_[2] != before[2]).any()


def test_announced_classes_outlast_the_early_restarts():
    model = small_artmap(classifier=SGDClassifier(random_state=0))
    model.partial_fit(IMAGES[:20], LABELS[:20] % 2, classes=[0, 1, 2])
    model.partial_fit(IMAGES[20:70], LABELS[20:70] % 2)
    assert model.partial_fit(IMAGES[:9], [2] * 9).classes_.tolist() == [0, 1, 2]


def test_artmap_on_all_features():
    model = small_artmap(n_components=None).fit(*TRAIN)
    assert model.classifier_.artmap_.n_features_in_ == 64 * 6 * 6
    assert model.score(QUERIES, LABELS[300:400]) > 0.75


def test_a_given_vigilance_is_used():
    network = small_artmap(vigilance=0.3, n_voters=2).fit(*TRAIN).classifier_.artmap_
    assert (network.vigilance, network.n_voters) == (0.3, 2)


def test_the_vigilance_follows_the_data():
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 2
    found = [
        TunedARTMAP().fit((rng.normal(size=(120, 50)) * decay).astype("f4"), labels).artmap_
        for decay in (np.ones(50), 0.5 ** np.arange(50))
    ]
    assert found[1].vigilance > found[0].vigilance + 0.05


def test_a_rare_class_is_as_likely_as_a_common_one():
    rng = np.random.default_rng(0)

    def sample(common, rare):
        labels = np.repeat([0, 1], [common, rare])
        return (rng.normal(size=(len(labels), 10)) + 0.8 * labels[:, None]).astype("f4"), labels

    shares = [TunedARTMAP().fit(*sample(100, 10)).predict(sample(99, 99)[0]) for _ in range(5)]
    assert 0.4 < np.mean(shares) < 0.6


def test_early_lessons_add_up_to_one_fit():
    model = small_artmap()
    for start in range(0, 40, 8):
        model.partial_fit(IMAGES[start : start + 8], LABELS[start : start + 8])
    whole = small_artmap().fit(IMAGES[:40], LABELS[:40])
    assert (model.predict(QUERIES) == whole.predict(QUERIES)).mean() > 0.95


def test_a_long_stream_is_not_ruled_by_its_first_images():
    order, model = np.random.default_rng(0).permutation(len(LABELS)), small_artmap()
    rows, labels = model.describe(IMAGES[order]), LABELS[order]
    for start in range(0, 1200, 10):
        model.partial_fit_features(rows[start : start + 10], labels[start : start + 10])
    right = model.predict_features(rows[1200:]) == labels[1200:]
    assert min(right[labels[1200:] == digit].mean() for digit in range(10)) > 0.8


def test_a_set_too_large_to_hold_gives_pca_a_sample(monkeypatch):
    monkeypatch.setattr(artmap, "_PCA_VALUES", 64 * 6 * 6 * 100)
    model = small_artmap(n_components=20).fit(*TRAIN)
    rows = model.describe(TRAIN[0])
    assert not np.allclose(model.pca_.mean_, rows.mean(axis=0), atol=1e-2)
    held = small_artmap(n_components=20).fit_features(rows, TRAIN[1])
    assert_array_equal(model.predict_proba(QUERIES), held.predict_proba(QUERIES))
    with pytest.raises(fastgabor.ImageError, match=r"^image 150: "):
        model.fit([*TRAIN[0], None], LABELS[:151])


@pytest.mark.parametrize(
    "wrong", [{"n_components": 0}, {"vigilance": 2}, {"n_voters": 0}, {"kind": "x"}, {"size": -1}]
)
def test_a_wrong_parameter_is_named_before_any_image_is_read(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must"):
        small_artmap(**wrong).fit(["missing.png"], [0])


def test_hamiltons_protocol(data):
    rng, model = np.random.default_rng(0), fastgabor.ArtmapRecognizer()

    def described(name):
        paths = sorted((data / "caltech101" / name).glob("*.jpg"))
        return model.describe(rng.choice(paths, 200, replace=False))

    def accuracy(yes, no):
        yes, no = rng.permutation(yes), rng.permutation(no)
        model.fit_features(np.vstack([yes[:10], no[:50]]), np.arange(60) < 10)
        return np.mean([model.predict_features(yes[100:]), ~model.predict_features(no[100:])])

    background = described("BACKGROUND_Google")
    categories = map(described, ("airplanes", "Faces_easy", "Motorbikes"))
    means = [np.mean([accuracy(rows, background) for _ in range(10)]) for rows in categories]
    assert np.mean(means) >= 0.88
    assert min(means) >= 0.85


def write_channels(folder, order, names=("nuclei", "actin", "tubulin", "membrane", "golgi")):
    """OME-TIFFs whose class is the channel that has stripes."""
    folder.mkdir()
    for number in range(8):
        planes = np.random.default_rng(number).normal(100, 5, (5, 24, 24))
        planes[number % 2] += 40 * np.cos(np.arange(24))
        metadata = {"axes": "CYX", "Channel": {"Name": [names[at] for at in order]}}
        path = folder / f"{number}.ome.tif"
        tifffile.imwrite(path, planes[order].astype(np.uint16), metadata=metadata)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_named_channels_are_matched_by_name(method, tmp_path):
    plain = write_channels(tmp_path / "plain", [0, 1, 2, 3, 4])
    swapped = write_channels(tmp_path / "swapped", [1, 0, 2, 4, 3])
    others = write_channels(tmp_path / "others", [0, 1, 2, 3, 4], ["a", "b", "c", "d", "e"])
    model, labels = small_artmap(kind="energy", color="bands"), np.arange(8) % 2
    getattr(model, method)([*plain[:4], *swapped[4:]], labels)
    fastgabor.save(model, tmp_path / "m")
    model = fastgabor.load(tmp_path / "m")
    assert model.predict(swapped).tolist() == labels.tolist()
    assert_array_equal(model.predict_proba(swapped), model.predict_proba(plain))
    assert_array_equal(model.describe(swapped), model.describe(plain))
    with pytest.raises(ValueError, match="nuclei"):
        model.predict(others)
