import os
import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fastgabor import GaborBank, GaborFeatures, ImageError, extract
from fastgabor.numerics import table_cache
from tests.pictures import noise


@pytest.mark.parametrize("kind", ["linear", "energy", "edges", "c1", "texture"])
def test_rows_depend_on_neither_batch_nor_threads(kind):
    images = [noise(20 + 9 * index, 90 - 7 * index, seed=index) for index in range(10)]
    expected = np.vstack([extract(image, kind=kind, n_jobs=1) for image in images])
    table_cache.forget_tables()
    np.testing.assert_array_equal(extract(images[::-1], kind=kind, n_jobs=2)[::-1], expected)


def test_out(tmp_path):
    images = noise(3, 20, 20)
    expected = extract(images)
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, expected.shape)
    for out in (mapped, np.zeros(expected.shape, np.float32, order="F")):
        assert extract(iter(images), out=out) is out
        np.testing.assert_array_equal(out, expected)
    for wrong in (expected[:2], expected.astype(float), np.broadcast_to(expected, (3, 57600))):
        with pytest.raises(ValueError, match=r"^out "):
            extract(images, out=wrong)
    for count in (2, 4):
        with pytest.raises(ValueError, match=f"out has {count} rows"):
            extract(iter(images), out=np.zeros((count, 57600), np.float32))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "hog"}, "kind"),
        ({"size": 0}, "size"),
        ({"size": 1.5}, "size"),
        ({"size": 10**6}, "size"),
        ({"grid": (1, 2, 3)}, "grid"),
        ({"grid": 9000}, "grid"),
        ({"engine": "gpu"}, "engine"),
        ({"color": "yes"}, "color"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"kind": "c1", "grid": 5}, "grid does not apply"),
        ({"kind": "edges", "levels": 7}, "levels"),
        ({"mask": np.ones((9, 9))}, "mask does not apply"),
        (
            {
                "kind": "texture",
                "rotation_invariant": True,
                "bank": GaborBank(4, orientations=[0, 1]),
            },
            "evenly",
        ),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        extract(noise(9, 9), **options)


def test_progress(capsys):
    extract(noise(3, 9, 9))
    assert not capsys.readouterr().err
    extract(noise(3, 9, 9), progress=True)
    assert "3/3" in capsys.readouterr().err


def test_tables_keep_to_their_budget(monkeypatch):
    monkeypatch.setattr(table_cache, "_TABLE_BYTES", 8 << 20)
    table_cache.forget_tables()
    extract(noise(150, 150), n_jobs=1)
    tracemalloc.start()
    for width in range(50, 150):
        extract(noise(150, width), n_jobs=1)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 26 << 20  # With a part-used slab at each end. All the tables make 45 MB.


def test_transformer_in_a_grid_search():
    digits = load_digits()
    pipeline = make_pipeline(GaborFeatures(size=16, bank=GaborBank([4, 8])), RidgeClassifier(100))
    search = GridSearchCV(pipeline, {"gaborfeatures__grid": [1, 5]}, cv=2, n_jobs=2)
    search.fit(digits.images[:300], digits.target[:300])
    assert search.best_params_ == {"gaborfeatures__grid": 5}
    others = digits.images[300:400]
    assert (pickle.loads(pickle.dumps(search)).predict(others) == search.predict(others)).all()
    with pytest.raises(ImageError, match="reshape"):
        pipeline.fit(digits.data, digits.target)


def test_transformer_names_its_columns():
    images, transformer = noise(2, 9, 9), clone(GaborFeatures(kind="texture", color=True))
    table = transformer.set_output(transform="pandas").fit_transform(images)
    assert table.columns[3] == "grey_wavelength3_angle22.5_deviation"
    np.testing.assert_array_equal(table, extract(images, kind="texture", color=True))
    assert GaborFeatures().get_feature_names_out()[1132] == "wavelength3.5_angle45_row7_column22"


def test_stacks_without_a_length_and_nested_lists():
    zarr, images = pytest.importorskip("zarr"), noise(2, 9, 12, 3)
    expected = extract(images)
    np.testing.assert_array_equal(extract(zarr.array(images)), expected)
    np.testing.assert_allclose(extract(images.tolist()), expected, atol=1e-3)
    np.testing.assert_allclose(extract(images[0].tolist()), expected[:1], atol=1e-3)


def test_a_generator_that_rewrites_one_file_is_refused(tmp_path):
    def frames(path):
        for index in range(2):
            Image.fromarray(noise(9, 9, seed=index)).save(path)
            os.utime(path, (index, index))
            yield path

    with pytest.raises(ImageError, match="was rewritten"):
        extract(frames(tmp_path / "frame.png"))
