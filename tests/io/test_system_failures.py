"""What the system fails to read is never taken for a bad image, nor left out."""

import builtins
import contextlib
import errno
import glob
import io
import os
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fastgabor import ImageError, extract, extract_to, read_labelled, stream
from tests.batch.helpers import SMALL, read_output, write_pictures


@contextlib.contextmanager
def failing(ending, code=errno.EACCES, calls=("open", "scandir", "listdir")):
    """Make these calls fail for the paths that end so. Permissions would not stop root."""

    def instead_of(real):
        def call(path, *arguments, **options):
            if str(path).rstrip("/\\").endswith(ending):
                raise OSError(code, os.strerror(code), os.fspath(path))
            return real(path, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in calls:
            for module in (builtins, io) if name == "open" else (os,):
                patch.setattr(module, name, instead_of(getattr(module, name)))
        yield


def names(given):
    return [name for batch in stream(given, on_error="skip", **SMALL) for name in batch.names]


@pytest.mark.parametrize("given", ["d", "d/**/*.png", "d/*/*.png", "d/**", "*/s*/0*", "**/000.png"])
def test_an_unreadable_folder_is_named(given):
    write_pictures("d/open", 1), write_pictures("d/shut", 1), write_pictures("d/side", 1)
    with failing("shut"), pytest.raises(PermissionError, match="shut"):
        names(given)


@pytest.mark.parametrize("calls", [["open"], ["stat"]])
def test_an_unreadable_file_without_an_ending_is_named(calls):
    write_pictures("d/a", 1)
    Path(write_pictures("d/b", 2)[0]).rename("d/b/IM1")
    for read, given in (names, "d"), (names, "d/*/*"), (read_labelled, "d"):
        with failing("IM1", calls=calls), pytest.raises(PermissionError, match="IM1"):
            read(given)


@pytest.mark.parametrize(
    "pattern", ["**/*.png", "d/**/0?1.png", "*/*/000.png", "d/.h/*", "d/.*/*", "./d/a/../*.png"]
)
def test_patterns_match_as_in_pythons_glob(pattern):
    for folder in ("d", "d/a", "d/a/b", "d/.h", "e/a"):
        write_pictures(folder, 2)
    assert sorted(names(pattern)) == sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207


@pytest.mark.parametrize("code", [errno.EIO, errno.EMFILE, errno.EACCES])
@pytest.mark.parametrize("call", ["open", "stat"])
def test_the_same_job_fills_the_row_once_the_fault_has_cleared(paths, code, call):
    Path("list.txt").write_text("\n".join(paths))
    options = SMALL | {"on_error": "skip", "chunk_size": 4}
    with failing("005.png", code, [call]), pytest.raises(OSError, match=r"005\.png") as caught:
        extract_to("list.txt", "out.npy", **options)
    assert caught.value.errno == code
    assert extract_to("list.txt", "out.npy", **options).failures == []
    assert_array_equal(read_output("out.npy")[0], extract(paths, **SMALL))


def test_a_fault_in_reading_an_archive_skips_nothing(paths):
    batches = stream(shutil.make_archive("all", "tar", "photos"), on_error="skip", **SMALL)
    with failing("all.tar", errno.EIO), pytest.raises(OSError, match=r"all\.tar"):
        next(batches)


@pytest.mark.parametrize("form", ["png", "jpeg", "tiff", "bmp", "gif", "webp"])
def test_a_fault_in_any_read_of_a_file_skips_nothing(paths, form):
    class Faulty(io.BytesIO):
        def read(self, *size):
            self.left -= 1
            if self.left < 0:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(*size)

    Image.open(paths[0]).save(saved := io.BytesIO(), form)
    for reads in range(200):
        (file := Faulty(saved.getvalue())).left = reads
        with contextlib.suppress(OSError):
            (batch,) = stream([file], on_error="skip", **SMALL)
            assert_array_equal(batch.features, extract([saved], **SMALL))
            break
    assert 0 < reads < 199


def test_an_error_that_the_caller_is_handling_is_not_blamed():
    try:
        raise PermissionError(errno.EACCES, "of something else")
    except PermissionError:
        with pytest.raises(ImageError):
            extract(b"II*\0\x08\0\0\0 damaged")
