"""How the commands find label files, and what they leave behind."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose

from fastgabor import extract, region_features
from fastgabor.cli.main import main
from tests.pictures import noise

IMAGES, LABELS = noise(3, 20, 30), noise(3, 20, 30, seed=1) % 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    for number, image in enumerate(IMAGES):
        tifffile.imwrite(f"d/w{number}.tif", image)


def write_labels(pattern, numbers=range(3)):
    for number in numbers:
        (path := Path(pattern.format(number))).parent.mkdir(exist_ok=True)
        (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, LABELS[number])


def regions(images, labels, *more):
    return main(["regions", images, "--labels", labels, "--pool", "max", "-o", "t.csv", *more])


def check_rows(numbers):
    table = pd.read_csv("t.csv")
    assert [Path(name).stem for name in table["image"].unique()] == [f"w{n}" for n in numbers]
    expected = [region_features(IMAGES[n], LABELS[n], pool="max") for n in numbers]
    assert_allclose(table.drop(columns="image"), pd.concat(map(pd.DataFrame, expected)), rtol=1e-6)


@pytest.mark.parametrize(
    ("files", "images", "labels"),
    [
        ("d/w{}_masks.tif", "d", "d/*_masks.tif"),
        ("d/w{}_masks.tif", "./d/w?.tif", "d"),
        ("d/labels/w{}.tif", "d", "./d/labels/"),
        ("labels/w{}.npy", "d", "labels"),
        ("d/w{}_masks.npy", "d", "d"),
        ("d/w{}_masks.npy", "d", "d/*.npy"),
    ],
)
def test_files_that_are_given_as_labels_are_not_images(files, images, labels):
    write_labels(files)
    assert regions(images, labels) == 0
    check_rows([0, 1, 2])


def test_no_image_is_its_own_label_image(capsys):
    write_labels("d/w{}_masks.tif")
    assert regions("d", "./d") == 1
    assert "quoted pattern" in capsys.readouterr().err
    with pytest.raises(ValueError, match="quoted pattern"):
        extract("d", kind="texture", mask="d")
    expected = extract(IMAGES, kind="texture", mask=LABELS)
    assert_allclose(extract("d", kind="texture", mask="d/*_masks.tif"), expected)


@pytest.mark.parametrize("numbers", [[0, 2], [1]])
def test_an_image_without_labels_can_be_skipped(numbers, capsys):
    write_labels("labels/w{}_masks.tif", numbers)
    assert regions("d", "labels") == 1
    assert regions("d", "labels", "--skip-errors") == 3
    assert f"skipped {3 - len(numbers)} of 3" in capsys.readouterr().err
    check_rows(numbers)


def test_no_output_replaces_a_mask_or_another_output():
    write_labels("masks/w{}.tif")
    before = Path("masks/w0.tif").read_bytes()
    assert main(["maps", "d", "--mask", "masks", "-o", "masks/", "--overwrite"]) == 1
    assert Path("masks/w0.tif").read_bytes() == before
    line = "segment d/w0.tif --scribbles masks/w0.tif -o x.npy --save x.npy --overwrite"
    assert main(line.split()) == 1
    assert not Path("x.npy").exists()


def test_maps_of_a_plain_image_are_named_bands_with_no_place():
    assert main(["maps", "d/w0.tif", "-o", "m.tif", "--pool", "max"]) == 0
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open("m.tif") as maps:
        assert maps.descriptions[:2] == ("wavelength3", "wavelength5.1")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize("output", ["m.tif", "m.npy"])
def test_a_file_is_closed_before_it_is_renamed(output, monkeypatch):
    rename, in_use = os.replace, []

    def checked(source, target, **options):
        held = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
        in_use.append(str(source) in Path("/proc/self/maps").read_text() or str(source) in held)
        rename(source, target, **options)

    monkeypatch.setattr(os, "replace", checked)
    assert main(f"maps d/w0.tif -o {output}".split()) == 0
    assert in_use and not any(in_use)


def test_the_next_run_removes_what_a_killed_one_left():
    code = (
        "import os; from fastgabor.storage.arrays import new_maps\n"
        "with new_maps('m.zarr', (1, 2, 2), ['a']), new_maps('m.tif', (1, 2, 2), ['a']):"
        " os._exit(9)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 9
    assert list(Path().glob(".*"))
    for output in ("m.zarr", "m.tif"):
        assert main(f"maps d/w0.tif -o {output}".split()) == 0
    assert not list(Path().glob(".*"))
