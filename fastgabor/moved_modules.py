"""Old names of modules, which pickles from earlier releases still use.

A pickle names each class by its module. If a module with such a class moves, add it here.
"""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "fastgabor.dense.classifier": "fastgabor.dense.segmentation.classifier",
    "fastgabor.dense.orientation": "fastgabor.dense.orientations.field",
    "fastgabor.recognizers.artmap": "fastgabor.recognizers.papers.artmap",
    "fastgabor.recognizers.best": "fastgabor.recognizers.kernel_ridge.recognizer",
    "fastgabor.recognizers.expert": "fastgabor.recognizers.papers.expert",
    "fastgabor.recognizers.pca": "fastgabor.recognizers.papers.pca",
    "fastgabor.recognizers.surfaces": "fastgabor.recognizers.kernel_ridge.surfaces",
    "fastgabor.recognizers.tuned": "fastgabor.recognizers.papers.tuned_artmap",
    "fastgabor.recognizers.views": "fastgabor.recognizers.papers.views",
}


class _OldNames(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes an import of an old name give the module that has replaced it."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if fullname in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def keep_importable() -> None:
    """Let the old names be imported. Nothing is loaded until one of them is asked for."""
    sys.meta_path.append(_OldNames())
