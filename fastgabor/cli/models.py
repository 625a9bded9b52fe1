"""Saved recognisers, as the commands open them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastgabor.recognizers.base import ImageClassifier


def load_recognizer(path: str) -> "ImageClassifier":
    """The trained recogniser in a file."""
    from fastgabor.recognizers.base import ImageClassifier
    from fastgabor.storage.files import load

    model = load(path)
    if not isinstance(model, ImageClassifier):
        raise ValueError(f"{path}: holds a {type(model).__name__}, not a recogniser of images")
    if not hasattr(model, "features_"):
        raise ValueError(f"{path}: this {type(model).__name__} was saved before it was trained")
    return model
