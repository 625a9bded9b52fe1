"""Jobs and models in an object store."""

import contextlib
import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zarr
from numpy.testing import assert_array_equal

import fastgabor
from fastgabor import extract, extract_to
from fastgabor.batch.workspace import Workspace
from fastgabor.cli.main import main
from fastgabor.io import stores
from fastgabor.storage.atomic import replacing, updating
from tests.batch.helpers import SMALL, all_bytes, read_output, write_pictures
from tests.stores import KEY, SECRET


@pytest.fixture
def output(bucket):
    return f"{bucket.url}/out.zarr"


def run(output, images="photos", **options):
    return extract_to(images, output, **(SMALL | {"chunk_size": 4} | options))


def local_bytes(images="photos", **options):
    run("local.zarr", images, overwrite=True, **options)
    return all_bytes("local.zarr")


def opens(output):
    """Whether Zarr sees the group, or its array of features."""
    for url in (output, f"{output}/features"):
        try:
            options = {"use_listings_cache": False}
            return zarr.open(url, mode="r", storage_options=options) is not None
        except (FileNotFoundError, ValueError):
            pass
    return False


def test_from_a_store_to_a_store(bucket, output, paths, capsys):
    Path(paths[5]).write_bytes(b"")
    bucket.upload("photos")
    line = ["extract", f"{bucket.url}/photos/", "-o", output, "--grid", "2", "--skip-errors"]
    assert main(line) == main(line) == 3 and main([*line, "--verify"]) == 0
    rows, names, causes = read_output(output)
    assert_array_equal(rows[:5], extract(paths[:5], grid=2))
    assert names == [f"{bucket.url}/{path}" for path in paths] and causes.keys() == {5}
    said = "".join(capsys.readouterr())
    assert "finished earlier" in said and not bucket.contents("out.zarr.")
    for text in (said.encode(), *bucket.contents("out.zarr").values()):
        assert KEY.encode() not in text and SECRET.encode() not in text
    bucket.fs.pipe_file(f"{bucket.name}/{paths[0]}", Path(paths[1]).read_bytes())
    assert main(line) == 1 and "since changed" in capsys.readouterr().err


def test_listed_and_named_objects_have_one_fingerprint(bucket, output, paths):
    bucket.upload("photos")
    urls = [f"{bucket.url}/{path}" for path in paths]
    assert run(output, urls, shard=(0, 2)).computed == 4
    assert run(output, f"{bucket.url}/photos").computed == 7
    assert run(output, urls).computed == 0


def test_shards_at_once_and_twice_give_a_local_runs_bytes(bucket, output, paths):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda index: run(output, shard=(index, 3)), [0, 1, 2, 2]))
    assert any(report.finished for report in reports)
    run(output)  # The twin may have left a last checkpoint.
    assert bucket.contents("out.zarr") == local_bytes()


def test_a_shard_whose_sibling_finishes_first_has_succeeded(output, paths, monkeypatch):
    Path(paths[0]).write_bytes(b"")
    finish, options = Workspace.finish, {"on_error": "skip", "overwrite": True}

    def overtaken(*arguments):
        monkeypatch.setattr(Workspace, "finish", finish)
        assert run(output, shard=(1, 2), **options).finished
        return finish(*arguments)

    monkeypatch.setattr(Workspace, "finish", overtaken)
    report = run(output, shard=(0, 2), **options)
    assert (report.finished, report.computed, len(report.failures)) == (True, 4, 1)


def test_lost_and_changed_chunks_are_redone(bucket, server, output, paths):
    run(output, shard=(0, 3)), run(output, shard=(1, 3))
    assert not opens(output)
    bucket.fs.pipe_file(f"{output}/features/c.0.0", bytes(4 * 4 * 576))
    reads = []
    server.before = lambda method, path: reads.append(path) if method == "GET" else None
    assert run(output, shard=(2, 3)).computed == 3 + 4
    assert not any(path.endswith("c.1.0") for path in reads)  # Its version vouches for it.
    assert bucket.contents("out.zarr") == local_bytes()
    bucket.fs.rm_file(f"{output}/features/c.1.0")
    assert main(["extract", "--verify", output]) == 1
    with pytest.raises(FileExistsError, match="rows 4 to 7 are missing"):
        run(output)
    assert run(output, overwrite=True).finished and bucket.contents("out.zarr") == local_bytes()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_kill_at_any_write_loses_nothing(memory, monkeypatch, overwrite):
    monkeypatch.setitem(sys.modules, "gcsfs", sys)
    write_pictures("photos", 5)
    output, expected, left = "gs://box/out.zarr", local_bytes(), [math.inf]

    def until_killed(real):
        def call(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise PermissionError
            return real(*arguments)

        return call

    def stored():
        files = memory.find("/box")
        return {name.removeprefix("/box/out.zarr"): memory.cat(name) for name in files}

    for name in ("write", "copy", "delete"):
        monkeypatch.setattr(stores, name, until_killed(getattr(stores, name)))
    monkeypatch.setattr("fastgabor.storage.leases._has_ended", lambda claim: True)
    run(output, grid=2)
    old, old_files = stored(), dict(memory.store)
    for step in itertools.count():
        memory.store.clear()
        memory.store.update(old_files if overwrite else {})
        left[0] = step
        with contextlib.suppress(PermissionError):
            run(output, overwrite=overwrite)
        spare, left[0], found = left[0], math.inf, stored()
        if "/features/zarr.json" in found:  # Then a reader gets every row, and all of one job.
            rows = {name: found[name] for name in found if name.startswith("/features")}
            assert any(
                rows == {name: job[name] for name in job if name.startswith("/f")}
                for job in (old, expected)
            )
        if "/zarr.json" in found and not overwrite:
            assert expected.items() <= found.items()
        run(output, overwrite=overwrite)
        assert stored() == expected
        if spare >= 0:
            break
    assert step > 15


def test_the_old_output_stays_until_its_successor_is_complete(bucket, output, paths):
    run(output)
    with pytest.raises(FileExistsError, match="grid=3, not 2"):
        run(output, grid=2)
    assert not run(output, grid=2, overwrite=True, shard=(0, 2)).finished
    assert run(output).computed == 0 and read_output(output)[0].shape == (11, 576)
    assert run(output, grid=2, overwrite=True).computed == 7
    assert bucket.contents("out.zarr") == local_bytes(grid=2)


def test_replacing_on_azure_does_not_rely_on_copies_that_have_only_begun(
    memory, paths, monkeypatch
):
    monkeypatch.setitem(sys.modules, "adlfs", sys)
    monkeypatch.setattr(memory, "cp_file", lambda source, target: memory.pipe_file(target, b""))
    memory.mkdir("box")
    run("az://box/out.zarr", grid=2), run("az://box/out.zarr", overwrite=True)
    assert main(["extract", "--verify", "az://box/out.zarr"]) == 0


def test_other_objects_are_never_replaced(bucket, output, paths):
    bucket.fs.pipe_file(f"{output}/thesis.tex", b"mine")
    with pytest.raises(FileExistsError, match="folder of other files"):
        run(output, overwrite=True)
    assert bucket.contents() == {"out.zarr/thesis.tex": b"mine"}
    with pytest.raises(FileNotFoundError, match="bucket does not exist"):
        run("s3://no-such-bucket/out.zarr")


def test_a_displaced_job_writes_no_more(bucket, output, paths, monkeypatch):
    keep = Workspace.save_checkpoint

    def take_over(*arguments):
        monkeypatch.setattr(Workspace, "save_checkpoint", keep)
        run(output, paths[::-1], overwrite=True)

    monkeypatch.setattr("fastgabor.batch.jobs._UPLOADS", 1)
    monkeypatch.setattr(Workspace, "save_checkpoint", take_over)
    with pytest.raises(FileExistsError, match="another order"):
        run(output)
    assert bucket.contents("out.zarr") == local_bytes(paths[::-1])


def test_a_chunk_that_is_replaced_during_the_job_is_redone(bucket, output, paths, monkeypatch):
    finish = Workspace.finish

    def after_a_late_upload(*arguments):
        monkeypatch.setattr(Workspace, "finish", finish)
        bucket.fs.pipe_file(f"{output}/features/c.0.0", bytes(4 * 4 * 576))
        return finish(*arguments)

    monkeypatch.setattr(Workspace, "finish", after_a_late_upload)
    assert run(output).computed == 11 + 4
    assert bucket.contents("out.zarr") == local_bytes()


def test_a_server_that_restarts(bucket, server, output, paths, monkeypatch):
    bucket.upload("photos")
    monkeypatch.setattr("fastgabor.io.inputs.CONNECTIONS", 1)
    images, restarts = f"{bucket.url}/photos", []

    def restart(method, path):
        if path.endswith(("005.png", "c.2.0")) and path not in restarts:
            restarts.append(path)
            with restarting:
                server.stop()
                threading.Event().wait(0.3)
                server.start()
            return 500

    restarting, server.before = threading.Lock(), restart
    assert run(output, images, on_error="skip").failures == [] and len(restarts) == 2
    assert bucket.contents("out.zarr") == local_bytes(images)


def test_an_outage_stops_the_job_and_skips_nothing(bucket, server, output, paths, monkeypatch):
    bucket.upload("photos")
    monkeypatch.setattr(stores, "RETRY_SECONDS", 0.2)
    server.before = lambda method, path: 503 * path.endswith("009.png")
    with pytest.raises(ConnectionError, match=r"does not answer.*009\.png"):
        run(output, f"{bucket.url}/photos", on_error="skip")
    server.before = None
    assert not opens(output)
    report = run(output, f"{bucket.url}/photos", on_error="skip")
    assert (report.computed, report.failures) == (3, [])


def test_models(bucket, capsys):
    for seed, name in enumerate(["set/cat", "set/dog", "more/owl"]):
        write_pictures(name, 3, seed)
    bucket.upload("set", "more")
    model, options = f"{bucket.url}/a.model", ["-r", "artmap", "--size", "16", "--grid", "2"]
    assert main(["train", f"{bucket.url}/set", "-o", model, *options]) == 0
    assert main(["train", f"{bucket.url}/set", "-o", model, *options]) == 1
    assert main(["train", f"{bucket.url}/more", "-o", model, "--update"]) == 0
    assert fastgabor.load(model).classes_.tolist() == ["cat", "dog", "owl"]
    assert main(["predict", model, f"{bucket.url}/more", "-o", f"{bucket.url}/a.csv"]) == 0
    assert bucket.contents("a.csv")[""].count(b",owl,") == 3
    assert not bucket.contents(".") and not Path("s3:").exists()
    with pytest.raises(FileNotFoundError, match=r"b\.model"):
        fastgabor.load(f"{bucket.url}/b.model")


def test_updates_at_once_are_all_kept(bucket):
    stores.write(url := f"{bucket.url}/letters", b"")

    def add(letter):
        with updating(url), replacing(url) as file:
            file.write(stores.read(url) + letter)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, [b"a", b"b", b"c"]))
    assert [sorted(data) for data in bucket.contents().values()] == [list(b"abc")]
    with pytest.raises(FileExistsError, match="meanwhile"), updating(url), replacing(url):
        stores.write(url, b"theirs")
    assert bucket.contents() == {"letters": b"theirs"}
