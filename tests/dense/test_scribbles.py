import numpy as np
import pytest
from PIL import Image

from fastgabor import ImageError, PixelClassifier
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
    marks = read_scribbles([ROW.astype("u8"), np.ma.masked_equal(ROW.astype("i1") - 2, -2)])
    assert np.concatenate(marks).dtype == np.int64
    assert marks[1].tolist() == [[0, 0, 0, -1, 0]]
