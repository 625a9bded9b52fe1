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
from fastgabor.recognizers.kernel_ridge import calibration, ridge
from fastgabor.recognizers.kernel_ridge.examples import Examples, TrainingImages, first_copies
from fastgabor.recognizers.kernel_ridge.extremes import Extremes, joint_scores, left_out_oddities
from fastgabor.recognizers.kernel_ridge.familiarity import FamiliarityScorer, p_values
from fastgabor.recognizers.kernel_ridge.growing_array import GrowingArray
from fastgabor.recognizers.kernel_ridge.near_copies import joined_groups, near_copies
from fastgabor.recognizers.kernel_ridge.posterior import Posterior, weighted_sums
from fastgabor.recognizers.kernel_ridge.products import CodedRows
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes
from fastgabor.recognizers.kernel_ridge.similarity import Similarity, extra_values
from fastgabor.recognizers.kernel_ridge.weighting import choose_similarity
from fastgabor.recognizers.results import joined

_UNCOMPRESSED = 2048  # More examples are compared by their compressed codes.
_PAIR_WORK = 10_000, 20_000  # The least and the most products for comparing two codes.
_EXAMPLE_WORK = 50e6  # Examples times that work: with more examples, codes are shorter.
_AXES_SAMPLE = 768  # Examples that give the codes' axes.
# Up to this many examples, all are centres. That is the most accurate, but its time is cubic.
_EXACT = 8192
_CENTRES = 4096  # Of more examples, this many are centres, or one of each class.
# The others are not fitted closely, so half of each code serves them as well as all of it.
_DETAIL_OF_OTHERS = 0.5
_CALIBRATION = 4096  # At most this many examples calibrate the probabilities.
# `partial_fit` fits afresh up to 64 examples, and then whenever an eighth of them have changed.
_FEW, _STALE = 64, 1 / 8
_MEANS_IN_EMBEDDING = 1.5  # Less made worse neighbours, and more no better clusters.
_QUERIES = 16  # Images that a thread answers at once.


class Answers(NamedTuple):
    """A row for each image."""

    logits: np.ndarray  # (image, class). Unlike the probabilities, they never fade.
    probabilities: np.ndarray
    scores: np.ndarray  # Higher for more familiar images.
    familiarity: np.ndarray  # The scores' ranks among the examples'.


@dataclasses.dataclass(eq=False)
class RidgeModel:
    """Examples, and the regression on them."""

    examples: Examples
    weights: np.ndarray  # The examples' weights, as `calibration.relative_weights` bounds them.
    similarity: Similarity
    codes: GrowingArray  # The examples as the similarity compares them, and their norms.
    norms: GrowingArray
    self_similarities: np.ndarray  # float32, for each example.
    penalty: float  # Of an example of weight 1.
    centres: np.ndarray  # The sorted indices of the examples that queries are compared with.
    posterior: Posterior
    sharpness: float  # With the classes' gains and biases, it turns means into logits.
    biases: np.ndarray
    oddities: np.ndarray | None  # Of each centre's extremes, if the descriptions have those.
    whole_scores: np.ndarray | None = None  # Each centre's score as a whole; None to compute it.
    changes: int = 0  # Examples added or corrected since the similarity was chosen.

    def __post_init__(self) -> None:
        rows, labels = self.examples.rows.values, self.examples.labels
        self._centres = CodedRows(self.codes.values, self.norms.values, self.centres)
        sizes = calibration.class_sizes(labels, self.weights)
        self.gains = self.sharpness * calibration.class_gains(sizes)
        self._intercepts = self.biases + calibration.class_priors(labels, self.weights)
        self.scorer = FamiliarityScorer(
            rows, self.centres, labels[self.centres], self.left_out(), self.whole_scores
        )
        scores = self.whole_scores = self.scorer.scores
        self.extremes: Extremes | None = None
        if self.oddities is not None:
            with serial_libraries():
                self.extremes = Extremes(extra_values(rows)[self.centres])
            self._usual_signs = np.stack([self.oddities, -scores])
            scores = joint_scores(self._usual_signs, self._usual_signs)
        self.ranked = np.sort(scores)

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Each centre's means and variance, had it not been learnt."""
        noise = ridge.noise_of(self.penalty, self.weights[self.centres])
        means, variances = self.posterior.left_out(self.examples.labels[self.centres], noise)
        return means, variances + self.penalty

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
        rows, labels = examples.rows.values, examples.labels
        weights = calibration.relative_weights(labels, examples.weights)
        if similarity is None or penalty is None:
            chosen, penalty = choose_similarity(rows, labels, weights, n_jobs)
            similarity = similarity or _compressed_if_large(chosen, examples)
        if centres is None:
            count = len(rows) if len(rows) <= _EXACT else max(_CENTRES, len(examples.classes))
            centres = spread_over_classes(labels, count)
        coded = similarity.coded(rows, n_jobs)
        copies = list(near_copies(coded.take(centres), labels[centres], similarity, n_jobs))
        targets, noise = ridge.indicators(labels), ridge.noise_of(penalty, weights)
        posterior, left_out = _regression(
            similarity, coded, centres, copies, targets, noise, n_jobs
        )

        sample = spread_over_classes(labels[centres], _CALIBRATION)
        sizes = calibration.class_sizes(labels, weights)
        loss = calibration.LeaveOneOutLoss(labels[centres[sample]], sizes, weights[centres[sample]])
        sharpness, biases = calibration.calibrate(left_out[sample], loss)
        oddities = None
        if (values := extra_values(rows)[centres]).size:
            oddities = left_out_oddities(values, joined_groups(copies, len(centres)))
        codes = GrowingArray.with_room([coded.rows]) if similarity.compression else examples.rows
        return cls(
            examples=examples,
            weights=weights,
            similarity=similarity,
            codes=codes,
            norms=GrowingArray(coded.norms),
            self_similarities=similarity.own(coded),
            penalty=penalty,
            centres=centres,
            posterior=posterior,
            sharpness=sharpness,
            biases=biases,
            oddities=oddities,
        )

    def updated(self, given: TrainingImages, weighted: bool, n_jobs: int | None) -> Self:
        """The model after further images. A known image is corrected, or changes nothing.

        A known image with the same label keeps its weight, unless the caller has `weighted` it.
        """
        (given, firsts), old = given.merged(), self.examples
        given = given.take(np.flatnonzero(firsts))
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
        # Settings can be chosen only once two classes have two examples each.
        first_choice = (np.bincount(old.labels) > 1).sum() < 2 <= (sizes > 1).sum()
        if (
            reweighted
            or first_choice
            or len(examples) <= _FEW
            or self.changes + count > _STALE * len(self.centres)
            or not sizes.all()
            or not np.isin(moved, self.centres).all()
            or any(map(self.posterior.has_copies, self.centres.searchsorted(moved)))
        ):
            return self.solved(Examples.distinct(examples.as_images(), examples.numbered), n_jobs)
        posterior = self.posterior.widened(columns, len(sizes))
        for centre, example in zip(self.centres.searchsorted(moved), moved, strict=True):
            posterior = posterior.relabelled(centre, before[example], examples.labels[example])
        biases = np.zeros(len(sizes))
        biases[columns] = self.biases
        return self._extended(examples, posterior, biases, self.changes + count, n_jobs)

    def _extended(
        self,
        examples: Examples,
        posterior: Posterior,
        biases: np.ndarray,
        changes: int,
        n_jobs: int | None,
    ) -> Self:
        """The model with the examples beyond its own as further centres."""
        added = np.arange(len(self.examples), len(examples), dtype=np.int64)
        new = self.similarity.coded(rows := examples.rows.values[added])
        codes = self.codes.plus(new.rows) if self.similarity.compression else examples.rows
        norms, centres = self.norms.plus(new.norms), np.concatenate([self.centres, added])
        kernel = self.similarity.between(
            new, CodedRows(codes.values, norms.values, centres), n_jobs
        )
        own = kernel.diagonal(len(self.centres)).copy()
        np.fill_diagonal(kernel[:, len(self.centres) :], own + self.similarity.lost_variance(new))
        weights = calibration.relative_weights(examples.labels, examples.weights)[added]
        noises = ridge.noise_of(self.penalty, weights)
        for place, (label, noise) in enumerate(zip(examples.labels[added], noises, strict=True)):
            posterior = posterior.extended(
                kernel[place, : len(self.centres) + place + 1], label, noise
            )
        oddities = self.oddities
        if self.extremes and oddities is not None:
            oddities = np.concatenate([oddities, self.extremes.oddities(extra_values(rows))])
        return dataclasses.replace(
            self,
            examples=examples,
            weights=np.concatenate([self.weights, weights]),
            codes=codes,
            norms=norms,
            self_similarities=np.concatenate([self.self_similarities, own]),
            centres=centres,
            posterior=posterior,
            biases=biases,
            oddities=oddities,
            whole_scores=None,
            changes=changes,
        )

    def without(self, gone: np.ndarray, n_jobs: int | None) -> Self:
        """What is learnt from the examples that this mask does not mark."""
        if not gone.any():
            return self
        kept = self.examples.as_images().take(np.flatnonzero(~gone))
        return self.solved(Examples.distinct(kept, self.examples.numbered), n_jobs)

    def answer(self, rows: np.ndarray, n_jobs: int | None) -> Answers:
        """The class, the probabilities and the familiarity of each int8 description."""
        parts = runs(len(rows) or 1, _QUERIES)
        each = n_jobs if len(parts) == 1 else 1
        return joined(thread_map(lambda part: self._answer(rows[part], each), parts, n_jobs))

    def nearest(
        self, rows: np.ndarray, count: int, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, count) indices of examples, nearest first, and their distances in the kernel."""
        queries, every = self.similarity.coded(rows), np.arange(len(self.examples), dtype=np.int64)
        kernel = self.similarity.between(queries, self._centres._replace(chosen=every), n_jobs)
        squares = self.similarity.own(queries)[:, None] + self.self_similarities - 2 * kernel
        order = squares.argsort(axis=1, kind="stable")[:, :count].copy()
        return order, np.sqrt(np.maximum(np.take_along_axis(squares, order, 1), 0))

    def embedded(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(rows, EMBEDDING + classes): a direction from the typical example, and the means."""
        looks = self.similarity.embedded(rows) - self._typical_look
        looks /= np.sqrt(np.square(looks).sum(axis=1, keepdims=True)) + np.float32(1e-6)
        kernel = self.similarity.between(self.similarity.coded(rows), self._centres, n_jobs)
        means = weighted_sums(kernel + np.float32(ridge.OFFSET), self.posterior.coefficients)
        return np.concatenate([looks, _MEANS_IN_EMBEDDING * means], axis=1, dtype=np.float32)

    @functools.cached_property
    def _typical_look(self) -> np.ndarray:
        mean = self.examples.rows.values.mean(axis=0, keepdims=True)
        return self.similarity.embedded(mean.astype(np.float32))

    def _answer(self, rows: np.ndarray, n_jobs: int | None) -> Answers:
        queries = self.similarity.coded(rows)
        kernel = self.similarity.between(queries, self._centres, n_jobs)
        priors = self.similarity.own(queries) + self.similarity.lost_variance(queries)
        means, variances = self.posterior.answer(kernel, priors)
        scores, trust = self.scorer.judge(rows, means, variances + self.penalty)
        if self.extremes:
            signs = np.stack([self.extremes.oddities(extra_values(rows)), -scores])
            scores = joint_scores(signs, self._usual_signs)
        logits = self.gains * means + self._intercepts
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        # A little trust always remains, which keeps the classes in their order.
        trust = np.maximum(trust, 1e-3)[:, None]
        shares = trust * odds / odds.sum(axis=1, keepdims=True) + (1 - trust) / odds.shape[1]
        return Answers(logits, shares, scores, p_values(scores, self.ranked))


def _compressed_if_large(similarity: Similarity, examples: Examples) -> Similarity:
    if len(examples) <= _UNCOMPRESSED:
        return similarity
    sample = examples.rows.values[spread_over_classes(examples.labels, _AXES_SAMPLE)]
    return similarity.compressed(sample, np.clip(_EXAMPLE_WORK / len(examples), *_PAIR_WORK))


def _regression(
    similarity: Similarity,
    coded: CodedRows,
    centres: np.ndarray,
    copies: list[np.ndarray],
    targets: np.ndarray,
    noise: np.ndarray,
    n_jobs: int | None,
) -> tuple[Posterior, np.ndarray]:
    """What is learnt from all the coded examples, and the answer for each centre left out alone."""
    columns, of_all = coded.take(centres), None
    kernel = similarity.among(columns, n_jobs)
    np.fill_diagonal(kernel, kernel.diagonal() + similarity.lost_variance(columns))

    def against_centres(examples: np.ndarray) -> np.ndarray:
        rough = dataclasses.replace(similarity, detail=_DETAIL_OF_OTHERS)
        return rough.between(coded.take(examples), columns, n_jobs)

    if len(centres) < len(targets):
        of_all = ridge.solve_with_centres(kernel, against_centres, centres, targets, noise)
    in_place = bool(similarity.compression)
    exact = ridge.solve_exactly(kernel, targets[centres], noise[centres], in_place)
    return Posterior.of(exact, targets[centres], copies, of_all), (of_all or exact).left_out
