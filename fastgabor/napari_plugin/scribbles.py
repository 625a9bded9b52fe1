"""The panel in which a segmentation follows the strokes that are painted."""

import copy
import time

import napari
import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Image, Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog

import fastgabor
from fastgabor.io.words import counted
from fastgabor.napari_plugin.panel import Panel, Picture

_PAUSE = 150  # Milliseconds without a change before the strokes are learnt.
_MODELS = "fastgabor models (*.model);;All files (*)"


class ScribblesPanel(Panel):
    """Learns a `PixelClassifier` from a labels layer, and saves and loads such models."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.model: fastgabor.PixelClassifier | None = None
        self._learnt = np.empty(0)  # The strokes that were last learnt.
        self._timer = QTimer(self.native, singleShot=True, interval=_PAUSE)
        self._timer.timeout.connect(lambda: self.attempt(self._follow))
        self.scribbles = ComboBox(label="Scribbles", choices=lambda _: self._fitting_labels())
        self.smooth = ComboBox(label="Smoothing", choices=["auto", "regions", 0, 1, 2, 4])
        self.balanced = CheckBox(text="Count all classes equally")
        self.probabilities = CheckBox(text="Show probabilities")
        self.live = CheckBox(text="Follow the brush", value=True)
        self.add_controls(
            self.scribbles,
            self.button("New scribbles layer", self.add_scribbles),
            *(self.smooth, self.balanced, self.probabilities, self.live),
            self.button("Learn from the scribbles", self.learn),
            self.button("Apply the model to the image", self.apply),
            self.button("Save model…", self._ask_to_save),
            self.button("Load model…", self._ask_to_load),
        )
        for control in self.image, self.first_axis:
            control.changed.connect(self.scribbles.reset_choices)
        for control in (
            self.first_axis,
            self.scribbles,
            self.smooth,
            self.balanced,
            self.probabilities,
        ):
            control.changed.connect(self._options_changed)
        self.live.changed.connect(self._wait)
        self._options_changed()

    def add_scribbles(self) -> None:
        picture = self.picture()
        strokes, name = np.zeros(picture.shape, np.uint8), f"{picture.layer.name} scribbles"
        layer = self.viewer.add_labels(strokes, name=name, opacity=1, **picture.placement)
        layer.mode, layer.brush_size = "paint", 3
        self.scribbles.value = layer
        self.status.value = "Paint two or more classes, the background too."

    def learn(self) -> None:
        picture = self.picture()
        if self.scribbles.value is None:
            raise ValueError("Add a scribbles layer first.")
        self._learnt = strokes = np.array(self.scribbles.value.data)
        self.scribbles.value.metadata["fastgabor image"] = picture.layer.unique_id
        model = fastgabor.PixelClassifier(smooth=self.smooth.value, **picture.options)
        model.class_weight = "balanced" if self.balanced.value else None
        self._predict(picture, model, strokes)

    def apply(self) -> None:
        picture = self.picture()
        model = copy.copy(self._fitted())
        # A layer of scale 1 does not know its voxels' size, so they count as the learnt ones.
        spacing = None if (picture.layer.scale == 1).all() else picture.options.get("spacing")
        self._predict(picture, model.set_params(channel_axis=None, spacing=spacing), None)

    def save(self, path: str) -> None:
        fastgabor.save(self._fitted(), path)
        self.status.value = f"Saved. To segment a folder: fastgabor segment --model, with {path}"

    def load(self, path: str) -> None:
        model = fastgabor.load(path)
        if not isinstance(model, fastgabor.PixelClassifier) or not hasattr(model, "classes_"):
            raise ValueError(f"{path} holds no fitted PixelClassifier.")
        self.live.value, self.model = False, model  # Or the next stroke would replace it.
        self.first_axis.value = (
            "volume" if model.bank_.ndim == 3 else "bands" if model.bands_ else "stack"
        )
        self.apply()

    def _predict(
        self, picture: Picture, model: fastgabor.PixelClassifier, strokes: np.ndarray | None
    ) -> None:
        """Show the model's answers, after it has learnt the `strokes` if there are any."""
        with_probabilities = self.probabilities.value

        def work() -> tuple[np.ndarray, np.ndarray | None, float]:
            started = time.perf_counter()
            if strokes is not None:
                model.fit(picture.pixels, strokes)
            shares = model.predict_proba(picture.pixels) if with_probabilities else None
            return model.predict(picture.pixels), shares, time.perf_counter() - started

        def show(result: tuple[np.ndarray, np.ndarray | None, float]) -> str:
            labels, shares, seconds = result
            if strokes is not None:
                self.model = model
            self.show_layer(picture, "segmentation", Labels, labels)
            names = [] if shares is None else [f"class {label}" for label in model.classes_]
            self._remove_classes(picture, but=names)
            if shares is not None:
                for place, name in enumerate(names):
                    self.show_layer(picture, name, Image, shares[..., place])
            kind = "regions" if model.smooth_ == "regions" else f"smoothing {model.smooth_:g}"
            return f"{counted(len(model.classes_), 'class')}, {kind}, in {seconds:.2f} s"

        self.start(work, show)

    def _remove_classes(self, picture: Picture, but: list[str]) -> None:
        """Remove the probabilities of an earlier model, which would pass for this one's."""
        for layer in list(self.viewer.layers):
            image, what = layer.metadata.get("fastgabor", (None, ""))
            if image == picture.layer.unique_id and what.startswith("class ") and what not in but:
                self.viewer.layers.remove(layer)

    def _fitting_labels(self) -> list[tuple[str, Labels]]:
        """The labels layers of the image's shape, but not those that were learnt on another."""
        try:
            picture = self.picture()
        except ValueError:
            return []
        own = picture.layer.unique_id
        return [
            (name, layer)
            for name, layer in self.layers_of(Labels)
            if layer.data.shape == picture.shape
            and layer.metadata.get("fastgabor image", own) == own
        ]

    def _options_changed(self) -> None:
        self._learnt = np.empty(0)
        if (layer := self.scribbles.value) is not None:
            layer.events.paint.connect(self._wait)
            layer.events.set_data.connect(self._wait)  # Undoing sends only this.
        self._wait()

    def _wait(self) -> None:
        self._timer.start()

    def _follow(self) -> None:
        if self.live.value and (layer := self.scribbles.value) is not None:
            strokes = np.asarray(layer.data)
            if strokes.any() and not np.array_equal(strokes, self._learnt):
                self.learn()

    def _fitted(self) -> fastgabor.PixelClassifier:
        if self.model is None:
            raise ValueError("There is no model yet; paint some strokes, or load one.")
        return self.model

    def _ask_to_save(self) -> None:
        self._fitted()
        if path := QFileDialog.getSaveFileName(self.native, "Save model", "my.model", _MODELS)[0]:
            self.attempt(lambda: self.save(path))

    def _ask_to_load(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Load model", "", _MODELS)[0]:
            self.attempt(lambda: self.load(path))
