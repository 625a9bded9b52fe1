"""Maps, region tables and segments from other libraries alone, fit to run as a new process."""

import functools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from benchmarks.rivals import peers


def blurred(values: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """With a mirrored border. Wide blurs are quicker by the cosine transform, of even sides."""
    if sigma < 10 or any(side % 2 for side in values.shape):
        return cv2.GaussianBlur(values, (0, 0), sigma, out, borderType=cv2.BORDER_REFLECT)
    spectrum = cv2.dct(values)
    spectrum *= _gains(values.shape, sigma)
    return cv2.idct(spectrum, out)


@functools.lru_cache(8)
def _gains(shape: tuple[int, int], sigma: float) -> np.ndarray:
    gains = np.outer(*(np.exp(-0.5 * (np.pi * sigma * np.arange(n) / n) ** 2) for n in shape))
    return np.where(gains > 1e-9, gains, 0).astype(np.float32)  # Denormals would be slow.


def _scikit_learn(rows: np.ndarray, count: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(count, n_init=5, random_state=0).fit_predict(rows)


def _opencv(rows: np.ndarray, count: int) -> np.ndarray:
    """No faster than scikit-learn's k-means, but a script has no import to wait for."""
    cv2.setRNGSeed(0)
    until = cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 300, 0.01
    return cv2.kmeans(np.ascontiguousarray(rows), count, None, until, 5, cv2.KMEANS_PP_CENTERS)[1]


class Bank:
    """Complex kernels, prepared in advance, with their wavelengths."""

    def __init__(
        self, kernels: Sequence[np.ndarray], wavelengths: Sequence[float], peer: Any = peers.opencv
    ) -> None:
        self.filterer, self.wavelengths = peer(kernels, "mirror"), wavelengths

    @classmethod
    def load(cls, path: str) -> "Bank":
        """From a .npz file of the wavelengths and then the kernels."""
        wavelengths, *kernels = np.load(path).values()
        return cls(kernels, wavelengths)

    def maps(self, image: np.ndarray, smooth: float) -> np.ndarray:
        maps = np.empty((len(self.wavelengths), *image.shape), np.float32)
        magnitudes = self.filterer(image.astype(np.float32))
        for out, values, length in zip(maps, magnitudes, self.wavelengths, strict=True):
            blurred(values, smooth * length, out)
        return maps

    def regions(self, image: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A row for each region: its label, its area, and each magnitude's mean and deviation."""
        flat = labels.ravel().astype(np.intp)
        found = np.flatnonzero((areas := np.bincount(flat))[1:]) + 1
        columns = [found, areas[found]]
        for values in self.filterer(image.astype(np.float32)):
            mean, square = (np.bincount(flat, v.ravel())[found] for v in (values, values * values))
            mean, square = mean / columns[1], square / columns[1]
            columns += [mean, np.sqrt(np.maximum(square - mean * mean, 0))]
        return np.column_stack(columns)

    def angles(self, image: np.ndarray, orientations: int) -> np.ndarray:
        """The angle of the filter with the most smoothed power, with no interpolation."""
        best, winners = np.zeros(image.shape, np.float32), np.zeros(image.shape, np.uint8)
        magnitudes = self.filterer(image.astype(np.float32))
        for index, (values, length) in enumerate(zip(magnitudes, self.wavelengths, strict=True)):
            power = blurred(values * values, length)
            np.copyto(winners, index % orientations, where=power > best)
            np.maximum(best, power, out=best)
        return winners * np.float32(np.pi / orientations)

    def segments(self, image: np.ndarray, count: int, k_means: Any = _scikit_learn) -> np.ndarray:
        """MATLAB's "Texture Segmentation Using Gabor Filters", for the bank that it prescribes."""
        rows = np.vstack([self.maps(image, 1.5), np.indices(image.shape, np.float32)])
        rows = rows.reshape(-1, image.size).T
        rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
        return k_means(rows, count).reshape(image.shape) + 1


def trainable_segmentation(image: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    """(H, W, class) by scikit-image's example "Trainable segmentation", on one thread."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    features = multiscale_basic_features(image, edges=False, sigma_max=16, workers=1)
    forest = RandomForestClassifier(50, max_depth=10, max_samples=0.05, random_state=0)
    forest.fit(features[scribbles > 0], scribbles[scribbles > 0])
    return forest.predict_proba(features.reshape(image.size, -1)).reshape(*image.shape, -1)


def command(job: str, bank: str, image: str, extra: str, output: str) -> None:
    """What `fastgabor JOB` does. `extra` is the smoothing, the labels' file or their number."""
    filters, pixels = Bank.load(bank), peers.read(image)
    if job == "maps":
        np.save(output, filters.maps(pixels, float(extra)))
    elif job == "regions":
        np.savetxt(output, filters.regions(pixels, peers.read(extra)), "%.9g", ",")
    else:
        cv2.imwrite(output, filters.segments(pixels, int(extra), _opencv).astype(np.uint8))
