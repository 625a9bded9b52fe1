import errno
import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.decomposition import PCA

from fastgabor import GaborBank, ImageError, extract, extract_to
from fastgabor.batch import plan
from fastgabor.batch.workspace import Workspace
from tests.batch.helpers import SMALL, all_bytes, pictures, read_output, write_pictures


def run(output, images="photos", **options):
    return extract_to(images, output, **(SMALL | {"chunk_size": 3} | options))


def half_run(output, **options):
    assert not run(output, shard=(0, 2), **options).finished


def test_output_is_extracts(paths, output):
    report = run(output)
    rows, names, causes = read_output(output)
    assert_array_equal(rows, extract(paths, **SMALL), strict=True)
    assert (names, causes) == (paths, {})
    assert (report.shape, report.finished, report.computed) == ((11, 576), True, 11)
    assert not Path(f"{output}.partial").exists()
    assert run(output, chunk_size=5).computed == 0


@pytest.mark.parametrize("images", [[], pictures(4), np.stack([np.eye(9)] * 4), np.eye(9)])
def test_images_in_memory(images, output):
    run(output, images)
    assert_array_equal(read_output(output)[0], extract(images, **SMALL))


def test_generators_may_yield_only_paths(paths):
    assert run("paths.npy", Path("photos").glob("*.png")).computed == 11
    with pytest.raises(TypeError, match=r"fastgabor\.stream"):
        run("arrays.npy", iter(pictures(2)))


def test_odd_names_stay_whole(output, monkeypatch):
    names = ['=1+1,"x".png', "two\nlines.png", "é.png"]
    for name in names:
        Image.fromarray(pictures(1)[0]).save(name)
    run(output, [*names, "latin \udce9.png"], on_error="skip")
    assert read_output(output)[1][:3] == names


def test_bad_file_stops_the_job_and_its_repair_finishes_it(paths, output):
    good = Path(paths[7]).read_bytes()
    Path(paths[7]).write_bytes(good[:60])
    with pytest.raises(ImageError, match=r"photos/007\.png: is a truncated PNG"):
        run(output)
    assert not Path(output).exists()
    Path(paths[7]).write_bytes(good)
    assert run(output).computed == 5
    assert_array_equal(read_output(output)[0], extract(paths, **SMALL))


@pytest.mark.parametrize("reduce", [False, True])
def test_skipped_rows_are_nan_and_listed(paths, output, reduce):
    expected = extract(paths, **SMALL)
    pca = PCA(4).fit(expected) if reduce else None
    expected = pca.transform(expected) if reduce else expected
    Path(paths[0]).write_bytes(b"")
    Path(paths[10]).unlink()
    expected[[0, 10]] = np.nan
    for _ in range(2):
        report = run(output, paths, on_error="skip", pca=pca)
        assert report.failures == [
            (0, paths[0], "the file is empty"),
            (10, paths[10], "no such file"),
        ]
    rows, names, causes = read_output(output)
    assert_allclose(rows, expected, atol=1e-2 if reduce else 0)
    assert (names, causes) == (paths, {0: "the file is empty", 10: "no such file"})
    with pytest.raises(ImageError, match=r"000\.png.*skipped"):
        run(output, paths, pca=pca)


def test_skipped_file_is_tried_again_once_repaired(paths):
    Path(paths[1]).write_bytes(b"")
    half_run("out.npy", on_error="skip")
    shutil.copy(paths[0], paths[1])
    report = run("out.npy", on_error="skip")
    assert (report.computed, report.failures) == (8, [])


def test_failure_at_each_step_on_the_disk_loses_nothing(output, monkeypatch):
    """Nothing is cleaned up after an error, so each is also a kill at that step."""
    write_pictures("photos", 4)
    run(f"whole/{output}")
    expected, left = all_bytes(f"whole/{output}"), [0]

    def failing(real):
        def call(*args, **options):
            left[0] -= 1
            if left[0] == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*args, **options)

        return call

    for name in ("fsync", "rename", "replace"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    redone = []
    for step in itertools.count(1):
        left[0], path = step, f"{step}/{output}"
        try:
            run(path)
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC
        assert not Path(path).exists()
        redone.append(run(path).computed)
        assert all_bytes(path) == expected
    assert redone == sorted(redone, reverse=True) and set(redone) == {4, 1, 0}


def test_kill_while_clearing_up(paths, output, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "_delete_work", lambda workspace: None)
        run(output)
        run(f"other/{output}")
    assert run(output).computed == 0 and not Path(f"{output}.partial").exists()
    Path(f"other/{output}").rename("moved")
    assert run(f"other/{output}").computed == 11  # The checkpoints are for rows that are gone.


def test_unfinished_work_does_not_open(paths, output):
    half_run(output)
    assert not Path(output).exists()
    for path in (Path(f"{output}.partial"), *Path(f"{output}.partial").rglob("*")):
        with pytest.raises((ValueError, OSError, EOFError)):
            np.load(path) if path.is_file() else zarr.open(path, mode="r")


CHANGES = {
    "grid=3, not 4": lambda paths: {"grid": 4},
    "different bank": lambda paths: {"bank": GaborBank.serre()},
    "different pca": lambda paths: {"pca": PCA(2).fit(np.eye(3, 576))},
    "11 images, not 10": lambda paths: {"images": paths[1:]},
    "another order": lambda paths: {"images": paths[::-1]},
    "changed": lambda paths: shutil.copy(paths[0], paths[1]) and {},
}


@pytest.mark.parametrize("begin", [run, half_run])
@pytest.mark.parametrize("words", CHANGES)
def test_changes_are_refused_unless_overwriting(paths, begin, words):
    begin("out.npy")
    before, options = all_bytes("out.npy"), CHANGES[words](paths)
    with pytest.raises(FileExistsError, match=words):
        run("out.npy", **options)
    assert all_bytes("out.npy") == before
    run("out.npy", overwrite=True, **options)
    run("fresh.npy", **options)
    assert all_bytes("out.npy") == all_bytes("fresh.npy")


def test_a_changed_mask_beside_a_tiff_is_refused():
    Image.fromarray(np.eye(9, dtype="u1")).save("scene.tif")
    Image.new("L", (9, 9), 255).save("scene.tif.msk", "TIFF")
    run("out.npy", "scene.tif")
    Image.new("1", (9, 9), 1).save("scene.tif.msk", "TIFF")
    with pytest.raises(FileExistsError, match="since changed"):
        run("out.npy", "scene.tif")


def test_changed_arrays_and_members_are_refused(paths):
    images = pictures(11)
    half_run("arrays.npy", images=images)
    half_run("members.npy", images=shutil.make_archive("all", "zip", "photos"))
    images[2][0, 0] ^= 1
    shutil.copy(paths[0], paths[1])
    with pytest.raises(FileExistsError, match="rows 0 to 2 has changed"):
        run("arrays.npy", images)
    with pytest.raises(FileExistsError, match="rows 0 to 2 has changed"):
        run("members.npy", shutil.make_archive("all", "zip", "photos"))


def test_another_release_reads_finished_work_but_does_not_continue_it(paths, monkeypatch):
    run("whole.npy")
    half_run("half.npy")
    monkeypatch.setattr(plan, "release", lambda: "99")
    assert run("whole.npy").computed == 0
    with pytest.raises(FileExistsError, match="release"):
        run("half.npy")


def test_overwriting_keeps_the_old_output_until_the_end_and_resumes(paths, output):
    run(output)
    half_run(output, grid=2, overwrite=True)
    assert read_output(output)[0].shape == (11, 576)
    assert run(output, grid=2, overwrite=True).computed == 5
    assert read_output(output)[0].shape == (11, 256)


@pytest.mark.parametrize(
    ("output", "theirs", "replaceable"),
    [
        ("out.npy", "out.npy", True),
        ("out.npy", "out.npy.json", False),
        ("out.zarr", "out.zarr/zarr.json", True),
        ("out.zarr", "out.zarr/thesis.tex", False),
        ("out.npy", "out.npy.partial", False),
        ("out.npy", "out.npy.partial/.notes", False),
    ],
)
def test_files_that_are_not_ours(paths, output, theirs, replaceable):
    Path(theirs).parent.mkdir(exist_ok=True)
    Path(theirs).write_text("{}")
    for overwrite in {False, not replaceable}:
        with pytest.raises(FileExistsError):
            run(output, overwrite=overwrite)
    assert list(all_bytes(output).values()) == [b"{}"]
    if replaceable:
        assert run(output, overwrite=True).finished


def test_array_saved_over_ours_is_not_taken_for_finished(paths):
    run("out.npy")
    np.save("out.npy", np.load("out.npy") * 2)
    with pytest.raises(FileExistsError, match="not an output of fastgabor"):
        run("out.npy")


def test_input_is_never_the_output():
    np.save("stack.npy", np.ones((2, 8, 8)))
    with pytest.raises(ValueError, match="one of the inputs"):
        run("stack.npy", "./stack.npy", overwrite=True)


def during_a_run(monkeypatch, action):
    keep = Workspace.save_checkpoint

    def once(*args):
        monkeypatch.setattr(Workspace, "save_checkpoint", keep)
        action()
        keep(*args)

    monkeypatch.setattr(Workspace, "save_checkpoint", once)


def test_file_that_appears_during_the_job_is_kept(paths, monkeypatch):
    during_a_run(monkeypatch, lambda: Path("out.npy").write_text("mine"))
    with pytest.raises(FileExistsError):
        run("out.npy")
    assert Path("out.npy").read_text() == "mine"


def test_second_writer_is_refused_but_a_sibling_shard_is_not(paths, output, monkeypatch):
    def others():
        for options in ({}, {"shard": (0, 2)}, {"shard": (1, 3)}, {"shard": (1, 2), "grid": 2}):
            with pytest.raises(FileExistsError, match="another process is writing"):
                run(output, overwrite=True, **options)
        assert not run(output, shard=(1, 2)).finished

    during_a_run(monkeypatch, others)
    report = run(output, shard=(0, 2))
    assert report.finished and report.computed == 6


@pytest.mark.parametrize("count", [3, 7])
def test_shards_at_once_give_one_runs_bytes(paths, output, count):
    run(f"whole/{output}")
    with ThreadPoolExecutor(count) as pool:
        reports = list(pool.map(lambda index: run(output, shard=(index, count)), range(count)))
    assert sum(report.computed for report in reports) == 11
    assert all_bytes(output) == all_bytes(f"whole/{output}")


def test_missing_extras_say_what_to_install(paths, monkeypatch):
    for module in ("zarr", "distributed", "dask"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match='pip install "zarr'):
        run("out.zarr")
    with pytest.raises(ImportError, match='pip install "dask'):
        run("out.npy", scheduler=object())
    assert not all_bytes("out")
    assert run("out.npy").finished


def test_the_last_shard_notices_a_change_in_anothers_inputs(paths, output):
    half_run(output)
    Image.new("L", (9, 9)).save(paths[0])
    with pytest.raises(FileExistsError, match="has changed"):
        run(output, shard=(1, 2))
    assert run(output, shard=(0, 2), overwrite=True).finished
    assert_array_equal(read_output(output)[0], extract(paths, **SMALL))


def test_an_iterable_of_arrays_is_refused(output):
    class Video:
        def __iter__(self):
            return iter([np.eye(9)])

    with pytest.raises(TypeError, match="read its images again"):
        extract_to(Video(), output)
