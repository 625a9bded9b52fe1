"""What all the panels share: an image layer, work on another thread, and layers for results."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import napari
import numpy as np
from magicgui.widgets import ComboBox, Container, Label, PushButton, Widget
from napari.layers import Image, Layer
from napari.qt.threading import create_worker
from qtpy.QtCore import Qt

Result = TypeVar("Result")

_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


class Picture(NamedTuple):
    """An image layer's pixels, as fastgabor takes them."""

    layer: Image
    pixels: Any  # Any array, with its channels last.
    shape: tuple[int, ...]  # Without the channels.
    options: dict[str, Any]  # `color` for bands; `volume` and `spacing` for a volume.

    @property
    def placement(self) -> dict[str, Any]:
        """The arguments that lay another layer exactly over this one."""
        if len(self.shape) == self.layer.ndim:
            return {name: getattr(self.layer, name) for name in _PLACEMENT}
        return {name: getattr(self.layer, name)[1:] for name in ("scale", "translate", "units")}


class Panel(Container):
    """Runs one job at a time off the interface's thread. Actions wait for it, in their order."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer, self.busy = viewer, False
        self._waiting: list[Callable[[], None]] = []
        self.image = ComboBox(label="Image", choices=lambda _: self.layers_of(Image))
        self.first_axis = ComboBox(
            label="First of 3 axes",
            choices=[("Separate images", "stack"), ("Depth", "volume"), ("Bands", "bands")],
        )
        self.status = Label()
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)
        self.status.native.setWordWrap(True)
        self.extend([self.image, self.first_axis])
        viewer.layers.events.inserted.connect(self.reset_choices)
        viewer.layers.events.removed.connect(self.reset_choices)

    def layers_of(self, kind: type[Layer]) -> list[tuple[str, Layer]]:
        """The viewer's layers of one kind, without those that the panels have computed."""
        layers = (layer for layer in self.viewer.layers if isinstance(layer, kind))
        return [(layer.name, layer) for layer in layers if "fastgabor" not in layer.metadata]

    def add_controls(self, *controls: Widget) -> None:
        self.extend(controls)
        self.native.layout().addWidget(self.status.native)  # It spans the labels' column too.

    def button(self, text: str, action: Callable[[], None]) -> PushButton:
        button = PushButton(text=text)
        button.clicked.connect(lambda: self.attempt(action))
        return button

    def attempt(self, action: Callable[[], None]) -> None:
        """Act once no job runs, so that no late result replaces a newer one or is missed.

        A mistake is shown in the panel, where napari would show a traceback.
        """
        if self.busy:
            if action not in self._waiting:
                self._waiting.append(action)
            return
        try:
            action()
        except (ValueError, OSError) as error:
            self.status.value = str(error)

    def picture(self) -> Picture:
        if (layer := self.image.value) is None:
            raise ValueError("Open an image first.")
        pixels = layer.data[0] if layer.multiscale else layer.data
        shape, meaning = tuple(pixels.shape[: layer.ndim]), self.first_axis.value
        if len(shape) > 3:
            raise ValueError(f"{layer.name} has {len(shape)} axes; split it into layers of 2 or 3.")
        if len(shape) == 2 or meaning == "stack":
            return Picture(layer, pixels, shape, {})
        if meaning == "volume":
            spacing = tuple(abs(layer.scale).tolist())
            return Picture(layer, pixels, shape, {"volume": True, "spacing": spacing})
        return Picture(layer, np.moveaxis(pixels, 0, -1), shape[1:], {"color": "bands"})

    def start(self, work: Callable[[], Result], show: Callable[[Result], str]) -> None:
        """Call `work` on another thread, and then `show` on this one, which gives the status."""
        self.busy, self.status.value = True, "Working… (the very first run takes half a minute)"
        outcomes = {
            "returned": lambda result: setattr(self.status, "value", show(result)),
            "errored": lambda error: setattr(self.status, "value", str(error)),
            "finished": self._finished,
        }
        create_worker(lambda: work(), _connect=outcomes)

    def show_layer(
        self, picture: Picture, what: str, kind: type[Layer], values: np.ndarray
    ) -> None:
        """Add a result over its image, or renew it. The layer being painted stays active."""
        key, layers = (picture.layer.unique_id, what), self.viewer.layers
        for layer in [own for own in layers if own.metadata.get("fastgabor") == key]:
            if layer.data.shape == values.shape:
                layer.data = values
                if kind is Image:
                    layer.reset_contrast_limits()
                return
            layers.remove(layer)
        if picture.layer in layers:
            name, active = f"{picture.layer.name} {what}", layers.selection.active
            layer = kind(values, name=name, metadata={"fastgabor": key}, **picture.placement)
            layer.opacity = 1 if kind is Image else 0.4
            layers.insert(layers.index(picture.layer) + 1, layer)
            layers.selection.active = active

    def _finished(self) -> None:
        self.busy = False
        while self._waiting and not self.busy:
            self.attempt(self._waiting.pop(0))
