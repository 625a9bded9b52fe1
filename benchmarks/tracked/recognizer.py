"""`Recognizer` over time: fitting descriptions, learning one more, and answering for one."""

import copy

import numpy as np
from sklearn.datasets import load_digits

from fastgabor import Recognizer

_COUNTS = (1000, 3000)

Prepared = tuple[np.ndarray, np.ndarray, dict[int, Recognizer]]  # Rows, labels, and fitted models.


class Learning:
    params = _COUNTS
    param_names = ("examples",)
    number, repeat, rounds, warmup_time = 1, 3, 1, 0

    def setup_cache(self) -> Prepared:
        """Describing and fitting take long, so all the cases share them."""
        digits, count = load_digits(), max(_COUNTS) + 2
        chosen = np.arange(count) % len(digits.images)
        images = digits.images[chosen] + np.random.default_rng(0).normal(size=(count, 8, 8))
        rows, labels = Recognizer().describe(images), digits.target[chosen]
        models = {n: Recognizer(n_jobs=1).fit_features(rows[:n], labels[:n]) for n in _COUNTS}
        return rows, labels, models

    def setup(self, prepared: Prepared, count: int) -> None:
        self.rows, self.labels, models = prepared
        self.model = copy.deepcopy(models[count])
        self.model.partial_fit_features(self.rows[-2:-1], self.labels[-2:-1])
        self.model.predict_features(self.rows[-1:])

    def time_fit(self, prepared: Prepared, count: int) -> None:
        Recognizer(n_jobs=1).fit_features(self.rows[:count], self.labels[:count])

    def time_one_more(self, prepared: Prepared, count: int) -> None:
        self.model.partial_fit_features(self.rows[-1:], self.labels[-1:])

    def time_predict_one(self, prepared: Prepared, count: int) -> None:
        self.model.predict_features(self.rows[-1:])
