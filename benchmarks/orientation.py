"""How right `orientation` and `enhance` are, beside a structure tensor and fingerprint-enhancer.

python -m benchmarks.orientation [gratings noise fibres volumes prints]

The structure tensor is scored at the best of several widths for each row, chosen with the truth.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import ndimage

import fastgabor
from benchmarks import datasets
from tests.dense.drawings import composite, degrees_apart, degrees_between, fibres, grating


def structure_tensor(image: np.ndarray, gradient: float, window: float) -> np.ndarray:
    """(*shape, axes, axes), from Gaussian derivatives."""
    slopes = [
        ndimage.gaussian_filter(image, gradient, own) for own in np.eye(image.ndim, dtype=int)
    ]
    tensor = np.empty((*image.shape, image.ndim, image.ndim), image.dtype)
    for a, b in itertools.combinations_with_replacement(range(image.ndim), 2):
        tensor[..., a, b] = tensor[..., b, a] = ndimage.gaussian_filter(
            slopes[a] * slopes[b], window
        )
    return tensor


def tensor_waves(image: np.ndarray, windows: tuple[float, ...]) -> Iterator[np.ndarray]:
    """For each of several widths, the tensor's anisotropy times exp(2iθ)."""
    for gradient, window in itertools.product((0.7, 1.2, 2, 4), windows):
        tensor = structure_tensor(image.astype(np.float32), gradient, window)
        yield tensor[..., 1, 1] - tensor[..., 0, 0] + 2j * tensor[..., 0, 1]


def score_gratings() -> None:
    """Median errors over the middle of 12 gratings of amplitude 1, for the worst of them."""
    rng, middle = np.random.default_rng(0), np.s_[80:-80, 80:-80]
    for noise in (0, 0.5, 1):
        ours, theirs = [], []
        for wavelength in np.geomspace(3.5, 30, 12):
            angle = rng.uniform(0, np.pi)
            image = grating(angle, wavelength, side=256) + rng.normal(0, noise, (256, 256))
            field = fastgabor.orientation(image)
            errors = degrees_between(field.angle, angle), abs(field.wavelength / wavelength - 1)
            ours.append([np.median(error[middle]) for error in errors])
            waves = tensor_waves(image, (8, 16))
            theirs.append(
                [np.median(degrees_between(np.angle(z[middle]) / 2, angle)) for z in waves]
            )
        (turn, stretch), rival = np.max(ours, axis=0), np.max(theirs, axis=0).min()
        print(f"Gratings, noise {noise}: {turn:.2f}°, {stretch:.1%}; tensor {rival:.2f}°")


def score_noise() -> None:
    """The largest harmonic of the histogram of isotropic noise, as a share of the mean."""
    rng = np.random.default_rng(11)
    for blur in (0, 1.5):
        images = (rng.standard_normal((1024, 1024), np.float32) for _ in range(4))
        fields = (fastgabor.orientation(ndimage.gaussian_filter(own, blur)) for own in images)
        shares = [
            (own.histogram()[0], np.histogram(own.angle, 180, (0, np.pi))[0] / own.angle.size)
            for own in fields
        ]
        ours, plain = 2 * abs(np.fft.rfft(np.mean(shares, axis=0))[:, 1:]).max(axis=1)
        print(f"Noise blurred by {blur}: {ours:.1%}; a plain count of the angles {plain:.1%}")


def score_fibres() -> None:
    """Over five degrees of order: the mean of the median errors, and the worst error in order."""
    for count, noise, opaque in (
        (30, 0.1, False),
        (30, 0.5, False),
        (120, 0.1, False),
        (120, 0.5, False),
        (300, 0.1, False),
        (300, 0.1, True),
    ):
        ours, theirs = [], []
        for seed, concentration in enumerate((0, 0.7, 1.5, 4, 50), 100):
            drawn = fibres(count, concentration, noise=noise, opaque=opaque, seed=seed)
            field = fastgabor.orientation(drawn.image)
            found = [(field.angle, field.order)]
            for z in tensor_waves(drawn.image, (0.5, 1, 2, 4)):
                found.append((np.angle(z) / 2, abs(z.sum()) / abs(z).sum()))
            own, *others = (
                (np.nanmedian(degrees_between(angle, drawn.truth)), abs(order - drawn.order))
                for angle, order in found
            )
            ours.append(own)
            theirs.append(others)
        (turn, _), (_, order) = np.mean(ours, axis=0), np.max(ours, axis=0)
        best = np.mean(theirs, axis=0)[:, 0].min(), np.max(theirs, axis=0)[:, 1].min()
        print(
            f"{count} {'opaque ' * opaque}fibres, noise {noise}: {turn:.1f}°, order {order:.2f}; "
            f"tensor {best[0]:.1f}°, order {best[1]:.2f}"
        )


def score_volumes() -> None:
    """The median error of the axis, on fibres at random angles in 80³ voxels."""
    for count, width, noise in ((15, 1.5, 1), (60, 1, 1), (10, 3, 1), (15, 1.5, 4)):
        drawn = composite(count, side=80, width=width, noise=noise, seed=100)
        on, theirs = np.isfinite(drawn.truth[0]), []
        axis = fastgabor.orientation(drawn.image, volume=True).axis
        for gradient, window in itertools.product((0.8, 1.3, 2), (1.5, 2.5, 4)):
            vectors = np.linalg.eigh(structure_tensor(drawn.image, gradient, window)[on])[1]
            theirs.append(np.median(degrees_apart(vectors[..., 0].T, drawn.truth[:, on])))
        ours = np.nanmedian(degrees_apart(axis, drawn.truth))
        print(f"{count} fibres of σ {width}, noise {noise}: {ours:.1f}°; tensor {min(theirs):.1f}°")


def fingerprints() -> list[np.ndarray]:
    folder = datasets.data_folder("fingerprints")
    return [
        np.array(Image.open(path), float) for path in sorted(folder.iterdir() if folder else ())
    ]


def print_area(image: np.ndarray) -> np.ndarray:
    """Where the deviation over 16 × 16 pixels is above 0.3 of the whole image's."""
    variance = ndimage.uniform_filter(image**2, 16) - ndimage.uniform_filter(image, 16) ** 2
    return np.asarray(variance > 0.09 * image.var())


def score_prints() -> None:
    """The share of a print's pixels that keep their sign in noise of 2 and 2.5 deviations."""
    from fingerprint_enhancer import enhance_fingerprint

    rng = np.random.default_rng(0)
    shares: dict[float, list[tuple[float, float]]] = {}
    for image in fingerprints():
        area, noise = print_area(image), rng.normal(0, image.std(), image.shape)
        clean, their_clean = fastgabor.enhance(image), enhance_fingerprint(image)
        for level in (2, 2.5):
            ours = clean * fastgabor.enhance(image + level * noise) > 0
            theirs = their_clean == enhance_fingerprint(image + level * noise)
            shares.setdefault(level, []).append((ours[area].mean(), theirs[area].mean()))
    for level, both in shares.items():
        (kept, rival), worst = np.mean(both, axis=0), min(both)[0]
        print(f"Noise {level}: {kept:.1%}, at worst {worst:.1%}; fingerprint-enhancer {rival:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    scorers = score_gratings, score_noise, score_fibres, score_volumes, score_prints
    by_name = {scorer.__name__.removeprefix("score_"): scorer for scorer in scorers}
    parser.add_argument("parts", nargs="*", default=list(by_name), help="default: all")
    for name in parser.parse_args().parts:
        by_name[name]()


if __name__ == "__main__":
    main()
