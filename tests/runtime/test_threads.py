import threading

import joblib
import pytest

from artmap_nb.runtime.threads import thread_count, thread_map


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
