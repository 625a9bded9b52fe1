import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastgabor
from fastgabor.cli.main import main
from fastgabor.pictures import drawing
from fastgabor.pictures.filters import draw_bank, draw_responses
from tests.experiments.sets import stripes, write_set


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "set", {"a": 5, "b": 5})
    shutil.copy("set/b/007.png", "query.png")


@pytest.fixture
def drawn(monkeypatch):
    """Each caption that is written, with the picture that was placed last before it."""
    pictures, captions = [None], {}
    put, write = drawing.Sheet.put, drawing.Sheet.write

    def noting_put(sheet, image, *place):
        if max(image.size) > 40:  # Not an inset.
            pictures.append(np.asarray(image))
        put(sheet, image, *place)

    def noting_write(sheet, text, *place, **options):
        captions[text] = pictures[-1]
        write(sheet, text, *place, **options)

    monkeypatch.setattr(drawing.Sheet, "put", noting_put)
    monkeypatch.setattr(drawing.Sheet, "write", noting_write)
    return captions


def test_a_bank_shows_every_filter(drawn):
    assert main(["show", "bank"]) == 0
    assert sum(caption.startswith("λ") for caption in drawn) == 64
    assert Image.open("fastgabor-bank.png").format == "PNG"


def test_the_filter_that_fits_the_image_responds_most(drawn):
    assert main(["show", "responses", "query.png", "--wavelength", "4.4", "--size", "40"]) == 0
    brightness = {name: tile.mean() for name, tile in drawn.items() if name.startswith("λ")}
    assert len(brightness) == 4
    assert max(brightness, key=brightness.get) == "λ 4.4, 90°"


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 500, 3), (500, 2, 4)])
def test_any_image_and_any_kernels_can_be_drawn(drawn, shape):
    bank = fastgabor.GaborBank.from_kernels([[[1, 0, -1]], np.zeros((3, 3))])
    for picture in (draw_responses(np.ones(shape), bank, 150), draw_bank(bank)):
        assert 50 < min(picture.size) <= max(picture.size) < 2000
    assert "filter 1" in drawn


def test_deep_and_transparent_images_look_as_in_a_viewer():
    image = stripes(0, 0)
    image[0, :2] = 0, 255
    assert np.array_equal(drawing.photograph(image * 3.0 + 300, 40), drawing.photograph(image, 40))
    for dtype, full in ((np.uint8, 255), (np.uint16, 65535), (float, 1)):
        ink = np.zeros((2, 2, 4), dtype)
        ink[0, :, 3] = full
        assert np.asarray(drawing.photograph(ink, 2))[:, 0, 0].tolist() == [0, 255]


def test_matches_come_from_a_folder_or_from_a_model_whose_files_are_gone(drawn):
    assert main(["show", "matches", "set", "query.png", "--top", "1"]) == 0
    assert {str(Path("b/007.png")), "distance 0.00"} <= set(drawn)
    fastgabor.save(fastgabor.ExpertRecognizer().fit(*fastgabor.read_labelled("set")), "m.model")
    shutil.rmtree("set")
    assert main(["show", "matches", "m.model", "query.png", "--top", "20", "-o", "m.jpg"]) == 0
    assert {"Memories", "007.png", "b, distance 0.00"} <= set(drawn)
    assert Image.open("m.jpg").format == "JPEG"


def test_the_default_recognizer_shows_the_files_that_are_left(drawn, monkeypatch):
    assert main(["train", "set", "-o", "m.model"]) == 0
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    command = ["show", "matches", "../m.model", "../query.png", "--top", "2"]
    assert main(command) == 0
    assert {"Matches", "b, distance 0.00", "b, familiarity 1.00"} <= set(drawn)
    assert np.array_equal(drawn[str(Path("b/007.png"))], drawn["query.png"])
    shutil.rmtree("../set")
    assert main(command) == 0
    assert "no file" in drawn


def test_bad_queries_can_be_skipped(drawn):
    assert main(["show", "matches", "set", "gone.png", "query.png", "--skip-errors"]) == 3
    assert "query.png" in drawn
    assert "gone.png" not in drawn


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("responses gone.png", "gone.png"),
        ("bank -o query.png", "--overwrite"),
        ("responses query.png --size 2000 --wavelength 4 --orientations 100", "lower the size"),
        ("matches set gone.png", "gone.png"),
        ("matches artmap.model query.png", "--recognizer expert"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(capsys, command, message):
    model = fastgabor.ArtmapRecognizer(size=16, grid=2).fit(*fastgabor.read_labelled("set"))
    fastgabor.save(model, "artmap.model")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert main(["show", *command.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_a_filter_option_without_a_scale_names_what_is_missing(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["show", "bank", "--orientations", "6"])
    assert "--orientations needs --wavelength or --frequency" in capsys.readouterr().err
