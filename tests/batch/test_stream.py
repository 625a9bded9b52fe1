import itertools
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA, FactorAnalysis, IncrementalPCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastgabor import GaborFeatures, ImageError, extract, stream
from fastgabor.extraction import progress
from tests.batch.helpers import SMALL, pictures


def joined(batches):
    return np.concatenate([batch.features for batch in batches])


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(1, 5), st.sampled_from([1, 2]))
def test_skipping_never_lets_names_and_rows_slip(good, batch_size, n_jobs):
    images = pictures(len(good))
    mixed = (image if keep else None for image, keep in zip(images, good, strict=True))
    batches = list(stream(mixed, on_error="skip", batch_size=batch_size, n_jobs=n_jobs, **SMALL))
    kept = np.flatnonzero(good)
    assert_array_equal(joined(batches), extract(images, **SMALL)[kept])
    assert [name for names, _ in batches for name in names] == [f"image {i}" for i in kept]
    assert_array_equal(np.concatenate([batch.indices for batch in batches]), kept)
    failed = [failure.row for batch in batches for failure in batch.failures]
    assert failed == [row for row, keep in enumerate(good) if not keep]


def test_rows_before_a_bad_file_arrive_before_its_error(paths):
    for path in paths[6], paths[7]:
        Path(path).write_bytes(b"")
    seen = []
    with pytest.raises(ImageError, match=r"006\.png: the file is empty"):
        for names, _ in stream("photos", batch_size=4, **SMALL):
            seen += names
    assert seen == paths[:6]


def test_rows_before_the_sources_own_error_arrive():
    def breaking():
        yield from pictures(5)
        raise RuntimeError("unplugged")

    seen = 0
    with pytest.raises(RuntimeError, match="unplugged"):
        for names, _ in stream(breaking(), batch_size=2, **SMALL):
            seen += len(names)
    assert seen == 5


def test_endless_source_is_read_little_ahead_on_the_callers_thread():
    readers, buffer = [], np.empty((16, 16))
    frames = np.random.default_rng(0).random((8, 16, 16))

    def camera():
        for frame in itertools.cycle(frames):
            readers.append(threading.get_ident())
            buffer[:] = frame
            yield buffer

    batches = stream(camera(), batch_size=4, **SMALL)
    assert_array_equal(joined(itertools.islice(batches, 2)), extract(frames, **SMALL))
    batches.close()
    assert readers == [threading.get_ident()] * 12
    assert not [thread for thread in threading.enumerate() if "read-ahead" in thread.name]


def test_next_batch_is_made_while_the_caller_holds_this_one():
    read = threading.Event()

    class Watched:
        def __array__(self, dtype=None, copy=None):
            read.set()
            return np.eye(8)

    batches = stream([np.eye(8), Watched()], batch_size=1, **SMALL)
    next(batches)
    assert read.wait(60)


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"on_error": "ignore"}, {"n_jobs": 0}, {"mask": np.eye(3)}]
)
def test_bad_options_are_refused_at_the_call(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        stream([], **options)


def test_masks():
    images = np.random.default_rng(0).random((3, 20, 20))
    for mask in (images[0] > 0.5, images > 0.5):
        rows = joined(stream(images, kind="texture", mask=mask, batch_size=2))
        assert_array_equal(rows, extract(images, kind="texture", mask=mask))
    for count in (2, 4):
        with pytest.raises(ValueError, match="masks"):
            list(stream(images, kind="texture", mask=[images[0] > 0.5] * count))


@pytest.mark.parametrize("pca", [PCA(3), PCA(37, whiten=True), IncrementalPCA(5)], ids=str)
def test_pca_is_scikit_learns_and_has_the_same_bytes_in_any_batch(pca):
    images = pictures(50)
    features = extract(images, **SMALL).astype(float)
    expected = pca.fit(features).transform(features)
    rows = joined(stream(images, pca=pca, **SMALL))
    assert_allclose(rows, expected, atol=2e-5 * abs(expected).max())
    for batch_size in (1, 5, 7):
        assert_array_equal(joined(stream(images, pca=pca, batch_size=batch_size, **SMALL)), rows)


@pytest.mark.parametrize("with_mean", [True, False])
@pytest.mark.parametrize("with_std", [True, False])
def test_pipeline_brings_its_features_and_scaler(with_mean, with_std):
    images, scaler = pictures(12), StandardScaler(with_mean=with_mean, with_std=with_std)
    pipeline = make_pipeline(GaborFeatures(**SMALL), scaler, PCA(4), RidgeClassifier())
    expected = pipeline.fit(images, [0, 1] * 6)[:-1].transform(images)
    assert_allclose(joined(stream(images, pca=pipeline)), expected, atol=1e-4 * expected.max())
    with pytest.raises(ValueError, match="fitted with grid=3, not 4"):
        stream(images, pca=pipeline, grid=4)


def test_unusable_pcas():
    table = np.random.default_rng(0).random((5, 9))
    with pytest.raises(ValueError, match="not fitted"):
        stream([], pca=PCA(2))
    with pytest.raises(ValueError, match="fitted on 9 features, but these settings give 57,600"):
        stream([], pca=PCA(2).fit(table))
    with pytest.raises(TypeError, match="not FactorAnalysis"):
        stream([], pca=FactorAnalysis(2))
    with pytest.raises(TypeError, match="not PCA, StandardScaler"):
        stream([], pca=make_pipeline(PCA(2), StandardScaler()).fit(table))


def test_progress_in_a_log_is_plain_lines(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with progress.Progress(100_000, done=1000) as counter:
        for now[0] in (500, 505, 520, 521):
            counter.advance(2000)
    assert capsys.readouterr().err == "7,000 of 100,000 images (7%), 200 a second, 0:07:45 left\n"


def test_progress_on_a_terminal_is_a_bar(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    list(stream(pictures(3), progress=True, **SMALL))
    shown = capsys.readouterr().err
    assert "\r" in shown and "3/3 [" in shown and "images/s" in shown
