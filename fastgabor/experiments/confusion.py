"""A confusion matrix in a report."""

import collections
from html import escape

import numpy as np

from fastgabor.experiments.report import Passage, html_table, paragraph, table
from fastgabor.experiments.results import Results

_ON_SCREEN, _ON_PAGE = 12, 128  # The most classes that a terminal and a page show.
_ROOMY = 20  # With more classes, a page gets smaller cells.
_ROW = 80  # A terminal's width.


def confusion_matrix(results: Results, method: str) -> Passage:
    """All classes or, if they are too many to show, those that are confused most."""
    return Passage(_text(results, method), lambda: _html(results, method))


def _text(results: Results, method: str) -> str:
    note, names, headings, counts = _matrix(results, method, _ON_SCREEN)
    if sum(len(heading) + 2 for heading in headings) > _ROW:  # Numbers stand for the names.
        headings[: len(names)] = map(str, range(1, len(names) + 1))
        names = [f"{number:>2} {name}" for number, name in enumerate(names, 1)]
    cells = np.where(counts, counts.astype(str), ".").tolist()
    rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
    return f"{note.text}\n\n{table(['', *headings], rows).text}"


def _html(results: Results, method: str) -> str:
    note, names, headings, counts = _matrix(results, method, _ON_PAGE)
    lie = "upright" if sum(map(len, headings)) > _ROW / 2 else "across"
    tops = (f'<th class="{lie}"><span>{escape(heading)}</span></th>' for heading in headings)
    rows = [f"<th></th>{''.join(tops)}"]
    for place, (name, row) in enumerate(zip(names, counts, strict=True)):
        total = max(1, row.sum())
        cells = (_cell(count, count / total, at == place) for at, count in enumerate(row))
        rows.append(f"<th>{escape(name)}</th>{''.join(cells)}")
    return note.html() + html_table(rows, "matrix dense" if len(names) > _ROOMY else "matrix")


def _matrix(
    results: Results, method: str, most: int
) -> tuple[Passage, list[str], list[str], np.ndarray]:
    """A note, the names of the rows and of the columns, and the counts."""
    classes, pairs = results.classes.tolist(), results.pairs(method)
    note = "True classes run down and answers across"
    note += ", summed over the splits." if len(results.splits) > 1 else "."
    if len(classes) > most:
        errors: collections.Counter[object] = collections.Counter()
        for (label, answer), count in pairs.items():
            errors.update(dict.fromkeys([label, answer], count * (label != answer)))
        note += f" These are the {most} most confused of {len(classes):,} classes."
        classes = sorted(sorted(classes, key=lambda label: -errors[label])[:most])
    counts, names = results.counts(method, classes), list(map(str, classes))
    if counts[:, -1].any():
        return paragraph(note), names, [*names, "(others)"], counts
    return paragraph(note), names, names.copy(), counts[:, :-1]


def _cell(count: int, share: float, right: bool) -> str:
    if not count:
        return "<td></td>"
    colour = "64,140,230" if right else "240,90,60"
    return f'<td style="background:rgba({colour},{0.75 * share**0.5:.2f})">{count}</td>'
