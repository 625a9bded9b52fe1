"""The commands maps, regions and segment."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from PIL import Image

import fastgabor
from fastgabor import GaborBank, feature_maps, map_names, region_features
from fastgabor.cli.main import main
from fastgabor.filters import blocks
from tests.dense.mosaics import agreement, mosaic, strokes, tiles
from tests.pictures import noise

TRUTHS = {"a2": tiles([[1, 2]], (100, 140)), "a10": tiles([[2], [1]], (150, 110))}


def run(line):
    return main(line.split())


def read(name):
    return np.asarray(Image.open(name))


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "labels", "strokes"):
        Path(folder).mkdir()
    for name, truth in TRUTHS.items():
        Image.fromarray(mosaic(truth)).save(f"images/{name}.png")
        tifffile.imwrite(f"labels/{name}_mask.tif", 1000 * truth.astype("u2"))
    colours = np.array([[0, 0, 0, 0], [255, 0, 0, 255], [0, 0, 255, 255]], "u1")
    Image.fromarray(colours[strokes(TRUTHS["a2"])]).save("strokes/a2.png")


def test_maps_in_each_format_with_their_names(capsys):
    bank = GaborBank([4, 8], zero_mean=True, normalize="l2")
    expected = feature_maps("images/a2.png", bank, pool="max", smooth=1, log=True, stride=2)
    for ending in ("tif", "npy", "zarr"):
        line = f"maps images/a2.png -o m.{ending} --wavelength 4,8 --pool max --smooth 1"
        line += " --log --stride 2"
        assert [run(line), run(line), run(line + " --overwrite")] == [0, 1, 0]
    assert "m.tif: 2 maps of 50x70" in capsys.readouterr().out
    for found in (tifffile.imread("m.tif"), np.load("m.npy"), zarr.open_array("m.zarr")[:]):
        np.testing.assert_array_equal(found, expected)
    names = map_names(bank, pool="max")
    assert json.loads(Path("m.npy.json").read_text())["names"] == names
    assert zarr.open_array("m.zarr").attrs["names"] == names
    assert not list(Path().glob(".*"))


def test_maps_of_stored_arrays_volumes_and_bands(monkeypatch):
    volume = noise(5, 150, 140)
    expected = feature_maps(volume, slice_axis=0, spacing=(3, 1, 1), pool="mean")
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500_000)
    zarr.save_array("v.zarr", volume)
    np.save("v.npy", volume)
    tifffile.imwrite("v.tif", volume)
    for name in ("v.zarr", "v.npy", "v.tif"):
        assert (
            run(f"maps {name} -o out.tif --slice-axis 0 --spacing 3,1,1 --pool mean --overwrite")
            == 0
        )
        np.testing.assert_allclose(tifffile.imread("out.tif"), expected, atol=1e-2)
    assert run("maps v.npy -o bands.npy --channel-axis 0 --pool mean") == 0
    assert np.load("bands.npy").shape == (20, 150, 140)


def test_many_images_go_to_a_folder_and_bad_ones_can_be_skipped(capsys):
    Path("images/bad.png").write_text("no picture")
    Image.fromarray(noise(9, 9)).save("images/a2.tif")
    assert run("maps images -o out/ --pool max") == 1
    assert "bad.png" in capsys.readouterr().err
    assert run("maps images -o maps --pool max --format npy --skip-errors") == 3
    assert {path.name for path in Path("maps").glob("*.npy")} == {
        "a10.png.npy",
        "a2.png.npy",
        "a2.tif.npy",
    }
    for output in ("one.tif", "one.csv"):
        with pytest.raises(SystemExit, match="2"):
            run(f"maps images -o {output}")


def test_outputs_stay_in_their_folder_and_replace_no_input(capsys):
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.write("images/a2.png", "x/a.png")
        archive.writestr("../b.png", Path("images/a2.png").read_bytes())
    assert run("maps set.zip -o out/ --pool max") == 0
    assert not Path("b.tif").exists()
    assert Path("out/x/a.tif").exists()
    assert run("segment images -n 2 -o images --overwrite") == 1
    assert "one of the inputs" in capsys.readouterr().err
    Path("mine.zarr").mkdir()
    assert run("maps images/a2.png -o mine.zarr --overwrite") == 1


def test_regions_are_paired_by_name(capfdbinary):
    assert run("regions images --labels labels --pool mean") == 0
    tables = [pd.read_csv(io.BytesIO(capfdbinary.readouterr().out))]
    for name, reader in (("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet)):
        assert run(f"regions images --labels labels --pool mean -o {name}") == 0
        tables.append(reader(name))
    for table in tables:
        for name, truth in TRUTHS.items():
            expected = pd.DataFrame(
                region_features(f"images/{name}.png", 1000 * truth, pool="mean")
            )
            found = table[table["image"] == str(Path(f"images/{name}.png"))]
            np.testing.assert_allclose(found[list(expected)], expected, rtol=1e-6)


def test_regions_of_volumes_and_of_another_shape(capsys):
    volume, labels = noise(6, 20, 30), noise(6, 20, 30, seed=1) % 3
    np.save("v.npy", volume)
    tifffile.imwrite("v.tif", volume)
    tifffile.imwrite("l.tif", labels)
    zarr.save_array("l.zarr", labels)
    expected = pd.DataFrame(region_features(volume, labels, slice_axis=(0, 2)))
    for image, regions in (("v.npy", "l.tif"), ("v.tif", "l.tif"), ("v.tif", "l.zarr")):
        assert run(f"regions {image} --labels {regions} --slice-axis 0,2 -o t.csv --overwrite") == 0
        np.testing.assert_allclose(pd.read_csv("t.csv")[list(expected)], expected, rtol=1e-6)
    assert run("regions images/a2.png --labels labels/a10_mask.tif -o u.csv") == 1
    assert (
        "a2.png: the image is (100, 140), but the labels are (150, 110)" in capsys.readouterr().err
    )
    assert not Path("u.csv").exists()


@pytest.mark.parametrize("missing", [np.nan, np.inf, np.finfo("f4").min])
def test_missing_pixels_do_not_flatten_the_overlay(missing):
    heights = read("images/a2.png") + np.float32(5000)
    heights[:10] = missing
    tifffile.imwrite("heights.tif", heights)
    assert run("segment heights.tif -n 2 -o labels.png") == 0
    overlay = read("labels.overlay.jpg").mean(axis=2)
    assert overlay[:8].max() < 20 and overlay[40:, :80].std() > 10


def test_segment_writes_labels_and_an_overlay(capsys):
    assert run("segment images/a2.png -n 2 -o labels.png") == 0
    np.testing.assert_array_equal(read("labels.png"), fastgabor.segment("images/a2.png", 2))
    overlay = read("labels.overlay.jpg").astype(float)
    assert abs(overlay[:, :50].mean((0, 1)) - overlay[:, -50:].mean((0, 1))).max() > 40
    assert run("segment images -n 2 -o out --format tif --no-overlay") == 0
    assert agreement(tifffile.imread("out/a10.tif"), TRUTHS["a10"]) > 0.9
    assert run("segment images/a2.png -n 0 -o none.png") == 1
    assert "n must be" in capsys.readouterr().err


def test_scribbles_on_one_image_segment_all_and_can_be_kept(capsys):
    assert run("segment images --scribbles strokes -o out --save my.model") == 0
    red = read("out/a10.png")[..., 0] == 255
    assert (red == (TRUTHS["a10"] == 1)).mean() > 0.9
    assert run("segment images/a10.png --model my.model -o again.png --overlay look.png") == 0
    np.testing.assert_array_equal(read("again.png"), read("out/a10.png"))
    assert read("look.png").ndim == 3
    Path("strokes/a2.png").rename("mine.png")
    assert run("segment images --scribbles mine.png -o other") == 1
    assert "--scribbled" in capsys.readouterr().err
    assert run("segment images --scribbles mine.png --scribbled images/a2.png -o other") == 0
    np.testing.assert_array_equal(read("other/a10.png"), read("again.png"))


@pytest.mark.parametrize(("classes", "dtype"), [((-1, 2**40), "i8"), ((1, 300), "u2")])
def test_labels_have_one_integer_type_whichever_classes_an_image_shows(classes, dtype):
    truth = TRUTHS["a2"]
    model = fastgabor.PixelClassifier().fit(mosaic(truth), np.array([0, *classes])[strokes(truth)])
    fastgabor.save(model, "my.model")
    Image.fromarray(mosaic(np.full((90, 90), 1))).save("images/one.png")
    assert run("segment images --model my.model -o out --format npy") == 0
    assert {np.load(path).dtype for path in Path("out").glob("*.npy")} == {np.dtype(dtype)}
    assert np.unique(np.load("out/a2.npy")).tolist() == list(classes)


def test_scribbles_on_zarr_and_a_model_that_recalls_its_channel_axis():
    truth = TRUTHS["a2"]
    bands = np.stack([mosaic(truth, seed) for seed in range(5)])
    zarr.save_array("b.zarr", bands)
    zarr.save_array("s.zarr", strokes(truth))
    tifffile.imwrite("b.tif", bands, photometric="minisblack", planarconfig="separate")
    assert run("segment b.zarr --channel-axis 0 --scribbles s.zarr -o l.png --save my.model") == 0
    assert (read("l.png") == truth).mean() > 0.9
    for name in ("b.zarr", "b.tif"):
        assert run(f"segment {name} --model my.model -o again.png --overwrite") == 0
        np.testing.assert_array_equal(read("again.png"), read("l.png"))
