"""Images of known regions, made from filtered noise."""

import numpy as np
from scipy import ndimage, optimize

WAVES = [(0.1, 0.3), (0.22, 1.7), (0.1, 2.0), (0.3, 0.6), (0.17, 1.0), (0.0, 0.0)]


def texture(number, shape, seed=0):
    """Zero mean and unit deviation, so that only its pattern tells it from another."""
    frequency, angle = WAVES[number]
    plane = np.fft.fftfreq(shape[1]) + 1j * np.fft.fftfreq(shape[0])[:, None]
    band = np.exp(-((abs(plane - frequency * np.exp(1j * angle)) / 0.07) ** 2))
    noise = np.random.default_rng([seed, number]).normal(size=(2, *shape))
    values = np.fft.ifft2(np.fft.fft2(noise[0]) * band).real
    return values / values.std() + 0.1 * noise[1]


def mosaic(truth, seed=0):
    textures = [texture(number, truth.shape, seed) for number in range(truth.max())]
    return (128 + 30 * np.choose(truth - 1, textures)).clip(0, 255).astype("u1")


def tiles(numbers, shape):
    """Regions in a grid with wavy edges."""
    numbers, (y, x) = np.array(numbers), np.indices(shape)
    rows = ((y + 5 * np.sin(x / 15)) * len(numbers) / shape[0]).astype(int)
    columns = ((x + 5 * np.sin(y / 19)) * len(numbers[0]) / shape[1]).astype(int)
    return numbers[rows.clip(0, len(numbers) - 1), columns.clip(0, len(numbers[0]) - 1)]


def strokes(truth, every=37):
    """Some rows of the truth, away from its boundaries."""
    deep = ndimage.maximum_filter(truth, 17) == ndimage.minimum_filter(truth, 17)
    return truth * deep * (np.arange(len(truth)) % every == every // 2)[:, None]


def cracks(seed, deviation=25):
    """Thin dark lines at all angles, and a few pixels of each class."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 9)
    truth = 1 + (abs(field) < 1.5 * np.hypot(*np.gradient(field)))
    scribbles = truth * (np.arange(200) % 40 == 7)[:, None]
    return 200 - 50.0 * truth + rng.normal(0, deviation, truth.shape), truth, scribbles


def agreement(labels, truth):
    counts = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(counts, (labels, truth), 1)
    return counts[optimize.linear_sum_assignment(counts, maximize=True)].sum() / truth.size
