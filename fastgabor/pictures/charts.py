"""Charts of accuracies. Figures are made without pyplot, so that no window or backend is needed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

Shares = Mapping[str, np.ndarray]  # Accuracies from 0 to 1 by method, with the runs last.

_COLOURS = ("#2b6cb0", "#dd6b20", "#2f855a", "#805ad5")
_MARKERS = "os^D"


def draw_dots(
    panels: Mapping[str, Shares], marks: Mapping[str, Mapping[str, float]] | None = None
) -> Image.Image:
    """A dot for each run, a bar at each method's mean, and a diamond at each mark, in per cent."""
    names = list(next(iter(panels.values())))
    figure, axes = _figure(len(panels), 0.9 + 0.36 * len(names))
    for axis, (title, shares) in zip(axes, panels.items(), strict=True):
        for place, (name, runs) in enumerate(shares.items()):
            offsets = np.linspace(-0.22, 0.22, len(runs) + 2)[1:-1]
            axis.plot(100 * runs, place + offsets, "o", color=_COLOURS[0], ms=3.5, alpha=0.5, mew=0)
            axis.plot(100 * runs.mean(), place, "|", color="black", ms=17, mew=1.8)
            if mark := (marks or {}).get(title, {}).get(name):
                axis.plot(mark, place, "D", color=_COLOURS[1], ms=6, mec="white")
        axis.set(title=title, xlabel="accuracy, %", ylim=(len(names) - 0.5, -0.5))
        axis.set_yticks(range(len(names)), names)
    return _picture(figure)


def draw_curves(
    panels: Mapping[str, Shares], ticks: Sequence[str], label: str, places: Sequence[float]
) -> Image.Image:
    """Each method's mean accuracy at each of some `places`, and a band of one standard error."""
    figure, axes = _figure(len(panels), 3.5)
    for axis, (title, shares) in zip(axes, panels.items(), strict=True):
        for (name, runs), colour, marker in zip(shares.items(), _COLOURS, _MARKERS, strict=False):
            mean, error = 100 * runs.mean(1), 100 * runs.std(1) / max(1, runs.shape[1] - 1) ** 0.5
            axis.plot(places, mean, marker=marker, color=colour, ms=4, label=name)
            axis.fill_between(places, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
        axis.set(title=title, xlabel=label)
        axis.set_xticks(places, ticks)
    axes[0].set_ylabel("accuracy, %")
    lines, names = axes[0].get_legend_handles_labels()
    figure.legend(lines, names, loc="outside lower center", ncols=len(names), frameon=False)
    return _picture(figure)


def _figure(panels: int, height: float) -> tuple[Any, Any]:
    from matplotlib.figure import Figure  # Slow to import, and only pages have charts.

    figure = Figure((9.6, height), layout="constrained")
    axes = figure.subplots(1, panels, sharex=True, sharey=True, squeeze=False)[0]
    for axis in axes:
        axis.grid(color="#e4e7eb")
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _picture(figure: Any) -> Image.Image:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return Image.open(buffer).convert("RGB")
