"""What an `Extractor` asks of a kind of feature."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from fastgabor.images.pixel_table import Decoded
from fastgabor.images.reader import ImageReader
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors


class Kind(Protocol):
    """Anything that turns images into rows of one length."""

    @property
    def count(self) -> int:
        """The length of a row."""

    @property
    def reader(self) -> ImageReader:
        """What decodes its images."""

    def cost(self, shape: Shape) -> float:
        """Roughly how many seconds an image of this shape takes."""

    def fill_rows(
        self, images: Decoded, rows: np.ndarray, masks: Sequence[np.ndarray] | None, threads: int, /
    ) -> Errors:
        """Fill a float32 row for each image, and return the errors of those that have none.

        `masks` are booleans of the images' shapes. Several `threads` share each image.
        """


AnyKind = TypeVar("AnyKind", bound=Kind)
