"""Saved recognisers, as the commands open them."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastgabor.io.words import printable

if TYPE_CHECKING:
    from fastgabor.recognizers.base import ImageClassifier

UNKNOWN = "unknown"  # The commands' label for an unfamiliar image.


def load_recognizer(path: str) -> "ImageClassifier":
    """The trained recogniser in a file."""
    from fastgabor.recognizers.base import check_trained
    from fastgabor.storage.files import load

    return check_trained(load(path), path)


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning as one line, without the source that raised it."""

    def show(message: object, *_: object, **__: object) -> None:
        print(f"fastgabor: warning: {printable(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
