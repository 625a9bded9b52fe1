"""Saved models, as the commands open them."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastgabor.io.words import printable

if TYPE_CHECKING:
    from fastgabor.recognizers.base import ImageClassifier

UNKNOWN = "unknown"  # The commands' label for an unfamiliar image.


def load_recognizer(path: str) -> "ImageClassifier":
    """The trained recogniser in a file."""
    from fastgabor.recognizers.base import check_trained
    from fastgabor.storage.files import load

    return check_trained(load(path), path)


def load_fitted(arguments: argparse.Namespace, kind: type[Any], learnt: str) -> Any:
    """The `kind` of model in --model, with the attribute `learnt`. It may supply --channel-axis."""
    from fastgabor.storage.files import load

    model: Any = load(arguments.model)
    if type(model) is not kind or not hasattr(model, learnt):
        raise ValueError(f"{arguments.model}: is no fitted {kind.__name__}; --save makes one")
    if arguments.channel_axis is None:
        arguments.channel_axis = model.channel_axis
    return model


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning as one line, without the source that raised it."""

    def show(message: object, *_: object, **__: object) -> None:
        print(f"fastgabor: warning: {printable(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
