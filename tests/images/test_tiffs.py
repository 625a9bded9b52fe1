import numpy as np
import pytest
import tifffile
from PIL import Image

from fastgabor import ImageError
from fastgabor.images.files import read_path, read_pillow

packings = pytest.mark.parametrize("compression", [None, "zlib"])
orders = pytest.mark.parametrize("byteorder", ["<", ">"])


@pytest.fixture
def write(tmp_path):
    def write(pixels, **options):
        tifffile.imwrite(path := tmp_path / "a.tif", pixels, **options)
        return path

    return write


def samples(dtype, shape=(20, 30)):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@packings
@orders
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "f4"])
def test_every_type_of_sample(write, dtype, byteorder, compression):
    path = write(samples(dtype), byteorder=byteorder, compression=compression)
    np.testing.assert_array_equal(read_path(path), samples(dtype))
    with Image.open(path) as image:
        np.testing.assert_array_equal(read_pillow(image), samples(dtype))


@packings
def test_large_unsigned_values(write, compression):
    path = write(samples("u4"), compression=compression)
    np.testing.assert_array_equal(read_path(path), samples("u4"))


def test_a_loaded_image_that_may_be_swapped_is_refused(write):
    with Image.open(write(samples("f4"), byteorder=">", compression="zlib")) as image:
        image.load()
        with pytest.raises(ImageError, match="pass its path"):
            read_pillow(image)


@packings
def test_separate_planes(write, compression):
    options = {"photometric": "rgb", "planarconfig": "separate", "compression": compression}
    planes = samples("u1", (3, 20, 30))
    np.testing.assert_array_equal(read_path(write(planes, **options)), np.moveaxis(planes, 0, -1))
    with pytest.raises(ImageError, match=r"separate planes.*tifffile"):
        read_path(write(samples("u2", (3, 20, 30)), **options))


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_one_separate_plane(tmp_path, dtype):
    Image.fromarray(samples(dtype)).save(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PlanarConfiguration"].overwrite(2)
    np.testing.assert_array_equal(read_path(path), samples(dtype))


@packings
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_white_is_zero(write, dtype, compression):
    pixels = samples(dtype)
    black = pixels.max() if dtype == "f4" else np.iinfo(dtype).max
    path = write(pixels, photometric="miniswhite", compression=compression)
    np.testing.assert_array_equal(read_path(path), black - pixels)


@pytest.mark.parametrize("imagej", [True, False])
def test_a_stack_that_lists_one_page(write, imagej):
    stack = samples("u2", (5, 20, 30))
    path = write(stack, imagej=imagej, truncate=True)
    with pytest.raises(ImageError, match=r"stack.*tifffile"):
        read_path(path)
    np.testing.assert_array_equal(read_path(f"{path}[0]"), stack[0])


def test_a_page_cut_from_a_stack(write):
    path = write(samples("u2"), description="ImageJ=1.54\nimages=5\n", metadata=None)
    np.testing.assert_array_equal(read_path(path), samples("u2"))


def test_a_volume(write):
    with pytest.raises(ImageError, match=r"volume.*tifffile"):
        read_path(write(samples("u1", (5, 32, 32)), volumetric=True, tile=(16, 16)))


@packings
@orders
def test_associated_alpha(write, byteorder, compression):
    pixels = samples("u2", (20, 30, 4))
    pixels[..., :3] = pixels[..., :3] * (pixels[..., 3:] / 65535)
    path = write(pixels, extrasamples=["assocalpha"], byteorder=byteorder, compression=compression)
    np.testing.assert_array_equal(read_path(path), pixels[..., :3] + (65535 - pixels[..., 3:]))


@pytest.mark.parametrize(("dtype", "shape"), [("f8", (20, 30)), ("f4", (20, 30, 3))])
def test_kinds_that_pillow_lacks(write, dtype, shape):
    path = write(samples(dtype, shape), photometric="rgb" if len(shape) == 3 else None)
    with pytest.raises(ImageError, match="tifffile"):
        read_path(path)
