"""The report of a comparison, and the parts of it that the papers' experiments share."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from fastgabor.experiments.confusion import Confusion
from fastgabor.experiments.report import (
    Block,
    Gallery,
    Heading,
    PageOnly,
    Paragraph,
    Report,
    Table,
)

if TYPE_CHECKING:
    from fastgabor.experiments.comparison import Comparison

_PICTURED, _LISTED = 48, 5  # Mistakes.


def summarise(comparison: "Comparison") -> Report:
    """Every method's accuracy, time and significance, and the leader's mistakes."""
    leader, *others = comparison.ranking
    blocks: list[Block] = [*map(Paragraph, _setting(comparison)), *_results(comparison)]
    blocks += [Heading(f"Confusion matrix of {leader}"), Confusion(comparison, leader)]
    if mistakes := comparison.mistakes(leader):
        rows = [
            [m.name, str(m.label), str(m.predicted), f"{m.wrong} of {m.tested}"]
            for m in mistakes[:_LISTED]
        ]
        listed = _ScreenOnly(["image", "class", "taken for", "times"], rows, words=3)
        blocks += [Heading(f"Mistakes of {leader}"), listed, pictured_mistakes(comparison, leader)]
    if others:
        folded = [
            PageOnly([Confusion(comparison, name), pictured_mistakes(comparison, name)], name)
            for name in others
        ]
        blocks.append(PageOnly([Heading("The other methods' mistakes"), *folded]))
    if comparison.failures:
        skipped = [[failure.name, failure.cause] for failure in comparison.failures]
        blocks.append(PageOnly([Heading("Skipped"), Table(["image", "cause"], skipped, words=2)]))
    return Report("Comparison of recognisers", blocks)


def pictured_mistakes(comparison: "Comparison", method: str, most: int = _PICTURED) -> Block:
    """The images that a method most often got wrong."""
    mistakes = comparison.mistakes(method)
    note = f"{method} got {counted(len(mistakes), 'image')} wrong at least once."
    if len(mistakes) > most:
        note += f" These {most} were wrong most often."
    entries = [
        (
            comparison.images[mistake.image],
            [
                str(mistake.label),
                f"taken for {mistake.predicted}",
                f"wrong {mistake.wrong} of {counted(mistake.tested, 'time')}",
                "/".join(PurePath(mistake.name).parts[-2:]).removeprefix(f"{mistake.label}/"),
            ],
        )
        for mistake in mistakes[:most]
    ]
    return PageOnly([Paragraph(note), Gallery(entries)])


def mean_and_deviation(shares: np.ndarray) -> str:
    """Shares as percentages: "88.9 ± 3.4", or the mean alone for a single one."""
    spread = f" ± {100 * shares.std(ddof=1):.1f}" if len(shares) > 1 else ""
    return f"{100 * shares.mean():.1f}{spread}"


def chance(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class _ScreenOnly(Table):
    def html(self) -> str:
        return ""


def _setting(comparison: "Comparison") -> Iterator[str]:
    splits, classes = comparison.splits, comparison.classes
    learnt, tested = (_span(list(map(len, side))) for side in zip(*splits, strict=True))
    skipped = f", and {len(comparison.failures):,} skipped" if comparison.failures else ""
    yield (
        f"{counted(len(comparison.names), 'image')} in {len(classes):,} classes{skipped}. "
        f"{counted(len(splits), 'split')} into {learnt} for training and {tested} for testing."
    )
    tests = comparison.labels[np.concatenate([split.test for split in splits])]
    if len(untested := np.setdiff1d(classes, tests)):
        names = ", ".join(map(str, untested[:_LISTED])) + " ..." * (len(untested) > _LISTED)
        yield f"Classes that were learnt but never tested ({len(untested):,}): {names}."
    if comparison.copies:
        yield (
            f"Exact copies of other images: {comparison.copies:,}. "
            "A copy on each side of a split flatters every method."
        )


def _results(comparison: "Comparison") -> list[Block]:
    ranking = comparison.ranking
    plain = {name: comparison.accuracy(name) for name in ranking}
    balanced = {name: comparison.accuracy(name, balanced=True) for name in ranking}
    columns = {"method": ranking, "accuracy %": list(map(mean_and_deviation, plain.values()))}
    notes = ["± is the deviation over the splits."] * (len(comparison.splits) > 1)
    if not np.allclose(list(plain.values()), list(balanced.values())):
        columns["balanced %"] = list(map(mean_and_deviation, balanced.values()))
        notes.append("Balanced accuracy counts every class the same, and decides the order.")
    if len(ranking) > 1:
        columns["p"] = ["", *(chance(comparison.p_value(ranking[0], n)) for n in ranking[1:])]
        notes.append(
            f"p is the chance of so large a gap to {ranking[0]} between equally good methods; "
            "above 0.05, these images do not tell the two apart."
        )
    times = zip(*(comparison.seconds[name] for name in ranking), strict=True)
    for title, seconds in zip(("describe", "train", "answer"), times, strict=True):
        columns[f"{title} ms"] = [f"{1e3 * s:,.{0 if s >= 0.01 else 2}f}" for s in seconds]
    notes.append("Times are medians: to describe an image, to train once, to answer for an image.")
    rows = list(zip(*columns.values(), strict=True))
    return [Table(list(columns), rows), Paragraph(" ".join(notes))]


def _span(counts: list[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
