import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fastgabor import ImageError, extract, stream
from fastgabor.batch import containers
from fastgabor.batch.inputs import expand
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
    offsets, unpack = [], containers._CompressedTarMember.unpack
    monkeypatch.setattr(
        containers._CompressedTarMember,
        "unpack",
        lambda member: offsets.append(member.offset) or unpack(member),
    )
    everything("all.tar.gz")
    assert len(offsets) == len(paths) and offsets == sorted(set(offsets))


def test_links_in_a_tar(paths):
    os.link(paths[0], "photos/hard.png")
    Path("photos/soft.png").symlink_to("001.png")
    Path("photos/nowhere.png").symlink_to("gone.png")
    shutil.make_archive("all", "tar", ".", "photos")
    _, rows, failures = everything("all.tar")
    assert_array_equal(rows[-2:], rows[:2])
    assert len(failures) == 1 and "nowhere.png: is a sparse file, or a link" in failures[0]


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
    monkeypatch.setattr(containers, "MAX_MEMBER_BYTES", 8000)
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
    saved = "\ufeffb.png\r\n\r\né *.png\r\n".encode()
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
