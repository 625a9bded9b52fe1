"""The strokes that `PixelClassifier` gives back on their own image."""

import numpy as np
import pytest
import zarr

import fastgabor
from fastgabor import PixelClassifier
from tests.dense.mosaics import cracks


@pytest.mark.parametrize("smooth", ["regions", 0])
def test_strokes_keep_their_classes_on_their_own_image_only(smooth, tmp_path):
    image, truth, scribbles = cracks(0, deviation=80)
    image, marked = image.astype("i2"), scribbles > 0
    fastgabor.save(PixelClassifier(smooth=smooth).fit(image, scribbles), tmp_path / "a.model")
    model = fastgabor.load(tmp_path / "a.model")
    found, shares = model.predict(zarr.array(image.astype("f4"))), model.predict_proba(image)
    np.testing.assert_array_equal(found[marked], scribbles[marked])
    np.testing.assert_array_equal(shares[marked], np.eye(2)[scribbles[marked] - 1])
    brighter = model.predict(image + 1)
    assert (brighter != scribbles)[marked].mean() > 0.01
    assert (brighter == found)[~marked].mean() > 0.98
    for y, x in (1, 1), (100, 37), (199, 198):  # One pixel makes it another image.
        edited = image.copy()
        edited[y, x] += 1
        assert (model.predict(edited) != scribbles)[marked].mean() > 0.01
    assert (model.fit(image, truth).predict(image) != truth).any()  # These are no strokes.


def test_an_image_that_is_given_twice_keeps_all_its_strokes():
    image, _, scribbles = cracks(0, deviation=80)
    upper, marked = np.indices(image.shape)[0] < 100, scribbles > 0
    model = PixelClassifier(smooth=0).fit([image, image], [scribbles * upper, scribbles * ~upper])
    np.testing.assert_array_equal(model.predict(image)[marked], scribbles[marked])


def test_damaged_strokes_are_refused():
    image, _, scribbles = cracks(0)
    model = PixelClassifier(smooth=0).fit(image, scribbles)
    ((key, runs),) = model.strokes_.items()
    runs[1, :4] += 2**62  # Their sum wraps around to what it was.
    with pytest.raises(ValueError, match="strokes_ does not fit"):
        model.predict(image)
    for model.strokes_ in {3: runs}, {key: runs - [[200], [0]]}:
        with pytest.raises(ValueError, match="strokes_ is wrong"):
            model._check_state()
