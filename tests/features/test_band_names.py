"""Bands that a file names are matched by name, and not by position."""

import io
import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import fastgabor
from fastgabor import ArtmapRecognizer, GaborFeatures, ImageError, extract, stream
from tests.pictures import noise

OPTIONS = {"color": "bands", "size": 12, "grid": 2}
NAMES = np.array(["DAPI", "GFP", "Cy5"])


def ome(seed, order=(0, 1, 2), names=NAMES):
    metadata = {"axes": "CYX", "Channel": {"Name": names[list(order)].tolist()}}
    bands = noise(3, 20, 24, seed=seed)[list(order)]
    tifffile.imwrite(
        file := io.BytesIO(), bands, ome=True, photometric="minisblack", metadata=metadata
    )
    return file.getvalue()


@pytest.mark.parametrize("form", [list, iter, lambda files: map(io.BytesIO, files)])
def test_images_follow_the_first(form):
    rows = extract(form([ome(0), ome(1, (2, 0, 1))]), **OPTIONS)
    assert_array_equal(rows, extract([ome(0), ome(1)], **OPTIONS))


def test_other_names_are_refused():
    other = ome(1, names=np.array(["DAPI", "GFP", "RFP"]))
    with pytest.raises(ImageError, match=r"image 1: .*RFP.*Cy5"):
        extract([ome(0), other], **OPTIONS)
    (batch,) = stream([ome(0), other], on_error="skip", **OPTIONS)
    assert [failure.row for failure in batch.failures] == [1]


def test_models_remember_the_names(tmp_path):
    files, turned = [ome(seed) for seed in range(6)], [ome(seed, (1, 2, 0)) for seed in range(6)]
    for model, method in (GaborFeatures, "transform"), (ArtmapRecognizer, "predict_proba"):
        fitted = model(**OPTIONS).fit(files, [0, 1, 2] * 2)
        fastgabor.save(fitted, path := tmp_path / f"{method}.npz")
        for copy in fastgabor.load(path), pickle.loads(pickle.dumps(fitted)):
            assert_array_equal(getattr(copy, method)(turned), getattr(fitted, method)(files))
