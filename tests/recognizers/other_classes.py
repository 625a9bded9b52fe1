"""ARTMAP's fixed settings and their alternatives, on classes that Hamilton did not use.

python -m tests.recognizers.other_classes CALTECH101_FOLDER
"""

import functools
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import fastgabor
from artmap_nb import FuzzyARTMAP
from fastgabor.recognizers.papers import tuned_artmap as tuned
from fastgabor.recognizers.papers import vigilance_search as tuning
from fastgabor.recognizers.papers.pca import WidePCA

REPORTED = ("airplanes", "Faces", "Faces_easy", "Motorbikes", "BACKGROUND_Google")


def task(train, test):
    """Components and labels of both sides, each given as one table for each class."""
    pca = WidePCA().fit(np.vstack(train))
    return [
        (pca.transform(np.vstack(side)), np.repeat(range(len(side)), list(map(len, side))))
        for side in (train, test)
    ]


def one_against_others(classes, rng):
    for index, rows in enumerate(classes):
        others = classes[:index] + classes[index + 1 :]
        for _ in range(2):
            yes, picks = rng.permutation(rows), rng.permutation(len(others) * 30)[:150]
            no = np.array([others[pick // 30][pick % 30] for pick in picks])
            yield task([yes[:10], no[:50]], [yes[10:], no[50:]])


def ten_classes(classes, rng):
    for _ in range(20):
        chosen = [rng.permutation(classes[index]) for index in rng.permutation(len(classes))[:10]]
        yield task([rows[:15] for rows in chosen], [rows[15:30] for rows in chosen])


def network_with(changes, **settings):
    return FuzzyARTMAP(**settings | changes)


def main(folder):
    folders = [path for path in sorted(Path(folder).iterdir()) if path.name not in REPORTED]
    classes = [fastgabor.extract(sorted(path.glob("*.jpg"))[:50]) for path in folders]
    rng = np.random.default_rng(0)
    suites = list(one_against_others(classes, rng)), list(ten_classes(classes, rng))

    def report(name, model):
        def accuracy(train, test):
            return balanced_accuracy_score(test[1], model.fit(*train).predict(test[0]))

        print(name, *(f"{np.mean([accuracy(*t) for t in tasks]):.1%}" for tasks in suites))

    report("default", default := tuned.TunedARTMAP())
    report("plain", FuzzyARTMAP(vigilance=0.85, scaling="common", n_voters=9))
    report("nearest neighbour", KNeighborsClassifier(1))
    report("linear SVM", SVC(kernel="linear"))
    for changes in [{"alpha": a} for a in (0.05, 0.1, 0.4)] + [{"power": p} for p in (4, 8, 32)]:
        with mock.patch.object(tuned, "FuzzyARTMAP", functools.partial(network_with, changes)):
            report(changes, default)
    for first in tuning._BOX_SIZES[1:4]:
        with mock.patch.object(tuning, "_BOX_SIZES", [*dict.fromkeys([first, *tuning._BOX_SIZES])]):
            report(f"boxes of {first} first", default)
    for voters in (1, 5, 19):
        report(f"{voters} voters", tuned.TunedARTMAP(n_voters=voters))


if __name__ == "__main__":
    main(sys.argv[1])
