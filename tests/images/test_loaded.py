"""A Pillow image that is loaded already gives what its path gives, or is refused."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fastgabor import ImageError
from fastgabor.images.decoding import decode
from fastgabor.images.reader import read_pixels
from tests.images.test_files import disc
from tests.pictures import grey_photograph, noise, photograph

DEEP = photograph(40, 56).astype("u2") * 200
XMP = b'<x tiff:Orientation="6"/>'
BLUE = np.outer([0, 0, 256], np.arange(256)).astype("u2")


def loaded(path):
    with Image.open(path) as image:
        image.load()
    return image


def assert_same_or_refused(path, **options):
    try:
        found = decode(loaded(path), **options)
    except ImageError as error:
        assert "pass its path" in str(error)
    else:
        assert_array_equal(found, decode(path, **options))


@pytest.mark.parametrize("suffix", ["tif", "png", "ppm", "jp2"])
def test_deep_colours_are_not_cut(tmp_path, suffix):
    cv2.imwrite(deep := tmp_path / f"deep.{suffix}", DEEP)
    assert_same_or_refused(deep)
    cv2.imwrite(plain := tmp_path / f"plain.{suffix}", photograph())
    image, expected = loaded(plain), decode(plain)
    assert_array_equal(decode(image), expected)
    plain.unlink()
    assert_array_equal(decode(image), expected)


@pytest.mark.parametrize("pixels", [photograph(40, 56), grey_photograph(40, 56), DEEP[..., 0]])
@pytest.mark.parametrize("tag", [(274, "H", 1, 6, True), (700, "B", len(XMP), XMP, True)])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_turned_tiff(tmp_path, pixels, tag, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, extratags=[tag], compression=compression)
    assert_array_equal(decode(path).squeeze(), np.rot90(pixels, -1))
    assert_same_or_refused(path)


@pytest.mark.parametrize(
    "options", [{"imagej": True, "colormap": BLUE}, {"colormap": noise(3, 256).astype("u2")}]
)
def test_a_tiffs_palette(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", grey_photograph(), **options)
    assert_same_or_refused(path)


def test_a_tiffs_mask_page(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(photograph(*disc().shape))
        writer.write(disc() > 0, subfiletype=4, photometric="mask")
    assert_same_or_refused(path)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("jpg", {}), ("webp", {}), ("webp", {"lossless": True}), ("tif", {"compression": "jpeg"})],
)
def test_a_lossy_mask(tmp_path, suffix, options):
    Image.fromarray(disc()).save(path := tmp_path / f"a.{suffix}", **options)
    assert_array_equal(decode(loaded(path), mask=True), decode(path, mask=True))


@pytest.mark.parametrize("ending", ["jpg", "webp", "png", "tif"])
@pytest.mark.parametrize("stated", ["='6'", ' = "6"', ">\n 6<"])
def test_any_spelling_of_an_xmp_orientation_counts(tmp_path, ending, stated):
    xmp, text = f"<a tiff:Orientation{stated}/>".encode(), PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    path = tmp_path / f"a.{ending}"
    Image.new("RGB", (8, 4)).save(path, xmp=xmp, pnginfo=text, tiffinfo={700: xmp})
    assert read_pixels(path).shape == (8, 4, 3)
    (image := Image.open(io.BytesIO(path.read_bytes()))).load()
    if ending == "tif":
        with pytest.raises(ImageError, match="pass its path"):
            read_pixels(image)
    else:
        assert read_pixels(image).shape == (8, 4, 3)
