"""Scientific files through the commands. Other people's readers say where the outputs lie."""

import json
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import SimpleITK as sitk
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

import fastgabor
from fastgabor import GaborBank, ImageError, feature_maps, region_features
from fastgabor.cli.main import main
from fastgabor.filters import blocks
from tests.pictures import noise

WEST, NORTH = 462_405, 1_741_815
NORTH_UP, TURNED = Affine(30, 0, WEST, 0, -20, NORTH), Affine(24, -12, WEST, -18, -16, NORTH)
COS, SIN = np.cos(0.3), np.sin(0.3)
OBLIQUE = np.array([[0.8 * COS, -SIN, 0, 9], [0.8 * SIN, COS, 0, -70], [0, 0, 3, 5], [0, 0, 0, 1]])
VOLUME = noise(6, 24, 30).astype("i2")
LABELS = (noise(6, 24, 30, seed=1) % 3).astype("u1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return main(line.split())


def close(found, expected):
    assert_allclose(found, expected, atol=1e-4 * np.nanmax(abs(expected)))


def same_tables(found, expected):
    assert list(found) == list(expected)
    assert_allclose(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-4)


def geotiff(name, bands, names=(), tags=None, **profile):
    profile = {"crs": "EPSG:32615", "transform": NORTH_UP} | profile
    count, height, width = bands.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile
    ) as out:
        out.update_tags(**tags or {})
        out.write(bands)
        for number, description in enumerate(names, 1):
            out.set_band_description(number, description)
    return name


def nifti(name, volume, affine=OBLIQUE):
    nibabel.save(nibabel.Nifti1Image(volume.T, affine), name)
    return name


def dicom_series(folder, slices=range(6), series="1.2.3", tilt=0):
    Path(folder).mkdir(exist_ok=True, parents=True)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for z in slices:
        image = sitk.GetImageFromArray(VOLUME[z])
        image.SetSpacing((0.5, 0.7))
        position = f"10\\{20 + tilt * z}\\{30 + 2.5 * z}"
        tags = {"0008|0060": "CT", "0020|000e": series, "0020|0032": position}
        for tag, value in (tags | {"0020|0037": "1\\0\\0\\0\\1\\0"}).items():
            image.SetMetaData(tag, value)
        writer.SetFileName(f"{folder}/IM{series[-1]}{z * 5 % 6}")  # Names are not in order.
        writer.Execute(image)
    return folder


def ome_zarr(name, array, axes, scale, labels=(), version=2):
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    space = {"type": "space", "unit": "micrometer"}
    levels = [
        {"path": path, "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for path in ("s0", "s1")
    ]
    pyramid = {"axes": [{"name": a} | kinds.get(a, space) for a in axes], "datasets": levels}
    metadata = {"multiscales": [pyramid], "omero": {"channels": [{"label": n} for n in labels]}}
    attributes = metadata if version == 2 else {"ome": metadata}
    group = zarr.create_group(name, zarr_format=version, attributes=attributes)
    group.create_array("s0", data=array)
    group.create_array("s1", data=array[..., ::2, ::2])
    return name


def ome_pixels(name):
    with tifffile.TiffFile(name) as tiff:
        return tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize("transform", [NORTH_UP, TURNED])
@pytest.mark.parametrize("pixel", ["Area", "Point"])
def test_maps_of_a_scene_lie_on_it_as_named_bands(transform, pixel):
    bands, names = noise(2, 40, 50), ("red <1>", "nír & more")
    geotiff("a.tif", bands, names, {"AREA_OR_POINT": pixel}, transform=transform)
    assert run("maps a.tif -o m.tif --pool mean --stride 3,4") == 0
    with rasterio.open("a.tif") as scene, rasterio.open("m.tif") as maps:
        assert maps.crs == scene.crs
        for row, column in (0, 0), (13, 2), (1, 12):
            assert_allclose(maps.xy(row, column), scene.xy(3 * row, 4 * column), rtol=0, atol=1e-6)
        assert maps.descriptions[::4] == tuple(f"{name}_wavelength3" for name in names)
        assert np.isnan(maps.nodata)
        close(maps.read(), feature_maps(bands, channel_axis=0, pool="mean", stride=(3, 4)))


def test_control_points_follow_the_stride():
    points = [
        GroundControlPoint(row, column, 7 * column, -row)
        for row in (0.5, 20.5)
        for column in (0.5, 40.5)
    ]
    geotiff("a.tif", noise(1, 40, 50), transform=None, gcps=points)
    assert run("maps a.tif -o m.tif --pool mean --stride 4") == 0
    with rasterio.open("m.tif") as maps:
        last, crs = maps.gcps[0][-1], maps.gcps[1]
    assert (last.row, last.col, last.x, last.y, crs.to_epsg()) == (5.5, 10.5, 283.5, -20.5, 32615)


def test_an_empty_border_and_a_mask_are_no_data_in_maps_and_labels():
    scene, mask = noise(1, 64, 80) | 1, np.ones((1, 64, 80), "u1")
    scene[:, :, :20] = mask[:, :10] = 0
    geotiff("a.tif", scene, nodata=0), geotiff("mask.tif", mask)
    assert run("maps a.tif --mask mask.tif -o m.tif --pool max") == 0
    assert run("segment a.tif --mask mask.tif -n 2 -o labels/") == 0
    for name in ("m.tif", "labels/a.tif"):
        with rasterio.open(name) as output:
            assert_array_equal(output.read_masks(1) > 0, scene[0] * mask[0] > 0)
            assert (output.transform, output.crs.to_epsg()) == (NORTH_UP, 32615)


def test_labels_on_a_map_go_by_their_coordinates():
    image, labels = geotiff("a.tif", noise(1, 24, 30)), LABELS[0].copy()
    labels[:, :4] = 0
    shifted = Affine(30, 0, WEST + 4 * 30, 0, 20, NORTH - 24 * 20)
    geotiff("l.tif", np.pad(labels[::-1, 4:], [(0, 0), (0, 4)])[None], transform=shifted)
    same_tables(region_features(image, "l.tif"), region_features(image, labels))
    for profile, cause in [
        ({"crs": "EPSG:32616"}, "coordinate systems"),
        ({"transform": Affine(30, 0, WEST + 15, 0, -20, NORTH)}, "part of a pixel"),
        ({"transform": Affine(30, 0, WEST + 900, 0, -20, NORTH)}, "overlap"),
        ({"transform": Affine(30.5, 0, WEST, 0, -20, NORTH)}, "size or direction"),
    ]:
        with pytest.raises(ImageError, match=f"{cause}.*gdalwarp"):
            region_features(image, geotiff("l.tif", labels[None], **profile))


def test_spacing_comes_from_the_file_only_when_asked_for():
    image, bank = geotiff("a.tif", noise(1, 40, 50)), GaborBank(200)
    close(feature_maps(image, bank, spacing="file"), feature_maps(image, bank, spacing=(20, 30)))
    close(feature_maps(image), feature_maps(noise(1, 40, 50)[0]))
    tifffile.imwrite("plain.tif", noise(40, 50), resolution=(72, 72))
    with pytest.raises(ImageError, match=r"plain\.tif.*size of its pixels.*numbers"):
        feature_maps("plain.tif", spacing="file")


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd"])
def test_maps_of_a_medical_volume_lie_on_it(ending):
    line = f"maps {nifti('a.nii', VOLUME)} -o m.{ending} --wavelength 4,6 --pool max --stride 2,3,4"
    assert run(line) == 0
    bank = GaborBank([4, 6], zero_mean=True, normalize="l2")
    options = {"spacing": (3, 1, 0.8), "slice_axis": 0, "pool": "max", "stride": (2, 3, 4)}
    if ending == "nrrd":
        sitk.WriteImage(sitk.VectorIndexSelectionCast(sitk.ReadImage("m.nrrd"), 1), "m.nii.gz")
    else:
        assert json.loads(Path("m.nii.gz.json").read_text())["names"][1] == "wavelength6"
    maps = nibabel.load("m.nii.gz")
    assert_allclose(maps.affine @ (1, 2, 1, 1), OBLIQUE @ (4, 6, 2, 1), atol=1e-4)
    close(maps.get_fdata().T.reshape(-1, 3, 8, 8)[-1], feature_maps(VOLUME, bank, **options)[1])


def test_a_volume_is_sliced_across_its_coarsest_axis_in_every_format():
    image, bank = sitk.GetImageFromArray(VOLUME), GaborBank(4, orientations=2)
    image.SetSpacing((0.5, 4, 1))
    expected = feature_maps(VOLUME, bank, spacing=(1, 4, 0.5), slice_axis=1)
    close(feature_maps(image, bank), expected)
    for name in ("a.mha", "a.mhd", "a.nrrd", "a.nii.gz"):
        sitk.WriteImage(image, name)
        close(feature_maps(name, bank), expected)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("a.nii.gz")
    close(feature_maps("all.zip", bank), expected)


def test_a_label_volume_that_lies_another_way_round_is_aligned():
    image = nifti("a.nii", VOLUME)
    expected = region_features(image, LABELS, pool="max")
    assert_allclose(expected["area"], 2.4 * np.bincount(LABELS.ravel())[1:], rtol=1e-6)
    labels = nibabel.load(nifti("l.nii", LABELS))
    for order in ([[0, -1], [1, 1], [2, -1]], [[2, 1], [0, -1], [1, 1]]):
        nibabel.save(labels.as_reoriented(order), "turned.nii")
        same_tables(region_features(image, "turned.nii", pool="max"), expected)
    elsewhere = OBLIQUE.copy()
    elsewhere[2, 3] += 1
    with pytest.raises(ImageError, match=r"one grid.*SimpleITK\.Resample"):
        region_features(image, nifti("l.nii", LABELS, elsewhere))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd"])
def test_a_truncated_medical_file_is_refused(name):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), name)
    Path(name).write_bytes(Path(name).read_bytes()[:-900])
    with pytest.raises(ImageError, match="truncated"):
        feature_maps(name)


def test_nan_in_a_nifti_file_stays_missing():
    volume = np.where(np.arange(30) < 5, np.nan, VOLUME)
    assert_array_equal(np.isnan(feature_maps(nifti("a.nii", volume))[0]), np.isnan(volume))


def test_each_folder_of_dicom_files_is_a_volume():
    dicom_series("study/a"), dicom_series("study/b", range(3))
    assert run("maps study -o out --pool max") == 0
    maps = nibabel.load("out/a.nii.gz")
    assert_allclose(maps.affine @ (2, 10, 4, 1), (-11, -27, 40, 1), atol=1e-4)
    expected = feature_maps(VOLUME, spacing=(2.5, 0.7, 0.5), slice_axis=0, pool="max")
    close(maps.get_fdata().T, expected)
    close(feature_maps("study/b/IM30", pool="max"), expected[:, 0])


def test_a_doubtful_dicom_series_is_refused(capsys):
    with pytest.raises(ImageError, match="unevenly spaced"):
        feature_maps(dicom_series("gap", [0, 1, 2, 4, 5]))
    with pytest.raises(ImageError, match="2 DICOM series"):
        feature_maps(dicom_series(dicom_series("two"), series="1.2.4"))
    last = Path(dicom_series("cut"), "IM31")
    last.write_bytes(last.read_bytes()[:-700])
    with pytest.raises(ImageError, match="IM31: is truncated"):
        feature_maps("cut")
    assert run(f"maps {dicom_series('tilted', tilt=1)} -o m.nii") == 1
    assert "write a .nrrd" in capsys.readouterr().err
    assert run("maps tilted -o m.nrrd --pool max") == 0
    assert_allclose(sitk.ReadImage("m.nrrd").TransformIndexToPhysicalPoint((0, 0, 4)), (10, 24, 40))


def test_without_simple_itk_the_message_names_the_extra(monkeypatch, capsys):
    nifti("a.nii", VOLUME)
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    assert run("maps a.nii -o m.tif --skip-errors") == 1
    assert "[medical]" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["imagej", "ome", "zarr 2", "zarr 3"])
def test_a_hyperstack_keeps_its_channels_and_pixel_size(kind):
    stack, names, name = noise(2, 3, 24, 30), ["DAPI", "GFP"], "a.tif"
    if kind == "imagej":
        metadata = {"axes": "ZCYX", "unit": "micron", "spacing": 2, "Labels": names * 3}
        tifffile.imwrite(
            name, stack.swapaxes(0, 1), imagej=True, resolution=(4, 2), metadata=metadata
        )
    elif kind == "ome":
        metadata = {"axes": "CZYX", "Channel": {"Name": names}, "PhysicalSizeX": 0.25}
        metadata |= {"PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}
        tifffile.imwrite(name, stack, ome=True, photometric="minisblack", metadata=metadata)
    else:
        name = ome_zarr("a.zarr", stack[None], "tczyx", [1, 1, 2, 0.5, 0.25], names, int(kind[-1]))
    expected = feature_maps(stack, channel_axis=0, slice_axis=0, pool="max", stride=(1, 2, 2))
    for output in ("m.tif", "m.ome.zarr"):
        assert run(f"maps {name} -o {output} --pool max --stride 1,2,2") == 0
    close(tifffile.imread("m.tif"), expected)
    close(zarr.open_array("m.ome.zarr/0")[:], expected)
    pixels = ome_pixels("m.tif")
    assert_allclose([pixels[f"PhysicalSize{axis}"] for axis in "ZYX"], [2, 1, 0.5])
    assert pixels["PhysicalSizeXUnit"] == "µm"
    assert pixels["Channel"][4]["Name"] == "GFP_wavelength3"
    (level,) = zarr.open_group("m.ome.zarr").attrs["ome"]["multiscales"][0]["datasets"]
    assert_allclose(level["coordinateTransformations"][0]["scale"], [1, 2, 1, 0.5])


def test_axes_of_length_one_are_dropped_and_time_is_refused():
    flat = ome_zarr("flat.zarr", VOLUME[None, None, :1], "tczyx", [1] * 5)
    close(feature_maps(flat), feature_maps(VOLUME[0]))
    tifffile.imwrite("t.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite("tz.tif", VOLUME.reshape(3, 2, 24, 30), ome=True, metadata={"axes": "TZYX"})
    films = ome_zarr("t.zarr", VOLUME, "tyx", [1] * 3), nifti("t.nii", VOLUME.reshape(3, 2, 24, 30))
    for name in ("t.tif", "tz.tif", *films):
        with pytest.raises(ImageError, match=r"time axis of [36] frames"):
            feature_maps(name)
    close(feature_maps("t.tif[2]"), feature_maps(VOLUME[2]))


def test_a_table_matches_channels_by_name(capsys):
    stack = noise(3, 24, 30)
    Path("images").mkdir(), np.save("l.npy", LABELS[0])

    def write(name, order, names):
        metadata = {"axes": "CYX", "Channel": {"Name": names.split()}}
        tifffile.imwrite(name, stack[order], ome=True, photometric="minisblack", metadata=metadata)

    (
        write("images/a.tif", [0, 1, 2], "DAPI GFP Cy5"),
        write("images/b.tif", [2, 0, 1], "cy5 dapi gfp"),
    )
    assert run("regions images --labels l.npy --pool max -o t.csv") == 0
    table = pd.read_csv("t.csv").set_index("image")
    assert "Cy5_wavelength3_std" in table
    assert_allclose(table[:2], table[2:], rtol=1e-5)
    write("images/c.tif", [0, 1, 2], "DAPI GFP RFP")
    assert run("regions images --labels l.npy -o u.csv") == 1
    assert "c.tif: its bands are DAPI, GFP, RFP" in capsys.readouterr().err


def test_a_slide_gives_its_main_image(data):
    slide = data / "formats/cmu-1-small-region.svs"
    assert main(["maps", str(slide), "-om.tif", "--wavelength=4", "--pool=max", "--stride=8"]) == 0
    pixels = ome_pixels("m.tif")
    assert (pixels["SizeY"], pixels["SizeX"], pixels["PhysicalSizeX"]) == (371, 278, 8 * 0.499)
    assert_array_equal(fastgabor.extract(slide), fastgabor.extract(f"{slide}[0]"))


@pytest.mark.parametrize("kind", ["colour", "no data", "mask page", "hyperstack"])
def test_a_tiled_tiff_over_the_limit_is_read_by_blocks(kind, monkeypatch):
    tiled = {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}
    bands = noise(3, 150, 200) | 1
    if kind == "colour":
        tifffile.imwrite("a.tif", np.dstack(bands), tile=(32, 32), compression="jpeg")
    elif kind == "hyperstack":
        stack = noise(2, 2, 150, 200)
        tifffile.imwrite("a.tif", stack, tile=(32, 32), ome=True, metadata={"axes": "CZYX"})
    elif kind == "no data":
        bands[:, :40, :70] = 0
        geotiff("a.tif", bands.astype("i2"), nodata=0, interleave="band", sparse_ok=True, **tiled)
    else:
        with rasterio.open(geotiff("a.tif", bands[:1], **tiled), "r+") as scene:
            scene.write_mask(np.tri(150, 200, 100, bool))
    expected = feature_maps("a.tif", GaborBank(4, zero_mean=True, normalize="l2"), pool="max")
    assert np.isnan(expected).any() == (kind in ("no data", "mask page"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 7000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 300_000)
    assert run("maps a.tif -o m.npy --wavelength 4 --pool max") == 0
    close(np.load("m.npy"), expected)


def test_volumes_signed_responses_and_further_statistics():
    image, labels = nifti("a.nii", VOLUME), nifti("l.nii", LABELS)
    bank = GaborBank.volume(7, 3, zero_mean=True, normalize="l2")
    filters = "--volume --wavelength 7 --directions 3"
    assert run(f"maps {image} {filters} --response real --pool min -o m.nii") == 0
    expected = feature_maps(VOLUME, bank, spacing=(3, 1, 0.8), output="real", pool="min")
    close(nibabel.load("m.nii").get_fdata().T, expected[0])
    assert run(f"regions {image} --labels {labels} {filters} --pool max -o t.csv --statistics") == 0
    table, maps = pd.read_csv("t.csv"), feature_maps(image, bank, pool="max")[0]
    statistics = "mean", "std", "min", "max", "skewness", "kurtosis"
    assert list(table)[3:] == [f"wavelength7_{name}" for name in statistics]
    close(table["wavelength7_max"], np.array([maps[label == LABELS].max() for label in (1, 2)]))


def test_a_flat_image_is_no_volume(capsys):
    np.save("colour.npy", noise(24, 30, 3))
    for name in (geotiff("a.tif", noise(3, 24, 30)), "colour.npy"):
        assert run(f"maps {name} --volume -o m.tif") == 1
        assert "is a 2-D image" in capsys.readouterr().err


def test_scribbles_that_lie_another_way_round_segment_a_volume():
    truth = np.broadcast_to(np.where(np.arange(30) < 12, 1, 2), VOLUME.shape).astype("u1")
    strokes = truth * (np.arange(24) % 8 == 0)[:, None] * (np.arange(6) == 1)[:, None, None]
    turned = nibabel.load(nifti("s.nii", strokes)).as_reoriented([[0, -1], [2, 1], [1, -1]])
    nibabel.save(turned, "turned.nii")
    image = nifti("a.nii", VOLUME + np.int16(2000) * truth)
    assert run(f"segment {image} --scribbles turned.nii -o out/") == 0
    labels = nibabel.load("out/a.nii.gz")
    assert_allclose(labels.affine, OBLIQUE, atol=1e-4)
    assert (truth == labels.get_fdata().T).mean() > 0.95
    assert Path("out/a.overlay.jpg").exists()


@pytest.mark.parametrize("by_blocks", [False, True])
def test_the_clear_border_of_a_mosaic_is_missing(by_blocks, monkeypatch):
    colours, inside = noise(3, 64, 80).astype("u1"), np.mgrid[:64, :80][1] >= 20
    samples = np.concatenate([colours * inside, 255 * inside[None]]).astype("u1")
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    geotiff("mosaic.tif", samples, photometric="RGB", alpha="YES", **tiles)
    expected = feature_maps(colours, channel_axis=0, mask=inside)
    if by_blocks:
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2200)
    close(feature_maps("mosaic.tif"), expected)
    assert_array_equal(fastgabor.segment("mosaic.tif", 2) > 0, inside)


def test_a_nifti_file_lies_where_its_sform_says():
    registered = OBLIQUE + np.outer([0, 0, 6, 0], [0, 0, 0, 1])
    image = nibabel.Nifti1Image(VOLUME.T, registered)
    image.set_qform(OBLIQUE, "scanner")
    nibabel.save(image, "v.nii")
    assert run("maps v.nii -o m.nii --wavelength 4") == 0
    assert_allclose(nibabel.load("m.nii").affine, registered, atol=1e-4)
    found = region_features("v.nii", nifti("l.nii", LABELS, registered))
    same_tables(found, region_features(nifti("plain.nii", VOLUME), LABELS))


def test_labels_that_nibabel_has_scaled_are_whole_again():
    nibabel.save(nibabel.Nifti1Image(LABELS.T * 1.0, OBLIQUE, dtype="u1"), "l.nii")
    name = nifti("v.nii", VOLUME)
    same_tables(region_features(name, "l.nii"), region_features(name, LABELS))


def test_neither_frames_nor_positions_are_the_slices_of_a_volume():
    tifffile.imwrite("t.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    with tifffile.TiffWriter("two.ome.tif") as writer:
        for _ in range(2):
            writer.write(VOLUME, metadata={"axes": "ZYX"})
    for name, cause in (("t.tif", "time axis"), ("two.ome.tif", "2 separate images")):
        with pytest.raises(ImageError, match=cause):
            feature_maps(name, volume=True)


def test_outputs_in_a_folder_keep_the_geometry_of_every_input():
    Path("mixed").mkdir()
    ome_zarr("mixed/a.ome.zarr", VOLUME[0], "yx", [2, 2])
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.write(geotiff("mixed/b.tif", VOLUME[:1]), "b.tif")
    assert run("segment mixed -n 2 -o out/") == run("segment b.zip -n 2 -o zipped/") == 0
    assert ome_pixels("out/a.ome.tif")["PhysicalSizeX"] == 2
    with rasterio.open("zipped/b.tif") as labels:
        assert labels.transform == NORTH_UP
    assert run("maps mixed/b.tif -o M.NII --wavelength 4") == 0


@pytest.mark.parametrize("count", [1, 2])
def test_extract_refuses_a_mask_that_lies_elsewhere(count):
    images, inside = [geotiff("a.tif", VOLUME[:1])] * 2, (LABELS[:1] > 0).astype("u1")
    moved = Affine(30, 0, WEST + 90, 0, -20, NORTH)
    here, there = geotiff("here.tif", inside), geotiff("there.tif", inside, transform=moved)
    rows = fastgabor.extract(images, kind="texture", mask=here if count == 1 else [here] * 2)
    assert_array_equal(rows, fastgabor.extract(images, kind="texture", mask=inside[0]))
    with pytest.raises(ImageError, match="lies elsewhere"):
        fastgabor.extract(images, kind="texture", mask=there if count == 1 else [here, there])


def test_the_columns_of_extract_carry_the_names_of_bands():
    geotiff("a.tif", VOLUME[:2], ("VV", "VH"))
    assert run("extract a.tif --bands --kind texture -o a.csv") == 0
    assert {name.partition("_")[0] for name in pd.read_csv("a.csv")} == {"name", "VV", "VH"}


def test_a_masked_dask_array_keeps_its_mask():
    da = pytest.importorskip("dask.array")
    image, outside = noise(48, 64), np.mgrid[:48, :64][1] < 20
    masked = da.ma.masked_array(da.from_array(image, chunks=32), outside)
    assert_array_equal(fastgabor.segment(masked, 2), fastgabor.segment(image, 2, mask=~outside))


@pytest.mark.parametrize("name", ["v.nrrd", "v.mha"])
def test_a_compressed_volume_that_ends_in_zeros_is_refused(name):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), name, useCompression=True)
    close(feature_maps(name), feature_maps(VOLUME, slice_axis=0))
    Path(name).write_bytes(Path(name).read_bytes()[:-900] + bytes(900))
    with pytest.raises(ImageError, match="damaged"):
        feature_maps(name)


def test_a_damaged_chunk_is_a_bad_image(capsys):
    zarr.create_array("a.zarr", data=VOLUME[0])
    (chunk := Path("a.zarr/c/0/0")).write_bytes(chunk.read_bytes()[:50])
    assert run("maps a.zarr -o m.tif") == 1 and "cannot be decoded" in capsys.readouterr().err


def test_a_plain_stack_of_labels_fits_a_file_that_is_a_volume():
    tifffile.imwrite("v.tif", VOLUME, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite("l.tif", LABELS)
    same_tables(region_features("v.tif", "l.tif"), region_features(VOLUME, LABELS))
    thin = nifti("thin.nii", VOLUME[..., :3]), nifti("thin_labels.nii", LABELS[..., :3])
    assert region_features(*thin)["label"].tolist() == [1, 2]


def test_a_list_of_slices_is_a_volume():
    assert_array_equal(feature_maps(list(VOLUME), slice_axis=0), feature_maps(VOLUME, slice_axis=0))


def test_the_pixel_size_survives_without_the_distance_between_slices():
    sizes = {f"PhysicalSize{axis}": 50 for axis in "XY"}
    sizes |= {f"PhysicalSize{axis}Unit": "pm" for axis in "XY"}
    tifffile.imwrite("v.ome.tif", VOLUME, metadata={"axes": "ZYX", **sizes})
    assert run("maps v.ome.tif -o m.zarr") == run("maps v.ome.tif -o m.ome.zarr") == 0
    assert zarr.open("m.zarr").attrs["spacing"] == [None, 50, 50]
    (pyramid,) = zarr.open("m.ome.zarr").attrs["ome"]["multiscales"]
    assert [axis.get("unit") for axis in pyramid["axes"]] == [None, None, *["picometer"] * 2]
    assert pyramid["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 1, 50, 50]


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_mask_beside_a_geotiff_counts_like_one_inside_it(count):
    bands, valid = noise(count, 40, 50).astype("u1"), np.indices((40, 50)).sum(axis=0) > 20
    for name, inside in ("in.tif", True), ("out.tif", False):
        geotiff(name, bands)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(name, "r+") as file:
            file.write_mask(valid)
    maps = feature_maps("out.tif", GaborBank(4))
    assert_array_equal(np.isnan(maps[0]), ~valid)
    assert_array_equal(maps, feature_maps("in.tif", GaborBank(4)))
    with pytest.raises(ImageError, match="no-data"):
        fastgabor.convolve("out.tif", color="bands")
    Path("out.tif.msk").write_bytes(Path("out.tif.msk").read_bytes()[:-20])
    with pytest.raises(ImageError, match="damaged"):
        feature_maps("out.tif", GaborBank(4))
    tifffile.imwrite("out.tif.msk", np.ones((5, 5), "u1"))
    with pytest.raises(ImageError, match=r"out\.tif\.msk"):
        feature_maps("out.tif", GaborBank(4))


def test_three_named_bands_of_bytes_are_not_colours():
    bands, bank = noise(3, 40, 50).astype("u1"), GaborBank(4)
    for names in ("nir", "red", "green"), ("blue", "green", "red"), ("B4", "B3", "B2"):
        found = feature_maps(geotiff("a.tif", bands, names), bank)
        close(found, feature_maps(bands, bank, channel_axis=0, color="bands"))
        with pytest.raises(ImageError, match=r"named bands.*--bands"):
            fastgabor.extract("a.tif")
    for names in ("Red", "Green", "Blue"), ("Band 1", "Band 2", "Band 3"), ():
        found = feature_maps(geotiff("a.tif", bands, names, {"by": "drone"}), bank)
        close(found, feature_maps(bands, bank, channel_axis=0))


def test_convolve_matches_the_bands_of_several_files_by_name():
    bands = noise(2, 20, 24).astype("u2")
    files = [geotiff("a.tif", bands, ["red", "nir"]), geotiff("b.tif", bands[::-1], ["nir", "red"])]
    close(*fastgabor.convolve(files, GaborBank(4), color="bands"))
    with pytest.raises(ImageError, match=r"c\.tif.*red, nir are expected"):
        fastgabor.convolve([*files, geotiff("c.tif", bands, ["red", "swir"])], color="bands")


@pytest.mark.parametrize("theirs", ['{"names": ["Ann"], "age": 3}', "[1]", "my notes"])
@pytest.mark.parametrize("line", ["maps a.tif --wavelength 4", "extract a.tif"])
def test_overwrite_spares_a_json_file_of_another_program(line, theirs, capsys):
    geotiff("a.tif", noise(1, 40, 50).astype("u1"))
    (record := Path("m.npy.json")).write_text(theirs)
    assert run(f"{line} -o m.npy --overwrite") == 1
    assert "m.npy.json" in capsys.readouterr().err
    assert record.read_text() == theirs
    record.unlink()
    for length in (None, 30, 0, None):  # Our own is replaced, even if it was cut short.
        assert run(f"{line} -o m.npy --overwrite") == 0
        record.write_text(record.read_text()[:length])
