import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from fastgabor import ImageError, PixelClassifier, region_features
from fastgabor.dense.segmentation.scribbles import read_scribbles
from tests.dense.mosaics import mosaic, strokes, tiles

BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255)
ROW = np.array([[0, 0, 0, 1, 2]], "u1")


def saved(path, indices, colours, mode="RGB", **options):
    if mode == "P":
        image = Image.fromarray(indices)
        image.putpalette(np.ravel(colours).tolist())
    else:
        image = Image.fromarray(np.array(colours, "u1")[indices])
    image.save(path, **options)
    return path


def test_white_strokes_are_one_class_with_or_without_colours_beside_them(tmp_path):
    truths = [tiles([[1, 2]], (100, 140)), np.full((90, 90), 1)]
    files = [
        saved(tmp_path / f"{number}.png", strokes(truth), [BLACK, WHITE, BLUE])
        for number, truth in enumerate(truths)
    ]
    model = PixelClassifier().fit([mosaic(truth) for truth in truths], files)
    assert model.classes_.tolist() == [0x0000FF, 0xFFFFFF]
    assert (model.predict(mosaic(truths[1], seed=1)) == 0xFFFFFF).mean() > 0.95


@pytest.mark.parametrize(
    ("second", "mode", "expected"),
    [
        ([BLACK, RED, BLUE], "P", [[1, 2], [1, 2]]),
        ([BLACK, BLUE, RED], "P", [[0xFF0000, 0xFF], [0xFF, 0xFF0000]]),
        ([BLACK, RED, BLUE], "RGB", [[0xFF0000, 0xFF], [0xFF0000, 0xFF]]),
    ],
)
def test_indices_count_only_while_the_palettes_agree(tmp_path, second, mode, expected):
    files = [
        saved(tmp_path / "a.png", ROW, [BLACK, RED, BLUE], "P"),
        saved(tmp_path / "b.png", ROW, second, mode),
    ]
    assert [own[0].tolist() for own in read_scribbles(files)] == [[0, 0, 0, *x] for x in expected]


def test_any_entry_of_a_palette_may_be_the_transparent_one(tmp_path):
    path = saved(tmp_path / "a.png", 2 - ROW, [RED, BLUE, WHITE], "P", transparency=2)
    with path.open("rb") as file:
        assert read_scribbles([file])[0].tolist() == [[0, 0, 0, 0xFF, 0xFF0000]]


def test_black_strokes_on_a_transparent_layer_are_not_lost_silently(tmp_path):
    path = saved(tmp_path / "a.png", ROW, [(*WHITE, 0), (*RED, 255), (*BLACK, 255)])
    with pytest.raises(ImageError, match=r"a\.png.*use another colour"):
        read_scribbles([path])


def test_arrays_of_any_integers_stay_integers():
    marks = read_scribbles([ROW.astype("u8"), np.ma.masked_equal(2 * ROW.astype("i1") - 3, -3)])
    assert np.concatenate(marks).dtype == np.int64
    assert marks[1].tolist() == [[0, 0, 0, -1, 1]]


def three_strokes(mode, ground, inks, scale=1):
    layer = Image.new(mode, (140 * scale, 100 * scale), ground)
    lines = (10, 20, 60, 31), (80, 15, 95, 70), (20, 80, 110, 80)
    for line, ink in zip(lines, inks, strict=True):
        ImageDraw.Draw(layer).line([scale * end for end in line], ink, 3 * scale)
    return layer


@pytest.mark.parametrize("resampling", ["BOX", "BILINEAR", "LANCZOS"])
@pytest.mark.parametrize(
    ("mode", "inks"),
    [
        ("L", (85, 170, 255)),
        ("L", (10, 20, 30)),
        ("RGB", ("red", "lime", "blue")),
        ("RGBA", ("teal", "orange", "plum")),
    ],
)
def test_soft_edges_are_never_classes(tmp_path, mode, inks, resampling):
    large = three_strokes(mode, 0, inks, scale=2)
    large.resize((140, 100), Image.Resampling[resampling]).save(path := tmp_path / "soft.png")
    with pytest.raises(ImageError, match=r"soft\.png.*hard brush"):
        read_scribbles([path])
    large.resize((140, 100), Image.Resampling.NEAREST).save(path)
    assert len(np.unique(read_scribbles([path])[0])) == 4


def test_soft_edges_are_found_among_small_numbers():
    soft = three_strokes("L", 0, (3, 6, 9), scale=4).resize((140, 100), Image.Resampling.BILINEAR)
    with pytest.raises(ImageError, match="hard brush"):
        read_scribbles([np.array(soft)])


def test_whole_label_images_with_thin_classes_are_read():
    labels = np.where(np.indices((60, 60)).min(axis=0) % 9 == 0, 255, 85)
    labels[40:] = 170
    for given in (labels, labels // 85, np.where(labels == 85, 1, 2), np.pad(labels, 5)):
        np.testing.assert_array_equal(read_scribbles([given])[0], given)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("ground", [255, -1, 65535, 99, -9999])
def test_strokes_on_another_ground_than_zero_are_refused(ground, first):
    with pytest.raises(ImageError, match=f"lie on {ground}.*number the classes from 1"):
        read_scribbles([np.array(three_strokes("I", ground, range(first, first + 3)))])


def test_strokes_of_zero_are_not_lost_on_white_or_no_data(tmp_path):
    three_strokes("RGB", "white", ("black", "red", "blue")).save(tmp_path / "white.png")
    labels = np.array(three_strokes("L", 255, range(3)))
    tifffile.imwrite(tmp_path / "a.tif", labels, extratags=[(42113, "s", 0, "255")])
    for given in (tmp_path / "white.png", tmp_path / "a.tif", np.ma.masked_equal(labels, 255)):
        with pytest.raises(ImageError, match=r"lie on (white|no-data)"):
            read_scribbles([given])


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize(
    "row", [[0, 0, 0, 1, 2], [0, 1, 2, 2, 2], [1, 1, 2, 2, 2], [0, 0, 0, 2, 2]]
)
def test_a_palette_on_white_with_a_black_class_is_never_swapped(tmp_path, row, ending):
    path = saved(tmp_path / f"a.{ending}", np.array([row], "u1"), [WHITE, RED, BLACK], "P")
    with pytest.raises(ImageError, match="black at index 2"):
        region_features(np.ones((1, 5)), path)


def test_labels_beyond_a_short_palette_stay(tmp_path):
    path = saved(tmp_path / "a.tif", np.array([[0, 1, 5, 6]], "u1"), [BLACK, RED], "P")
    assert region_features(np.ones((1, 4)), path)["label"].tolist() == [1, 5, 6]


def test_scribbles_from_before_a_photograph_was_turned(tmp_path):
    truth, exif = tiles([[1, 2]], (100, 140)), Image.Exif()
    exif[274] = 6
    Image.fromarray(mosaic(truth)).save(tmp_path / "a.jpg", exif=exif)
    with pytest.raises(ImageError, match=r"a\.jpg.*quarter turn.*EXIF"):
        PixelClassifier().fit(tmp_path / "a.jpg", strokes(truth))
