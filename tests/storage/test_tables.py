import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastgabor.storage import tables

TEXTS = ['a,"b"', "two\nlines", "old\rmac", "é", "-3", "100%s"]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_in_parts_reads_back_exactly(tmp_path, monkeypatch, library, kind):
    monkeypatch.setattr(tables, "ROW_GROUP_BYTES", 2000)
    rng = np.random.default_rng(0)
    single = (rng.normal(size=300) * 10.0 ** rng.integers(-12, 12, 300)).astype("f4")
    single[:150], single[[3, 200]] = 0, np.nan
    columns = {"name": TEXTS * 50, "label": np.arange(300), "a, b": single, "x": single / [3.0]}
    with tables.table_writer(path := tmp_path / f"t.{kind}") as append:
        for start in (0, 100, 200, 300):
            append({name: column[start : start + 100] for name, column in columns.items()})
    found = getattr(library, f"read_{kind}")(path)
    assert list(found.columns) == list(columns) and list(found["name"]) == columns["name"]
    assert_array_equal(found["label"].to_numpy(), columns["label"], strict=True)
    assert_array_equal(found["a, b"].to_numpy().astype("f4"), single)
    np.testing.assert_allclose(found["x"].to_numpy(), columns["x"], rtol=1e-11)


def write_table(columns, path):
    with tables.table_writer(path) as append:
        append(columns)


def test_text_is_no_formula_and_is_unicode(tmp_path):
    write_table({"=a": ["=1+1", "@x", "'-y", "\udce9", None]}, path := tmp_path / "t.csv")
    assert path.read_text() == "'=a\n'=1+1\n'@x\n''-y\n\\udce9\n\n"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_failure_leaves_the_old_table(tmp_path, kind):
    (path := tmp_path / f"t.{kind}").write_text("old")
    with pytest.raises(KeyboardInterrupt), tables.table_writer(path) as append:
        append({"a": np.arange(3)})
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_refusals():
    with pytest.raises(ValueError, match=r"must end in \.csv or \.parquet"):
        tables.check_table("t.xlsx")


def test_text_after_a_number_is_still_text(tmp_path):
    write_table({"label": [-1, "=1,2"]}, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == 'label\n-1\n"\'=1,2"\n'
