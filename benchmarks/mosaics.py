"""Texture mosaics with known regions, scribbles on them, and the score of a segmentation."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft, ndimage, optimize, signal, stats
from skimage import data

from benchmarks.datasets import data_folder

TUNING, HELD_OUT = range(15), range(15, 30)  # Outex's mosaics: defaults come from the first.
_LATIN_SQUARE = np.array([0, 1, 2, 1, 2, 0, 2, 0, 1])
_SAME_MATERIAL = 0.3  # The RMS difference of two log spectra, below which they count as one.


class Mosaic(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # 1 … n


class Sheet(NamedTuple):
    """A piece of one texture: the pixels of `image` that are `inside`."""

    image: np.ndarray
    inside: np.ndarray
    spectrum: np.ndarray


def outex(number: int) -> Mosaic:
    folder = data_folder("outex")
    truth = np.unique(Image.open(folder / "gt.png"), return_inverse=True)[1] + 1
    return Mosaic(np.asarray(Image.open(folder / f"{number:03}.png")), truth)


def membranes(number: int) -> Mosaic:
    """One of the ISBI micrographs; membranes are 2."""
    image, label = (
        np.asarray(Image.open(data_folder("isbi2012") / f"{kind}_{number}.png").convert("L"))
        for kind in ("image", "label")
    )
    return Mosaic(image, np.where(label > 127, 1, 2))


def walls() -> Mosaic:
    """Dark, winding lines in noise, on 512×512; the lines are 2."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=(512, 512)), 9)
    truth = 1 + (abs(field) < 2 * np.hypot(*np.gradient(field)))
    return Mosaic(rng.normal(200 - 50 * truth, 25).clip(0, 255).astype(np.uint8), truth)


def cracked(seed: int) -> Mosaic:
    """A dark crack that fades and branches, drawn on 320×480 of gravel or grass; it is 2."""
    rng, shape = np.random.default_rng(seed), (320, 480)

    def waves(sigma: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
        return field / field.std()

    beside, path = np.ones(shape, bool), np.array([[rng.uniform(80, 240), 0]])
    for steps, heading in (500, 0), (150, rng.uniform(-1.5, 1.5)):
        angles = heading + ndimage.gaussian_filter1d(rng.normal(0, 2, steps), 6)
        path = path[len(path) // 3] + np.cumsum(np.c_[np.sin(angles), np.cos(angles)], axis=0)
        beside[*path[((path >= 0) & (path < shape)).all(axis=1)].astype(int).T] = False
    distances = ndimage.distance_transform_edt(beside)
    depths = 36 * (1 + waves(4) / 2).clip(0) * np.exp(-(distances**2) / 2)
    sample = Image.fromarray((data.gravel, data.grass)[seed % 2]()).reduce(3)
    ground = np.pad(stats.zscore(np.asarray(sample), axis=None), [(0, 149), (0, 309)], "reflect")
    image = 130 + 11 * ground + 8 * waves(40) + rng.normal(0, 3, shape) - depths
    return Mosaic(image.clip(0, 255).astype(np.uint8), 1 + (distances < 1.5))


@functools.cache
def sheets(numbers: range) -> list[Sheet]:
    """The regions of those Outex mosaics, as many steel surfaces, and scikit-image's textures."""
    pieces = []
    for image, truth in map(outex, numbers):
        pieces += [
            (image, ndimage.binary_erosion(truth == label, iterations=2, border_value=1))
            for label in range(1, 6)
        ]
    whole = [
        np.asarray(Image.open(path).convert("L"))
        for kind in ("crazing", "rolled-in_scale", "pitted_surface")
        for path in sorted(data_folder("neu").glob(f"{kind}/*"))[numbers.start : numbers.stop : 3]
    ]
    for sample, factor in itertools.product((data.brick, data.grass, data.gravel), (1, 2)):
        whole += [np.asarray(Image.fromarray(sample()).reduce(factor))] * 2
    pieces += [(image, np.ones(image.shape, bool)) for image in whole]
    return [Sheet(image, inside, _radial_spectrum(image, inside)) for image, inside in pieces]


def layout(side: int, across: int, rng: np.random.Generator, irregular: bool) -> np.ndarray:
    """`across` × `across` regions, numbered from 0: squares, or polygons with wavy edges."""
    places = np.indices((side, side)) + 0.5
    centres = (np.indices((across, across)).reshape(2, -1) + 0.5) * side / across
    if irregular:
        centres += rng.uniform(-0.22, 0.22, centres.shape) * side / across
        waves = ndimage.gaussian_filter(rng.normal(size=places.shape), (0, 14, 14))
        places += 4 * waves / waves.std()
    return np.argmin([np.hypot(places[0] - y, places[1] - x) for y, x in centres.T], axis=0)


def mosaic(
    regions: np.ndarray,
    materials: np.ndarray,
    pool: list[Sheet],
    rng: np.random.Generator,
    equalised: bool = False,
) -> Mosaic:
    """Fill region i with material `materials[i]`, each a different texture drawn from `pool`.

    `equalised` gives every material a flat histogram, as in Randen and Husøy's mosaics.
    """
    image, truth, used = np.zeros(regions.shape, np.uint8), materials[regions] + 1, []
    for material in range(materials.max() + 1):
        shapes = [regions == region for region in np.flatnonzero(materials == material)]
        for sheet in map(pool.__getitem__, rng.permutation(len(pool))):
            if any(np.mean((sheet.spectrum - old) ** 2) < _SAME_MATERIAL**2 for old in used):
                continue
            cuts = [_cut(sheet, shape, rng) for shape in shapes]
            if all(cut is not None for cut in cuts):
                break
        else:
            raise ValueError("too few different textures are large enough for these regions")
        used.append(sheet.spectrum)
        for shape, cut in zip(shapes, cuts, strict=True):
            image[shape] = cut
        if equalised:
            ranks = stats.rankdata(image[truth == material + 1])
            image[truth == material + 1] = 255 * ranks / len(ranks)
    return Mosaic(image, truth)


def sixteen(seed: int, numbers: range, irregular: bool = False, equalised: bool = False) -> Mosaic:
    """16 textures on 512×512."""
    rng = np.random.default_rng(seed)
    return mosaic(layout(512, 4, rng, irregular), np.arange(16), sheets(numbers), rng, equalised)


def scattered(seed: int, numbers: range, irregular: bool = False) -> Mosaic:
    """Three materials, each in three places that share no edge of the grid."""
    rng = np.random.default_rng(seed)
    return mosaic(layout(384, 3, rng, irregular), _LATIN_SQUARE, sheets(numbers), rng)


def example(count: int) -> Mosaic:
    """5 or 16 textures on 512×512. Without the data sets, from scikit-image's."""
    if data_folder("outex"):
        return outex(HELD_OUT[0]) if count == 5 else sixteen(0, HELD_OUT)
    samples = itertools.product(
        (1, 2, 3, 4), (data.brick(), data.grass(), data.gravel(), data.brick().T)
    )
    tiles = [
        np.asarray(Image.fromarray(image).reduce(factor))[:128, :128] for factor, image in samples
    ]
    truth = layout(512, 4, np.random.default_rng(0), False) * count // 16
    return Mosaic(np.choose(truth, [np.tile(tile, (4, 4)) for tile in tiles]), truth + 1)


def natural(seed: int, irregular: bool = False) -> Mosaic:
    """`scattered` with scikit-image's brick, grass and gravel, of which the last two are alike."""
    rng = np.random.default_rng(seed)
    images = data.brick(), data.grass(), data.gravel()
    pool = [Sheet(image, image >= 0, np.array(place)) for place, image in enumerate(images)]
    return mosaic(layout(384, 3, rng, irregular), _LATIN_SQUARE, pool, rng)


def scribble(truth: np.ndarray, seed: int, strokes: int = 3, length: int = 80) -> np.ndarray:
    """Straight strokes for each class, 3 pixels wide, at random places and angles, cut to it."""
    rng, scribbles = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    y, x = np.indices(truth.shape)
    for label in np.unique(truth[truth > 0]):
        for top, left in rng.choice(np.argwhere(truth == label), strokes):
            angle = rng.uniform(0, np.pi)
            along = (x - left) * np.cos(angle) + (y - top) * np.sin(angle)
            across = (y - top) * np.cos(angle) - (x - left) * np.sin(angle)
            scribbles[(abs(along) <= length / 2) & (abs(across) <= 1.5) & (truth == label)] = label
    return scribbles


def unfamiliar(image: np.ndarray) -> np.ndarray:
    """A copy with one value changed by 1, on which `PixelClassifier` does not keep its strokes."""
    copy = image.copy()
    copy.flat[0] ^= 1
    return copy


def agreement(labels: np.ndarray, truth: np.ndarray) -> float:
    """The share of pixels that are right after the best one-to-one matching of labels."""
    counts = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(counts, (labels, truth), 1)
    return float(counts[optimize.linear_sum_assignment(counts, maximize=True)].sum() / truth.size)


def _cut(sheet: Sheet, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The sheet's pixels under the mask `shape`, at a random place where it fits."""
    shape = shape[ndimage.find_objects(shape.astype(int))[0]]
    if (np.array(shape.shape) > sheet.inside.shape).any():
        return None
    outside = signal.fftconvolve(~sheet.inside * 1.0, shape[::-1, ::-1] * 1.0, "valid")
    if not len(places := np.argwhere(outside < 0.5)):
        return None
    top, left = rng.choice(places)
    return sheet.image[top:, left:][: shape.shape[0], : shape.shape[1]][shape]


def _radial_spectrum(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Log power in rings of half an octave, whatever the texture's rotation and contrast."""
    window = ndimage.uniform_filter(ndimage.minimum_filter(inside, 9, mode="constant") * 1.0, 9)
    power = abs(fft.rfft2((image - image[inside].mean()) * window, (512, 512))) ** 2
    radius = np.hypot(fft.fftfreq(512)[:, None], fft.rfftfreq(512))
    rings = np.digitize(radius, 0.5 * 2.0 ** np.arange(-5, 0.1, 0.5))
    levels = np.log(ndimage.mean(power, rings, np.arange(1, 11)))
    return levels - levels.mean()
