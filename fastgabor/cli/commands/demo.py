"""See fastgabor at work, with nothing to download.

It extracts features from the photographs that scikit-learn ships, draws one
photograph's responses, segments a mosaic of textures, and scores the
recognisers on scikit-learn's digits.
The first run also compiles the kernels, which later runs find on disk.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fastgabor
from artmap_nb.runtime.cores import thread_count
from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.outputs import check_outputs, is_our_picture, save_picture
from fastgabor.io.words import counted
from fastgabor.recognizers import RECOGNIZERS, make_recognizer

PICTURE, SEGMENTS = "fastgabor-demo.png", "fastgabor-segments.png"
_CROPS, _CROP_SHAPE = 256, (200, 300)
_MOSAIC_SIDE = 512
# Each texture's frequency in cycles per pixel, its angle, and how widely both vary.
_TEXTURES = (
    (0.08, 0.4, 0.03),
    (0.2, 2.0, 0.05),
    (0.0, 0.0, 0.09),
    (0.14, 0.9, 0.04),
    (0.0, 0.0, 0.2),
)
_DIGITS = 20  # Of each class, to learn from and again to test on.
_MEANINGS = {
    "best": "Recognizer, this project's own",
    "artmap": "ArtmapRecognizer, Hamilton's",
    "expert": "ExpertRecognizer, Draper's",
    "correlation": "the best correlated image",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files in the way")
    options.add_jobs(parser)


def run(arguments: Arguments) -> None:
    for name in (PICTURE, SEGMENTS):
        check_outputs([name], [], overwrite=arguments.overwrite or is_our_picture(name))
    print("1. Features", flush=True)
    _extract(arguments.jobs)
    print("\n2. Responses", flush=True)
    _draw()
    print("\n3. Segmentation", flush=True)
    _segment(arguments.jobs)
    print("\n4. Recognition", flush=True)
    _recognise(arguments.jobs)
    print(
        "\nNext, with your own images:\n"
        "   fastgabor extract photos/ -o features.npy\n"
        "   fastgabor segment photo.jpg -n 4 -o labels.png\n"
        "   fastgabor evaluate labelled/ --report report.html   # one subfolder for each class\n"
        "   fastgabor train labelled/ -o my.model"
    )


def _extract(n_jobs: int | None) -> None:
    from sklearn.datasets import load_sample_images

    photographs, (height, width) = load_sample_images().images, _CROP_SHAPE
    room = np.subtract(photographs[0].shape[:2], _CROP_SHAPE)
    crops = [
        photographs[index % 2][top : top + height, left : left + width].copy()
        for index, (top, left) in enumerate(np.random.default_rng(0).integers(0, room, (_CROPS, 2)))
    ]
    features = fastgabor.extract(crops, n_jobs=n_jobs)  # Loads the kernels, off the clock.
    started = time.perf_counter()
    fastgabor.extract(crops, n_jobs=n_jobs, out=features)
    rate, threads = len(crops) / (time.perf_counter() - started), thread_count(n_jobs)
    _say(f"{_CROPS} colour crops of two photographs, {height}x{width}, through 64 Gabor filters")
    _say(f"fastgabor.extract(images) -> shape {features.shape}, {features.dtype}")
    _say(f"{rate:,.0f} images a second on {counted(threads, 'thread')}")


def _draw() -> None:
    from sklearn.datasets import load_sample_image

    from fastgabor.pictures.filters import draw_responses

    bank = fastgabor.GaborBank([3, 6, 12], bandwidth=1.6, zero_mean=True, normalize="l2")
    save_picture(draw_responses(load_sample_image("china.jpg"), bank, 640), PICTURE)
    _say(f"wrote {Path(PICTURE).resolve()}")
    _say("(photograph by danielbuechele on Flickr, CC BY 2.0)")


def _segment(n_jobs: int | None) -> None:
    from PIL import Image

    from fastgabor.pictures.segments import draw_segments

    (image, truth), count = _mosaic(), len(_TEXTURES)
    labels = fastgabor.segment(image, count, n_jobs=n_jobs)
    right = sum(np.bincount(truth[labels == label]).max() for label in np.unique(labels))
    share = 100 * right / truth.size
    overlay = draw_segments(image, labels, range(1, count + 1), _MOSAIC_SIDE)
    side_by_side = np.hstack([np.dstack([image] * 3), np.asarray(overlay)])
    save_picture(Image.fromarray(side_by_side), SEGMENTS)
    _say(f"{count} made-up textures of equal brightness and contrast, most of them in two places")
    _say(f"fastgabor.segment(image, {count}) -> {share:.1f} % of the pixels right")
    _say(f"wrote {Path(SEGMENTS).resolve()}")


def _mosaic() -> tuple[np.ndarray, np.ndarray]:
    """A spiral of filtered noises around a wavy disc, and the texture of each pixel."""
    rng, count, side = np.random.default_rng(1), len(_TEXTURES), _MOSAIC_SIDE
    y, x = np.indices((side, side)) - side / 2
    angle, radius = np.arctan2(y, x), np.hypot(y, x)
    truth = ((angle + radius / 250) * 4 / np.pi % (count - 1)).astype(int) + 1
    truth[radius < 100 + 10 * np.sin(6 * angle)] = 0
    frequencies, textures = np.fft.fftfreq(side) + 1j * np.fft.fftfreq(side)[:, None], []
    for frequency, direction, spread in _TEXTURES:
        band = np.exp(-((abs(frequencies - frequency * np.exp(1j * direction)) / spread) ** 2))
        noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=(side, side))) * band).real
        textures.append(128 + 40 * noise / noise.std())
    return np.choose(truth, textures).clip(0, 255).astype(np.uint8), truth


def _recognise(n_jobs: int | None) -> None:
    from sklearn.datasets import load_digits

    from fastgabor.experiments.descriptors import GreySquare
    from fastgabor.experiments.splits import draw_splits

    digits = load_digits()
    labels = digits.target
    ((train, test),) = draw_splits(labels, dict.fromkeys(range(10), (_DIGITS,) * 2), 1, 0)
    _say(f"handwritten digits: {_DIGITS} of each to learn from, and {len(test)} others to test on")
    images = digits.images.astype(np.uint8)  # They are whole numbers, stored as floats.

    def show(name: str, answers: np.ndarray) -> None:
        _say(f"{100 * np.mean(answers == labels[test]):5.1f} %  {name:<12} {_MEANINGS[name]}")

    for name in RECOGNIZERS:
        model = make_recognizer(name, n_jobs=n_jobs).fit(images[train], labels[train])
        show(name, model.predict(images[test]))
    known, new = np.empty((2, len(train), GreySquare().count), np.float32)
    for rows, chosen in (known, train), (new, test):
        GreySquare().fill_rows(images[chosen, ..., None], rows)
    show("correlation", labels[train][(new @ known.T).argmax(axis=1)])


def _say(line: str) -> None:
    print(f"   {line}", flush=True)
