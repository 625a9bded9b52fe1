"""Giving scarce classes their true size.

People mark about as much crack as road, and as much tumour as brain. A network that believed those
shares would give the scarce class everything that is a little like it. In each function, `counts`
are the labelled pixels of each class.
"""

import numpy as np

from fastgabor.dense.segmentation.perceptron import Lesson, Perceptron, logits_of, train, winners

_SCARCE = 0.25  # A class is scarce if it fills less than this part of its share of the strokes.
_LEAST_ODDS = 0.3  # Its odds are never multiplied by less.
_GENEROSITY = 0.13  # 1 would make the classes equally common.

_TIGHTENINGS, _SUSPICION = 3, 0.3  # Each time, suspect voxels weigh this share of the strokes.
_TOLERATED = 0.15  # The share of a class's strokes that tightening may cost.
_TINY = 0.01  # A share of a volume.


def made_wary(network: Perceptron, lesson: Lesson, counts: np.ndarray) -> Perceptron:
    """The network, with lower odds for the classes that it finds to be scarce."""
    found = _classes_of(network, lesson.unlabelled)
    ratios = np.bincount(found, minlength=len(counts)) / len(found) * counts.sum() / counts
    # A class that already loses many of its own strokes is not too large.
    strengths = np.interp(_recalls(network, lesson), [0.6, 0.9], [0, 1])
    output = network.output.copy()
    output[-1] += strengths * np.log((ratios / _SCARCE).clip(_LEAST_ODDS, 1))
    return network._replace(output=output)


def made_generous(network: Perceptron, shares: np.ndarray) -> Perceptron:
    """The network, with slightly higher odds for the classes with small `shares` of its loss.

    Plentiful labels have the opposite fault. Their shares are true, and the likeliest class at each
    pixel then leaves vessels about a tenth too small.
    """
    output = network.output.copy()
    output[-1] -= _GENEROSITY * np.log(shares.clip(0.1))
    return network._replace(output=output)


def tightened(network: Perceptron, lesson: Lesson, counts: np.ndarray) -> Perceptron:
    """The network, trained again so that it finds scarce classes only where they are like strokes.

    Strokes on a few slices miss most of the tissues in a volume, so lower odds are not enough. The
    unlabelled voxels that were given to a scarce class are suspects, and are taught as the
    commonest class. Together they weigh less than the strokes, which win where the two look alike.
    """
    shares, more = np.bincount(lesson.labels, lesson.weights), lesson
    found, before = _classes_of(network, lesson.unlabelled), _recalls(network, lesson)
    for attempt in range(_TIGHTENINGS):
        areas = np.bincount(found, minlength=len(counts))
        common, scarcity = areas.argmax(), 1 - areas / areas.max()
        totals = _SUSPICION * scarcity * counts * shares[common] / counts[common]
        if not len(suspects := np.flatnonzero(totals[found] > 0)):
            break
        more = more._replace(
            samples=np.vstack([more.samples, lesson.unlabelled[suspects]]),
            labels=np.r_[more.labels, np.full(len(suspects), common)],
            weights=np.r_[more.weights, totals[found[suspects]] / areas[found[suspects]]],
        )
        tighter = train(more)
        found, lost = _classes_of(tighter, lesson.unlabelled), before - _recalls(tighter, lesson)
        # If there are many suspects, and they are hard to tell from the strokes, they are more of
        # the same: other nuclei or vessels.
        are_alike = np.mean(found[suspects] != common) + 2 * lost.max() > 0.5
        are_genuine = attempt == 0 and are_alike and len(suspects) > _TINY * len(found)
        if are_genuine or lost.max() > _TOLERATED:
            break
        network = tighter
    return network


def _classes_of(network: Perceptron, samples: np.ndarray) -> np.ndarray:
    return winners(logits_of(network, samples.T))


def _recalls(network: Perceptron, lesson: Lesson) -> np.ndarray:
    right = _classes_of(network, lesson.samples) == lesson.labels
    return np.bincount(lesson.labels, right) / np.bincount(lesson.labels)
