"""One small model of each kind. `python -m tests.storage.models` stores those that are missing."""

import json
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fastgabor
from artmap_nb import FuzzyART, FuzzyARTMAP, NearestSubspaceMatcher
from fastgabor import ArtmapRecognizer, ExpertRecognizer, GaborBank, GaborFeatures
from fastgabor.storage.files import VERSION

STORED = Path(__file__).with_name("stored")
BANK = GaborBank(4, orientations=2, size=5)
SMALL = {"bank": BANK, "size": 8, "grid": 2}


def examples(start, stop):
    """Stripes in three directions, by formula, so that no library's release changes them."""
    index, row, column = np.ogrid[start:stop, :8, :8]
    across = np.choose(index % 3, [row, column, row + column])
    images = np.cos(1.3 * across + 0.02 * index) + 0.4 * np.sin(index * 7 + row * row + 3 * column)
    return images, np.array(["level", "upright", "slanted"])[np.arange(start, stop) % 3]


def inputs_for(model, start, stop):
    images, labels = examples(start, stop)
    if isinstance(model, fastgabor.PixelClassifier):  # Two pixels of each image are scribbled.
        if model.color:
            images = np.stack([np.roll(images, shift, axis=2) for shift in range(5)], axis=-1)
        return images, np.multiply.outer(
            np.arange(start, stop) % 3 + 1, np.diag([0, 0, 1, 0, 0, 1, 0, 0])
        )
    if isinstance(model, fastgabor.Inspector):
        return images, None
    if isinstance(model, fastgabor.Detector):  # One kind of stripes is the object.
        return images[labels == "slanted"], images[labels != "slanted"]
    on_tables = isinstance(model, FuzzyART | FuzzyARTMAP | NearestSubspaceMatcher)
    return images[:, :2, :3].reshape(-1, 6) if on_tables else images, labels


def answers(model):
    """Everything that the model says about some new inputs."""
    if isinstance(model, GaborBank):
        return {"convolve": fastgabor.convolve(examples(0, 1)[0][0, :2, :2], model).view("f4")}
    if isinstance(model, fastgabor.Detector):
        return {"detect": model.detect(np.hstack(examples(40, 43)[0]), -np.inf)["score"][:1]}
    X, _ = inputs_for(model, 40, 43)
    methods = ("predict", "predict_proba", "transform")
    if isinstance(model, fastgabor.Inspector):
        methods = ("predict", "score_samples")
    if getattr(model, "classes_", ()) is None:
        methods = ("predict", "familiarity")
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}


def fitted(name):
    model = MODELS[name]()
    count = 6 if name.startswith("recognizer") else 18  # It keeps thousands of bytes of each.
    if name == "recognizer-one-class":
        return model.fit(examples(0, count)[0])
    return model if model is BANK else model.fit(*inputs_for(model, 0, count))


MODELS = {
    "recognizer": fastgabor.Recognizer,
    "recognizer-one-class": lambda: fastgabor.Recognizer(min_familiarity=0.2),
    "artmap": lambda: ArtmapRecognizer(n_components=4, n_voters=2, **SMALL),
    "artmap-early": lambda: ArtmapRecognizer(n_components=None, n_voters=1, **SMALL),
    "artmap-svm": lambda: ArtmapRecognizer(n_components=4, classifier=LinearSVC(C=0.5), **SMALL),
    "expert": lambda: ExpertRecognizer(
        n_clusters=2, n_components=3, bank=BANK, size=4, pixel_size=(4, 5)
    ),
    "fuzzy-art": lambda: FuzzyART(vigilance=0.7),
    "fuzzy-artmap": lambda: FuzzyARTMAP(n_voters=2, bounds=(-2, np.full(6, 2.0))),
    "matcher": lambda: NearestSubspaceMatcher(n_clusters=2, n_components=2, subspace="factor"),
    "pixels": lambda: fastgabor.PixelClassifier(smooth=1),
    "pixels-regions": lambda: fastgabor.PixelClassifier(BANK, smooth="regions"),
    "pixels-trees": lambda: fastgabor.PixelClassifier(smooth=0, channel_axis=-1, color="bands"),
    "inspector": lambda: fastgabor.Inspector(aligned=False),
    "inspector-aligned": lambda: fastgabor.Inspector(aligned=True),
    "detector": lambda: fastgabor.Detector(scales=1),
    "features": lambda: GaborFeatures(**SMALL),
    "bank": lambda: BANK,
    "pipeline": lambda: make_pipeline(
        GaborFeatures(kind="texture", bank=BANK), StandardScaler(), PCA(2), LogisticRegression()
    ),
}

if __name__ == "__main__":
    for name in MODELS:
        if not (path := STORED / f"{VERSION}-{name}.model").exists():
            fastgabor.save(model := fitted(name), path)
            record = {method: found.tolist() for method, found in answers(model).items()}
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
