"""Classifiers of images, and their names on the command line."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastgabor.recognizers.base import ImageClassifier

# Named, not imported, so that the command line can list them at once.
RECOGNIZERS = {
    "best": "fastgabor.recognizers.kernel_ridge.recognizer:Recognizer",
    "artmap": "fastgabor.recognizers.papers.artmap:ArtmapRecognizer",
    "expert": "fastgabor.recognizers.papers.expert:ExpertRecognizer",
}
DEFAULT = "best"  # What `fastgabor train` uses.


def make_recognizer(name: str, **parameters: Any) -> "ImageClassifier":
    """An unfitted recogniser, by its name in `RECOGNIZERS`."""
    if name not in RECOGNIZERS:
        raise ValueError(f"the recogniser must be one of {', '.join(RECOGNIZERS)}; not {name!r}")
    return pkgutil.resolve_name(RECOGNIZERS[name])(**parameters)
