"""`save` and `load`: a zip archive of one JSON document and NumPy arrays."""

import io
import json
import math
import os
import sys
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from artmap_nb.validation import require
from fastgabor.io import stores
from fastgabor.io.errors import raise_if_system_failure
from fastgabor.io.urls import is_url
from fastgabor.storage.atomic import replacing
from fastgabor.storage.codec import ARRAY_KINDS, UnknownPartError, decode, encode

FORMAT, VERSION = "fastgabor model", 3

_DOCUMENT = "model.json"
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_HEADER = 30  # Bytes before the first member's name.
_FOREIGN = "not a fastgabor model; `fastgabor train` and `fastgabor.save` write those"
_UPGRADE = "upgrade fastgabor to open it"


class ModelError(ValueError):
    """A file is no model, a damaged one, or one from a later release. The message says which."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to `path`, replacing any file there only once the new one is complete.

    Parameters
    ----------
    model
        A recogniser, `PixelClassifier`, `GaborFeatures`, `GaborBank` or an estimator of
        `artmap_nb`, fitted or not. Of scikit-learn's classes: `Pipeline`, `StandardScaler`, `PCA`,
        `LinearSVC` and `LogisticRegression`. Anything else in it raises TypeError.
    path
        Any name, or a URL in an object store. By custom it ends in ".model".

    Examples
    --------
    >>> import tempfile
    >>> from artmap_nb import FuzzyARTMAP
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(FuzzyARTMAP().fit([[0], [10]], ["low", "high"]), f"{folder}/levels.model")
    ...     load(f"{folder}/levels.model").predict([[8]]).tolist()
    ['high']
    """
    arrays: dict[str, np.ndarray] = {}

    def put(array: np.ndarray) -> str:
        arrays[name := f"{len(arrays)}.npy"] = array
        return name

    tree = encode(model, put)
    if not _is_object(tree):
        raise TypeError(f"cannot save a {type(model).__name__}; the call is save(model, path)")
    decode(tree, arrays.__getitem__)  # What would not load must not replace what does.
    document = json.dumps({"format": FORMAT, "version": VERSION, "model": tree}, indent=1)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has no time in it, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. It predicts as it did, and can go on learning.

    The file holds only data: loading runs no code from it, and checks every array.

    Raises
    ------
    ModelError
        A `ValueError` that says whether the file is foreign, damaged or from a later release.
    """
    with io.BytesIO(stores.read(str(path))) if is_url(path) else Path(path).open("rb") as file:
        try:
            return _read(file)
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None
        except UnknownPartError as error:
            raise ModelError(f"{path}: this release lacks {error}; {_UPGRADE}") from None
        except ImportError:
            raise
        except Exception as error:  # Whatever a wrong value upsets, the cause is the same.
            raise_if_system_failure(error, path)
            cause = str(error).removeprefix("The model is damaged: ").rstrip(".")
            raise ModelError(f"{path}: the model is damaged ({cause})") from error


def _read(file: IO[bytes]) -> Any:
    if not file.seekable():
        raise ModelError("a model must be a file, not a pipe")
    start = file.read(_ZIP_HEADER + len(_DOCUMENT))
    if not zipfile.is_zipfile(file):
        ours = start.startswith(_ZIP_MAGIC) and start.endswith(_DOCUMENT.encode())
        require(not ours, "the file is cut off")
        raise ModelError(_FOREIGN)
    with zipfile.ZipFile(file) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if _DOCUMENT not in members:
            raise ModelError(_FOREIGN)
        # So that a small file cannot ask for much memory.
        plain = all(member.compress_type == zipfile.ZIP_STORED for member in members.values())
        if not plain:
            raise ModelError(f"{_FOREIGN}, and never compress them")
        size = sum(member.file_size for member in members.values())
        require(size <= file.seek(0, os.SEEK_END), "it claims more bytes than it has")
        tree = _model_tree(json.loads(archive.read(members.pop(_DOCUMENT))))

        def take(name: str) -> np.ndarray:
            require(name in members, f"{name} is missing")
            return _read_array(archive, members.pop(name))

        return decode(tree, take)


def _model_tree(document: Any) -> Any:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(_FOREIGN)
    version = document.get("version")
    require(isinstance(version, int) and version > 0, "it has no format version")
    if document["version"] > VERSION:
        raise ModelError(f"format {version} is newer than this release's {VERSION}; {_UPGRADE}")
    require(_is_object(document.get("model")), "it holds no model")
    return document["model"]


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """An array whose header agrees with its length. Reading to the end checks the CRC."""
    name = member.filename
    with archive.open(member) as stream:
        require(npy.read_magic(stream) == (1, 0), f"{name} is not in version 1.0 of .npy")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        require(dtype.kind in ARRAY_KINDS and dtype.itemsize, f"{name} has the dtype {dtype}")
        fits = math.prod(shape) * dtype.itemsize == member.file_size - stream.tell()
        require(fits, f"{name} does not hold the shape {shape}")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    array = array.astype(dtype.newbyteorder("="), copy=False)
    if dtype.kind == "U":
        require((array.ravel().view(np.uint32) <= sys.maxunicode).all(), f"{name} is not text")
    return array


def _is_object(tree: Any) -> bool:
    return isinstance(tree, dict) and "class" in tree
