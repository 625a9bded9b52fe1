"""Images at URLs."""

import shutil
import sys
import threading
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import fastgabor
from fastgabor import ImageError, extract, stream
from fastgabor.cli.main import main
from fastgabor.io import stores
from fastgabor.io.resolve import resolve
from tests.batch.helpers import SMALL, write_pictures


def names_and_rows(images, **options):
    batches = list(stream(images, batch_size=4, **SMALL, **options))
    rows = np.concatenate([batch.features for batch in batches])
    return [name for batch in batches for name in batch.names], rows


@pytest.mark.skipif(sys.platform == "win32", reason="needs any letters in a name")
def test_urls_give_what_the_same_files_give(bucket, paths):
    write_pictures("photos/0", 2, seed=1)
    write_pictures("photos-old", 1)
    write_pictures("photos/a b+é[0]", 1)
    for name in ("a b+é#%20.png", "[1].png", "no ending", ".hidden.png", "1.png?w=2&design=b"):
        shutil.copy(paths[0], f"photos/{name}")
    for name in ("2.png?token=1", "bell\x07.png", "return\r.png"):
        shutil.copy(paths[1], f"photos/{name}")
    Path("photos/notes.md").write_text("no image")
    shutil.make_archive("all", "zip", "photos")
    bucket.upload("photos", "photos-old", "all.zip")
    bucket.fs.pipe_file(f"{bucket.name}/photos/empty/", b"")  # As a console makes a folder.
    inputs = ["photos", "photos/", paths[3], "photos/[1].png", "photos/no ending", "all.zip"]
    inputs += ["photos/a b+é[0]", "photos/1.png?w=2&design=b"]
    patterns = ["photos/00?.png", "photos/**/*.png", "photos/*", "*.zip", "all.zip/0/001.png"]
    for given in (*inputs, *patterns):
        names, rows = names_and_rows(f"{bucket.url}/{given}")
        expected = names_and_rows(given)
        assert names == [f"{bucket.url}/{name}" for name in expected[0]]
        assert_array_equal(rows, expected[1])


def test_lists_masks_and_class_folders(bucket, paths):
    shutil.make_archive("all", "zip", "photos")
    lines = [paths[2], "all.zip", paths[0]]
    Path("list.txt").write_text("\n".join([*(f"{bucket.url}/{line}" for line in lines), paths[1]]))
    write_pictures("set/cat", 2)
    write_pictures("set/dog", 1)
    Path("masks").mkdir()
    for path in paths:
        Image.fromarray(np.array(Image.open(path)) > 99).save(path.replace("photos", "masks"))
    bucket.upload("photos", "all.zip", "list.txt", "set", "masks")
    expected = extract([*lines, paths[1]], **SMALL)
    for given in ("list.txt", f"{bucket.url}/list.txt", f"@{bucket.url}/list.txt"):
        assert_array_equal(extract(given, **SMALL), expected)
    urls = [f"{bucket.url}/{path}" for path in paths]
    assert_array_equal(extract(urls * 10, **SMALL), extract(paths * 10, **SMALL))
    assert_array_equal(extract(iter(urls), **SMALL), extract(paths, **SMALL))
    found, labels = fastgabor.read_labelled(f"{bucket.url}/set/")
    assert labels == ["cat", "cat", "dog"] and found[2] == f"{bucket.url}/set/dog/000.png"
    remote = extract(f"{bucket.url}/photos", kind="texture", mask=f"{bucket.url}/masks")
    assert_array_equal(remote, extract("photos", kind="texture", mask="masks"))


def test_a_listed_name_that_looks_like_a_secret_can_be_read(bucket, paths):
    for name, path in zip(["a/1.png?key=1", "b/2.png?sig=2"], paths, strict=False):
        bucket.fs.pipe_file(f"{bucket.name}/{name}", Path(path).read_bytes())
    found, _ = fastgabor.read_labelled(bucket.url)
    assert_array_equal(extract(found, **SMALL), extract(paths[:2], **SMALL))


def test_a_listing_has_all_its_pages_and_is_never_stale(bucket, server, paths, monkeypatch):
    bucket.upload("photos")
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")
    pages = []
    server.before = lambda method, path: (pages.append(path), 503 * (len(pages) == 2))[1]
    assert len(extract(f"{bucket.url}/photos", **SMALL)) == 11
    bucket.fs.rm_file(f"{bucket.name}/{paths[0]}")
    assert len(extract(f"{bucket.url}/photos", **SMALL)) == 10


def test_only_an_images_own_faults_are_skipped(bucket, server, paths, monkeypatch):
    Path(paths[1]).write_bytes(b"")
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.write(paths[0])
    content = Path("bad.zip").read_bytes()
    Path("bad.zip").write_bytes(content[:99] + bytes([content[99] ^ 1]) + content[100:])
    bucket.upload("photos", "bad.zip")
    urls = [f"{bucket.url}/{name}" for name in (*paths[:2], "gone.png", "bad.zip")]
    (batch,) = stream(urls, on_error="skip", **SMALL)
    causes = [failure.cause[:18] for failure in batch.failures]
    assert causes == ["the file is empty", "no such file", "cannot be unpacked"]

    monkeypatch.setattr(stores, "RETRY_SECONDS", 0)
    for status, error in {503: ConnectionError, 403: PermissionError, 404: OSError}.items():
        server.before = lambda method, path, status=status: status * path.endswith("005.png")
        with pytest.raises(error, match=r"005\.png") as caught:
            list(stream(f"{bucket.url}/photos", on_error="skip", **SMALL))
        assert not isinstance(caught.value, ImageError)
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        list(stream(["s3://no-such-bucket/a.png"], on_error="skip"))


def test_a_zips_damage_and_the_networks_are_told_apart(bucket, server, paths, monkeypatch):
    content = bytearray(Path(shutil.make_archive("all", "zip", "photos")).read_bytes())
    content[content.index(b"PK\1\2") + 32] = 46 + len("000.png")  # A comment hides an entry.
    Path("bad.zip").write_bytes(content)
    bucket.upload("all.zip", "bad.zip")
    with pytest.raises(ImageError, match="directory is damaged"):
        resolve(f"{bucket.url}/bad.zip")
    monkeypatch.setattr(stores, "RETRY_SECONDS", 0)
    server.before = lambda method, path: 503 * (method == "GET")
    with pytest.raises(ConnectionError):
        resolve(f"{bucket.url}/all.zip")


def test_a_policy_for_one_prefix_is_no_missing_bucket(bucket, server):
    server.before = lambda method, path: 403 * (path.strip("/") == bucket.name and method == "HEAD")
    stores.check_bucket(f"{bucket.url}/mine/a.model")
    server.before = lambda method, path: 403
    with pytest.raises(PermissionError):
        stores.check_bucket(f"{bucket.url}/mine/a.model")


def test_gcsfs_refusals_and_empty_buckets(memory, paths, monkeypatch):
    """gcsfs says that an empty bucket does not exist, unless its metadata may be read."""

    def refuse(*_, **__):
        raise OSError("Forbidden: b/box/o\nsomeone does not have access")

    monkeypatch.setitem(sys.modules, "gcsfs", sys)
    assert not memory.exists("box")
    assert main(["show", "bank", "-o", "gs://box/bank.png"]) == 0 and memory.exists("box/bank.png")
    monkeypatch.setattr(memory, "find", refuse)
    with pytest.raises(PermissionError, match="no access"):
        extract("gs://box/photos")


def test_a_missing_file_of_credentials_is_no_missing_object(monkeypatch):
    monkeypatch.setattr(fsspec, "filesystem", lambda *_, **__: Path("token").read_text())
    with pytest.raises(OSError, match="configuration"):
        stores.stat("s3://bucket/a.png")


@pytest.mark.parametrize("name", ["nothing/", "photos/*.gif", "gone.zip", "all.tar"])
def test_an_input_without_images_is_refused(bucket, paths, name):
    bucket.upload("photos", Path(shutil.make_archive("all", "tar", "photos")).name)
    with pytest.raises(ImageError, match=name.replace("*", r"\*")):
        stream(f"{bucket.url}/{name}", on_error="skip")


@pytest.mark.parametrize("given", ["photos", "all.zip"])
def test_downloads_overlap(bucket, server, paths, given):
    bucket.upload("photos", Path(shutil.make_archive("all", "zip", "photos")).name)
    batches = stream(f"{bucket.url}/{given}", n_jobs=1, **SMALL)
    together = threading.Barrier(len(paths), timeout=60)
    server.before = lambda method, path: together.wait() * 0  # None is answered before all ask.
    assert_array_equal(next(batches).features, extract(paths, **SMALL))


@pytest.mark.parametrize(
    "url",
    [
        "https://user:SECRET@127.0.0.1/a.png",
        "file:///SECRET.png",
        "memory://SECRET.png",
        "simplecache::s3://bucket/SECRET.png",
        "s3://key:SECRET@bucket/a.png",
        "s3://key:a/SECRET@bucket/a.png",
        "s3://bucket/a.png?X-Amz-Signature=SECRET",
        "az://box/a.png?sig=SECRET",
        "abfs://SECRET@127.0.0.1/a.png",
    ],
)
def test_other_schemes_and_credentials_are_refused_and_not_repeated(url, monkeypatch, capsys):
    monkeypatch.setattr(fsspec, "filesystem", lambda *_, **__: pytest.fail("a store was opened"))
    Path("list.txt").write_text(url)
    for line in (
        ["extract", "list.txt", "-o", "out.npy", "--skip-errors"],
        ["extract", url, "-o", "out.npy"],
        ["extract", "--verify", f"{url}.zarr"],
        ["predict", url, "a.png"],
        ["train", url, "-o", "a.model"],
        ["train", ".", "-o", url],
    ):
        assert main(line) == 1
        said = capsys.readouterr().err
        assert "URL" in said and "SECRET" not in said
    assert [path.name for path in Path().iterdir()] == ["list.txt"]


def test_a_librarys_message_is_not_passed_on(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("cannot open ?sig=SECRET")

    monkeypatch.setattr(fsspec, "filesystem", fail)
    with pytest.raises(OSError, match=r"request failed \(RuntimeError\)") as caught:
        fastgabor.load("s3://bucket/a.model")
    assert "SECRET" not in str(caught.value) and caught.value.__suppress_context__


@pytest.mark.parametrize(
    ("root", "library", "account"),
    [
        ("gs://box", "gcsfs", None),
        ("az://box", "adlfs", None),
        ("abfss://box@mine.dfs.core.windows.net", "adlfs", "mine"),
    ],
)
def test_the_other_stores_with_a_stand_in(root, library, account, paths, memory, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        extract(f"{root}/photos")

    monkeypatch.setitem(sys.modules, library, sys)
    memory.pipe({f"box/{path}": Path(path).read_bytes() for path in paths})
    for shard, finished in ((0, 2), False), ((1, 2), True):
        options = SMALL | {"chunk_size": 4, "shard": shard}
        report = fastgabor.extract_to(f"{root}/photos", f"{root}/out.zarr", **options)
        assert report.finished == finished
    assert memory.cat("box/out.zarr/features/c.1.0") == extract(paths[4:8], **SMALL).tobytes()
    assert main(["extract", "--verify", f"{root}/out.zarr"]) == 0
    fastgabor.save(bank := fastgabor.GaborBank(4), f"{root}/a.model")
    assert fastgabor.load(f"{root}/a.model") == bank
    options = {"use_listings_cache": False} | ({"account_name": account} if account else {})
    assert all(asked == (root.partition(":")[0], options) for asked in memory.asked)
