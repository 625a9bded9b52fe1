import csv
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.exceptions import NotFittedError

from fastgabor import Detector


def clutter(height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(height, width))
    return 120 + 80 * ndimage.gaussian_filter(noise, 1.5)


def with_key(scene, top, left, scale=1.0, mirrored=False):
    """A key in a box of 40×64 times `scale`."""
    draw = ImageDraw.Draw(canvas := Image.new("L", (256, 160)))
    draw.ellipse((20, 25, 120, 135), outline=255, width=16)
    draw.line([(120, 60), (230, 60), (230, 130), (230, 60), (180, 60), (180, 115)], 255, 16)
    shape = np.asarray(canvas.resize((round(64 * scale), round(40 * scale)))) / 255
    box = scene[top : top + shape.shape[0], left : left + shape.shape[1]]
    box += (shape[:, ::-1] if mirrored else shape)[:, : box.shape[1]] * (30 - box)
    return scene


KEYS = [with_key(clutter(40, 64, seed), 0, 0) for seed in range(4)]
BACKGROUNDS = [clutter(120, 160, seed) for seed in range(10, 14)]


def boxes_in(table):
    return sorted(zip(*(table[side] for side in ("top", "left", "bottom", "right")), strict=True))


@pytest.fixture(scope="module")
def model():
    return Detector().fit(KEYS, BACKGROUNDS)


def test_objects_of_several_sizes_each_get_one_box(model):
    scene = clutter(231, 317, 20)
    for place in [(9, 201, 0.9), (21, 30, 1, True), (120, 10, 2), (150, 190, 1.4)]:
        with_key(scene, *place)
    found = model.detect(scene)
    expected = [(9, 201, 45, 259), (21, 30, 61, 94), (120, 10, 200, 138), (150, 190, 206, 280)]
    assert_allclose(boxes_in(found), expected, atol=4)
    assert list(found) == ["top", "left", "bottom", "right", "score"]
    assert (np.diff(found["score"]) <= 0).all()
    assert len(model.detect(scene, found["score"][2])["score"]) == 2
    assert_allclose(model.detect(np.dstack([scene / 900] * 3))["score"], found["score"], rtol=1e-3)


def test_boxes_are_finer_than_the_step(model):
    for shift in range(4):
        found = model.detect(with_key(clutter(90, 131, shift), 20 + shift, 33 - shift))
        assert_allclose(boxes_in(found)[0][:2], (20 + shift, 33 - shift), atol=1)


def test_an_object_that_is_cut_off(model):
    found = model.detect(with_key(clutter(80, 120), 20, 64)[:, ::-1])
    assert_allclose(boxes_in(found), [(20, -8, 60, 56)], atol=3)


def test_mirror_images(model):
    scene = with_key(with_key(clutter(100, 200, 21), 30, 10), 30, 120, mirrored=True)
    assert_allclose(*model.detect(scene)["score"], rtol=0.15)
    mixed = Detector().fit([*KEYS[:2], KEYS[2][:, ::-1], KEYS[3][:, ::-1]], BACKGROUNDS)
    assert_allclose(mixed.detect(scene)["score"], model.detect(scene)["score"], rtol=0.03)
    found = Detector(mirror=False).fit(KEYS, BACKGROUNDS).detect(scene)
    assert_allclose([found["top"][0], found["left"][0]], [30, 10], atol=2)
    assert (found["score"][1:] < 0.75 * found["score"][0]).all()


@pytest.mark.parametrize("scale", [0.4, 5])
def test_one_small_or_large_example(scale):
    height, width = round(40 * scale), round(64 * scale)
    example = with_key(clutter(height, width), 0, 0, scale)
    model = Detector(1).fit(example, clutter(3 * height, 3 * width, 1))
    found = model.detect(with_key(clutter(3 * height, 2 * width, 2), 25, 11, scale))
    assert_allclose(boxes_in(found), [(25, 11, 25 + height, 11 + width)], atol=1 + scale)


def test_nothing_is_found_in_backgrounds_blank_images_or_small_ones(model):
    for scene in (*BACKGROUNDS, clutter(200, 200, 30), np.zeros((90, 90)), KEYS[0][:30], [[1.0]]):
        found = model.detect(np.array(scene))
        assert [len(column) for column in found.values()] == [0] * 5
        assert found["top"].dtype == np.int64


def test_a_look_alike_among_the_backgrounds_raises_the_threshold(model):
    decoy = clutter(120, 160, 31)
    decoy[:, :75] = with_key(decoy.copy(), 40, 40)[:, :75]
    assert len(model.detect(decoy)["score"]) == 1
    assert len(Detector().fit(KEYS, [*BACKGROUNDS, decoy]).detect(decoy)["score"]) == 0


def test_candidates_do_not_overlap_or_depend_on_threads(model):
    scene = clutter(300, 450, 32)
    copy = pickle.loads(pickle.dumps(model))
    found = copy.set_params(n_jobs=1).detect(scene, -np.inf)
    assert_equal(copy.set_params(n_jobs=2).detect(scene, -np.inf), found)
    boxes = np.array(boxes_in(found))
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    shared = sides.clip(0).prod(axis=2)
    assert len(boxes) > 20
    assert (shared / shared.diagonal() - np.eye(len(boxes))).max() < 0.28


@pytest.mark.parametrize(
    ("scales", "examples", "backgrounds", "message"),
    [
        (1, [], BACKGROUNDS, "at least one example"),
        (1, KEYS, [clutter(20, 200)], "every background is smaller"),
        (1, [KEYS[0], np.ones((40, 64))], BACKGROUNDS, "1.*blank"),
        (1, clutter(5, 64), BACKGROUNDS, "a side needs 8"),
        ((2, 1), KEYS, BACKGROUNDS, "smallest and largest"),
        ((0, 1), KEYS, BACKGROUNDS, "each of scales"),
        ((0.05, 1), KEYS, BACKGROUNDS, "2×3 pixels, too few"),
    ],
)
def test_refusals(scales, examples, backgrounds, message):
    with pytest.raises(ValueError, match=message):
        (model := Detector(scales)).fit(examples, backgrounds)
    with pytest.raises(NotFittedError):
        model.detect(BACKGROUNDS[0])


def test_real_cars(data):
    folder = data / "uiuc_cars"
    examples, backgrounds = (sorted((folder / part).iterdir()) for part in ("cars", "backgrounds"))
    model, centres = Detector(1).fit(examples[::110], backgrounds[::5]), {}
    for row in csv.DictReader((folder / "boxes.csv").read_text().splitlines()):
        centres.setdefault(row["path"], []).append((int(row["top"]), int(row["left"])))
    right = reported = 0
    for path, cars in centres.items():
        boxes = np.reshape(boxes_in(model.detect(folder / path)), (-1, 1, 4))
        right += ((((boxes[..., :2] - cars) / (10, 25)) ** 2).sum(axis=2) <= 1).any(axis=0).sum()
        reported += len(boxes)
    assert right >= 0.96 * max(200, reported)
