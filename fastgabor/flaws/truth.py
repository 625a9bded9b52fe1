"""Scoring maps of flaws against the truth that MVTec's folder layout holds.

An image is `test/KIND/NAME.png`, and is flawed unless KIND is "good". Its mask, if it has one, is
`ground_truth/KIND/NAME_mask.png`.
"""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from fastgabor.dense.labels import masked
from fastgabor.images.raster import Raster

_BINS = 1 << 16  # Pixels are counted by the leading bits of their values, which are 0.4 % apart.


class Truth:
    """What is known of the images with these names, and how their maps have fared so far."""

    def __init__(self, names: Sequence[str]) -> None:
        paths, is_layout = [Path(name).absolute() for name in names], functools.cache(_is_layout)
        masks_in = functools.cache(_masks_in)
        self._flawed = {
            place: path.parent.name != "good"
            for place, path in enumerate(paths)
            if is_layout(path.parent.parent)
        }
        self.masks = [
            masks_in(path.parent).get(path.stem) if self._flawed.get(place) else None
            for place, path in enumerate(paths)
        ]
        self._peaks: tuple[list[float], list[float]] = [], []  # Of good images, and of flawed ones.
        self._pixels, self._lock = np.zeros((2, _BINS), np.int64), threading.Lock()

    def add(self, place: int, raster: Raster, flaw_map: np.ndarray) -> None:
        """Count one image. Any thread may call this."""
        if (flawed := self._flawed.get(place)) is None:
            return
        bins = flaw_map.view(np.int32) >> 15
        if mask := masked(raster, self.masks[place]).mask:
            bins += _BINS * (mask.read(mask.whole)[..., 0] != 0)
        counts = np.bincount(bins.ravel(), minlength=2 * _BINS).reshape(2, _BINS)
        with self._lock:
            self._peaks[flawed].append(float(flaw_map.max()))
            self._pixels += counts if mask or not flawed else 0

    def report(self, threshold: float) -> list[str]:
        """A line for each figure that the images allow."""
        (good, flawed), lines = self._peaks, []
        if good and flawed:
            labels = [0] * len(good) + [1] * len(flawed)
            lines.append(f"image AUC {roc_auc_score(labels, good + flawed):.3f}")
        if self._pixels.any(axis=1).all():
            kinds, bins = self._pixels.nonzero()
            area = roc_auc_score(kinds, bins, sample_weight=self._pixels[kinds, bins])
            lines.append(f"pixel AUC {area:.3f}")
        for peaks, figure in ((flawed, "caught"), (good, "false alarms")):
            if peaks:
                count = sum(peak > threshold for peak in peaks)
                lines.append(f"{figure} {count:,} of {len(peaks):,} ({count / len(peaks):.1%})")
        return lines


def _is_layout(test: Path) -> bool:
    return test.name == "test" and (
        (test / "good").is_dir() or test.with_name("ground_truth").is_dir()
    )


def _masks_in(kind: Path) -> dict[str, str]:
    """The masks for a folder of flawed images, by the images' names."""
    paths = sorted((kind.parents[1] / "ground_truth" / kind.name).glob("*"))
    return {path.stem.removesuffix("_mask"): str(path) for path in paths}
