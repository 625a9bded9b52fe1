"""Finding the papers' images in the folder that a user names."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fastgabor.io.folders import is_image_name, walk_images

BACKGROUND = "BACKGROUND_Google"
CATEGORIES = {"airplanes": "airplanes", "faces": "Faces_easy", "motorbikes": "Motorbikes"}

_DEPTH, _FOLDERS = 4, 2000  # The archives unpack into folders within folders.


@dataclasses.dataclass(frozen=True)
class DataSet:
    """What is expected of a folder, and where to get it."""

    expected: str
    source: str

    def error(self, folder: str, problem: str) -> ValueError:
        return ValueError(f"{folder}: {problem}. Expected {self.expected}. {self.source}")

    def find(self, folder: str, needs: Mapping[str, int]) -> tuple[list[str], np.ndarray]:
        """Paths and labels of the classes in `needs`, from the nearest folder that has them all."""
        if not Path(folder).is_dir():
            raise self.error(folder, "not a folder" if Path(folder).exists() else "not found")
        candidates, best = [(Path(folder), 0)], dict[str, list[str]]()
        for candidate, depth in candidates:
            found = _classes_in(candidate, list(needs))
            if len(found) > len(best):
                best = found
            if len(best) == len(needs):
                break
            if depth < _DEPTH and len(candidates) < _FOLDERS:
                candidates += [(path, depth + 1) for path in _entries(candidate) if path.is_dir()]
        labels = np.array([label for label, paths in best.items() for _ in paths], str)
        self.check(folder, labels, needs)
        return [path for paths in best.values() for path in paths], labels

    def check(self, folder: str, labels: np.ndarray, needs: Mapping[str, int]) -> None:
        """Refuse a set that has fewer images of a class than an experiment needs."""
        counts = {label: int((labels == label).sum()) for label in needs}
        if missing := [label for label, count in counts.items() if not count]:
            raise self.error(folder, f"found no images of {', '.join(missing)}")
        for label, least in needs.items():
            if counts[label] < least:
                problem = f"found {counts[label]} images of {label}, but {least} are needed"
                raise self.error(folder, problem)


CALTECH = DataSet(
    f"Caltech-101, with the subfolders {', '.join(CATEGORIES.values())} and {BACKGROUND}",
    "Get https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip and unpack it, "
    "and then the archive inside it",
)
CATS_AND_DOGS = DataSet(
    "Colorado State's 64x64 faces of cats and dogs, in the subfolders cat and dog, "
    "or with names such as Cat01.tif and Dog01.tif",
    "There is a copy under Final_Project in https://github.com/keholmbeck/Math_521",
)


def _classes_in(folder: Path, labels: list[str]) -> dict[str, list[str]]:
    """Each class's images: in a subfolder of its name, or else in files named after it."""
    entries, found = _entries(folder), {}
    for label in labels:
        word = label.lower()
        own = [path for path in entries if path.name.lower() in (word, f"{word}s")]
        paths = [image for path in own if path.is_dir() for image in walk_images(str(path))] or [
            str(path)
            for path in entries
            if is_image_name(path.name) and path.stem.lower().rstrip("0123456789._- ") == word
        ]
        if paths:
            found[label] = paths
    return found


def _entries(folder: Path) -> list[Path]:
    if not os.access(folder, os.R_OK | os.X_OK):
        return []
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
