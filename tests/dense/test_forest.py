"""The trees that vote beside `PixelClassifier`'s network."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

import fastgabor
from fastgabor import PixelClassifier
from fastgabor.dense.segmentation import pixel_model
from tests.dense.mosaics import tiles
from tests.pictures import noise


def fields(seed):
    """Six bands of 64 fields. Each of five unequal classes has two crops, and each field a tone."""
    rng, numbers = np.random.default_rng(seed), tiles(np.arange(64).reshape(8, 8), (128, 128))
    classes = np.r_[np.arange(20) // 4, rng.choice(3, 44, p=[0.6, 0.3, 0.1])]
    colours = rng.normal(size=(5, 2, 6))[classes, np.arange(64) // 2 % 2]
    colours += rng.normal(0, 0.4, colours.shape)
    places = rng.permutation(64)[numbers]
    inner = ndimage.minimum_filter(places, 7) == ndimage.maximum_filter(places, 7)
    image, truth = (
        colours[places] + rng.normal(0, 0.5, (128, 128, 6)),
        (classes[places] + 1) * inner,
    )
    return image, truth * (places % 2), truth * (1 - places % 2)


def test_polygons_on_bands_are_learnt_as_well_as_by_a_forest():
    scores = []
    for image, polygons, others in map(fields, range(16)):
        model = PixelClassifier(channel_axis=-1).fit(image, polygons)
        found, known, asked = model.predict(image + 1e-4), polygons > 0, others > 0
        assert (found == polygons)[known].mean() > 0.99
        values = np.dstack([image, ndimage.gaussian_filter(image, (2, 2, 0))])
        forest = RandomForestClassifier(30, random_state=0).fit(values[known], polygons[known])
        answers = found[asked], forest.predict(values[asked])
        scores.append([balanced_accuracy_score(others[asked], own) for own in answers])
    assert np.diff(np.mean(scores, axis=0)) <= 0


def test_trees_follow_class_weights_threads_and_saving(tmp_path, monkeypatch):
    image, polygons, _ = fields(0)
    monkeypatch.setattr(pixel_model, "_SHARED_PIXELS", 1000)
    options, image = {"channel_axis": -1, "smooth": 0}, 5 * noise(128, 128, 6) / 255 + image
    none, plain, more = (
        PixelClassifier(class_weight={2: weight}, n_jobs=1, **options).fit(image, polygons)
        for weight in (0, 1, 10)
    )
    areas = [np.mean(own.predict(image) == 2) for own in (none, plain, more)]
    assert 0 == areas[0] < areas[1] < areas[2]
    np.testing.assert_allclose(none.predict_proba(image).sum(axis=2), 1, atol=1e-4)
    fastgabor.save(PixelClassifier(n_jobs=2, **options).fit(image, polygons), tmp_path / "a.model")
    loaded = fastgabor.load(tmp_path / "a.model")
    np.testing.assert_array_equal(loaded.predict_proba(image), plain.predict_proba(image))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [1, 3])
def test_many_classes_may_be_marked_by_points(points):
    truth = tiles(np.arange(1, 26).reshape(5, 5), (150, 150))
    rng, scribbles = np.random.default_rng(0), np.zeros_like(truth)
    image = rng.normal(size=(26, 6))[truth] + rng.normal(0, 0.05, (150, 150, 6))
    for place in range(14, 14 + points):
        scribbles[place::30, place::30] = truth[place::30, place::30]
    found = PixelClassifier(channel_axis=-1).fit(image, scribbles).predict(image)
    assert (found == truth)[12::30, 17::30].all()


@pytest.mark.filterwarnings("error")
def test_one_polygon_among_many_single_points_gives_no_warning():
    image, scribbles = noise(64, 64, 6), np.zeros((64, 64), int)
    scribbles[4::8, 4::8], scribbles[:10, :10] = np.arange(1, 65).reshape(8, 8), 1
    assert len(PixelClassifier(channel_axis=-1, smooth=0).fit(image, scribbles).classes_) == 64


def test_stored_trees_may_be_in_fortran_order():
    image, polygons, _ = fields(0)
    model = PixelClassifier(channel_axis=-1).fit(image, polygons)
    expected = model.predict_proba(image)
    model.arrays_ = list(map(np.asfortranarray, model.arrays_))
    np.testing.assert_array_equal(model.predict_proba(image), expected)


@pytest.mark.parametrize(
    ("part", "value"), [("inputs", 999), ("splits", 200), ("votes", -1), ("votes", 3e38)]
)
def test_damaged_trees_are_refused(part, value):
    model = PixelClassifier(channel_axis=-1).fit(*fields(0)[:2])
    getattr(pixel_model.Voters.of(model.arrays_).trees, part).flat[0] = value
    with pytest.raises(ValueError, match="trees do not fit"):
        model._check_state()
