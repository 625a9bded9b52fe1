"""All that a `Recognizer` has learnt, as one value that never changes.

Learning makes a new one. So a request on another thread sees the old model or the new, and an
interrupted call loses nothing.
"""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.recognizers.kernel_ridge import ridge
from fastgabor.recognizers.kernel_ridge.examples import Examples, TrainingImages, first_copies
from fastgabor.recognizers.kernel_ridge.extremes import Extremes
from fastgabor.recognizers.kernel_ridge.familiarity import FamiliarityScorer, p_values
from fastgabor.recognizers.kernel_ridge.near_copies import near_copies
from fastgabor.recognizers.kernel_ridge.posterior import Posterior, weighted_sums
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes
from fastgabor.recognizers.kernel_ridge.similarity import COLUMNS, Similarity
from fastgabor.recognizers.kernel_ridge.weighting import choose_similarity
from fastgabor.recognizers.results import joined

_CENTRES = 4096  # A fit compares queries with at most this many examples, or one of each class.
_CALIBRATION = 8192  # At most this many examples calibrate the probabilities.
# `partial_fit` fits afresh up to 64 examples, and then whenever an eighth of them have changed.
_FEW, _STALE = 64, 1 / 8
_MEANS_IN_EMBEDDING = 1.5  # Less made worse neighbours, and more no better clusters.
_QUERIES = 16  # Images that a thread answers at once.


class Answers(NamedTuple):
    """A row for each image."""

    best: np.ndarray  # The index of its likeliest class, even if the probabilities have faded.
    probabilities: np.ndarray
    familiarity: np.ndarray


@dataclasses.dataclass(eq=False)
class RidgeModel:
    """Examples, and the regression on them."""

    examples: Examples
    similarity: Similarity
    self_similarities: np.ndarray  # float32, for each example.
    penalty: float  # Of an example of typical weight.
    typical_weight: float
    centres: np.ndarray  # The sorted indices of the examples that queries are compared with.
    posterior: Posterior
    sharpness: float  # With the classes' gains and biases, it turns means into logits.
    biases: np.ndarray
    changes: int = 0  # Examples added or corrected since the similarity was chosen.

    def __post_init__(self) -> None:
        examples, labels = self.examples, self.examples.labels[self.centres]
        self._centres = examples.signatures.take(self.centres)
        sizes = ridge.class_sizes(examples.labels, examples.weights)
        self.gains = self.sharpness * ridge.class_gains(sizes)
        self._intercepts = self.biases + ridge.class_priors(examples.labels, examples.weights)
        noise = self._noise(examples.weights[self.centres])
        means, variances = self.posterior.left_out(labels, noise)
        self._scorer = FamiliarityScorer(self._centres, labels, means, variances + self.penalty)
        self._extremes: Extremes | None = None
        if examples.rows.values.shape[1] > COLUMNS:
            with serial_libraries():
                self._extremes = Extremes(self._centres, self._scorer.scores)
        self._ranked = np.sort((self._extremes or self._scorer).scores)

    @classmethod
    def fitted(cls, given: TrainingImages, n_jobs: int | None, numbered: int = 0) -> Self:
        """What is learnt from these images alone. For `numbered`, see `Examples`."""
        given = given.distinct()
        return cls.solved(Examples.of(given.take(np.flatnonzero(given.weights)), numbered), n_jobs)

    @classmethod
    @serial_libraries()
    def solved(
        cls,
        examples: Examples,
        n_jobs: int | None,
        similarity: Similarity | None = None,
        centres: np.ndarray | None = None,
        penalty: float | None = None,
    ) -> Self:
        """The regression and its calibration. The settings that are not given are chosen."""
        labels, typical = examples.labels, float(examples.weights.mean())
        weights, targets = examples.weights / typical, ridge.indicators(labels)
        if similarity is None or penalty is None:
            chosen, penalty = choose_similarity(examples.rows.values, labels, weights, n_jobs)
            similarity = similarity or chosen
        if centres is None:
            centres = spread_over_classes(labels, max(_CENTRES, len(examples.classes)))
        noise, signatures = ridge.noise_of(penalty, weights), examples.signatures
        if len(centres) == len(examples):
            solution = ridge.solve_exactly(similarity.among(signatures, n_jobs), targets, noise)
        else:
            kernel = similarity.between(signatures.rows, signatures.take(centres), n_jobs)
            solution = ridge.solve_with_centres(kernel, centres, targets, noise)
            kernel = kernel[centres]
            solution = solution._replace(whitening=ridge.whitening_of(kernel, noise[centres]))
        copies = near_copies(signatures.take(centres), labels[centres], similarity, n_jobs)
        errors = (targets - solution.left_out)[centres]
        posterior = Posterior.of(solution, targets[centres], errors, copies)
        sample = spread_over_classes(labels, _CALIBRATION)
        trial = ridge.LeaveOneOutLoss(
            labels[sample], ridge.class_sizes(labels, weights), weights[sample]
        )
        calibration = ridge.calibrate(solution.left_out[sample], trial)
        own = similarity.own(signatures.rows)
        return cls(examples, similarity, own, penalty, typical, centres, posterior, *calibration)

    def updated(self, given: TrainingImages, weighted: bool, n_jobs: int | None) -> Self:
        """The model after further images. A known image is corrected, or changes nothing.

        A known image with the same label keeps its weight, unless the caller has `weighted` it.
        """
        given, old = given.distinct(), self.examples
        places = first_copies(given.rows, old.rows.values)
        if not weighted:
            same = (places >= 0) & (old.classes[old.labels[places]] == given.labels)
            given = given._replace(weights=np.where(same, old.weights[places], given.weights))
        wanted = np.flatnonzero((places >= 0) | (given.weights > 0))
        examples = old.revised(given.take(wanted), places[wanted])
        columns = examples.classes.searchsorted(old.classes)
        before = columns[old.labels]
        moved = np.flatnonzero(examples.labels[: len(old)] != before)
        reweighted = (examples.weights[: len(old)] != old.weights).any()
        if not (count := len(moved) + len(examples) - len(old)) and not reweighted:
            return dataclasses.replace(self, examples=examples)
        sizes = np.bincount(examples.labels, minlength=len(examples.classes))
        if (
            reweighted
            or len(examples) <= _FEW
            or self.changes + count > _STALE * len(self.centres)
            or not sizes.all()
            or (np.bincount(old.labels) > 1).sum()
            < 2
            <= (sizes > 1).sum()  # Settings can be tuned now.
            or not np.isin(moved, self.centres).all()
            or any(map(self.posterior.has_copies, self.centres.searchsorted(moved)))
        ):
            return self.fitted(examples.as_given(), n_jobs, examples.numbered)

        posterior = self.posterior.widened(columns, len(sizes))
        for centre, example in zip(self.centres.searchsorted(moved), moved, strict=True):
            posterior = posterior.relabelled(centre, before[example], examples.labels[example])
        added = np.arange(len(old), len(examples), dtype=np.int64)
        centres, signatures = np.concatenate([self.centres, added]), examples.signatures
        kernel = self.similarity.between(signatures.rows[added], signatures.take(centres), n_jobs)
        noises = self._noise(examples.weights[added])
        for count_before, (row, label, noise) in enumerate(
            zip(kernel, examples.labels[added], noises, strict=True), len(self.centres)
        ):
            posterior = posterior.extended(row[: count_before + 1], label, noise)
        biases = np.zeros(len(sizes))
        biases[columns] = self.biases
        return dataclasses.replace(
            self,
            examples=examples,
            self_similarities=np.concatenate(
                [self.self_similarities, kernel.diagonal(len(self.centres))]
            ),
            centres=centres,
            posterior=posterior,
            biases=biases,
            changes=self.changes + count,
        )

    def without(self, gone: np.ndarray, n_jobs: int | None) -> Self:
        """What is learnt from the examples that this mask does not mark."""
        if not gone.any():
            return self
        kept = self.examples.as_given().take(np.flatnonzero(~gone))
        return self.fitted(kept, n_jobs, self.examples.numbered)

    def answer(self, rows: np.ndarray, n_jobs: int | None) -> Answers:
        """The class, the probabilities and the familiarity of each int8 description."""
        parts = runs(len(rows) or 1, _QUERIES)
        each = n_jobs if len(parts) == 1 else 1
        return joined(thread_map(lambda part: self._answer(rows[part], each), parts, n_jobs))

    def nearest(
        self, rows: np.ndarray, count: int, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, count) indices of examples, nearest first, and their distances in the kernel."""
        kernel = self.similarity.between(rows, self.examples.signatures, n_jobs)
        squares = self.similarity.own(rows)[:, None] + self.self_similarities - 2 * kernel
        order = squares.argsort(axis=1, kind="stable")[:, :count].copy()
        return order, np.sqrt(np.maximum(np.take_along_axis(squares, order, 1), 0))

    def embedded(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(rows, EMBEDDING + classes): a direction from the typical example, and the means."""
        looks = self.similarity.embedded(rows) - self._typical_look
        looks /= np.sqrt(np.square(looks).sum(axis=1, keepdims=True)) + np.float32(1e-6)
        kernel = self.similarity.between(rows, self._centres, n_jobs) + np.float32(ridge.OFFSET)
        means = weighted_sums(kernel, self.posterior.coefficients)
        return np.concatenate([looks, _MEANS_IN_EMBEDDING * means], axis=1, dtype=np.float32)

    @functools.cached_property
    def _typical_look(self) -> np.ndarray:
        mean = self.examples.rows.values.mean(axis=0, keepdims=True)
        return self.similarity.embedded(mean.astype(np.float32))

    def _answer(self, rows: np.ndarray, n_jobs: int | None) -> Answers:
        kernel = self.similarity.between(rows, self._centres, n_jobs)
        means, variances = self.posterior.answer(kernel, self.similarity.own(rows))
        scores, trust = self._scorer.judge(rows, means, variances + self.penalty)
        if self._extremes:
            scores = self._extremes.judge(rows, scores)
        logits = self.gains * means + self._intercepts
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        # A little trust always remains, which keeps the classes in their order.
        trust = np.maximum(trust, 1e-3)[:, None]
        shares = trust * odds / odds.sum(axis=1, keepdims=True) + (1 - trust) / odds.shape[1]
        return Answers(logits.argmax(axis=1), shares, p_values(scores, self._ranked))

    def _noise(self, weights: np.ndarray) -> np.ndarray:
        return ridge.noise_of(self.penalty, weights / self.typical_weight)
