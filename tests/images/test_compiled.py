import io
import os
import struct
import sys
import threading
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fastgabor import ImageError, extract
from fastgabor.images.compiled import runs
from fastgabor.images.compiled.runs import decode_run
from fastgabor.images.decoding import decode
from tests.images.test_files import encoded
from tests.images.test_tiffs import no_data, samples, tiff
from tests.pictures import grey_photograph, noise, photograph

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the codecs are linked statically")
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
JPEGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}]


def pillows(content):
    return np.atleast_3d(np.asarray(Image.open(io.BytesIO(content))))


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@quick
@given(*[st.integers(1, 20)] * 3, st.sampled_from([0, 2, 6]), st.sampled_from([8, 16]))
def test_any_png_equals_libpngs(height, width, seed, colour, bits):
    random = np.random.default_rng(seed)
    pitch = width * {0: 1, 2: 3, 6: 4}[colour] * bits // 8
    lines = random.integers(0, 4 if seed % 2 else 256, (height, 1 + pitch), np.uint8)
    lines[:, 0] = random.integers(0, 5, height)
    packed = zlib.compress(lines.tobytes())
    content = b"\x89PNG\r\n\x1a\n" + b"".join(
        [
            chunk(b"IHDR", struct.pack(">IIBBxxx", width, height, bits, colour)),
            chunk(b"IDAT", packed[:seed]),
            chunk(b"IDAT", packed[seed:]),
            chunk(b"IEND", b""),
        ]
    )
    expected = np.atleast_3d(imagecodecs.png_decode(content))
    np.testing.assert_array_equal(decode_run([content] * 2), np.stack([expected] * 2), strict=True)


@pytest.mark.parametrize("options", JPEGS)
def test_a_run_of_jpegs_equals_pillows(options):
    images = [photograph(61, 75), grey_photograph(33, 17), photograph(75, 61), noise(1, 1)]
    contents = [encoded(image, "JPEG", **options) for image in images]
    for found, content in zip(decode_run(contents), contents, strict=True):
        np.testing.assert_array_equal(found, pillows(content), strict=True)


def test_a_run_leaves_what_is_not_plain(tmp_path):
    (tmp_path / "é.png").write_bytes(png := encoded(noise(5, 6), "PNG"))
    path, large = str(tmp_path / "é.png"), encoded(np.zeros((1025, 1024), "u1"), "JPEG")
    others = [str(tmp_path), "", "gone.png", noise(5, 6), b"", png[:-20], large, "x\ud800"]
    assert decode_run([path, png, path]).shape == (3, 5, 6, 1)
    for other in others:
        first, second, third = decode_run([path, other, png])
        assert second is None
        assert first is third is None or (first == third).all()
    assert decode_run([path + "\0x", path]) == [None, None]


@pytest.mark.parametrize("form", ["PNG", "BMP"])
def test_pipes_among_paths_are_opened_once(tmp_path, form):
    images, paths = noise(4, 300, 300), [str(tmp_path / f"{index}.png") for index in range(4)]
    Image.fromarray(images[0]).save(paths[0])
    for path in paths[1:]:
        os.mkfifo(path)

    def write_in_turn():
        for path, image in zip(paths[1:], images[1:], strict=True):
            with open(path, "wb") as pipe:  # noqa: PTH123
                pipe.write(encoded(image, form))

    def read():
        rows.extend(extract(paths, size=12, grid=3, n_jobs=1))

    rows = []
    expected = extract([encoded(image, "PNG") for image in images], size=12, grid=3)
    threads = [threading.Thread(target=work, daemon=True) for work in (write_in_turn, read)]
    for thread in threads:
        thread.start()
    threads[1].join(60)
    np.testing.assert_array_equal(rows, expected)


def test_a_run_holds_a_bounded_amount():
    found = decode_run([encoded(np.zeros((1000, 1000, 3), "u1"), "JPEG")] * 20)
    assert 2 < sum(pixels is not None for pixels in found) < 8


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_that_lost_a_part_is_refused(options, capfd):
    content = encoded(photograph(), "JPEG", **options)
    for end in range(10, len(content) - 2, 97):
        with pytest.raises(ImageError):
            decode(content[:end])
    middle = len(content) // 2
    with pytest.raises(ImageError, match="damaged"):
        decode(content[:middle] + content[middle + 300 :])
    if "progressive" not in options:
        with pytest.raises(ImageError, match="damaged"):
            decode(content[:middle] + b"\xff\xd9")
    assert capfd.readouterr().err == ""


def test_padding_is_no_damage():
    content = encoded(photograph(), "JPEG", restart_marker_rows=1)
    padded = content.replace(b"\xff\xd1", bytes(20) + b"\xff\xd1") + b"trailer"
    np.testing.assert_array_equal(decode(padded), pillows(content))


@quick
@given(st.sampled_from(["JPEG", "PNG"]), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_survived_and_in_a_png_noticed(form, place, flip):
    content = bytearray(encoded(image := photograph(16, 24), form))
    content[int(place * len(content))] ^= flip
    try:
        pixels = decode(content)
    except ImageError:
        assert decode_run([bytes(content)] * 2) == [None, None]
    else:
        assert form == "JPEG" or (pixels == image).all()


@pytest.mark.parametrize("orientation", [1, 3, 8])
@pytest.mark.parametrize("place", ["<", ">", 'tiff:Orientation="%d"', "<tiff:Orientation>%d<"])
def test_only_an_upright_jpeg_is_plain(place, orientation):
    if "%" in place:
        options = {"xmp": (place % orientation).encode()}
    else:
        entry = struct.pack(place + "HIHHHIHxxI", 42, 8, 1, 0x0112, 3, 1, orientation, 0)
        options = {"exif": b"Exif\0\0" + (b"II" if place == "<" else b"MM") + entry}
    content = encoded(photograph(16, 24), "JPEG", **options)
    assert (decode_run([content] * 2)[0] is None) == (orientation != 1)
    turns = {1: 0, 3: 2, 8: 1}[orientation]
    np.testing.assert_array_equal(decode(content), np.rot90(pillows(content), turns))


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_without_the_kernel(monkeypatch, form):
    expected = decode(content := encoded(photograph(), form))
    monkeypatch.setattr(runs, "link", list)
    assert decode_run([content] * 2) == [None, None]
    np.testing.assert_array_equal(decode(content), expected)
    with pytest.raises(ImageError):
        decode(content[:2000])


@pytest.mark.parametrize(
    ("dtype", "byteorder"), [("u1", "<"), ("u1", ">"), ("u2", "<"), ("u2", ">"), ("f4", "<")]
)
@pytest.mark.parametrize("rowsperstrip", [None, 7])
def test_a_run_of_plain_tiffs(dtype, byteorder, rowsperstrip):
    images = [samples(dtype, (30, 40, 3)), samples(dtype, (30, 40))]
    options = {"byteorder": byteorder, "rowsperstrip": rowsperstrip}
    contents = [tiff(images[0], photometric="rgb", **options), tiff(images[1], **options)]
    for found, image in zip(decode_run(contents), images, strict=True):
        np.testing.assert_array_equal(found, np.atleast_3d(image), strict=True)


@pytest.mark.parametrize(
    "content",
    [
        tiff(samples("i2")),
        tiff(samples("u2"), samples("u2")),
        tiff(samples("u2", (2, 20, 30)), imagej=True, truncate=True),
        tiff(samples("u2", (20, 30, 3)), photometric="minisblack", planarconfig="contig"),
        tiff(samples("u2", (3, 20, 30)), photometric="rgb", planarconfig="separate"),
        tiff(samples("u2"), photometric="miniswhite"),
        tiff(samples("u2"), extratags=no_data("0")),
        tiff(samples("u2"), extratags=[(274, "H", 1, 3, True)]),
        tiff(samples("u2"), compression="packbits"),
        tiff(samples("u2"))[:-1],
    ],
    ids=lambda _: "",
)
def test_a_run_leaves_other_tiffs_to_tifffile(content):
    assert decode_run([content] * 2) == [None, None]


@quick
@given(st.integers(0, 200), st.integers(1, 255))
def test_a_tiff_with_a_changed_tag_is_read_alike_alone_and_in_a_run(place, flip):
    content = bytearray(tiff(samples("u2"), rowsperstrip=8, metadata=None))
    content[place] ^= flip
    if (pixels := decode_run([bytes(content)] * 2)[0]) is not None:
        np.testing.assert_array_equal(pixels, decode(content))


def test_a_tiff_with_a_tag_twice_is_left_to_tifffile():
    content = tiff(noise(24, 40))
    assert decode_run([content] * 2)[0] is not None
    twice = content.replace(struct.pack("<HH", 277, 3), struct.pack("<HH", 273, 3), 1)
    assert decode_run([twice] * 2) == [None, None]
