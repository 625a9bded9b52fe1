"""Taking examples evenly from their classes."""

import numpy as np


def places_in_class(labels: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """0, 1, 2 … for the examples of each class, as they stand or as they come in `order`."""
    order = np.arange(len(labels)) if order is None else order
    order = order[labels[order].argsort(kind="stable")]
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return places


def spread_over_classes(labels: np.ndarray, count: int) -> np.ndarray:
    """The sorted indices of at most `count` examples, as evenly from all classes as they allow."""
    places = places_in_class(labels, np.random.RandomState(0).permutation(len(labels)))
    return np.sort(np.lexsort((labels, places))[:count])
