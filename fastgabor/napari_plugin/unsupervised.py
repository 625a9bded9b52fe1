"""The panels that need no strokes: `segment` and `feature_maps`."""

import napari
import numpy as np
from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit, SpinBox
from napari.layers import Image, Labels

import fastgabor
from fastgabor.io.words import counted
from fastgabor.napari_plugin.panel import Panel


class SegmentsPanel(Panel):
    """Shows `segment` as a labels layer."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.classes = SpinBox(label="Classes", value=3, min=2, max=255)
        self.add_controls(self.classes, self.button("Segment", self.run))

    def run(self) -> None:
        picture, count = self.picture(), self.classes.value
        if "volume" in picture.options:
            raise ValueError("This divides 2-D images; segment a volume from scribbles.")

        def work() -> np.ndarray:
            if len(picture.shape) == 2:
                return fastgabor.segment(picture.pixels, count, **picture.options)
            return np.array([fastgabor.segment(image, count) for image in picture.pixels])

        def show(labels: np.ndarray) -> str:
            self.show_layer(picture, "segments", Labels, labels)
            return counted(count, "class")

        self.start(work, show)


class MapsPanel(Panel):
    """Shows `feature_maps` as image layers, one for each wavelength, pooled over the angles."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.wavelengths = LineEdit(
            label="Wavelengths", value="4, 8, 16", tooltip="In pixels; for a volume, in its scale"
        )
        responses = [
            ("Texture", ("magnitude", "mean")),
            ("Edges and ridges", ("magnitude", "max")),
            ("Bright ridges", ("real", "max")),
            ("Dark ridges", ("real", "min")),
        ]
        self.response = ComboBox(label="Response", choices=responses)
        self.smooth = FloatSpinBox(label="Smoothing", step=0.25, tooltip="In wavelengths")
        self.add_controls(
            self.wavelengths, self.response, self.smooth, self.button("Filter", self.run)
        )

    def run(self) -> None:
        picture, (output, pool) = self.picture(), self.response.value
        lengths = [float(word) for word in self.wavelengths.value.replace(",", " ").split()]
        options = picture.options | {"output": output, "pool": pool, "smooth": self.smooth.value}
        if "volume" in options:
            bank = fastgabor.GaborBank.volume(lengths, zero_mean=True, normalize="area")
        else:
            bank = fastgabor.GaborBank(lengths, orientations=8, zero_mean=True, normalize="area")
            options["slice_axis"] = 0 if len(picture.shape) == 3 else None
        bands = picture.pixels.shape[-1] if "color" in options else 0
        names = fastgabor.map_names(bank, output=output, pool=pool, bands=bands)

        def show(maps: np.ndarray) -> str:
            for name, values in zip(names, maps, strict=True):
                self.show_layer(picture, name, Image, values)
            return counted(len(maps), "map")

        self.start(
            lambda: np.asarray(fastgabor.feature_maps(picture.pixels, bank, **options)), show
        )
