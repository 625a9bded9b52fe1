"""The report of a comparison, and the parts of it that the papers' experiments share."""

from collections.abc import Iterator
from functools import partial
from pathlib import PurePath

import numpy as np

from fastgabor.experiments.confusion import confusion_matrix
from fastgabor.experiments.report import (
    Document,
    Passage,
    figure,
    folded,
    gallery,
    heading,
    page_only,
    paragraph,
    table,
)
from fastgabor.experiments.results import Results
from fastgabor.io.words import counted, listed
from fastgabor.pictures.charts import draw_costs, draw_curves

_PICTURED, _LISTED = 48, 5  # The most mistakes that a page pictures, and a terminal lists.


def summarise(comparison: Results) -> Document:
    """Every method's accuracy, time and significance, and the leader's mistakes."""
    leader, *others = comparison.ranking
    passages: list[Passage] = [*map(paragraph, _setting(comparison)), *_results(comparison)]
    if others:
        passages.append(_costs(comparison))
    if comparison.curves:
        passages += _curves(comparison)
    passages += [heading(f"Confusion matrix of {leader}"), confusion_matrix(comparison, leader)]
    if mistakes := comparison.mistakes(leader):
        rows = [
            [m.name, str(m.label), str(m.predicted), f"{m.wrong} of {m.tested}"]
            for m in mistakes[:_LISTED]
        ]
        listing = table(["image", "class", "taken for", "times"], rows, words=3).text
        passages += [heading(f"Mistakes of {leader}"), Passage(listing, lambda: "")]
        passages.append(pictured_mistakes(comparison, leader))
    if others:
        passages.append(page_only(heading("The other methods' mistakes")))
    for name in others:
        matrix = confusion_matrix(comparison, name)
        passages.append(folded(name, matrix, pictured_mistakes(comparison, name)))
    if comparison.failures:
        skipped = [[failure.name, failure.cause] for failure in comparison.failures]
        passages.append(page_only(heading("Skipped"), table(["image", "cause"], skipped, words=2)))
    return Document("Comparison of recognisers", passages)


def pictured_mistakes(comparison: Results, method: str, most: int = _PICTURED) -> Passage:
    """The images that a method most often got wrong."""
    mistakes = comparison.mistakes(method)
    repeated = len(comparison.splits) > 1
    note = f"{method} got {counted(len(mistakes), 'image')} wrong{' at least once' * repeated}."
    if len(mistakes) > most and repeated:
        note += f" These {most} were wrong most often."
    elif len(mistakes) > most:
        note += f" Here are {most} of them."
        mistakes = [mistakes[place * len(mistakes) // most] for place in range(most)]
    entries = [
        (
            comparison.images[mistake.image],
            [
                str(mistake.label),
                f"taken for {mistake.predicted}",
                *[f"wrong {mistake.wrong} of {counted(mistake.tested, 'time')}"] * repeated,
                "/".join(PurePath(mistake.name).parts[-2:]).removeprefix(f"{mistake.label}/"),
            ],
        )
        for mistake in mistakes[:most]
    ]
    return page_only(paragraph(note), gallery(entries))


def mean_and_deviation(shares: np.ndarray) -> str:
    """Shares as percentages: "88.9 ± 3.4", or the mean alone for a single one."""
    spread = f" ± {100 * shares.std(ddof=1):.1f}" if len(shares) > 1 else ""
    return f"{100 * shares.mean():.1f}{spread}"


def chance(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _setting(comparison: Results) -> Iterator[str]:
    splits, classes = comparison.splits, comparison.classes
    learnt, tested = (_span(list(map(len, side))) for side in zip(*splits, strict=True))
    skipped = f", and {len(comparison.failures):,} skipped" if comparison.failures else ""
    census = f"{counted(len(comparison.names), 'image')} in {len(classes):,} classes{skipped}."
    learnt_from = f" from {learnt} images of the train part" * bool(len(splits[0].train))
    if comparison.part is None:
        drawn = f"{counted(len(splits), 'split')} into {learnt} for training"
        yield f"{census} {drawn} and {tested} for testing."
    elif comparison.part == "all":
        yield f"{census} Scored on all of them."
    else:
        draws = f", drawn {len(splits):,} times" * (len(splits) > 1)
        training = f", after learning{learnt_from}{draws}" * bool(learnt_from)
        yield f"{census} Scored on the {comparison.part} part ({tested} images){training}."
    yield from comparison.notes
    trains, tests = (comparison.labels[np.concatenate(side)] for side in zip(*splits, strict=True))
    if len(untested := np.setdiff1d(classes, tests)):
        yield f"Classes that were learnt but never tested {listed(untested)}."
    if len(trains) and len(unlearnt := np.setdiff1d(classes, trains)):
        yield f"Classes that were tested but never learnt {listed(unlearnt)}."
    if comparison.copies:
        yield (
            f"Scored images that are copies or near copies of training images: "
            f"{comparison.copies:,}. They flatter every method."
        )


def _results(comparison: Results) -> list[Passage]:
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
    notes.append(
        "To describe and to answer are CPU time for one decoded image; to train is the time that "
        "one training takes."
    )
    rows = list(zip(*columns.values(), strict=True))
    return [table(list(columns), rows), paragraph(" ".join(notes))]


def _costs(comparison: Results) -> Passage:
    points = {}
    for name in comparison.ranking:
        seconds = comparison.seconds[name]
        points[name] = seconds.describe + seconds.answer, comparison.accuracy(name, balanced=True)
    caption = "Balanced accuracy against the CPU time to describe an image and answer for it."
    if len(comparison.splits) > 1:
        caption += " Bars are one deviation over the splits."
    chart = figure(partial(draw_costs, {"": points}), caption)
    return page_only(heading("Accuracy against time"), chart)


def _curves(comparison: Results) -> list[Passage]:
    curves, ticks = comparison.curves.values(), list(map(str, comparison.curves))
    first = next(iter(curves))
    shares = {
        name: np.array([point.accuracy(name, balanced=True) for point in curves])
        for name in comparison.ranking
        if name in first.predictions
    }
    note = (
        f"Balanced accuracy in per cent over {counted(len(first.splits), 'draw')} of so many "
        "training images a class. Larger draws hold the smaller, and all are tested as above."
    )
    rows = [[name, *map(mean_and_deviation, values)] for name, values in shares.items()]
    places = np.log(list(comparison.curves)).tolist()
    chart = partial(draw_curves, {"": shares}, ticks, "training images a class", places)
    return [
        heading("Learning curves"),
        table(["shots", *ticks], rows),
        paragraph(note),
        figure(chart, "Bands are one standard error over the draws."),
    ]


def _span(counts: list[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
