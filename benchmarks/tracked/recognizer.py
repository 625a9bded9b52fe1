"""`Recognizer` over time: fitting descriptions, learning one more, and answering for one."""

import copy
from typing import ClassVar

import numpy as np
from sklearn.datasets import load_digits

from fastgabor import Recognizer


class Learning:
    params: ClassVar = [1000, 3000]
    param_names = ("examples",)
    timeout, number, repeat = 300, 1, 3

    def setup(self, count: int) -> None:
        digits, rng = load_digits(), np.random.default_rng(0)
        chosen = np.arange(count + 2) % len(digits.images)
        images = digits.images[chosen] + rng.normal(size=(count + 2, 8, 8))
        self.rows, self.labels = Recognizer().describe(images), digits.target[chosen]
        self.model = Recognizer(n_jobs=1).fit_features(self.rows[2:], self.labels[2:])
        self.model.partial_fit_features(self.rows[1:2], self.labels[1:2])

    def time_fit(self, count: int) -> None:
        Recognizer(n_jobs=1).fit_features(self.rows[2:], self.labels[2:])

    def time_one_more(self, count: int) -> None:
        copy.copy(self.model).partial_fit_features(self.rows[:1], self.labels[:1])

    def time_predict_one(self, count: int) -> None:
        self.model.predict_features(self.rows[:1])
