import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastgabor.storage import leases
from fastgabor.storage.atomic import remove_leftovers, replacing, replacing_folder, updating
from fastgabor.storage.folders import LocalFolder
from fastgabor.storage.locks import Lock

fcntl = pytest.importorskip("fcntl")

KILLED = """
import fcntl, os, sys
from fastgabor.storage.atomic import replacing
def missing(*_):
    raise OSError(int(sys.argv[2]), "no locks")
if int(sys.argv[2]):
    fcntl.flock = missing
with replacing(sys.argv[1]) as file:
    file.write(b"half")
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(params=[0, errno.ENOSYS, errno.ENOLCK], ids=["flock", "ENOSYS", "ENOLCK"])
def flock_error(request, monkeypatch):
    def missing(*_):
        raise OSError(request.param, "no locks")

    if request.param:
        monkeypatch.setattr(fcntl, "flock", missing)
    return request.param


def write(path, text):
    with replacing(path, "t") as file:
        file.write(text)


def contents(folder):
    return [file.read_text() for file in folder.iterdir()]


def test_updates_at_once_are_all_kept(tmp_path, flock_error):
    write(path := tmp_path / "count", "")

    def add(letter):
        with updating(path):
            old = path.read_text()
            time.sleep(0.002)
            write(path, old + letter)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, "abcdefghijkl"))
    assert [sorted(text) for text in contents(tmp_path)] == [list("abcdefghijkl")]


def test_a_change_by_a_program_that_takes_no_lock_is_not_lost(tmp_path):
    write(path := tmp_path / "a", "old")
    with pytest.raises(FileExistsError, match="changed it meanwhile"), updating(path):
        path.write_text("theirs")
        write(path, "ours")
    assert contents(tmp_path) == ["theirs"]


@pytest.mark.parametrize("next_run", [remove_leftovers, lambda path: write(path, "old")])
def test_nothing_of_a_killed_writer_outlives_the_next(tmp_path, flock_error, next_run):
    write(path := tmp_path / "a.model", "old")
    subprocess.run([sys.executable, "-c", KILLED, path, str(flock_error)], check=False)
    assert path.read_text() == "old" and len(contents(tmp_path)) > 1
    next_run(path)
    assert contents(tmp_path) == ["old"]


def test_a_live_writers_file_is_no_leftover(tmp_path, flock_error):
    with replacing(path := tmp_path / "a", "t") as file, ThreadPoolExecutor(1) as pool:
        file.write("new")
        pool.submit(remove_leftovers, path).result()
    assert contents(tmp_path) == ["new"]


@pytest.mark.parametrize("flock_error", [errno.ENOSYS], indirect=True)
def test_another_machines_lease_holds_until_it_is_old(tmp_path, flock_error):
    (lease := tmp_path / "a.lock.00000000-999999999-00000000").touch()
    lock = Lock(LocalFolder(tmp_path), "a.lock")
    assert not lock.try_acquire()
    os.utime(lease, (0, time.time() - 2 * leases.LEASE_SECONDS))
    assert lock.try_acquire()
    lock.release()
    assert not contents(tmp_path)


def stopped_after(text, path):
    salvage = path.with_suffix(".partial")
    with pytest.raises(KeyboardInterrupt), replacing(path, "t", salvage=salvage) as file:
        file.write(text)
        raise KeyboardInterrupt


@pytest.mark.parametrize("theirs", [[], ["mine"], [""], ["some, and more"]])
def test_salvage_lasts_until_its_bytes_are_written_again(tmp_path, theirs):
    path, salvage = tmp_path / "a", tmp_path / "a.partial"
    for text in theirs:
        salvage.write_text(text)
    for text in ("so", "some", "some"):
        stopped_after(text, path)
        assert sorted(contents(tmp_path)) == sorted([*theirs, text])
    with replacing(path, "t", salvage=salvage) as file:
        file.write("something")
    assert sorted(contents(tmp_path)) == sorted([*theirs, "something"])


KILLED_IN_A_FOLDER = """
import os, sys
from fastgabor.storage.atomic import replacing_folder
renames = []
def kill(event, arguments):
    if event == "os.rename":
        renames.append(arguments)
        if len(renames) == int(sys.argv[2]):
            os.kill(os.getpid(), 9)
sys.addaudithook(kill)
with replacing_folder(sys.argv[1]) as folder:
    (folder / "chunk").write_text("new")
"""


@pytest.mark.parametrize(("rename", "left"), [(1, "old"), (2, "old"), (3, "new")])
def test_a_killed_writer_of_a_folder_leaves_one_whole_folder(tmp_path, rename, left):
    with replacing_folder(path := tmp_path / "a.zarr") as folder:
        (folder / "chunk").write_text("old")
    subprocess.run([sys.executable, "-c", KILLED_IN_A_FOLDER, path, str(rename)], check=False)
    remove_leftovers(path)
    assert list(tmp_path.iterdir()) == [path] and contents(path) == [left]
