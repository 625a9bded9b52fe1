"""Images in a .npy file."""

import dataclasses
from typing import Literal

import numpy as np

from fastgabor.io.arrays import Layout
from fastgabor.io.containers.base import Container, reporting_damage
from fastgabor.io.items import Element


@dataclasses.dataclass(frozen=True)
class _Stack:
    """A file's array. It is mapped anew for each read, so that its pages do not stay in memory."""

    file: Container
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"]

    def __getitem__(self, part: int | slice) -> np.ndarray:
        self.file.check_unchanged()
        return np.memmap(self.file.path, self.dtype, "r", self.offset, self.shape, self.order)[part]


class Layer(Element):
    """One image of a .npy file."""

    __slots__ = ()
    images: _Stack

    def stamp(self) -> object:
        return self.images.file.stamp


def list_stack(name: str, layout: Layout) -> list[Layer]:
    """The images of a .npy file, by `extract`'s rule for arrays."""
    file = Container.at(name)
    with reporting_damage(name, ".npy file of images"):
        array = np.lib.format.open_memmap(name, "r")
        if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4):
            raise ValueError(f"it holds {array.dtype} values in shape {array.shape}")
        stacked, layout = layout.is_stack(array.shape), layout.from_the_end(array.shape)
    shape = array.shape if stacked else (1, *array.shape)
    stack = _Stack(file, array.dtype, shape, array.offset, "F" if np.isfortran(array) else "C")
    names = [f"{name}[{index}]" for index in range(len(array))] if stacked else [name]
    sides = tuple(sorted(shape[1:])[-2:])
    return [Layer(own, stack, at, layout, sides, sequential=False) for at, own in enumerate(names)]
