import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from fastgabor import Inspector
from tests.pictures import grey_photograph


def surfaces(count, shape=(64, 96), seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return 120 + 40 * ndimage.gaussian_filter(noise, (0, 0.7, 1))


def scratched(image, top=30, left=20):
    image = image.copy()
    image[top : top + 2, left : left + 30] *= 0.6
    return image


def peak_of(flaw_map):
    return np.unravel_index(flaw_map.argmax(), flaw_map.shape)


def with_spots(images, places):
    for image, (y, x) in zip(images, places, strict=True):
        image[y : y + 8, x : x + 8] *= 0.5
    return images


@pytest.fixture(scope="module")
def model():
    return Inspector().fit(surfaces(20))


@pytest.mark.parametrize("shape", [(64, 96), (61, 131), (66, 1500), (1203, 70)])
def test_the_map_the_score_and_the_table_agree_on_where_the_flaw_is(model, shape):
    top, left = shape[0] - 25, shape[1] - 45
    image = scratched(surfaces(1, shape, seed=1)[0], top, left)
    flaw_map, flaws = model.flaw_map(image), model.find(image)
    assert (flaw_map.shape, flaw_map.dtype) == (shape, np.float32)
    y, x = peak_of(flaw_map)
    assert abs(y - top) <= 4
    assert left <= x < left + 30
    assert flaws["score"][0] == flaw_map.max() == -model.score_samples(image)[0]
    assert list(flaws) == ["top", "left", "bottom", "right", "area", "score"]
    box = [flaws[side][0] for side in list(flaws)[:4]]
    assert_allclose(box, [top, left, top + 2, left + 30], atol=24)
    assert 60 <= flaws["area"][0] <= (box[2] - box[0]) * (box[3] - box[1])


def test_flaws_come_worst_first_and_only_in_rejected_images(model):
    image = scratched(scratched(scratched(surfaces(1, (128, 128), 2)[0]), 100, 80), 100, 80)
    assert_allclose(model.find(image)["top"], [100, 30], atol=24)
    images = [*surfaces(30, seed=3), image]
    assert [len(model.find(own)["area"]) > 0 for own in images] == list(model.predict(images) < 0)


@pytest.mark.parametrize(("count", "rate", "least"), [(10, 0.05, 0.003), (20, 0.25, 0.12)])
def test_the_rate_of_false_alarms_holds_over_many_models(count, rate, least):
    draws = (surfaces(count + 16, (48, 64), seed) for seed in range(20))
    verdicts = [Inspector(rate, n_jobs=1).fit(own[:count]).predict(own[count:]) for own in draws]
    assert least < np.mean(np.less(verdicts, 0)) < 1.5 * rate


def test_exposure_and_units_do_not_count(model):
    image = scratched(surfaces(1, seed=4)[0])
    for changed in (image / 255, (200 * image).astype("u2"), np.dstack([image * 0.3] * 3)):
        assert_allclose(model.flaw_map(changed), model.flaw_map(image), atol=0.01)
    good = surfaces(20, seed=5)
    assert np.mean(model.predict(255 * (good / 255) ** 0.8 + 10) == model.predict(good)) >= 0.9


@pytest.mark.parametrize("change", [lambda x: x - 120, lambda x: 101_325 + x / 400, np.negative])
def test_data_that_are_not_light(change):
    model = Inspector().fit(change(surfaces(10)))
    image = surfaces(1, seed=6)[0]
    assert model.predict([change(image), change(scratched(image))]).tolist() == [1, -1]


def test_place_counts_only_if_parts_lie_alike():
    new = with_spots(surfaces(2, seed=7), [(20, 30), (40, 70)])
    fixed = Inspector().fit(with_spots(surfaces(12), [(20, 30)] * 12))
    assert fixed.aligned_
    assert fixed.predict([*new, surfaces(1, seed=8)[0]]).tolist() == [1, -1, -1]
    with pytest.raises(ValueError, match=r"is \(64, 80\).*aligned=False"):
        fixed.predict(new[0, :, :80])

    places = np.random.default_rng(0).integers(0, (56, 88), (20, 2))
    moving = Inspector().fit(with_spots(surfaces(20), places))
    assert not moving.aligned_
    assert moving.predict(new).tolist() == [1, 1]


def test_one_image_of_another_size_ends_the_alignment():
    images = list(with_spots(surfaces(50, (32, 32)), [(12, 12)] * 50))
    images[4] = images[4][:24]
    assert not Inspector().fit(images).aligned_
    with pytest.raises(ValueError, match=r"4.*is \(24, 32\)"):
        Inspector(aligned=True).fit(images)


def test_a_part_that_shifts_in_its_fixture():
    rng, whole = np.random.default_rng(0), grey_photograph(104, 136) / 2 + 60
    corners = rng.integers(0, 5, (21, 2))
    parts = [whole[y : y + 96, x : x + 128] + rng.normal(0, 2, (96, 128)) for y, x in corners]
    model = Inspector().fit(parts[:20])
    parts[20][40:56, 60:76] = parts[20][40:56, 60:76].mean()
    assert model.aligned_
    assert model.predict(parts[20]) == -1
    assert_allclose(peak_of(model.flaw_map(parts[20])), (48, 68), atol=10)


def test_a_stain_of_equal_grey_and_a_wrong_colour():
    tiles = surfaces(13)[..., None] * [1, 0.8, 0.6]
    tiles += np.random.default_rng(0).normal(0, 2, tiles.shape)
    tiles[11, 20:32, 40:52] += [20, -10, 0]
    tiles[12] = tiles[12, ..., ::-1].copy()
    model = Inspector().fit(tiles[:10])
    assert model.predict(tiles[10:]).tolist() == [1, -1, -1]
    assert_allclose(peak_of(model.flaw_map(tiles[11])), (26, 46), atol=6)


def test_bands_are_matched_by_name(tmp_path):
    stacks = np.stack([surfaces(7, seed=0), 9 * surfaces(7, seed=1) ** 0.5], 1).astype("f4")
    stacks[6, 1] = scratched(stacks[6, 1])
    for number, stack in enumerate([*stacks, stacks[6, ::-1]]):
        metadata = {"axes": "CYX", "Channel": {"Name": ["a", "b"][:: -1 if number == 7 else 1]}}
        tifffile.imwrite(tmp_path / f"{number}.ome.tif", stack, metadata=metadata)
    *good, flawed, swapped = sorted(tmp_path.iterdir())
    model = Inspector().fit(good)
    assert model.predict(flawed) == -1
    assert_array_equal(model.flaw_map(swapped), model.flaw_map(flawed))


def test_a_flaw_cannot_hide_by_being_large(model):
    image, stripes = surfaces(1, seed=9)[0], 120 + 20 * np.sin(np.arange(96)) * np.ones((64, 1))
    half = np.where(np.arange(96) < 48, image, stripes)
    assert model.predict([half, stripes, 0 * image, 0 * image + 9]).tolist() == [-1] * 4


@pytest.mark.parametrize("image", [np.full((48, 48), 80.0), 80 + 30 * np.eye(48).cumsum(0)])
def test_good_images_that_are_all_the_same(image):
    model = Inspector().fit([image] * 5)
    assert model.predict([image, 2 * image, scratched(image, 8, 14)]).tolist() == [1, 1, -1]


def test_copies_count_once(model):
    assert Inspector().fit([*surfaces(20), *surfaces(20)]).threshold_ == model.threshold_


def test_light_that_falls_off_to_one_side(model):
    images = surfaces(20, seed=5) * np.geomspace(0.7, 1.4, 96)
    assert np.mean(model.predict(images) < 0) <= 0.15
    assert model.predict(scratched(images[0])) == -1


def test_a_flaw_all_along_one_edge(model):
    image = surfaces(1, seed=4)[0]
    image[4:6] *= 0.7
    assert model.predict(image) == -1


def test_threads_memory_and_the_number_of_examples_change_nothing(model, monkeypatch):
    images, large = surfaces(60, (32, 32)), surfaces(1, (700, 520))[0]
    one = Inspector(n_jobs=1).fit(images)
    monkeypatch.setattr("fastgabor.flaws.inspector._KEPT_BYTES", 0)
    two = Inspector(n_jobs=2).fit(iter(images))
    assert one.threshold_ == two.threshold_
    assert_array_equal(one.flaw_map(large), pickle.loads(pickle.dumps(two)).flaw_map(large))
    assert abs(len(pickle.dumps(one)) - len(pickle.dumps(model))) < 50


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({}, surfaces(4), "5 images or more, not 4"),
        ({}, [*surfaces(3)] * 4, "not 3 .and 9 more that are copies"),
        ({}, [*surfaces(5), np.ones((7, 99))], "5.*a side needs 8 pixels"),
        ({}, [*surfaces(5), np.full((64, 96), np.nan)], "5.*NaN"),
        ({"false_alarms": 5}, surfaces(5), "false_alarms must be"),
        ({"aligned": "yes"}, surfaces(5), "aligned must be"),
    ],
)
def test_refusals_leave_the_model_unfitted(options, images, message):
    model = Inspector(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(images)
    with pytest.raises(NotFittedError):
        model.find(images[0])


def test_the_border_raises_few_alarms_in_other_weaves(data):
    folder = data / "flaws/fabric2"
    model = Inspector().fit(folder / "train/good")
    assert np.mean(model.predict(folder / "test/good") < 0) < 0.2


def test_real_cracks(data):
    folder = data / "flaws/commutators"
    train, good, flawed, masks = (
        sorted((folder / part).iterdir())
        for part in ("train/good", "test/good", "test/flawed", "ground_truth/flawed")
    )
    model = Inspector().fit(train[::4])
    maps = [model.flaw_map(path) for path in flawed[::2]]
    scores = [*-model.score_samples(good[::6]), *map(np.max, maps)]
    assert roc_auc_score(np.arange(len(scores)) >= len(good[::6]), scores) > 0.9
    gaps = (ndimage.distance_transform_edt(np.asarray(Image.open(own)) == 0) for own in masks[::2])
    assert np.mean([gap[peak_of(own)] <= 8 for gap, own in zip(gaps, maps, strict=True)]) > 0.83
