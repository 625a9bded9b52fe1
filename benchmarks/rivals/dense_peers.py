"""Maps, region tables and segments from other libraries alone, fit to run as a new process."""

from collections.abc import Sequence

import cv2
import numpy as np

from benchmarks.rivals import peers


class Bank:
    """Complex kernels, prepared in advance, with their wavelengths."""

    def __init__(self, kernels: Sequence[np.ndarray], wavelengths: Sequence[float]) -> None:
        self.filterer, self.wavelengths = peers.opencv(kernels, "mirror"), wavelengths

    @classmethod
    def load(cls, path: str) -> "Bank":
        """From a .npz file of the wavelengths and then the kernels."""
        wavelengths, *kernels = np.load(path).values()
        return cls(kernels, wavelengths)

    def maps(self, image: np.ndarray, smooth: float) -> np.ndarray:
        maps = np.empty((len(self.wavelengths), *image.shape), np.float32)
        magnitudes = self.filterer(image.astype(np.float32))
        for out, values, length in zip(maps, magnitudes, self.wavelengths, strict=True):
            cv2.GaussianBlur(values, (0, 0), smooth * length, out, borderType=cv2.BORDER_REFLECT)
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
            power = cv2.GaussianBlur(values * values, (0, 0), length, borderType=cv2.BORDER_REFLECT)
            np.copyto(winners, index % orientations, where=power > best)
            np.maximum(best, power, out=best)
        return winners * np.float32(np.pi / orientations)

    def segments(self, image: np.ndarray, count: int) -> np.ndarray:
        """MATLAB's "Texture Segmentation Using Gabor Filters", for the bank that it prescribes."""
        from sklearn.cluster import KMeans

        rows = np.vstack([self.maps(image, 1.5), np.indices(image.shape, np.float32)])
        rows = rows.reshape(-1, image.size).T
        rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
        return KMeans(count, n_init=5, random_state=0).fit_predict(rows).reshape(image.shape) + 1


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
        cv2.imwrite(output, filters.segments(pixels, int(extra)).astype(np.uint8))
