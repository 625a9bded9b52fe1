"""Two-sided tests of whether two methods are equally good."""

import math

import numpy as np
from scipy import special


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> float:
    """McNemar's exact test on paired trials, which it takes to be independent.

    >>> round(mcnemar(np.arange(20) < 15, np.arange(20) < 9), 5)  # Six wins and no loss.
    0.03125
    """
    wins, losses = (first_right & ~second_right).sum(), (second_right & ~first_right).sum()
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def corrected_t_test(differences: np.ndarray, test_per_training_image: float) -> float:
    """Nadeau and Bengio's test on each split's difference in accuracy.

    Splits share their images, so more of them cannot shrink the error below a floor.
    """
    count, mean = len(differences), abs(differences.mean())
    error = math.sqrt(differences.var(ddof=1) * (1 / count + test_per_training_image))
    if mean < 1e-12 or error < 1e-12:
        return float(mean < 1e-12)
    return 2 * float(special.stdtr(count - 1, -mean / error))


def crossed_t_test(differences: np.ndarray) -> float:
    """A t-test on (split, image) differences, for splits that all test the same images.

    Both the training sets and the test images are samples, so the two errors add.
    """
    means = [differences.mean(axis=1), differences.mean(axis=0)]
    variances = {
        axis: each.var(ddof=1) / len(each) for axis, each in enumerate(means) if len(each) > 1
    }
    variance = sum(variances.values())
    # Welch and Satterthwaite's degrees of freedom.
    freedom = variance**2 / sum(v**2 / (len(means[axis]) - 1) for axis, v in variances.items())
    return 2 * float(special.stdtr(freedom, -abs(differences.mean()) / math.sqrt(variance)))
