"""The driver, with a stand-in kind whose row says which image it came from."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from artmap_nb.runtime import cores
from fastgabor import ImageError
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.schedule import schedule
from fastgabor.images.reader import ImageReader
from fastgabor.io.inputs import Inputs


class FirstPixel:
    count, reader = 1, ImageReader()

    def __init__(self, seconds):
        self.seconds, self.calls = seconds, []

    def cost(self, shape):
        return self.seconds

    def fill_rows(self, images, rows, masks=None, threads=1):
        self.calls.append((len(images), threads, threading.get_ident()))
        rows[:, 0] = [image[0, 0, 0] for image in images]
        return {index: ImageError("is negative") for index in np.flatnonzero(rows[:, 0] < 0)}


def numbered(count):
    return np.arange(count, dtype="f4")[:, None, None] * np.ones((1, 5, 5), "f4")


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)


@given(
    st.lists(st.sampled_from(["good", "good", "unreadable", "refused"]), max_size=40),
    st.sampled_from([1e-6, 1e-4, 1]),
    st.integers(1, 9),
    st.sampled_from([list, iter]),
    st.sampled_from(["raise", "skip"]),
)
def test_order_and_errors_whatever_the_runs(fates, seconds, batch_size, form, on_error):
    images = [
        {"good": image, "unreadable": None, "refused": image * 0 - 1}[fate]
        for image, fate in zip(numbered(len(fates)), fates, strict=True)
    ]
    bad = [index for index, fate in enumerate(fates) if fate != "good"]
    extractor, batches = Extractor(FirstPixel(seconds), on_error=on_error, n_jobs=2), []
    if bad and on_error == "raise":
        with pytest.raises(ImageError, match=f"^image {bad[0]}: "):
            batches.extend(extractor.batches(form(images), batch_size))
        with pytest.raises(ImageError, match=f"^image {bad[0]}: "):
            extractor.rows(form(images))
        good, bad = list(range(bad[0])), []
    else:
        batches.extend(extractor.batches(form(images), batch_size))
        good = [index for index in range(len(fates)) if index not in bad]
    assert [row for batch in batches for row in batch.features[:, 0]] == good
    assert [index for batch in batches for index in batch.indices] == good
    assert [name for batch in batches for name in batch.names] == [f"image {i}" for i in good]
    assert [failure.row for batch in batches for failure in batch.failures] == bad
    assert all(len(batch.names) + len(batch.failures) <= batch_size for batch in batches)


@given(st.integers(0, 5000), st.floats(1e-6, 1), st.sampled_from([None, 1, 2]))
def test_runs_cover_every_image_once(count, seconds, n_jobs):
    runs = schedule(count, seconds, n_jobs).runs
    assert [index for run in runs for index in range(run.start, run.stop)] == list(range(count))


@pytest.mark.parametrize("form", [np.asarray, list])
def test_small_images_go_many_to_a_call(form):
    kind = FirstPixel(40e-6)
    assert_array_equal(Extractor(kind, n_jobs=1).rows(form(numbered(5000)))[:, 0], range(5000))
    assert len(kind.calls) <= 20


def test_little_work_stays_on_the_callers_thread(many_cores):
    Extractor(kind := FirstPixel(40e-6), n_jobs=8).rows(numbered(5))
    assert kind.calls == [(5, 1, threading.get_ident())]


def test_few_large_images_share_the_threads(many_cores):
    Extractor(kind := FirstPixel(1), n_jobs=8).rows(numbered(2))
    assert [call[:2] for call in kind.calls] == [(1, 4)] * 2


@pytest.mark.parametrize("form", [lambda stack: stack, list])
def test_a_misjudged_run_is_read_in_parts(form):
    images = np.broadcast_to(numbered(100)[:, :1, :1], (100, 1000, 1000))
    assert_array_equal(Extractor(kind := FirstPixel(1e-6)).rows(form(images))[:, 0], range(100))
    assert max(call[0] for call in kind.calls) <= 12


def test_a_slow_image_does_not_hold_up_the_next_chunk():
    next_began = threading.Event()

    class Straggler(FirstPixel):
        def fill_rows(self, images, rows, masks=None, threads=1):
            if images[0, 0, 0, 0] == 4:
                next_began.set()
            assert images[0, 0, 0, 0] != 3 or next_began.wait(60)
            return super().fill_rows(images, rows)

    if cores.thread_count(2) < 2:
        pytest.skip("needs two cores")
    parts = Extractor(Straggler(1), n_jobs=2).fill_each(Inputs(numbered(8)).chunks(4))
    assert_array_equal(np.vstack([rows for _, rows, _ in parts])[:, 0], range(8))


def test_without_new_threads_the_caller_does_the_work(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    batches = Extractor(FirstPixel(1)).batches(itertools.islice(numbered(9), 9), 2)
    assert_array_equal(np.vstack([rows for _, rows in batches])[:, 0], range(9))


def test_streams_after_the_main_thread_has_ended():
    code = """if True:
        import threading, numpy as np, fastgabor
        def count():
            return len(list(fastgabor.stream(iter(np.ones((9, 8, 8))), batch_size=1)))
        def late():
            threading.main_thread().join()
            print(count())
        count()
        threading.Thread(target=late).start()
    """
    assert subprocess.check_output([sys.executable, "-c", code], timeout=500).strip() == b"9"
