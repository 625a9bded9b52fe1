"""How right `PixelClassifier` is on real images, beside a random forest.

    FASTGABOR_DATA=... python -m benchmarks.scribbles [JOB ...] [--rivals]

The defaults were chosen on DRIVE's training images, on other cracks, and with other strokes and
polygons on the same micrographs, Landsat scene and MRI.
"""

import argparse
import functools
from collections.abc import Callable

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score

import fastgabor
from benchmarks import mosaics
from benchmarks.datasets import data_folder

_DAB = 6  # A correction's radius.
_SPACING = 6.5, 0.78125, 0.78125  # Of the MRI, in mm.


class Ours:
    name = "PixelClassifier"

    def __init__(self, **options) -> None:
        self.model = fastgabor.PixelClassifier(**options)

    def describe(self, image: np.ndarray) -> np.ndarray:
        return image

    def fit(self, images: list[np.ndarray], labels: list[np.ndarray]) -> Callable:
        return self.model.fit(images, labels).predict_proba


class Forest:
    """30 trees of depth 14, on the raw channels and Gaussian features up to σ = 8."""

    name = "forest"

    def __init__(self, volume: bool = False, **_) -> None:
        self.volume = volume

    def describe(self, image: np.ndarray) -> np.ndarray:
        if not self.volume:
            axis = -1 if image.ndim == 3 else None
            features = multiscale_basic_features(image, channel_axis=axis, sigma_max=8)
            return np.dstack([image, features]).astype(np.float32)
        features = [image.astype(np.float32)]
        for sigma in 0.5, 1, 2, 4, 8:  # The same in 3-D, on voxels that are no cubes.
            blur = ndimage.gaussian_filter(features[0], sigma * min(_SPACING) / np.array(_SPACING))
            slopes = np.gradient(blur, *_SPACING)
            bends = [np.gradient(slopes[axis], _SPACING[axis], axis=axis) for axis in range(3)]
            features += [blur, np.linalg.norm(slopes, axis=0), *np.sort(bends, axis=0)]
        return np.stack(features, axis=-1, dtype=np.float32)

    def fit(self, images: list[np.ndarray], labels: list[np.ndarray]) -> Callable:
        step = 1 + sum(map(np.count_nonzero, labels)) // 150_000
        X = np.vstack([own[marks > 0][::step] for own, marks in zip(images, labels, strict=True)])
        y = np.concatenate([marks[marks > 0][::step] for marks in labels])
        forest = RandomForestClassifier(30, max_depth=14, random_state=0).fit(X, y)
        return lambda own: forest.predict_proba(own.reshape(-1, X.shape[1])).reshape(
            *own.shape[:-1], -1
        )


def retina(number: int) -> mosaics.Mosaic:
    """One of DRIVE's images. Vessels are 2, and what lies outside the field of view is 0."""
    folder = data_folder("drive") / ("train" if number > 20 else "test")
    image, vessels, field = (
        np.asarray(Image.open(folder / kind / f"{number:02}.png"))
        for kind in ("images", "vessels", "field")
    )
    return mosaics.Mosaic(image, ((1 + vessels) * field).astype(np.uint8))


def strokes_on(truth: np.ndarray, seed: int) -> np.ndarray:
    return mosaics.scribble(truth, seed, strokes=4, length=30)


def score(shares: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The rare class's average precision and Dice, where there is a truth."""
    rare, found = truth[truth > 0] == 2, shares[truth > 0]
    return average_precision_score(rare, found[:, 1]), f1_score(rare, found.argmax(axis=1) == 1)


def rounds(learner: Ours | Forest, case: mosaics.Mosaic, seed: int) -> tuple[float, ...]:
    """Four strokes a class, then four rounds of a dab where each class's errors lie thickest.

    The last model's own answers are scored, with no stroke kept. The third score is the share of
    the strokes that they get wrong.
    """
    image, truth, marks = learner.describe(case.image), case.truth, strokes_on(case.truth, seed)
    y, x = np.indices(truth.shape)
    for _ in range(4):
        found = learner.fit([image], [marks])(image).argmax(axis=2) + 1
        for label in 1, 2:
            if (wrong := (truth == label) & (found != label)).any():
                at = (ndimage.gaussian_filter(wrong.astype(np.float32), 4) * wrong).argmax()
                marks[(np.hypot(y - y.flat[at], x - x.flat[at]) <= _DAB) & (truth == label)] = label
    shares = learner.fit([image], [marks])(learner.describe(mosaics.unfamiliar(case.image)))
    return *score(shares, truth), np.mean((shares.argmax(axis=2) + 1 != marks)[marks > 0])


def labelled_vessels(kind: type) -> list:
    learner, cases = kind(), list(map(retina, range(21, 41)))
    predict = learner.fit(
        [learner.describe(own.image) for own in cases], [own.truth for own in cases]
    )
    tests = map(retina, range(1, 11))
    return [score(predict(learner.describe(image)), truth) for image, truth in tests]


def scribbled_vessels(kind: type) -> list:
    return [rounds(kind(), retina(number), number) for number in range(1, 11)]


def membranes(kind: type) -> list:
    return [rounds(kind(), mosaics.membranes(n), seed) for n in (20, 29) for seed in range(3)]


def cracks(kind: type) -> list:
    folder, scores = data_folder("flaws") / "commutators", []
    images, masks = (
        sorted((folder / part / "flawed").iterdir()) for part in ("test", "ground_truth")
    )
    for number in range(1, len(images), 4):
        image, mask = (np.asarray(Image.open(own[number]).convert("L")) for own in (images, masks))
        scores.append(rounds(kind(), mosaics.Mosaic(image, 1 + (mask > 0)), number))
    return scores


def drawn_cracks(kind: type) -> list:
    return [rounds(kind(), mosaics.cracked(seed), seed) for seed in range(10)]


def land_cover(kind: type, bands: int = 7, noise: float = 0) -> list:
    """Accuracy and mean recall, with half of each class's polygons held out.

    `noise` is in deviations of each band.
    """
    scene, truth = (
        tifffile.imread(data_folder("landsat") / f"{n}.tif") for n in ("scene", "polygons")
    )
    learner, scores = kind(channel_axis=-1), []
    scene = scene[..., :bands]
    errors = np.random.default_rng(100).normal(0, noise * scene.std(axis=(0, 1)), scene.shape)
    image = learner.describe(scene + errors.round().astype(scene.dtype))
    for seed in range(100, 120):
        rng, marks = np.random.default_rng(seed), np.zeros_like(truth)
        for label in range(1, truth.max() + 1):
            polygons, count = ndimage.label(truth == label, np.ones((3, 3)))
            marks[np.isin(polygons, 1 + rng.permutation(count)[: (count + 1) // 2])] = label
        held_out = (truth > 0) & (marks == 0)
        found = learner.fit([image], [marks])(image)[held_out].argmax(axis=1) + 1
        scores.append(
            [np.mean(found == truth[held_out]), balanced_accuracy_score(truth[held_out], found)]
        )
    return scores


def tumour(kind: type, whole_slices: bool) -> list:
    """Labels on three slices of the tumour. All the other slices are scored."""
    import SimpleITK

    volume, label = (
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(data_folder("mri") / f"brain1_{part}.nrrd"))
        for part in ("image", "label")
    )
    learner, truth, scores = kind(volume=True, spacing=_SPACING), 1 + (label > 0), []
    image = learner.describe(volume)
    for seed, slices in enumerate([(11, 13, 16), (12, 14, 16), (13, 15, 17)], 200):
        marks, others = np.zeros_like(truth), truth.copy()
        for at in slices:
            marks[at], others[at] = (
                truth[at] if whole_slices else strokes_on(truth[at], seed + at),
                0,
            )
        scores.append(score(learner.fit([image], [marks])(image), others))
    return scores


JOBS = {
    "labelled-vessels": labelled_vessels,
    "vessels": scribbled_vessels,
    "membranes": membranes,
    "cracks": cracks,
    "drawn-cracks": drawn_cracks,
    "land": land_cover,
    "land-visible": functools.partial(land_cover, bands=3),
    "land-noisy": functools.partial(land_cover, noise=1),
    "tumour-strokes": functools.partial(tumour, whole_slices=False),
    "tumour-slices": functools.partial(tumour, whole_slices=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--rivals", action="store_true", help="score the forest too, in minutes")
    arguments = parser.parse_args()
    if not data_folder("drive"):
        parser.exit(1, "The images need FASTGABOR_DATA.\n")
    for job in arguments.jobs:
        for kind in [Ours, Forest][: 1 + arguments.rivals]:
            scores = "; ".join(f"{mean:.3f}" for mean in np.mean(JOBS[job](kind), axis=0))
            print(f"{job}, {kind.name}: {scores}", flush=True)


if __name__ == "__main__":
    main()
