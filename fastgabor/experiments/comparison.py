"""What `evaluate` returns: the results, with a summary, a page and a table made from them."""

import json
import os
from pathlib import Path
from typing import IO

from fastgabor.experiments.results import Results
from fastgabor.experiments.summary import summarise
from fastgabor.storage.atomic import replacing
from fastgabor.storage.tables import csv_writer

RESULT_FORMATS = ("csv", "json")


class Comparison(Results):
    """Every method's answers on the same splits, from `evaluate`. Print it for a summary.

    Attributes
    ----------
    names, labels, images : sequence
        Of each image that was used and could be read.
    splits : list of (train, test)
        Indices into those.
    part : str or None
        What was scored: the data set's "test" or "val" part, or "all" of it by a saved model.
        None for random splits and your own.
    predictions : dict
        For each method, its answers for each split's test images.
    seconds : dict
        For each method, the CPU seconds to `describe` an image and to `answer` for it, and the
        elapsed seconds to `train` once.
    curves : dict
        For each number of `shots`, a `Comparison` of the methods trained on so many a class.
    failures : list of `Failure`
        The images that were skipped, with the causes.
    copies : int
        How many scored images are copies or near copies of training images.
    notes : list of str
        The summary's remarks on the data and the splits.

    Examples
    --------
    >>> import fastgabor
    >>> from sklearn.datasets import load_digits
    >>> images, labels = load_digits().images[:100], load_digits().target[:100]
    >>> result = fastgabor.evaluate(images, labels, methods=["pca"], splits=3, shots=[1, 5])
    >>> [record["shots"] for record in result.records()]
    [None, 1, 5]
    >>> bool(result.curves[1].accuracy("pca").mean() < result.accuracy("pca").mean())
    True
    """

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with plots and the mistakes as pictures."""
        summarise(self).save(path)

    def save_results(self, path: str | os.PathLike[str]) -> None:
        """Write `records` to a file whose name ends in .csv or .json."""
        form = result_format(path)
        with replacing(path) as file:
            write_results(self, file, form)

    def __repr__(self) -> str:
        return summarise(self).text()


def result_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for."""
    if (form := Path(path).suffix.lower()[1:]) not in RESULT_FORMATS:
        raise ValueError(f"the results' file must end in .csv or .json, not {os.fspath(path)!r}")
    return form


def write_results(results: Results, file: IO[bytes], form: str) -> None:
    records = results.records()
    if form == "json":
        file.write(f"{json.dumps(records, indent=1)}\n".encode())
        return
    # As text, since a column of numbers has no way to leave a cell empty.
    cells = {key: ["" if r[key] is None else str(r[key]) for r in records] for key in records[0]}
    with csv_writer(file) as append:
        append(cells)
