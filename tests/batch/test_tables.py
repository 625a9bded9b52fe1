"""Jobs that write .csv and .parquet."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA

from fastgabor import GaborFeatures, extract, extract_to
from fastgabor.batch.formats import tabular
from tests.batch.helpers import SMALL, all_bytes


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_named_row_for_each_image_and_a_named_column_for_each_feature(paths, kind, monkeypatch):
    monkeypatch.setattr(tabular, "_READ_BYTES", 1000)
    monkeypatch.setattr(tabular.tables, "ROW_GROUP_BYTES", 2000)
    names = [*paths, shutil.copy(paths[0], 'é, "2".png')]
    expected = np.insert(extract(names, kind="texture"), 1, np.nan, axis=0)
    names.insert(1, "lost.png")
    options = {"kind": "texture", "chunk_size": 4, "on_error": "skip"}
    assert not extract_to(names, f"out.{kind}", shard=(1, 2), **options).finished
    assert not Path(f"out.{kind}").exists()
    assert extract_to(names, f"out.{kind}", **options).computed == 8
    columns = GaborFeatures(kind="texture").fit(paths).get_feature_names_out()
    for library in (pd, pl):
        table = getattr(library, f"read_{kind}")(f"out.{kind}")
        assert list(table.columns) == ["name", *columns] and list(table["name"]) == names
        assert_array_equal(table[list(columns)].to_numpy().astype("f4"), expected)
    extract_to(names, f"whole.{kind}", **options)
    assert all_bytes(f"out.{kind}") == all_bytes(f"whole.{kind}")


def test_a_spreadsheet_runs_no_name_and_knows_the_encoding(paths):
    names = [shutil.copy(paths[0], name) for name in ("=1+1.png", "é.png")]
    extract_to(names, "out.csv", pca=PCA(2).fit(extract(paths, **SMALL)), **SMALL)
    rows = list(csv.reader(Path("out.csv").read_text("utf-8").splitlines()))
    assert rows[0] == ["\ufeffname", "pca0", "pca1"]
    assert [row[0] for row in rows[1:]] == ["'=1+1.png", "é.png"]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_no_images_give_a_heading(kind):
    extract_to([], f"out.{kind}", **SMALL)
    assert getattr(pd, f"read_{kind}")(f"out.{kind}").shape == (0, 577)


def test_tables_too_wide_to_be_of_use_are_refused_before_any_work():
    with pytest.raises(ValueError, match=r"57,600 features are too many for a CSV.*\.npy"):
        extract_to(["a.png"], "out.csv")
    with pytest.raises(ValueError, match=r"57,600 features is of use for up to.*\.npy"):
        extract_to(["a.png"] * 50_000, "out.parquet")
    assert not all_bytes("out")


def test_row_groups_grow_so_that_their_index_does_not(paths, monkeypatch):
    monkeypatch.setattr(tabular.tables, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(tabular, "_MAX_COLUMN_CHUNKS", 3 * 576)
    extract_to(paths, "out.parquet", **SMALL)
    assert pyarrow.parquet.read_metadata("out.parquet").num_row_groups == 3
