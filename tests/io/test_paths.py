import io
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fastgabor import ImageError, extract, extract_to, stream
from fastgabor.batch.checkpoints import stamp_of
from fastgabor.io.containers import base, tars
from fastgabor.io.paths import expand
from tests.batch.helpers import SMALL, pictures, write_pictures


def everything(given):
    batches = list(stream(given, batch_size=4, on_error="skip", **SMALL))
    names = [name for batch in batches for name in batch.names]
    failures = [str(failure) for batch in batches for failure in batch.failures]
    return names, np.concatenate([batch.features for batch in batches]), failures


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archive_is_as_its_folder(kind, paths):
    paths += write_pictures("photos/é b", 2, seed=1)
    write_pictures("photos/.cache", 1)
    for litter in ("._000.png", "notes.txt"):
        Path("photos", litter).write_text("no image")
    archive = Path(shutil.make_archive("all", kind, ".", "photos")).name
    names, rows, failures = everything(archive)
    assert names == [f"{archive}/{path}" for path in paths] and not failures
    assert_array_equal(rows, extract("photos", **SMALL))


def test_compressed_tar_is_read_once_in_order(paths, monkeypatch):
    shutil.make_archive("all", "gztar", ".", "photos")
    offsets, read = [], tars._read_compressed
    monkeypatch.setattr(tars, "_read_compressed", lambda *at: offsets.append(at[1]) or read(*at))
    everything("all.tar.gz")
    assert len(offsets) == len(paths) and offsets == sorted(set(offsets))


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_links_in_a_tar(paths, kind):
    os.link(paths[0], "photos/hard.png")
    Path("photos/soft.png").symlink_to("../photos/001.png")
    Path("photos/0 chain.png").symlink_to("soft.png")
    Path("photos/nowhere.png").symlink_to("gone.png")
    Path("photos/loop.png").symlink_to("loop.png")
    archive = shutil.make_archive("all", kind, ".", "photos")
    names, rows, failures = everything(archive)
    unpacked = [name.removeprefix(f"{archive}/") for name in names]
    assert unpacked[:3] == [paths[0], "photos/hard.png", "photos/0 chain.png"] and len(names) == 14
    assert_array_equal(rows, extract(unpacked, **SMALL))
    assert len(failures) == 2 and "nowhere.png: is a sparse file, or a link" in failures[1]


def test_change_in_a_tar_without_times_is_seen():
    def pack(value):
        Image.fromarray(np.eye(9, dtype="u1") * value).save("a.bmp")
        os.utime("a.bmp", (0, 0))
        with tarfile.open("all.tar", "w") as tar:
            tar.add("a.bmp")
        os.utime("all.tar", (value, value))

    pack(1)
    extract_to("all.tar", "out.npy", **SMALL)
    pack(2)
    with pytest.raises(FileExistsError, match="changed"):
        extract_to("all.tar", "out.npy", **SMALL)


@pytest.mark.parametrize("given", ["all.zip", "all.tar", "all.tar.gz", "stack.npy"])
def test_container_replaced_after_its_listing_stops_even_a_skipping_job(paths, given):
    for kind in ("zip", "tar", "gztar"):
        shutil.make_archive("all", kind, "photos")
    np.save("stack.npy", np.ones((2, 8, 8)))
    batches = stream(given, on_error="skip", **SMALL)
    Path(given).write_bytes(bytes(512) + Path(given).read_bytes())
    with pytest.raises(OSError, match=f"{given} has changed"):
        next(batches)


def test_list_of_archives(paths):
    shutil.make_archive("all", "zip", "photos")
    Path("list.txt").write_text(f"all.zip\n{paths[0]}\n")
    assert everything("list.txt")[0][-2:] == ["all.zip/010.png", paths[0]]


def test_cut_off_archives_are_refused(paths):
    for kind in ("zip", "tar", "gztar"):
        archive = Path(shutil.make_archive("all", kind, ".", "photos"))
        archive.write_bytes(archive.read_bytes()[:3000])
        with pytest.raises(ImageError, match=f"{archive.name}: cannot be read"):
            expand(archive)


def test_tar_cut_between_members_is_refused(paths):
    archive = shutil.make_archive("all", "tar", ".", "photos")
    with tarfile.open(archive) as tar:
        os.truncate(archive, tar.getmembers()[5].offset)
    with pytest.raises(ImageError, match="cut off"):
        expand(archive)


def test_damaged_or_huge_member_fails_alone(paths, monkeypatch):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for path in paths[:3]:
            archive.write(path)
        archive.writestr("z.png", bytes(9000))
    middle = Path(paths[1]).read_bytes()
    Path("all.zip").write_bytes(Path("all.zip").read_bytes().replace(middle, middle[::-1]))
    monkeypatch.setattr(base, "MAX_MEMBER_BYTES", 8000)
    names, _, failures = everything("all.zip")
    assert len(names) == 2
    assert "001.png: cannot be unpacked: Bad CRC" in failures[0] and "limit" in failures[1]


@pytest.mark.parametrize("shape", [(5, 9, 8), (5, 9, 8, 3), (9, 8), (9, 8, 3)])
@pytest.mark.parametrize("order", "CF")
def test_stack(shape, order):
    array = np.asarray(np.random.default_rng(0).random(shape), order=order)
    np.save("stack.npy", array)
    names, rows, _ = everything("stack.npy")
    assert_array_equal(rows, extract(array, **SMALL))
    assert names[-1] == ("stack.npy[4]" if shape[0] == 5 else "stack.npy")


@pytest.mark.parametrize("array", [np.zeros((2, 3, 8, 8)), np.array([None]), np.zeros(5)])
def test_stack_of_other_things(array):
    np.save("stack.npy", array)
    with pytest.raises(ImageError, match=r"stack\.npy: cannot be read"):
        expand("stack.npy")


def test_patterns(paths):
    deep = write_pictures("photos/deep/er", 2)
    Path("photos/notes.txt").write_text("no image")
    assert expand("photos/00[12].png") == paths[1:3]
    for pattern in ("photos/**/*.png", "photos/**", "photos/*"):
        assert expand(pattern) == paths + deep
    assert expand(write_pictures("odd [1]", 1)[0]) == ["odd [1]/000.png"]


def test_page_of_a_tiff():
    first, second = map(Image.fromarray, pictures(2))
    first.save("scan.tiff", save_all=True, append_images=[second])
    assert_array_equal(everything("scan.tiff[1]")[1], extract(second, **SMALL))


def test_lists(monkeypatch):
    saved = "\ufeffb.png  \r\n\r\né *.png\r\n".encode()
    Path("list.txt").write_bytes(saved)
    Path("list").write_bytes(saved)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert expand("list.txt") == expand("@list") == expand("-") == ["b.png", "é *.png"]
    Path("list.txt").write_text("b.png", "utf-16")
    with pytest.raises(ImageError, match="must be UTF-8"):
        expand("list.txt")


@pytest.mark.parametrize("given", ["photoz", "*.jpg", "gone.zip", "empty.txt", "empty.zip"])
def test_input_without_images_is_an_error_even_when_skipping(given):
    Path("empty.txt").touch()
    zipfile.ZipFile("empty.zip", "w").close()
    with pytest.raises(ImageError) as error:
        everything(given)
    assert str(error.value).startswith(given)


@pytest.mark.parametrize("kind", ["gztar", "bztar", "xztar", "zip"])
def test_no_flipped_bit_gives_other_rows_in_silence(kind):
    write_pictures("photos", 3)
    archive = Path(shutil.make_archive("all", kind, "photos"))
    clean, expected, refusals = archive.read_bytes(), extract("photos", **SMALL), 0
    places = {*range(0, len(clean), 23), *range(len(clean) - 200, len(clean))}
    for place in places:
        damaged = bytearray(clean)
        damaged[place] ^= 1 << place % 8
        (copy := archive.with_name(f"{place}{archive.name}")).write_bytes(damaged)
        try:
            assert_array_equal(extract(copy, **SMALL), expected)
        except ImageError:
            refusals += 1
    assert refusals > len(places) / 4


def test_a_zip_from_windows_or_macos_is_as_a_clean_one(paths):
    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(), self.flag_bits

    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr(Unflagged("café\\é.png"), Path(paths[0]).read_bytes())
        archive.writestr(Unflagged("__MACOSX\\café\\._é.png"), "no image")
    assert everything("all.zip")[::2] == (["all.zip/café/é.png"], [])


@pytest.mark.parametrize("kind", [None, "zip", "gztar"])
def test_no_image_is_dropped_for_its_name(kind):
    first, second, third = write_pictures("photos", 3)
    Path(second).rename("photos/IM0001")
    Path(third).rename("photos/old.png.bak")
    Path("photos/b.HIF").write_bytes(b"\0\0\0\x18ftypheix" + bytes(99))
    Path("photos/README").write_text("no image")
    names, _, failures = everything(
        shutil.make_archive("all", kind, "photos") if kind else "photos"
    )
    assert [Path(name).name for name in names] == [Path(first).name, "IM0001"]
    assert len(failures) == 1 and "b.HIF" in failures[0] and "HEI" in failures[0]


def test_a_link_that_leads_nowhere_may_be_a_folder(paths):
    Path("photos/more").symlink_to("/unmounted/more")
    for given in "photos", "photos/*":
        with pytest.raises(ImageError, match="photos/more: is a link that leads nowhere"):
            everything(given)


def test_a_member_over_the_pixel_limit_is_refused(paths, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(ImageError, match=r"000\.png: .*limit"):
        extract(shutil.make_archive("all", "zip", "photos"))


def test_an_open_rgb_file_is_stamped_as_in_format_1():
    Image.new("RGB", (3, 2), (1, 2, 3)).save("a.png")
    expected = (2, 3, 4), "|u1", zlib.crc32(bytes([1, 2, 3, 255] * 6))
    with Image.open("a.png") as image, Path("a.png").open("rb") as file:
        assert stamp_of(image) == stamp_of(file) == expected
