"""Both papers' pipelines from files to predictions, one query, and principal components."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import fastgabor
from benchmarks import datasets
from benchmarks.rivals import peers, scripts
from benchmarks.rivals.contest import Contest, Race
from fastgabor.recognizers.papers.pca import WidePCA

Split = tuple[list[Path], np.ndarray, list[Path]]  # Training files, their labels, test files.


def hamilton_split() -> Split:
    """10 positives and 50 negatives to learn, and 100 of each to answer."""
    if folder := datasets.data_folder("caltech101"):
        rng = np.random.default_rng(0)
        names = ("airplanes", "BACKGROUND_Google")
        yes, no = (list(rng.permutation(sorted((folder / name).glob("*.jpg")))) for name in names)
    else:
        crops, photographs = datasets.jpeg_paths(550), len(datasets.shipped_photographs())
        yes, no = crops[::photographs], crops[1::photographs] + crops[2::photographs]
    return yes[:10] + no[:50], np.repeat([1, 0], [10, 50]), yes[10:110] + no[50:150]


def _draper_split() -> Split:
    """160 small grey PNG files to learn, and 38 to answer."""
    if folder := datasets.data_folder("catdog"):
        paths = sorted(folder.glob("*/*.png"))
    else:
        paths = [datasets.scratch() / f"small-{index}.png" for index in range(198)]
        for path, pixels in zip(paths, datasets.photographs_of_shape(198, 64, 64), strict=True):
            Image.fromarray(pixels).save(path)
    order = np.random.default_rng(0).permutation(len(paths))
    return [paths[at] for at in order[:160]], order[:160] // 99, [paths[at] for at in order[160:]]


def _hamilton() -> Race:
    """The rival is told the vigilance that our side has to find, and has the same nine voters."""
    train, labels, test = hamilton_split()

    def ours() -> tuple[np.ndarray, Any]:
        model = fastgabor.ArtmapRecognizer(n_jobs=1).fit(train, labels)
        return model.predict(test), model

    def check(ours: Any, theirs: Any) -> None:
        cosines = (ours[1].pca_.components_ * theirs[1].components_).sum(axis=1)
        assert np.abs(cosines).min() > 0.99
        # artlib has no distributed prediction, so the votes differ near the boundary.
        assert np.mean(ours[0] == theirs[0]) > 0.7

    vigilance = ours()[1].classifier_.artmap_.vigilance
    return Race(ours, lambda: scripts.hamilton(train, labels, test, vigilance), check)


def _draper() -> Race:
    train, labels, test = _draper_split()
    model = fastgabor.ExpertRecognizer(n_jobs=1)
    filterer = peers.opencv(fastgabor.GaborBank.petkov().kernels, "mirror")

    def views(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
        images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
        edges = [peers.edges(filterer, image) for image in images]
        return np.array(edges), np.array([peers.unit(peers.grey(image)) for image in images])

    def rival() -> np.ndarray:
        (edges, pixels), (query_edges, queries) = views(train), views(test)
        router = KMeans(model.n_clusters, n_init=1, random_state=0).fit(edges)
        routes, found = router.predict(query_edges), np.empty(len(test), int)
        for cluster in np.unique(routes):
            members = np.flatnonzero(router.labels_ == cluster)
            pca = PCA(min(model.n_components, len(members) - 1), svd_solver="arpack")
            search = NearestNeighbors(n_neighbors=1, algorithm="brute")
            search.fit(pca.fit_transform(pixels[members]))
            codes = pca.transform(queries[routes == cluster])
            found[routes == cluster] = members[search.kneighbors(codes, 1, False)[:, 0]]
        return labels[found]

    return Race(
        lambda: model.fit(train, labels).predict(test), rival, np.testing.assert_array_equal
    )


def _one_image(recognizer: str, kind: str, inputs: Callable[[int], Sequence[Any]]) -> Race:
    """Twenty single calls. The "rival" only extracts, so the aim is a ratio above 0.5."""
    images = inputs(80)
    model = getattr(fastgabor, recognizer)(n_jobs=1).fit(images[:60], np.arange(60) % 2)

    def check(answers: list[np.ndarray], features: list[np.ndarray]) -> None:
        rows = model.describe(images[60:])
        np.testing.assert_array_equal(rows[:, : features[0].size], np.vstack(features))
        np.testing.assert_array_equal(np.hstack(answers), model.predict_features(rows))

    return Race(
        lambda: [model.predict(image) for image in images[60:]],
        lambda: [fastgabor.extract(image, kind=kind) for image in images[60:]],
        check,
    )


def _pca(images: int, solver: str) -> Race:
    rows = fastgabor.extract(datasets.jpeg_paths(images))

    def check(ours: Any, theirs: Any) -> None:
        sample = rows[:: -(-images // 1000)]
        kept = [np.square(pca.transform(sample), dtype=float).sum() for pca in (ours, theirs)]
        assert abs(kept[0] / kept[1] - 1) < 1e-3

    return Race(
        lambda: WidePCA(50, n_jobs=1).fit(rows),
        lambda: PCA(50, svd_solver=solver, random_state=0).fit(rows),
        check,
    )


CONTESTS = [
    Contest("Hamilton's pipeline, 60 + 200 files", "OpenCV, scikit-learn and artlib", _hamilton),
    Contest("Draper's pipeline, 160 + 38 files", "OpenCV and scikit-learn", _draper),
    *(
        Contest(
            f"{recognizer} on single {name}",
            "`extract` alone (aim: 0.5×)",
            functools.partial(_one_image, recognizer, kind, inputs),
        )
        for recognizer, kind in (("ArtmapRecognizer", "linear"), ("ExpertRecognizer", "edges"))
        for name, inputs in (("files", datasets.jpeg_paths), ("arrays", datasets.photographs))
    ),
    *(
        Contest(
            f"PCA of {images:,} rows of 57,600",
            f"scikit-learn, {solver}",
            functools.partial(_pca, images, solver),
        )
        for images, solver in ((60, "arpack"), (9000, "randomized"))
    ),
]
