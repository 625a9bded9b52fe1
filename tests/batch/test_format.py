"""Version 1 of both formats, as stored. Later releases must write it and know it as their own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastgabor import GaborBank, extract_to
from tests.batch.helpers import read_output

STORED = Path(__file__).parent / "stored"


def job(output):
    images = [np.eye(4, dtype="u1"), np.full((4, 4), np.nan), np.tri(4, dtype="u1")]
    bank = GaborBank.from_kernels([[[1, 0, -1]]])
    return extract_to(images, output, bank=bank, size=4, grid=2, chunk_size=2, on_error="skip")


def record(path):
    if str(path).endswith(".npy"):
        return json.loads(Path(f"{path}.json").read_text())
    return json.loads(Path(path, "zarr.json").read_text())["attributes"]


def test_todays_output_is_the_stored_one(output):
    job(output)
    (rows, names, causes), stored = read_output(output), read_output(STORED / output)
    assert_allclose(rows, stored[0], atol=1e-5, strict=True)
    assert (names, causes.keys()) == (stored[1], stored[2].keys())
    free = dict.fromkeys(["release", "sample_sha256", "failures"])
    assert record(output) | free == record(STORED / output) | free


def test_stored_output_is_known_as_finished(output):
    shutil.copytree(STORED, "copy")
    report = job(f"copy/{output}")
    assert report.computed == 0 and [failure.row for failure in report.failures] == [1]


def test_later_version_is_refused():
    job("out.npy")
    later = {"format": "fastgabor-features", "version": 2, "release": "9.0"}
    Path("out.npy.json").write_text(json.dumps(record("out.npy") | later))
    with pytest.raises(FileExistsError, match=r"later release of fastgabor \(9\.0\)"):
        job("out.npy")
