import gc
import io
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from fastgabor import ImageError, feature_maps
from fastgabor.images.decoding import decode
from tests.pictures import photograph

packings = pytest.mark.parametrize("compression", [None, "lzw"])
orders = pytest.mark.parametrize("byteorder", ["<", ">"])
same = np.testing.assert_array_equal


def tiff(*pages, **options):
    """Each page is an array, or an array and its own options."""
    whole = {key: options.pop(key) for key in ("byteorder", "imagej", "ome") if key in options}
    with tifffile.TiffWriter(file := io.BytesIO(), **whole) as writer:
        for page in pages:
            pixels, own = page if isinstance(page, tuple) else (page, {})
            writer.write(pixels, **options, **own)
    return file.getvalue()


def retagged(content, page=0, **tags):
    with tifffile.TiffFile(file := io.BytesIO(content)) as opened:
        for name, value in tags.items():
            opened.pages[page].tags[name].overwrite(value)
    return file.getvalue()


def samples(dtype, shape=(20, 30)):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def no_data(value):
    return [(42113, "s", 0, value, True)]


@packings
@orders
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8"])
def test_every_type_of_sample(dtype, byteorder, compression):
    content = tiff(samples(dtype), byteorder=byteorder, compression=compression)
    same(decode(content)[..., 0], samples(dtype), strict=True)


@packings
@orders
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "f4"])
def test_a_pillow_image_is_right_or_refused(dtype, byteorder, compression):
    content = tiff(samples(dtype), byteorder=byteorder, compression=compression)
    with Image.open(io.BytesIO(content)) as image:
        same(decode(image)[..., 0], samples(dtype))
        image.load()
        if dtype == "i1" or (dtype in ("i2", "f4") and byteorder == ">" and compression):
            with pytest.raises(ImageError, match="pass its path"):
                decode(image)
        else:
            same(decode(image)[..., 0], samples(dtype))


@packings
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_colour_in_any_layout(dtype, compression):
    pixels, options = (
        samples(dtype, (20, 30, 3)),
        {"photometric": "rgb", "compression": compression},
    )
    same(decode(tiff(pixels, **options)), pixels)
    same(decode(tiff(pixels, tile=(16, 16), **options)), pixels)
    same(decode(tiff(np.moveaxis(pixels, 2, 0), planarconfig="separate", **options)), pixels)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[(mode, None) for mode in ("1", "P", "LA", "CMYK", "LAB")],
        *[("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "tiff_lzw"), ("1", "group4")],
        *[("1", "group3"), ("1", "tiff_ccitt"), ("1", "packbits"), ("L", "jpeg"), ("CMYK", "jpeg")],
    ],
)
def test_what_pillow_writes(mode, compression):
    image = Image.fromarray(photograph()).convert(mode)
    image.save(file := io.BytesIO(), "TIFF", compression=compression)
    expected = Image.open(file).convert({"1": "L", "L": "L", "LA": "RGBA"}.get(mode, "RGB"))
    same(decode(file).squeeze(), expected)


@packings
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_white_is_zero(dtype, compression):
    pixels = samples(dtype)
    black = pixels.max() if dtype == "f4" else np.iinfo(dtype).max
    content = tiff(pixels, photometric="miniswhite", compression=compression)
    same(decode(content)[..., 0], black - pixels)
    same(decode(content, mask=True)[..., 0], pixels)


@packings
def test_a_boolean_mask_is_as_the_array(compression):
    content = tiff(inside := samples("u1") > 200, compression=compression)
    same(decode(content, mask=True)[..., 0], inside)
    with Image.open(io.BytesIO(content)) as image:
        same(decode(image, mask=True)[..., 0], inside)
        image.load()
        with pytest.raises(ImageError, match="pass its path"):
            decode(image, mask=True)


@packings
@pytest.mark.parametrize("scale", [1, 256, 257])
def test_a_palette_of_either_range(scale, compression):
    palette = samples("u1", (3, 256))
    options = {"colormap": palette.astype("u2") * scale, "compression": compression}
    content = tiff(samples("u1", (90, 90)), photometric="palette", **options)
    same(decode(content), palette.T[samples("u1", (90, 90))])
    same(decode(content, mask=True)[..., 0], samples("u1", (90, 90)))


@packings
@pytest.mark.parametrize("count", [2, 3, 4, 6])
@pytest.mark.parametrize("layout", ["contig", "separate", "imagej", "ome"])
def test_bands(count, layout, compression):
    planes = samples("u2", (count, 20, 30))
    options = {"photometric": "minisblack", "compression": compression}
    if layout in ("imagej", "ome"):
        options |= {layout: True, "metadata": {"axes": "CYX"}}
    else:
        options["planarconfig"] = layout
    content = tiff(np.moveaxis(planes, 0, 2) if layout == "contig" else planes, **options)
    same(decode(content, bands=True), np.moveaxis(planes, 0, 2))
    with pytest.raises(ImageError, match='color="bands"'):
        decode(content)


@pytest.mark.parametrize("role", ["unspecified", "unassalpha", "assocalpha"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("margin", [0, 20])
def test_infrared_is_not_taken_for_alpha(role, dtype, margin):
    pixels = (samples("u1", (20, 30, 4)) // 2 / (255 if dtype == "f4" else 1)).astype(dtype)
    pixels[:, :margin] = 0
    content = tiff(pixels, photometric="rgb", extrasamples=[role])
    with pytest.raises(ImageError, match=r'color="bands".*alpha=True'):
        decode(content)
    same(decode(content, bands=True), pixels)
    if role != "assocalpha":
        same(decode(content, alpha=True), pixels)


def test_a_cut_out_has_an_alpha_and_padding_is_dropped():
    pixels = samples("u1", (20, 30, 4))
    pixels[:8, :, 3], pixels[10:, :, 3] = 0, 255
    same(decode(tiff(pixels, photometric="rgb", extrasamples=["unassalpha"])), pixels)
    pixels[..., 3] = 0
    same(decode(tiff(pixels, photometric="rgb", extrasamples=["unspecified"])), pixels[..., :3])


@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
def test_associated_alpha(photometric):
    pixels = samples("u2", (20, 30, 4 if photometric == "rgb" else 2))
    pixels[:12, :, -1] = 65535
    pixels[..., :-1] = pixels[..., :-1] * (pixels[..., -1:] / 65535)
    content = tiff(pixels, photometric=photometric, extrasamples=["assocalpha"])
    same(decode(content), pixels[..., :-1] + (65535 - pixels[..., -1:]))


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("i2", -9999, "-9999"),
        ("u2", 0, "0"),
        ("i4", -9999, "-9999.0"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.79769e+308"),
        ("f4", np.nan, "nan"),
    ],
)
def test_no_data_is_nan(dtype, value, text, caplog):
    pixels = samples(dtype)
    same(decode(tiff(pixels, extratags=no_data(text)))[..., 0], pixels, strict=True)
    expected = pixels.astype("f8")
    pixels[3:5], expected[3:5] = value, np.nan
    same(decode(tiff(pixels, extratags=no_data(text)))[..., 0], expected)
    assert not caplog.records


def test_no_data_in_colours_bands_and_masks():
    pixels = np.full((4, 5, 3), 9, "u1")
    pixels[0, 0], pixels[1, 1, 0] = 255, 255
    content = tiff(pixels, extratags=no_data("255"))
    assert np.argwhere(np.isnan(decode(content)).any(axis=2)).tolist() == [[0, 0]]
    same(np.isnan(decode(content, bands=True)), pixels == 255)
    labels = decode(tiff(pixels[..., 0], extratags=no_data("255")), mask=True)
    same(labels, pixels[..., :1] % 255, strict=True)
    same(decode(tiff(np.array([[1, np.nan]]), extratags=no_data("nan")), mask=True), [[[1], [0]]])


@pytest.mark.parametrize("absent", [0, 5])
@pytest.mark.parametrize("overviews", [False, True])
def test_a_mask_page(absent, overviews):
    pixels, valid = samples("u1"), np.ones((20, 30), bool)
    valid[:absent] = False
    pages = [pixels, (valid, {"subfiletype": 4, "photometric": "mask"})]
    if overviews:
        pages.insert(1, (pixels[::2, ::2], {"subfiletype": 1}))
        pages.append((valid[::2, ::2], {"subfiletype": 5, "photometric": "mask"}))
    same(decode(tiff(*pages, metadata=None))[..., 0], np.where(valid, pixels, np.nan))


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_thumbnail_comes_first(subifds):
    thumbnail = photograph()[::8, ::8], {"subfiletype": 1, "subifds": subifds}
    content = tiff(thumbnail, photograph(), metadata=None)
    same(decode(content), photograph())
    same(decode(Image.open(io.BytesIO(content))), photograph())


@pytest.mark.parametrize("photometric", ["cfa", "linear_raw"])
def test_raw_sensor_data_is_refused(photometric):
    thumbnail = photograph(), {"subfiletype": 1, "subifds": 1}
    sensor = samples("u2", (20, 30) if photometric == "cfa" else (20, 30, 3))
    content = tiff(thumbnail, (sensor, {"photometric": photometric}), metadata=None)
    with pytest.raises(ImageError, match=r"raw sensor data.*rawpy"):
        decode(content)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"ome": True},
        {"truncate": True},
        {"truncate": True, "imagej": True, "byteorder": ">"},
        {"volumetric": True, "tile": (16, 16)},
    ],
)
def test_a_stack(options, tmp_path):
    content = tiff(stack := samples("u2", (5, 32, 48)), **options)
    (path := tmp_path / "stack.tif").write_bytes(content)
    with pytest.raises(ImageError, match=r"5 pages.*\[0\] to \[4\]"):
        decode(content)
    for page in range(5):
        same(decode(f"{path}[{page}]")[..., 0], stack[page])
    with pytest.raises(ImageError, match="no page 5"):
        decode(f"{path}[5]")
    same(feature_maps(content, slice_axis=0), feature_maps(stack, slice_axis=0))


@packings
@pytest.mark.parametrize("stale", ["ImageJ=1.54\nimages=5\n", '{"shape": [5, 90, 70]}', "<OME>"])
def test_a_part_cut_from_a_stack(stale, compression):
    content = tiff(samples("i2"), description=stale, metadata=None, compression=compression)
    same(decode(content)[..., 0], samples("i2"))


def test_a_stack_that_lists_one_page_and_ends_early():
    content = tiff(samples("u2", (5, 20, 30)), imagej=True, truncate=True)
    with pytest.raises(ImageError, match="truncated or damaged"):
        decode(content[:-2000])


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits", "jpeg"])
@pytest.mark.parametrize("pages", [1, 2])
def test_a_truncated_file_is_refused(compression, pages, caplog):
    content = tiff(*[photograph()] * pages, compression=compression, rowsperstrip=16, metadata=None)
    for end in range(5, len(content) - 20, len(content) // 23):
        with pytest.raises(ImageError):
            decode(content[:end])
    assert not caplog.records


def test_a_strip_that_was_never_written_is_not_black():
    content = tiff(samples("u1"), compression="zlib", rowsperstrip=10)
    first = tifffile.TiffFile(io.BytesIO(content)).pages[0].databytecounts[0]
    with pytest.raises(ImageError, match="not in the file"):
        decode(retagged(content, StripByteCounts=(first, 0)))


@pytest.mark.parametrize("tags", [("ImageWidth", "ImageLength"), ("TileWidth", "TileLength")])
def test_the_limit_comes_before_decoding(tags):
    content = tiff(samples("u1"), compression="zlib", tile=(16, 16), metadata=None)
    with pytest.raises(ImageError, match="over the limit"):
        decode(retagged(content, **dict.fromkeys(tags, 60_000)))


@orders
@pytest.mark.parametrize("compression", ["zlib", "lzw", "zstd"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 3}, {"tile": (16, 16)}])
def test_predictors(layout, dtype, compression, byteorder):
    pixels = samples(dtype, (20, 30, 5))
    options = {"compression": compression, "byteorder": byteorder, "predictor": True, **layout}
    for config, stored in (("contig", pixels), ("separate", np.moveaxis(pixels, 2, 0))):
        content = tiff(stored, photometric="minisblack", planarconfig=config, **options)
        same(decode(content, bands=True), pixels)


@pytest.mark.parametrize("compression", ["zlib", "lzw"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (32, 32)}])
def test_a_damaged_strip_is_refused(layout, compression, capfd):
    content = bytearray(tiff(photograph(), compression=compression, **layout))
    content[9000:15000] = b"\xff" * 6000
    with pytest.raises(ImageError):
        decode(content)
    assert capfd.readouterr().err == ""


def test_a_small_level_of_a_vast_slide(monkeypatch, tmp_path):
    content = tiff(photograph(), (samples("u1"), {"subfiletype": 1}), metadata=None)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 999)
    (path := tmp_path / "slide.tif").write_bytes(content)
    same(decode(f"{path}[1]")[..., 0], samples("u1"))


def test_pages_that_lead_back_to_each_other_are_refused():
    content = bytearray(tiff(*[np.ones((4, 5), "u1")] * 2, metadata=None))
    with tifffile.TiffFile(io.BytesIO(content)) as opened:
        link = opened.pages[1].offset + 2 + 12 * len(opened.pages[1].tags)
    content[link : link + 4] = content[4:8]
    with pytest.raises(ImageError, match="damaged"):
        decode(content)


@pytest.mark.parametrize("tag", [{"ImageWidth": 0}, {"ImageLength": 0}, {"PlanarConfiguration": 3}])
def test_a_layout_without_meaning_is_refused(tag):
    with pytest.raises(ImageError):
        decode(retagged(tiff(photograph(16, 24)), **tag))


@pytest.mark.parametrize("table", ["blue", "fire"])
def test_a_microscopes_display_table_is_no_colour(table):
    ramp, pixels = np.arange(256), samples("u1")
    colours = (
        [0 * ramp, 0 * ramp, ramp]
        if table == "blue"
        else np.clip(3 * ramp - [[0], [255], [510]], 0, 255)
    )
    content = tiff(pixels, imagej=True, colormap=257 * np.array(colours, "u2"))
    same(decode(content), pixels[..., None])
    same(decode(content, mask=True), pixels[..., None])


def test_imagej_also_saves_indexed_colour():
    palette, pixels = samples("u1", (3, 256)), samples("u1")
    same(decode(tiff(pixels, imagej=True, colormap=257 * palette.astype("u2"))), palette.T[pixels])


@pytest.mark.parametrize(
    "form", ['<a tiff:Orientation="6"/>', "<tiff:Orientation>6</tiff:Orientation>"]
)
def test_xmp_turns_a_tiff_by_every_route(form):
    content = tiff(photograph(), extratags=[(700, "B", 0, form.encode())])
    same(decode(content), np.rot90(photograph(), -1))
    with Image.open(io.BytesIO(content)) as image:
        same(decode(image), decode(content))
        image.load()
        same(decode(image), decode(content))


def test_an_ome_tiff_opens_no_other_file(tmp_path):
    xml = (
        '<OME UUID="urn:uuid:1"><Image><Pixels DimensionOrder="XYCZT" SizeX="30" SizeY="20" '
        'SizeC="3" SizeZ="1" SizeT="1"><TiffData FirstC="0" PlaneCount="2"/><TiffData FirstC="2" '
        'PlaneCount="1"><UUID FileName="b.tif">urn:uuid:2</UUID></TiffData></Pixels></Image></OME>'
    )
    (tmp_path / "b.tif").write_bytes(tiff(samples("u1")))
    (tmp_path / "a.tif").write_bytes(
        tiff(*samples("u1", (2, 20, 30)), description=xml, metadata=None)
    )
    with pytest.raises(ImageError, match="has 2 pages"):
        decode(tmp_path / "a.tif", bands=True)


def test_maps_of_colours_that_only_pillow_converts(tmp_path):
    Image.fromarray(photograph(40, 50)).convert("YCbCr").save(path := tmp_path / "video.tif")
    same(feature_maps(path), feature_maps(decode(path)))


def test_a_decoded_file_is_freed_without_the_garbage_collector(tmp_path):
    """An archive's members come as bytes, and a small file is read into memory whole."""
    (path := tmp_path / "small.tif").write_bytes(tiff(photograph(180, 180)))
    decode(path)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(10):
            decode(path), decode(path.read_bytes())
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 5 * path.stat().st_size
