import io
import os
import struct
import threading
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, ImageSequence

from fastgabor import ImageError, extract
from fastgabor.images.decoding import decode
from tests.pictures import grey_photograph, noise, photograph


def shown(pixels):
    """RGB from 0 to 1, laid over white."""
    values = np.atleast_3d(pixels) / np.iinfo(pixels.dtype).max
    alpha = values[..., 3:] if values.shape[2] == 4 else 1
    return np.ones(3) * values[..., :3] * alpha + 1 - alpha


def encoded(pixels, form, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tiff", "jpg", "webp"])
def test_orientation(tmp_path, suffix, orientation):
    stored = Image.fromarray(grey_photograph(40, 60))
    stored.getexif()[0x0112] = orientation
    path = tmp_path / f"turned.{suffix}"
    stored.save(
        path, exif=stored.getexif(), quality=100, lossless=True
    ) if suffix != "tiff" else stored.save(path, exif=stored.getexif())
    expected = extract(np.asarray(ImageOps.exif_transpose(stored)))
    with Image.open(path) as unloaded:
        for item in (path, str(path), io.BytesIO(path.read_bytes()), unloaded, stored):
            assert correlation(extract(item), expected) > 0.999


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("form", ["png", "tiff", "big-endian tiff", "deflated tiff"])
def test_sixteen_bits_are_kept(tmp_path, channels, form):
    pixels = np.random.default_rng(0).integers(0, 4096, (20, 30, channels), np.uint16).squeeze()
    path = tmp_path / f"deep.{form.split()[-1]}"
    if form == "png":
        cv2.imwrite(path, pixels if channels == 1 else pixels[..., [2, 1, 0, 3][:channels]])
    else:
        order, packing = ">" if "big" in form else "<", "zlib" if "deflated" in form else None
        tifffile.imwrite(path, pixels, byteorder=order, compression=packing)
    np.testing.assert_array_equal(decode(path, alpha=True).squeeze(), pixels)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("P", "gif"),
        ("P", "png"),
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("LAB", "tif"),
        ("RGB", "bmp"),
        ("F", "tif"),
        ("1", "png"),
    ],
)
def test_modes(tmp_path, mode, suffix):
    Image.fromarray(photograph(300, 500)).convert(mode).save(path := tmp_path / f"a.{suffix}")
    assert correlation(extract(path), extract(photograph(300, 500))) > 0.99


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_drawing_on_a_transparent_ground(tmp_path, mode):
    ink = grey_photograph() > 128
    rgba = np.zeros((*ink.shape, 4), np.uint8)
    rgba[ink, 3] = 255
    Image.fromarray(rgba).convert(mode).save(path := tmp_path / "drawing.png")
    assert correlation(extract(path), extract(~ink)) > 0.99999


def test_frames_and_pages(tmp_path):
    frames = [Image.fromarray(grey_photograph()[::step]) for step in (1, -1)]
    expected = extract(frames)
    for name in ("a.gif", "a.png", "a.mpo", "a.tiff"):
        Image.fromarray(grey_photograph()).save(
            tmp_path / name, save_all=True, append_images=[frames[1].copy()]
        )
    for name in ("a.gif", "a.png", "a.mpo", "a.tiff[0]"):
        assert correlation(extract(tmp_path / name), expected[0]) > 0.99
    with pytest.raises(ImageError, match=r"a.tiff: has 2 pages.*\[1\]"):
        extract(tmp_path / "a.tiff")
    with pytest.raises(ImageError, match=r"a.tiff\[2\]: "):
        extract(tmp_path / "a.tiff[2]")
    np.testing.assert_array_equal(extract(tmp_path / "a.tiff[1]")[0], expected[1])
    with Image.open(tmp_path / "a.tiff") as pages:
        np.testing.assert_array_equal(extract(ImageSequence.Iterator(pages)), expected)


def test_a_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "scan.tif") as writer:
        writer.write(grey_photograph())
        writer.write(grey_photograph()[::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(decode(path).squeeze(), grey_photograph())


def test_one_open_image_many_times(tmp_path):
    Image.fromarray(photograph()).save(path := tmp_path / "a.png")
    with Image.open(path) as image:
        assert (extract([image] * 20, n_jobs=2) == extract(path)).all()


def test_bad_files_are_named(tmp_path):
    Image.fromarray(photograph()).save(whole := io.BytesIO(), "JPEG")
    Image.new("L", (1, 1)).save(small := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small.getvalue()[24:29]
    vast = (
        small.getvalue()[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + small.getvalue()[33:]
    )
    contents = {
        "truncated": whole.getvalue()[:2000],
        "empty": b"",
        "format": b"text",
        "limit": vast,
    }
    for index, (cause, content) in enumerate(contents.items()):
        (path := tmp_path / f"{index}.jpg").write_bytes(content)
        with pytest.raises(ImageError, match=rf"{index}\.jpg: .*{cause}"):
            extract([noise(5, 5), path])
    with pytest.raises(FileNotFoundError, match=r"gone\.png: no such file"):
        extract(tmp_path / "gone.png")


def test_a_folder(tmp_path):
    images = ["B.JPG", "a b.jpeg", "sub/c.png", "é.png"]
    others = [".DS_Store", "._a.jpg", ".ipynb_checkpoints/d.png"]
    (tmp_path / "notes.txt").write_text("not an image")
    for seed, name in enumerate(images + others):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(noise(9, 9, seed=seed)).save(tmp_path / name, "PNG")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    paths = [str(tmp_path / name) for name in images]
    np.testing.assert_array_equal(extract(tmp_path), extract(paths))
    (tmp_path / "void").mkdir()
    with pytest.raises(ImageError, match="void: the folder holds no images"):
        extract(tmp_path / "void")


def test_public_exif_examples(data):
    rows = extract([data / f"formats/exif/Landscape_{n}.jpg" for n in range(1, 9)])
    assert np.corrcoef(rows).min() > 0.98


def test_public_formats(data):
    folder = data / "formats/pillow"
    deep = decode(folder / "16bit.cropped.tif")
    assert (deep.min(), deep.max()) == (291, 694)
    for name in ("16bit.s.tif", "10ct_32bit_128.tiff"):
        np.testing.assert_array_equal(
            decode(folder / name).squeeze(), tifffile.imread(folder / name)
        )
    assert (
        np.corrcoef(extract([*folder.glob("hopper[.]*"), folder / "hopper_16bit.pgm"])).min() > 0.98
    )
    assert np.corrcoef(extract(sorted(folder.glob("pil_sample_*")))).min() > 0.95
    for name in ("chi.gif", "hopper_1bit.pbm", "progressive_app13-multiple.jpg", "transparent.png"):
        assert extract(folder / name).std() > 1
    with pytest.raises(ImageError, match="3 pages"):
        extract(folder / "multipage.tiff")
    invalid_tag = data / "catdog_tiff/dog/Dog96.tif"
    np.testing.assert_array_equal(decode(invalid_tag), tifffile.imread(invalid_tag)[..., :1])


def test_pngsuite_equals_libpng(data):
    paths = sorted((data / "formats/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        pixels = cv2.imread(path, cv2.IMREAD_UNCHANGED)
        if pixels.ndim == 3:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
        np.testing.assert_allclose(shown(decode(path)), shown(pixels), atol=1e-6, err_msg=path.name)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}])
def test_a_jpeg_equals_pillows_array(tmp_path, options):
    Image.fromarray(photograph(61, 75)).save(path := tmp_path / "a.jpg", **options)
    expected = extract(np.asarray(Image.open(path)), color=True)
    np.testing.assert_array_equal(extract(path, color=True), expected)


@pytest.mark.parametrize(("dtype", "alpha"), [("u1", 0), ("u2", 0), ("u2", 255)])
def test_a_transparent_file_shows_white(tmp_path, dtype, alpha):
    pixels = np.dstack([photograph() // 8, np.full((120, 170), alpha)]).astype(dtype)
    cv2.imwrite(path := tmp_path / "a.png", pixels)
    assert not extract(path).any()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_damaged_exif_is_upright(tmp_path, suffix):
    image = Image.fromarray(photograph())
    image.save(good := tmp_path / f"a.{suffix}")
    image.save(bad := tmp_path / f"b.{suffix}", dpi=(72, 72), exif=b"Exif\0\0garbagegarbage")
    with Image.open(bad) as loaded:
        loaded.load()
        assert (extract([bad, loaded]) == extract(good)).all()


def test_no_pillow_exception_escapes(monkeypatch):
    def fail():
        raise SyntaxError("broken")

    monkeypatch.setattr(image := Image.new("L", (5, 5)), "load", fail)
    with pytest.raises(ImageError, match="broken"):
        decode(image)


def test_an_impossible_path_is_named():
    with pytest.raises(ImageError, match=r"a.\.jpg: is not a valid path"):
        extract("a\0.jpg")


@pytest.mark.parametrize("white", [1023, 65535])
@pytest.mark.parametrize("magic", ["P3", "P6"])
def test_a_deep_ppm(magic, white):
    pixels = np.random.default_rng(0).integers(0, 1024, (7, 9, 3)).astype(">u2")
    body = pixels.tobytes() if magic == "P6" else " ".join(map(str, pixels.flat)).encode()
    found = decode(io.BytesIO(f"{magic} 9 7 {white}\n".encode() + body))
    np.testing.assert_allclose(found, pixels * (65535 / white), atol=0.501)


def test_jpeg2000_is_whole(tmp_path):
    path, lossless = tmp_path / "a.jp2", [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000]
    for pixels in (photograph(), grey_photograph().astype("u2") * 4):
        Image.fromarray(pixels).save(path)
        np.testing.assert_array_equal(decode(path).squeeze(), pixels)
    cv2.imwrite(path, photograph().astype("u2") * 4, lossless)
    np.testing.assert_array_equal(decode(path), photograph()[..., ::-1].astype("u2") * 4)


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "1"])
def test_a_mask_gives_labels_upright(tmp_path, mode):
    image = Image.fromarray(noise(6, 9) % 4 * 85).convert(mode)
    if mode == "P":
        image.putpalette(noise(256, 3).tobytes())
    expected = np.rot90(np.asarray(image.convert("L") if mode == "1" else image), -1)
    (exif := Image.Exif())[0x0112] = 6
    image.save(
        path := tmp_path / "a.png", exif=exif, transparency=(0, 0, 0) if mode == "RGB" else 0
    )
    np.testing.assert_array_equal(decode(path, mask=True).squeeze(), expected)
    with Image.open(path) as opened:
        np.testing.assert_array_equal(decode(opened, mask=True).squeeze(), expected)
        opened.load()
        np.testing.assert_array_equal(decode(opened, mask=True).squeeze(), expected)


def disc(level=255):
    return (np.hypot(*np.ogrid[-45:45, -55:60]) < 31) * np.uint8(level)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("form", ["JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("quality", [60, 75, 95])
def test_a_lossy_mask_is_the_clean_one(mode, form, quality):
    packing = {"compression": "jpeg"} if form == "TIFF" else {}
    content = encoded(Image.fromarray(disc()).convert(mode), form, quality=quality, **packing)
    np.testing.assert_array_equal(decode(content, mask=True)[..., 0], disc())


@pytest.mark.parametrize("level", [1, 10, 60, 128, 200])
def test_lossy_labels_are_refused(level):
    labels = disc(level)
    labels[:8, :8] = 255 * (level > 1)
    with pytest.raises(ImageError, match=r"with loss.*PNG"):
        decode(encoded(labels, "JPEG", quality=95), mask=True)


def test_black_is_the_background_of_a_palette():
    image = Image.fromarray(np.array([[0, 1, 2, 3, 2, 2, 2]], "u1"))
    image.putpalette([9, 9, 9, 80, 0, 0, 0, 0, 0, 0, 80, 0])
    assert decode(encoded(image, "PNG"), mask=True).ravel().tolist() == [2, 1, 0, 3, 0, 0, 0]


@pytest.mark.parametrize("form", ["JPEG", "TIFF"])
@pytest.mark.parametrize("mode", ["CMYK", "RGB"])
def test_an_rgb_profile_is_ignored(form, mode):
    image = Image.fromarray(photograph()).convert(mode)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    content = encoded(image, form, icc_profile=profile)
    np.testing.assert_array_equal(decode(content), Image.open(io.BytesIO(content)).convert("RGB"))


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC.*pillow-heif"),
        (b"\0\0\0\x18ftypheix" + bytes(99), "HEIC.*pillow-heif"),
        (bytes(128) + b"DICM" + bytes(99), "DICOM.*feature_maps"),
        (b"II*\0\0\0\0\0" + bytes(120) + b"DICM" + bytes(99), "DICOM.*feature_maps"),
        (b"\x5c\x01" + bytes(342) + b"n+1\0", "NIfTI.*feature_maps"),
        (b"NRRD0004\ntype: short\n", "NRRD.*feature_maps"),
        (zlib.compress(bytes(400), wbits=31), "NIfTI.*feature_maps"),
    ],
    ids=lambda value: value[:4] if isinstance(value, str) else "",
)
def test_a_foreign_format_is_named(content, advice):
    with pytest.raises(ImageError, match=advice):
        decode(content)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "BMP"])
def test_the_limit_is_pillows(monkeypatch, form):
    content = encoded(noise(40, 50), form)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 999)
    with pytest.raises(ImageError, match="limit"):
        decode(content)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert decode(content).shape == (40, 50, 1)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF"])
def test_a_stream_that_cannot_seek(form):
    class Stream:
        read = io.BytesIO(content := encoded(photograph(), form)).read

    np.testing.assert_array_equal(decode(Stream()), decode(Stream.content))


def longest_side(size):
    return lambda shape: tuple(-(-size * side // max(shape)) for side in shape)


@pytest.mark.parametrize("shape", [(1200, 1600), (1603, 1201), (701, 1999), (1025, 1024)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_draft_keeps_the_working_shape(shape, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    content = encoded(Image.fromarray(photograph()).resize(shape[::-1]), "JPEG", exif=exif)
    full, working = decode(content), longest_side(64)
    draft = decode(content, draft=working)
    assert working(draft.shape[:2]) == working(full.shape[:2])
    assert draft.size < full.size / 10
    found, expected = extract([draft, full], size=64)
    assert np.linalg.norm(found - expected) < 0.015 * np.linalg.norm(expected)
    assert decode(content, draft=lambda shape: shape).shape == full.shape


def test_cmyk_goes_through_its_profile():
    """A profile of one table, in which each ink darkens by its own amount and adds a tint."""
    inks, ramp = np.indices((2,) * 4).reshape(4, -1).T, bytes(range(256))
    lab = [255, 128, 128] - inks @ [[50, 30, 30], [60, -40, 0], [10, 0, -50], [130, 0, 0]]
    table = b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *np.eye(3, dtype=int).ravel() << 16)
    table += ramp * 4 + lab.astype("u1").tobytes() + ramp * 3
    header = struct.pack(">I4xI", 144 + len(table), 2 << 24) + b"prtrCMYKLab " + bytes(12) + b"acsp"
    tags = struct.pack(">I4sII", 1, b"A2B0", 144, len(table))
    profile = header.ljust(128, b"\0") + tags + table
    image, screen = Image.fromarray(photograph()).convert("CMYK"), ImageCms.createProfile("sRGB")
    expected = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")
    found = decode(encoded(image, "TIFF", icc_profile=profile))
    # Pillow and imagecodecs each bring a Little CMS, whose releases treat black differently.
    assert abs(found - np.asarray(expected, int)).mean() < 2.5
    assert abs(np.asarray(expected, int) - photograph()).mean() > 10


def test_grey_with_alpha_is_two_bands():
    content = encoded(pixels := noise(5, 6, 2), "PNG")
    np.testing.assert_array_equal(decode(content, bands=True), pixels)
    np.testing.assert_array_equal(decode(content), pixels[..., [0, 0, 0, 1]])


@pytest.mark.parametrize("form", ["TIFF", "JPEG2000"])
def test_infrared_in_a_file_or_loaded_from_it(form):
    content = encoded(pixels := noise(20, 30, 4), form)
    (loaded := Image.open(io.BytesIO(content))).load()
    for source in (content, loaded):
        with pytest.raises(ImageError, match="infrared"):
            decode(source)
        np.testing.assert_array_equal(decode(source, bands=True), pixels)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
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


@pytest.mark.parametrize("orientation", [1, 3, 8])
@pytest.mark.parametrize("place", ["<", ">", 'tiff:Orientation="%d"', "<tiff:Orientation>%d<"])
def test_a_jpegs_orientation_in_every_spelling(place, orientation):
    if "%" in place:
        options = {"xmp": (place % orientation).encode()}
    else:
        entry = struct.pack(place + "HIHHHIHxxI", 42, 8, 1, 0x0112, 3, 1, orientation, 0)
        options = {"exif": b"Exif\0\0" + (b"II" if place == "<" else b"MM") + entry}
    content = encoded(photograph(16, 24), "JPEG", **options)
    turns = {1: 0, 3: 2, 8: 1}[orientation]
    np.testing.assert_array_equal(
        decode(content), np.rot90(np.asarray(Image.open(io.BytesIO(content))), turns)
    )


def test_a_lossless_jpeg_has_no_draft():
    pixels = np.asarray(Image.fromarray(photograph()).resize((1201, 901)))
    content = imagecodecs.jpeg8_encode(pixels, lossless=True)
    np.testing.assert_array_equal(extract(content, draft=True), extract(pixels))


def test_a_16_bit_sgi_file_is_not_cut_to_8_bits(tmp_path):
    Image.fromarray(photograph(20, 30)).save(path := tmp_path / "deep.sgi", bpc=2)
    (loaded := Image.open(path)).load()
    for source, cause in (path, "16-bit SGI"), (loaded, "full depth"):
        with pytest.raises(ImageError, match=cause):
            decode(source)
