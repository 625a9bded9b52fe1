import functools
import threading

import joblib
import pytest

from artmap_nb.runtime import cores as core_counts
from artmap_nb.runtime import threads
from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map


def test_results_keep_their_order_in_nested_calls():
    def row(y):
        return thread_map(lambda x: (y, x), range(30), -1)

    assert thread_map(row, range(30), -1) == [[(y, x) for x in range(30)] for y in range(30)]


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_the_earliest_items_error_wins_though_it_comes_last():
    later_failed = threading.Event()

    def fail(index):
        if index:
            later_failed.set()
        assert later_failed.wait(60)
        raise KeyError(index)

    with pytest.raises(KeyError, match="0"):
        thread_map(fail, range(100), 2)


def test_counts(monkeypatch):
    cores = joblib.cpu_count()
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n) for n in (None, -1, 10**6, -(10**6))] == [1, cores, cores, 1]


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_counts(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        thread_map(abs, [], n_jobs)


@pytest.mark.parametrize("cores", [2, 9])
def test_every_helper_joins_call_after_call(cores, monkeypatch):
    monkeypatch.setattr(core_counts, "usable_cores", lambda: cores)
    monkeypatch.setattr(threads, "_pool", functools.cache(threads._pool.__wrapped__))
    for _ in range(30):
        assert thread_map(abs, range(3), -1) == [0, 1, 2]  # Over before a helper wakes.
        meeting = threading.Barrier(cores, timeout=200)
        assert sorted(thread_map(threading.Barrier.wait, [meeting] * cores, -1)) == [*range(cores)]


def test_callers_work_alone_where_no_thread_may_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", functools.cache(threads._pool.__wrapped__))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert thread_map(abs, [-1, -2, -3], -1) == [1, 2, 3]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_a_containers_quota(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert min(core_counts._quota(tmp_path), 64) == cores
