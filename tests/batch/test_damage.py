"""Damaged work, damaged outputs, full disks and file systems without locks."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastgabor
from fastgabor.batch.workspace import Workspace
from fastgabor.cli.main import main
from fastgabor.storage import leases
from tests.batch.helpers import SMALL, SMALL_OPTIONS, all_bytes, read_output
from tests.batch.test_jobs import during_a_run, half_run, run

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, signals and locks")


def flip(path, place=0.5):
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut off": lambda path: os.truncate(path, path.stat().st_size - 1),
    "deleted": Path.unlink,
    "one bit": flip,
}


def files_in(output, pattern):
    tops = Path(f"{output}.partial").glob(pattern)
    return sorted(file for top in tops for file in (top, *top.rglob("*")) if file.is_file())


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("shard", [None, (1, 2)], ids=["resumed", "by the last shard"])
def test_damaged_rows_are_redone(paths, output, damage, shard):
    run(f"whole/{output}")
    half_run(output)
    DAMAGES[damage](files_in(output, "rows-*")[0])
    both_chunks = output == "out.npy" and damage in ("zeroed", "deleted")
    report = run(output, shard=shard)
    assert report.finished and report.computed == 5 + (6 if both_chunks else 3)
    assert all_bytes(output) == all_bytes(f"whole/{output}")


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_or_job_file_costs_no_more_than_its_chunk(paths, damage):
    run("whole/out.csv")
    half_run("out.csv")
    DAMAGES[damage](files_in("out.csv", "checkpoints-*")[0])
    DAMAGES[damage](Path("out.csv.partial/job.json"))
    assert run("out.csv").computed == 5 + 3
    assert all_bytes("out.csv") == all_bytes("whole/out.csv")


def test_a_chunk_that_vanishes_during_the_job_is_redone(paths, monkeypatch):
    run("whole/out.zarr")
    during_a_run(monkeypatch, lambda: files_in("out.zarr", "rows-*")[0].unlink())
    assert run("out.zarr").computed == 11 + 3
    assert all_bytes("out.zarr") == all_bytes("whole/out.zarr")


def test_work_that_is_deleted_during_the_job_is_an_error(paths, output, monkeypatch):
    during_a_run(monkeypatch, lambda: shutil.rmtree(f"{output}.partial"))
    with pytest.raises(OSError, match="deleted"):
        run(output)
    assert not Path(output).exists() and run(output).finished


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_to_a_finished_output_is_found(paths, any_output, damage, capsys):
    Path(paths[4]).write_bytes(b"")
    run(f"whole/{any_output}", on_error="skip")
    assert main(["extract", "--verify", f"whole/{any_output}"]) == 0
    assert "11 rows, 1 of them skipped; all checksums match" in capsys.readouterr().out
    parts = ["features/c.1.0", "names/c/0", "errors/c/0"] if "zarr" in any_output else [""]
    for index, part in enumerate(parts):
        output = shutil.copytree("whole", str(index)) + f"/{any_output}"
        DAMAGES[damage](Path(output, part))
        assert main(["extract", "-o", output, "--verify"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert output in line
        if Path(output).exists():
            with pytest.raises(FileExistsError, match="is damaged"):
                run(output, on_error="skip")
        assert run(output, on_error="skip", overwrite=True).computed == 11
        assert all_bytes(output) == all_bytes(f"whole/{any_output}")


def test_verify_names_the_rows_and_compares_with_a_job(paths, capsys):
    line = ["extract", "-o", "out.npy", "photos", *SMALL_OPTIONS, "--chunk-size", "3"]
    assert main([*line, "--verify"]) == 1 and not all_bytes("out")
    assert main(line) == main([*line, "--verify"]) == 0
    assert main([*line, "--verify", "--color"]) == 1
    assert "color=False, not True" in capsys.readouterr().err
    record = json.loads(Path("out.npy.json").read_text())
    Path("out.npy.json").write_text(json.dumps(record | {"names": record["names"][::-1]}))
    assert main([*line, "--verify"]) == 1 and "its names" in capsys.readouterr().err
    np.load("out.npy", mmap_mode="r+")[7, 100] += 1
    assert main([*line, "--verify"]) == 1 and "rows 6 to 8" in capsys.readouterr().err


def test_no_finished_output_holds_rows_of_a_damaged_archive(paths):
    whole = Path(shutil.make_archive("all", "gztar", "photos")).read_bytes()
    for place in (0.3, 0.6, 0.9):
        Path("all.tar.gz").write_bytes(whole)
        flip(Path("all.tar.gz"), place)
        assert main(["extract", "all.tar.gz", "-o", "out.npy", "--skip-errors"]) == 1
        assert not Path("out.npy").exists()


@pytest.fixture
def limited():
    """Calls a function while no file can grow beyond a size: the kernel's own refusal."""
    resource = pytest.importorskip("resource")

    def call(size, function, *arguments, **options):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            with pytest.raises(OSError) as caught:
                function(*arguments, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert caught.value.errno == errno.EFBIG
        return caught.value.filename

    return call


def test_a_full_disk_keeps_the_old_output_and_the_work(paths, any_output, limited):
    run(f"whole/{any_output}")
    run(any_output, grid=2)
    old, tabular = all_bytes(any_output), any_output.endswith(("csv", "parquet"))
    # Room for less than a chunk; for two chunks; and for all the rows, but not for their table.
    for size in [5000, *[15_000] * ("zarr" not in any_output), *[26_000] * tabular]:
        assert any_output in limited(size, run, any_output, overwrite=True)
        assert old.items() <= all_bytes(any_output).items()
    left = {"out.zarr": 11, "out.npy": 5}.get(any_output, 0)
    assert run(any_output, overwrite=True).computed == left
    assert all_bytes(any_output) == all_bytes(f"whole/{any_output}")


def test_a_full_disk_keeps_the_old_model(limited):
    fastgabor.save(old := fastgabor.GaborBank(4), "a.model")
    new = fastgabor.GaborBank.from_kernels([np.eye(99)])
    assert limited(5000, fastgabor.save, new, "a.model") == "a.model"
    assert list(Path().iterdir()) == [Path("a.model")] and fastgabor.load("a.model") == old


def test_what_file_systems_leave_in_the_folder_does_not_matter(paths):
    half_run("out.npy")
    for name in (".filelock-probe-0a", ".nfs000001", "._job.json", ".DS_Store"):
        Path("out.npy.partial", name).touch()
    assert run("out.npy").computed == 5 and not Path("out.npy.partial").exists()


@pytest.fixture
def no_flock(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr("fcntl.flock", missing)


@posix
def test_shards_at_once_without_flock(paths, output, no_flock):
    run(f"whole/{output}")
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda index: run(output, shard=(index, 4)), range(4)))
    assert sum(report.computed for report in reports) == 11
    assert all_bytes(output) == all_bytes(f"whole/{output}")


@posix
def test_a_kill_without_flock_locks_nothing_for_good(paths, no_flock, monkeypatch):
    half_run("out.npy")
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    for claim in (f"door.lock.{leases._machine()}", "writer-0-of-1.lock.00000000"):
        Path(f"out.npy.partial/{claim}-{ended.pid}-00000000").touch()
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.3)  # The second is of another machine.
    assert run("out.npy").computed == 5 and not Path("out.npy.partial").exists()


@posix
def test_a_second_writer_is_refused_without_flock(paths, no_flock, monkeypatch):
    def second():
        with pytest.raises(FileExistsError, match="another process is writing"):
            run("out.npy")

    during_a_run(monkeypatch, second)
    assert run("out.npy").computed == 11


def test_unfinished_work_of_format_1_is_refused_until_overwritten(paths):
    half_run("out.npy")
    begun = json.loads(Path("out.npy.partial/job.json").read_text())
    record = {key: begun[key] for key in begun.keys() - {"token", "in_place", "replaces"}}
    Path("out.npy.partial/job.json").write_text(json.dumps(record | {"version": 1}))
    Path("out.npy.partial/receipts").mkdir()
    with pytest.raises(FileExistsError, match="an earlier release"):
        run("out.npy")
    assert run("out.npy", overwrite=True).finished and not Path("out.npy.partial").exists()


def test_rows_that_are_lost_under_a_running_job_are_redone(paths, any_output, monkeypatch):
    keep = Workspace.save_checkpoint

    def then_lose_the_rows(workspace, *arguments):
        monkeypatch.setattr(Workspace, "save_checkpoint", keep)
        keep(workspace, *arguments)
        for file in filter(Path.is_file, [rows := workspace.writer.rows.path, *rows.rglob("*")]):
            file.write_bytes(file.read_bytes()[:200].ljust(file.stat().st_size, b"\0"))

    monkeypatch.setattr(Workspace, "save_checkpoint", then_lose_the_rows)
    assert fastgabor.extract_to(paths, any_output, chunk_size=4, **SMALL).computed == 11 + 4
    assert np.array_equal(read_output(any_output)[0], fastgabor.extract(paths, **SMALL))
