"""Small jobs that between them call every kernel, with every type that it is compiled for."""

import copy

import numpy as np

import artmap_nb
import fastgabor


def _noise(*shape: int) -> np.ndarray:
    return 255 * np.random.default_rng(0).random(shape)


def features() -> None:
    for dtype in ("uint8", "uint16", "float32", "float64"):
        for channels in (1, 3, 4):
            image = _noise(40, 100, channels).astype(dtype)[:, ::2]  # Gaps need a kernel too.
            fastgabor.extract([image], alpha=True)
    for kind in ("energy", "edges", "c1", "texture"):
        fastgabor.extract([_noise(40, 50)], kind=kind)


def maps() -> None:
    image = _noise(64, 64)
    fastgabor.convolve(image, fastgabor.GaborBank.energy())
    fastgabor.convolve(_noise(512, 512), fastgabor.GaborBank([80], orientations=1))  # It is tall.
    fastgabor.feature_maps(image, pool="mean", smooth=1, mask=image > 9)
    fastgabor.feature_maps(volume := _noise(16, 16, 16), volume=True, smooth=1, mask=volume > 9)
    fastgabor.region_features(image, image > 99)


def ridges() -> None:
    fastgabor.orientation(_noise(64, 64)).histogram()
    fastgabor.orientation(_noise(16, 16, 16), volume=True)
    fastgabor.enhance(_noise(64, 64))


def segmentation() -> None:
    image, strokes = _noise(96, 96), np.zeros((96, 96), int)
    image[:, 48:] = image[::4, 48:].repeat(4, axis=0)
    strokes[20:70, 20], strokes[20:70, 70] = 1, 2
    fastgabor.segment(image, 2)
    for smooth in ("regions", 1.0):
        fastgabor.PixelClassifier(smooth=smooth).fit(image, strokes).predict(image)
    bands = _noise(96, 96, 6)  # Trees vote on these.
    fastgabor.PixelClassifier(smooth=0, channel_axis=-1).fit(bands, strokes).predict(bands)


def recognizers() -> None:
    from fastgabor.recognizers.kernel_ridge.similarity import Similarity, as_bytes, kernel_rates

    images, labels = _noise(80, 16, 16), np.arange(80) % 2
    for kind in (fastgabor.Recognizer, fastgabor.ArtmapRecognizer, fastgabor.ExpertRecognizer):
        model = kind().fit(images[2:], labels[2:])
        model.partial_fit(images[:2], labels[:2]).predict(images)
    fastgabor.Recognizer().fit(images[:8]).familiarity(images[:8])
    # Only thousands of examples would reach the kernel for compressed codes.
    rows = as_bytes(fastgabor.Recognizer().describe(images))
    similarity = Similarity(rates := kernel_rates(rows), np.ones_like(rates), 0.0).compressed(
        rows, 0
    )
    similarity.among(similarity.coded(rows), 1)


def flaws() -> None:
    images = _noise(13, 64, 64)
    fastgabor.Inspector().fit(images[1:]).find(images[0])


def objects() -> None:
    examples = _noise(3, 32, 32)
    fastgabor.Detector().fit(examples, _noise(3, 96, 96)).detect(np.tile(examples[0], (2, 2)))


def tables() -> None:
    labels = np.arange(300) % 3
    for dtype in ("float32", "float64"):
        for rows in (_noise(300, 2).astype(dtype), _noise(300, 200).astype(dtype)):
            artmap_nb.FuzzyART().fit(rows).predict(rows)
            artmap_nb.NearestSubspaceMatcher().fit(rows, labels).add(rows, labels).predict(rows)
            copy.deepcopy(artmap_nb.FuzzyARTMAP().fit(rows, labels)).predict(rows)
        artmap_nb.FuzzyARTMAP().fit(rows[:, :2], rows[:, 0] > 99).predict(rows[:, :2])
    artmap_nb.FuzzyARTMAP(epsilon=-1).fit(rows[:, :2], np.arange(300) // 3)  # Long searches.
