"""The plugin, in a real viewer. On a server, run these under `xvfb-run`."""

import threading
import time

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastgabor
from fastgabor.cli.main import main
from tests.dense.mosaics import agreement, mosaic, tiles

napari = pytest.importorskip("napari")

TRUTH = tiles([[1, 2]], (120, 160))


@pytest.fixture
def viewer():
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


def open_panel(viewer, name):
    return viewer.window.add_plugin_dock_widget("fastgabor", name)[1]


def click(panel, text):
    next(widget for widget in panel if getattr(widget, "text", None) == text).native.click()
    settle(panel)


def settle(panel):
    """Run the event loop until the panel has been idle for longer than it waits for strokes."""
    started = idle = time.monotonic()
    while time.monotonic() < idle + 0.4:
        napari.qt.get_qapp().processEvents()
        time.sleep(0.01)
        idle = time.monotonic() if panel.busy else idle
        assert idle < started + 600


def paint(layer, label, *places):
    for place in places:
        layer.paint(place, label)


def scribbled(viewer, image, **options):
    viewer.add_image(image, name="cloth", **options)
    return open_panel(viewer, "Segment from scribbles")


def test_the_segmentation_follows_the_brush_off_the_main_thread(viewer, monkeypatch):
    threads, fit = set(), fastgabor.PixelClassifier.fit
    monkeypatch.setattr(
        fastgabor.PixelClassifier,
        "fit",
        lambda *given: threads.add(threading.current_thread()) or fit(*given),
    )
    panel = scribbled(viewer, mosaic(TRUTH), scale=(2, 2), translate=(5, 9))
    click(panel, "New scribbles layer")
    strokes = viewer.layers["cloth scribbles"]
    paint(strokes, 1, *((y, 30) for y in range(20, 100, 2)))
    settle(panel)
    assert "two or more classes" in panel.status.value
    paint(strokes, 2, *((y, 130) for y in range(20, 100, 2)))
    settle(panel)
    result = viewer.layers["cloth segmentation"]
    assert (result.data == TRUTH).mean() > 0.93
    assert (result.scale.tolist(), result.translate.tolist()) == ([2, 2], [5, 9])
    assert viewer.layers.selection.active is strokes
    assert threading.main_thread() not in threads
    paint(strokes, 3, (60, 60))
    settle(panel)
    assert panel.model.classes_.tolist() == [1, 2, 3]
    strokes.undo()
    settle(panel)
    assert (panel.model.classes_.tolist(), len(viewer.layers)) == ([1, 2], 3)


def test_a_saved_model_serves_the_command_and_another_image(viewer, tmp_path):
    panel = scribbled(viewer, mosaic(TRUTH))
    click(panel, "Apply the model to the image")
    assert "no model yet" in panel.status.value
    viewer.add_labels(TRUTH * (np.arange(160) % 80 == 40))
    settle(panel)
    panel.save(model := str(tmp_path / "a.model"))
    (tmp_path / "in").mkdir()
    Image.fromarray(other := mosaic(3 - TRUTH, seed=1)).save(tmp_path / "in/b.png")
    assert main(["segment", str(tmp_path / "in"), "--model", model, "-o", f"{tmp_path}/out/"]) == 0
    panel.image.value = viewer.add_image(other, name="other")
    assert panel.scribbles.value is None  # Those strokes belong to the first image.
    panel.model, panel.probabilities.value = None, True
    panel.load(model)
    settle(panel)
    found = viewer.layers["other segmentation"].data
    assert (found == 3 - TRUTH).mean() > 0.9
    np.testing.assert_array_equal(Image.open(tmp_path / "out/b.png"), found)
    assert viewer.layers["other class 2"].data[60, 20] > 0.9
    panel.probabilities.value = False
    click(panel, "Apply the model to the image")
    assert "other class 2" not in viewer.layers


def test_saving_and_loading_wait_for_the_strokes_being_learnt(viewer, tmp_path, monkeypatch):
    strokes, path = TRUTH * (np.arange(160) % 80 == 40), str(tmp_path / "a.model")
    for name in "getSaveFileName", "getOpenFileName":
        monkeypatch.setattr(f"qtpy.QtWidgets.QFileDialog.{name}", lambda *_: (path, ""))
    panel = scribbled(viewer, mosaic(TRUTH))
    layer = viewer.add_labels(strokes)
    settle(panel)
    for factor, button in (2, "Save model…"), (3, "Load model…"):
        layer.data = factor * strokes
        panel.learn()
        click(panel, button)
        assert fastgabor.load(path).classes_.tolist() == panel.model.classes_.tolist() == [2, 4]


@pytest.mark.parametrize("meaning", ["stack", "volume", "bands"])
def test_three_axes(viewer, meaning, tmp_path):
    image = 50.0 * TRUTH + np.random.default_rng(0).normal(0, 10, (6, *TRUTH.shape))
    panel = scribbled(viewer, image, scale=(2, 1, 1))
    panel.first_axis.value = meaning
    click(panel, "New scribbles layer")
    for label, x in (1, 30), (2, 130):
        paint(
            panel.scribbles.value, label, *((3, y, x)[meaning == "bands" :] for y in range(30, 90))
        )
    settle(panel)
    found = viewer.layers["cloth segmentation"].data
    assert found.shape == image.shape[meaning == "bands" :]
    assert (found == TRUTH).mean() > 0.95
    click(panel, "Apply the model to the image")
    np.testing.assert_array_equal(viewer.layers["cloth segmentation"].data, found)
    panel.save(model := str(tmp_path / "a.model"))
    (tmp_path / "in").mkdir()
    axes = {"axes": "CYX" if meaning == "bands" else "ZYX"}
    tifffile.imwrite(tmp_path / "in/b.tif", image.astype("f4"), imagej=True, metadata=axes)
    options = "--model", model, "--format", "npy", "-o", f"{tmp_path}/out/"
    assert main(["segment", str(tmp_path / "in"), *options]) == 0
    assert (np.load(tmp_path / "out/b.npy") == found).mean() > 0.999


def test_segments_and_maps_become_layers(viewer):
    viewer.add_image(np.dstack([mosaic(TRUTH)] * 3), name="cloth")
    segments, maps = open_panel(viewer, "Segment by texture"), open_panel(viewer, "Feature maps")
    segments.classes.value, maps.wavelengths.value = 2, "5 10"
    click(segments, "Segment")
    assert agreement(viewer.layers["cloth segments"].data, TRUTH) > 0.93
    click(maps, "Filter")
    bank = fastgabor.GaborBank(10, orientations=8, zero_mean=True, normalize="area")
    expected = fastgabor.feature_maps(mosaic(TRUTH), bank, pool="mean")[0]
    np.testing.assert_allclose(viewer.layers["cloth wavelength10"].data, expected, atol=1e-3)
    maps.wavelengths.value = "1"
    click(maps, "Filter")
    assert "wavelength" in maps.status.value
