import io

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from PIL import Image

import fastgabor
from fastgabor.cli.main import main
from fastgabor.filters import blocks
from tests.dense.drawings import fibres, grating


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    """On screen, the ridges of `rising` climb to the right at 25°."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    rising = 128 + 100 * grating(np.radians(65), 8, side=96)
    Image.fromarray(rising.astype(np.uint8)).save("in/rising.png")
    Image.new("L", (30, 20), 77).save("in/flat.png")


def test_rows_histograms_and_pictures_of_a_folder():
    words = "orientation in -o t.parquet --histograms h.csv --bins 18 --pictures out/"
    assert main(words.split()) == 0
    flat, rising = pd.read_parquet("t.parquet").itertuples()
    assert (rising.ridge_degrees, rising.wavelength) == pytest.approx((25, 8), abs=0.3)
    assert rising.order == pytest.approx(fastgabor.orientation("in/rising.png").order)
    assert flat.area == 600
    assert np.isnan([flat.ridge_degrees, flat.order]).all()
    bins = pd.read_csv("h.csv").query("share > 0.9")
    assert bins[["image", "ridge_degrees"]].values.tolist() == [["in/rising.png", 25]]
    hues = np.asarray(Image.open("out/rising.png").convert("HSV"))[100:400, 100:400, 0]
    assert np.median(hues) / 255 * 180 - 90 == pytest.approx(25, abs=2)
    assert Image.open("out/flat.png").width > 500


def test_regions_by_blocks_equal_the_library(monkeypatch, capfdbinary):
    image = np.tile(fibres(40, 1, side=128).image, (4, 1))
    labels = (np.arange(512)[:, None] // 200 * 7 * np.ones(128)).astype(np.uint16)
    np.save("image.npy", image)
    tifffile.imwrite("labels.tif", labels)
    field = fastgabor.orientation(image, fastgabor.GaborBank([4, 6], sigma=[1.88, 2.82]))
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 20)
    assert main(["orientation", "image.npy", "--labels", "labels.tif", "--wavelength", "4,6"]) == 0
    table = pd.read_csv(io.BytesIO(capfdbinary.readouterr().out))
    assert table[["label", "area"]].values.tolist() == [[7, 200 * 128], [14, 112 * 128]]
    for row in table.itertuples():
        region = field.within(labels == row.label)
        assert row.order == pytest.approx(region.order, abs=2e-3)
        assert row.ridge_degrees == pytest.approx(90 - np.degrees(region.mean_angle), abs=0.1)


@pytest.mark.parametrize("command", [["orientation", "-o", "t.csv", "--maps"], ["enhance", "-o"]])
def test_maps_keep_their_place_and_missing_pixels(command):
    pixels = (500 + 100 * grating(1, 8, side=80)).astype(np.uint16)
    pixels[:10] = 0
    place = {
        "crs": "EPSG:32618",
        "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6),
        "nodata": 0,
    }
    with rasterio.open("s.tif", "w", "GTiff", 80, 80, 1, dtype="uint16", **place) as scene:
        scene.write(pixels, 1)
    assert main([*command, "m.tif", "s.tif", "--spacing", "file"]) == 0
    with rasterio.open("m.tif") as maps:
        assert (maps.crs, maps.transform) == (place["crs"], place["transform"])
        assert np.array_equal(maps.read_masks(1) > 0, pixels > 0)
        if command[0] == "orientation":
            assert maps.descriptions == ("angle", "wavelength", "strength", "coherence")
            assert np.nanmedian(maps.read(2)) == pytest.approx(240, rel=0.01)


def test_volumes_in_three_dimensions_and_by_slices():
    z, y, x = np.indices((24, 40, 40))
    tifffile.imwrite("v.tif", (np.cos(z) + np.cos(y)).astype(np.float32), photometric="minisblack")
    assert main(["orientation", "v.tif", "--volume", "-o", "a.csv", "--maps", "m.npy"]) == 0
    assert pd.read_csv("a.csv").loc[0, ["axis_x", "order"]].min() > 0.98
    assert np.load("m.npy").shape == (8, *x.shape)
    assert (
        main(["orientation", "v.tif", "--slice-axis", "0", "-o", "b.csv", "--pictures", "p.png"])
        == 0
    )
    assert pd.read_csv("b.csv").ridge_degrees[0] == pytest.approx(0, abs=0.1)


def test_enhanced_pictures_keep_the_sign():
    assert main(["enhance", "in", "-o", "out/"]) == 0
    shown = np.asarray(Image.open("out/rising.png"), int) - 128
    assert np.array_equal(np.sign(shown), np.sign(fastgabor.enhance("in/rising.png")))
    assert Image.open("out/flat.png").getextrema() == (128, 128)


@pytest.mark.parametrize(
    "words",
    [
        "enhance in/rising.png -o in/rising.png",
        "orientation in/rising.png --pictures in/rising.png",
        "orientation in --pictures in/",
        "orientation in -o t.csv --histograms t.csv",
    ],
)
def test_no_output_replaces_an_input_or_another(words, tmp_path):
    before = (tmp_path / "in/rising.png").read_bytes()
    assert main([*words.split(), "--overwrite"]) == 1
    assert (tmp_path / "in/rising.png").read_bytes() == before
    assert not (tmp_path / "t.csv").exists()


def test_one_channel_of_several_is_chosen_by_name_or_number(capsys):
    channels = np.float32([grating(0, 8, side=64), grating(np.pi / 2, 8, side=64)])
    tifffile.imwrite(
        "c.ome.tif", channels, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "actin"]}}
    )
    assert main(["orientation", "c.ome.tif", "-o", "t.csv"]) == 1
    assert "--band: DAPI, actin" in capsys.readouterr().err
    assert main(["orientation", "c.ome.tif", "-o", "t.csv", "--band", "actin"]) == 0
    assert pd.read_csv("t.csv").ridge_degrees[0] == pytest.approx(0, abs=0.1)
    assert main(["enhance", "c.ome.tif", "-o", "r.npy", "--band", "1"]) == 0
    np.testing.assert_allclose(np.load("r.npy")[0], channels[1], atol=0.2)


def test_a_colour_is_chosen_by_name():
    waves = [grating(angle, 8, side=64) for angle in (0, np.pi / 2, 1)]
    Image.fromarray((128 + 100 * np.dstack(waves)).astype(np.uint8)).save("c.png")
    assert main(["orientation", "c.png", "-o", "t.csv", "--band", "green"]) == 0
    assert pd.read_csv("t.csv").ridge_degrees[0] == pytest.approx(0, abs=0.1)


def test_a_row_has_no_wavelength_if_most_ridges_lie_beyond_the_range():
    np.save("wide.npy", grating(1, 80) + np.random.default_rng(0).normal(0, 1, (200, 200)))
    assert main(["orientation", "wide.npy", "-o", "t.csv"]) == 0
    assert np.isnan(pd.read_csv("t.csv").wavelength[0])


def test_a_medical_volume_keeps_its_place_and_spacing():
    import nibabel

    place = np.array([[0, -0.5, 0, 10], [0.5, 0, 0, -20], [0, 0, 4, 30], [0, 0, 0, 1]])
    values = np.dstack([grating(1, 8, side=64)] * 3).astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(values, place), "v.nii.gz")
    assert main(["orientation", "v.nii.gz", "-o", "t.csv", "--maps", "m.nii.gz"]) == 0
    assert pd.read_csv("t.csv").wavelength[0] == pytest.approx(4, rel=0.02)
    np.testing.assert_allclose(nibabel.load("m.nii.gz").affine, place, atol=1e-4)
