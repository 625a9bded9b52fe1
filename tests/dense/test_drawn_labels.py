"""Labels that are soft or lie on a ground are refused, and their clean look-alikes are not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from fastgabor import ImageError, region_features
from fastgabor.dense.segmentation.scribbles import read_scribbles

ROWS, COLUMNS = np.indices((100, 140))
RADII = np.hypot(ROWS - 50, COLUMNS - 70)
LINES = (10, 20, 60, 31), (80, 15, 95, 70), (20, 80, 110, 86)


def drawn(inks, width=5, ground=0, scale=1, mode="L"):
    layer = Image.new(mode, (140 * scale, 100 * scale), ground)
    for line, ink in zip(LINES, inks, strict=False):
        ImageDraw.Draw(layer).line([scale * end for end in line], ink, width * scale)
    return layer


def softened(large, how):
    if how == "blur":
        hard = np.array(large.resize((140, 100), Image.Resampling.NEAREST), float)
        return ndimage.gaussian_filter(hard, 1).round().astype("u1")
    return large.resize((140, 100), Image.Resampling[how])


def cells(count, scale=1):
    seeds = np.random.default_rng(0).random((count, 2, 1, 1)) * [[[100]], [[140]]]
    places = np.indices((100 * scale, 140 * scale)) / scale
    return 1 + ((places - seeds) ** 2).sum(axis=1).argmin(axis=0)


def measured(labels, path):
    Image.fromarray(np.asarray(labels).astype("u2")).save(path)
    return region_features(np.ones((100, 140)), path)["label"].tolist()


@pytest.mark.parametrize("how", ["BOX", "BILINEAR", "BICUBIC", "LANCZOS", "blur"])
@pytest.mark.parametrize("inks", [(1, 2), (1, 2, 3), (3, 1, 2), (3, 6, 9), (85, 170, 255)])
@pytest.mark.parametrize(("width", "scale"), [(4, 4), (9, 2)])
def test_soft_strokes_are_refused(tmp_path, inks, how, width, scale):
    soft = softened(drawn(inks, width, scale=scale), how)
    with pytest.raises(ImageError, match="hard brush"):
        read_scribbles([np.array(soft)])
    with pytest.raises(ImageError, match=r"a\.png.*hard brush.*as an array"):
        measured(soft, tmp_path / "a.png")


@pytest.mark.parametrize("how", ["BOX", "BILINEAR", "LANCZOS", "blur"])
@pytest.mark.parametrize(("count", "spread"), [(4, 60), (40, 1)])
def test_interpolated_whole_labels_are_refused(tmp_path, how, count, spread):
    soft = softened(Image.fromarray((spread * cells(count, 3)).astype("u1")), how)
    with pytest.raises(ImageError, match="hard brush"):
        measured(soft, tmp_path / "a.png")
    table = region_features(np.ones((100, 140)), np.array(soft))
    assert table["label"].tolist() == np.unique(soft)[np.unique(soft) > 0].tolist()


def nested(*radii):
    return sum((radius > RADII).astype(int) for radius in radii)


NOISE = np.random.default_rng(0).integers(1, 200, (100, 140))
CLEAN = {
    "thin strokes": np.array(drawn((1, 2, 3), 1)),
    "crossing strokes": np.maximum(drawn((1, 2, 3), 1), np.array(drawn((3, 1, 2), 1))[::-1]),
    "strokes side by side": (ROWS == 20) + 2 * (ROWS == 21) + 3 * (ROWS == 60),
    "touching classes": cells(40),
    "touching classes on a ground": cells(40) * (RADII < 45),
    "nested": nested(40, 30, 20),
    "outlined": nested(30, 29),
    "outlined twice": nested(30, 29, 28),
    "nested off centre": nested(12) + (np.hypot(ROWS - 50, COLUMNS - 73) < 9),
    "a border between two classes": 1 + nested(30, 29),
    "vessels on a background of 1": np.array(drawn((2, 3, 2), 2, ground=1)),
    "one thin class": np.array(drawn((255, 255), ground=128)),
    "blobs": np.where(RADII < 12, 1, np.where(np.hypot(ROWS - 20, COLUMNS - 20) < 9, 2, 3)),
}
INSTANCES = {
    "tiny": cells(600),
    "blocks": 1 + ROWS // 2 * 70 + COLUMNS // 2,
    "pixels": (1 + ROWS * 140 + COLUMNS) * (RADII < 30),
    "noise": NOISE,
    "scattered": NOISE * (NOISE[::-1, ::-1] < 30),
    "speckled": np.where(COLUMNS < 50, NOISE, 7),
    "rings": (1 + RADII.astype(int)) * (RADII < 40),
    "contours": np.maximum(0, 12 * np.sin(ROWS / 9) * np.sin(COLUMNS / 11)).astype(int),
    "shells": nested(*range(30)),
}


@pytest.mark.parametrize("name", CLEAN | INSTANCES)
def test_clean_labels_are_read(tmp_path, name):
    labels = (CLEAN | INSTANCES)[name]
    assert measured(labels, tmp_path / "a.png") == np.unique(labels[labels > 0]).tolist()
    if name in CLEAN:
        np.testing.assert_array_equal(read_scribbles([tmp_path / "a.png"])[0], labels)


@pytest.mark.parametrize("width", [1, 4, 9])
@pytest.mark.parametrize(
    ("mode", "ground", "inks"),
    [
        ("L", 3, (0, 1, 2)),
        ("L", 4, (1, 2, 3)),
        ("L", 128, (0, 255)),
        ("L", 50, (100, 180, 255)),
        ("RGB", "grey", ("red", "lime", "blue")),
        ("RGB", "ivory", ("black", "red")),
    ],
)
def test_strokes_on_any_ground_are_refused(tmp_path, mode, ground, inks, width):
    drawn(inks, width, ground, mode=mode).save(tmp_path / "a.png")
    with pytest.raises(ImageError, match=r"a\.png.*they lie on.*number it 1"):
        read_scribbles([tmp_path / "a.png"])


def test_small_soft_strokes_are_found_on_a_large_layer():
    soft = np.array(softened(drawn((1, 2, 3), scale=2), "BOX"))
    with pytest.raises(ImageError, match="hard brush"):
        read_scribbles([np.pad(soft, (0, 3000))])


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_palette_is_judged_by_its_colours(tmp_path, mode):
    soft = softened(drawn(("red", "lime", "blue"), scale=4, mode=mode), "BILINEAR")
    soft.quantize(64).save(path := tmp_path / "a.png")
    with pytest.raises(ImageError, match="hard brush"):
        region_features(np.ones((100, 140)), path)
    clean = Image.fromarray(cells(200).astype("u1"))
    clean.putpalette([0, 0, 0, *NOISE.ravel()[:765].tolist()])
    clean.save(path)
    assert len(region_features(np.ones((100, 140)), path)["label"]) == len(np.unique(clean))
