"""Images in a .npy file."""

import dataclasses
from typing import Any

import numpy as np

from fastgabor.batch.containers.base import Container, listing
from fastgabor.images.items import Source, read_pixels
from fastgabor.images.sources import is_single


def list_stack(name: str) -> list[Source]:
    """The images of a .npy file, by `extract`'s rule for arrays."""
    stack = Container.at(name)
    with listing(name, ".npy file of images"):
        array = np.lib.format.open_memmap(name, "r")
        if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4):
            raise ValueError(f"it holds {array.dtype} values in shape {array.shape}")
        indices = [None] if is_single(array) else range(len(array))
    order = "F" if np.isfortran(array) else "C"
    layout = {"dtype": array.dtype, "shape": array.shape, "offset": array.offset, "order": order}
    return [Layer(stack, layout, index) for index in indices]


@dataclasses.dataclass(slots=True)
class Layer(Source):
    """One image of a stack."""

    stack: Container
    layout: dict[str, Any]
    index: int | None  # None if the file is one image.

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.stack.name if self.index is None else f"{self.stack.name}[{self.index}]"

    def stamp(self) -> object:
        return self.stack.stamp

    def read(self, raw: bool = False) -> np.ndarray:
        self.stack.check_unchanged()
        # Mapped anew each time, so that pages which have been read do not stay in the process.
        mapped = np.memmap(str(self.stack.path), mode="r", **self.layout)
        return read_pixels(np.array(mapped if self.index is None else mapped[self.index]))
