"""The table of rivals under pytest-benchmark.

The two sides take turns, so that a change in the machine's speed touches both. A side whose
call is short starts its turn with an untimed call, which takes back the caches and the memory.
"""

import contextlib
import statistics
import time

import cv2
import pytest
from threadpoolctl import threadpool_limits

from benchmarks.rivals.table import contests

SHORT = 0.7
SLOW = 3  # A rival that takes more seconds is timed once, after its warm-up.


def timed(function):
    start = time.perf_counter()
    output = function()
    return time.perf_counter() - start, output


@contextlib.contextmanager
def limited_to(threads):
    import scipy.linalg  # noqa: F401 (limits reach only the libraries that are loaded)
    import sklearn.cluster  # noqa: F401

    cv2.setNumThreads(threads)
    with threadpool_limits(threads):
        yield


@pytest.mark.parametrize("contest", contests(), ids=lambda c: f"{c.work} | {c.rival}")
def test_contest(contest, benchmark):
    if "torch" in contest.rival:
        pytest.importorskip("torch").set_num_threads(contest.threads)
    if contest.rival == "fingerprint-enhancer":
        pytest.importorskip("fingerprint_enhancer")
    with limited_to(contest.threads):
        race = contest.prepare()
        ours = race.ours()
        race.check(ours, race.rival())
        del ours

        rival_time, our_time = timed(race.rival)[0], timed(race.ours)[0]
        rounds = min(200, max(3, int(contest.seconds / (our_time + rival_time))))
        slow = rival_time > SLOW
        rival_times = [rival_time] if slow else []

        def rival_turn():
            if rival_time < SHORT:
                race.rival()
            if not slow:
                rival_times.append(timed(race.rival)[0])
            if our_time < SHORT:
                race.ours()

        benchmark.pedantic(race.ours, setup=rival_turn, rounds=rounds)
    benchmark.extra_info.update(
        work=contest.work, rival=contest.rival, rival_median=statistics.median(rival_times)
    )
