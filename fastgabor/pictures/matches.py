"""A picture of queries beside the images that an expert recogniser remembers."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fastgabor.images.errors import ImageError
from fastgabor.images.items import name_of
from fastgabor.pictures.drawing import INK, Sheet, photograph, viewable
from fastgabor.recognizers.expert import ExpertRecognizer

MAX_QUERIES, MAX_MATCHES = 100, 20
_MARGIN, _GAP, _SIDE, _TITLE, _CAPTIONS = 20, 28, 128, 26, 52


def draw_matches(model: ExpertRecognizer, queries: Sequence[Any], count: int) -> Image.Image:
    """A row for each query. A match shows its file, if that is still there, and its memory."""
    check_size(len(queries), count)
    matches = model.match(queries, count)
    pictures = {int(at): _pictures(model, at) for at in np.unique(matches.exemplars) if at >= 0}
    parts, shown = max(map(len, pictures.values())), int((matches.exemplars >= 0).sum(1).max())
    across, down, left = parts * _SIDE + _GAP, _SIDE + _CAPTIONS, _MARGIN + _SIDE + 2 * _GAP
    sheet = Sheet(left + shown * across - _GAP + _MARGIN, _MARGIN + _TITLE + len(queries) * down)
    sheet.write("Query", _MARGIN, _MARGIN - 4, _SIDE, 15, INK)
    title = "Matches: the image and its memory" if parts > 1 else "Memories"
    sheet.write(title, left, _MARGIN - 4, shown * across, 15, INK)

    for row, query in enumerate(queries):
        y = _MARGIN + _TITLE + row * down
        sheet.put(photograph(query, _SIDE), _MARGIN, y, _SIDE)
        cluster = f"cluster {matches.clusters[row]}"
        _caption(sheet, _MARGIN, y, _SIDE + _GAP, Path(name_of(query, row)).name, cluster)
        for place, exemplar in enumerate(matches.exemplars[row].tolist()):
            if exemplar < 0:  # The cluster has no more members.
                break
            x, facts = left + place * across, f"distance {matches.distances[row, place]:.2f}"
            for part, picture in enumerate(pictures[exemplar]):
                sheet.put(picture, x + part * _SIDE, y, _SIDE)
            if (classes := model.matcher_.exemplar_classes_) is not None:
                facts = f"{model.classes_[classes[exemplar]]}, {facts}"
            name = Path(*Path(model.exemplar_names_[exemplar]).parts[-parts:])
            _caption(sheet, x, y, across - 8, str(name), facts)
    return sheet.image


def check_size(queries: int, count: int) -> None:
    """Refuse more than a picture holds."""
    if not 1 <= queries <= MAX_QUERIES:
        raise ValueError(f"a picture holds 1 to {MAX_QUERIES} queries, not {queries:,}")
    if not 1 <= count <= MAX_MATCHES:
        raise ValueError(f"a picture holds 1 to {MAX_MATCHES} matches a query, not {count:,}")


def _pictures(model: ExpertRecognizer, exemplar: int) -> list[Image.Image]:
    memory = np.atleast_3d(model.reconstruct([exemplar])[0])[..., 0]
    pictures = [viewable(memory, _SIDE)]
    with contextlib.suppress(ImageError, OSError):
        if (path := Path(model.exemplar_names_[exemplar])).is_file():
            pictures.insert(0, photograph(path, _SIDE))
    return pictures


def _caption(sheet: Sheet, x: int, y: int, width: int, name: str, facts: str) -> None:
    sheet.write(name, x, y + _SIDE + 4, width, colour=INK)
    sheet.write(facts, x, y + _SIDE + 22, width, 12)
