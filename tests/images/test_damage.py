"""Damaged files are refused, and files with harmless oddities are not."""

import contextlib
import io
import re
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageFile

from fastgabor import ImageError, stream
from fastgabor.images.decoding import decode
from tests.images.test_files import encoded
from tests.pictures import grey_photograph, noise, photograph

JPEGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}]


def pillows(content):
    return np.atleast_3d(np.asarray(Image.open(io.BytesIO(content))))


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def before_markers(content, extra, markers=rb"[\xd0-\xd7\xd9]"):
    return re.sub(rb"(?=\xff" + markers + rb")", lambda _: extra, content)


def without_scan_parameters(content):
    return content.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00")


ODDITIES = {
    "none": lambda content: content,
    "a trailer": lambda content: content + b"trailer",
    "strays in the header": lambda content: content.replace(b"\xff\xdb", b"\1\2\xff\xdb", 1),
    "a new JFIF": lambda content: content.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "no scan parameters": without_scan_parameters,
    "padding": lambda content: before_markers(content, bytes(200)),
    "padding once": lambda content: before_markers(content, b"\x55" * 20, rb"\xd1"),
    "fill bytes": lambda content: before_markers(content, b"\xff" * 9),
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("options", JPEGS)
def test_a_sound_jpeg_equals_pillows(options, oddity):
    for image in photograph(61, 75), grey_photograph(33, 17), noise(1, 1):
        content = encoded(image, "JPEG", **options)
        assert_array_equal(decode(ODDITIES[oddity](content)), pillows(content), strict=True)


@pytest.mark.parametrize("count", range(1, 9))
@pytest.mark.parametrize("markers", [rb"\xd2", rb"\xd9", rb"[\xd0-\xd7\xd9]"])
def test_a_webcams_stray_bytes_are_no_damage(markers, count):
    content = encoded(photograph(), "JPEG", restart_marker_rows=1)
    strays = b"\x12\x9c\x56\x78\x01\xe2\x33\x44"[:count]
    assert_array_equal(decode(before_markers(content, strays, markers)), pillows(content))


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_lost_a_part_is_refused(options, oddity, capfd):
    content = ODDITIES[oddity](encoded(photograph(), "JPEG", **options))
    last = content.rindex(b"\xff\xd9")
    for end in range(10, last, 397):
        for rest in b"", bytes(len(content) - end):
            with pytest.raises(ImageError):
                decode(content[:end] + rest)
    place = last - 700
    for damaged in (
        content[:place] + b"\xff\xd9",
        content[:place] + b"\xff\xd3" + content[place + 2 :],
    ):
        with pytest.raises(ImageError, match="damaged"):
            decode(damaged)
    assert capfd.readouterr().err == ""


def test_zeros_in_place_of_pixels_are_no_padding():
    content = encoded(photograph(), "JPEG", quality=98)
    with pytest.raises(ImageError, match="damaged"):
        decode(content[:-5000] + bytes(4998) + content[-2:])


@pytest.mark.parametrize("options", JPEGS)
def test_a_flipped_bit_that_libjpeg_notices_is_refused(options):
    content, random = encoded(photograph(), "JPEG", **options), np.random.default_rng(0)
    noticed = 0
    for place in random.integers(700, len(content) - 2, 300):
        flipped = bytearray(content)
        flipped[place] ^= 1 << random.integers(8)
        try:
            simplejpeg.decode_jpeg(flipped)
        except ValueError as complaint:
            if not re.search(r": [1-8] extraneous", str(complaint)):
                noticed += 1
                with pytest.raises(ImageError):
                    decode(flipped)
    assert noticed > 10


def test_a_rare_subsampling():
    factors = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411]
    content = cv2.imencode(".jpg", photograph(64, 96), factors)[1].tobytes()
    # Four blocks of grey to one of colour, as before, but arranged as no encoder here offers.
    content = content.replace(b"\1\x41\0\2\x11", b"\1\x14\0\2\x11")
    assert_array_equal(decode(content), pillows(content))
    with pytest.raises(ImageError, match="damaged"):
        decode(content[:-300] + b"\xff\xd9")
    flat = encoded(np.full((24, 24, 3), 128, "u1"), "JPEG", subsampling=0, optimize=True)
    flat = flat.replace(b"\1\x11\0\2\x11", b"\1\x31\0\2\x11")
    assert_array_equal(decode(flat), pillows(flat))


@settings(max_examples=150)
@given(st.sampled_from(["JPEG", "PNG"]), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_survived_and_in_a_png_noticed(form, place, flip):
    content = bytearray(encoded(photograph(16, 24), form))
    content[int(place * len(content))] ^= flip
    with pytest.raises(ImageError) if form == "PNG" else contextlib.suppress(ImageError):
        decode(content)


@pytest.mark.parametrize("mask", [False, True])
@pytest.mark.parametrize("mode", ["P", "1", "LA", "RGB"])
def test_a_png_that_is_cut_or_ends_in_zeros_is_refused(mode, mask):
    content = encoded(Image.fromarray(photograph(40, 40)).convert(mode), "PNG")
    for end in [*range(8, len(content), 61), len(content) - 1]:
        for rest in b"", bytes(len(content) - end):
            with pytest.raises(ImageError, match="PNG"):
                decode(content[:end] + rest, mask=mask)


def test_a_turn_after_a_pngs_pixels_is_obeyed_or_missed_aloud():
    (exif := Image.Exif())[0x0112] = 8
    plain = encoded(image := noise(5, 7, 3), "PNG")
    content = plain[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:]
    assert_array_equal(decode(content), np.rot90(image))
    for end in range(len(plain) - 12, len(content)):
        with pytest.raises(ImageError, match="truncated"):
            decode(content[:end])


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("form", ["JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "JPEG2000"])
def test_a_cut_file_is_refused_whatever_pillow_is_told(monkeypatch, form, lenient):
    expected = decode(content := encoded(photograph(40, 56), form))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    assert_array_equal(decode(content), expected)
    for share in 0.5, 0.7, 0.95:
        with pytest.raises(ImageError):
            decode(content[: int(share * len(content))])


def test_a_gif_that_ends_in_zeros_is_refused():
    content = encoded(photograph(40, 56), "GIF")
    assert_array_equal(decode(content + bytes(99)), decode(content))
    for count in 20, 100, 1000:
        with pytest.raises(ImageError, match="zeros"):
            decode(content[:-count] + bytes(count))


@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_a_damaged_jpeg_inside_a_tiff_is_refused(tile):
    tifffile.imwrite(file := io.BytesIO(), photograph(), compression="jpeg", tile=tile)
    content = file.getvalue()
    assert_array_equal(decode(content), tifffile.imread(io.BytesIO(content)))
    with pytest.raises(ImageError, match="damaged"):
        decode(content[:-200] + b"\xff\xd3" + content[-198:])


@pytest.mark.parametrize(
    ("form", "library", "function", "error"),
    [
        ("JPEG", simplejpeg, "decode_jpeg", ValueError("Insufficient memory (case 4)")),
        ("JPEG", simplejpeg, "decode_jpeg", MemoryError()),
        ("PNG", imagecodecs, "png_decode", RuntimeError("Out of memory")),
        ("BMP", ImageFile.ImageFile, "load", OSError("out of memory when reading image file")),
        ("WEBP", Image.Image, "getexif", MemoryError()),
    ],
)
def test_a_lack_of_memory_is_no_damage(monkeypatch, form, library, function, error):
    def fail(*arguments, **options):
        raise error

    content = encoded(photograph(40, 56), form)
    monkeypatch.setattr(library, function, fail)
    with pytest.raises(MemoryError):
        list(stream([content], on_error="skip"))
