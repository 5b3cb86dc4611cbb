"""Metrics of predicted classes and their probabilities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .base import EvalMetric, Names, alias, host_pairs, register


def _class_numbers(label: np.ndarray, count: int) -> np.ndarray:
    if label.size != count:
        raise ValueError(f"there are {label.size} labels, but {count} predictions")
    return label.astype(np.int64).ravel()


def _label_probabilities(label: np.ndarray, pred: np.ndarray, axis: int = -1) -> np.ndarray:
    rows = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    return rows[np.arange(len(rows)), _class_numbers(label, len(rows))]


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right classes. Predictions are scores along `axis`, or classes already."""

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis, has_global_stats=True)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            guess = pred if pred.shape == label.shape else pred.argmax(self.axis)
            hits = guess.astype(np.int64).ravel() == _class_numbers(label, guess.size)
            self._add(int(np.count_nonzero(hits)), guess.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of labels that are among the `top_k` highest scores of their row."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, got {top_k}")
        super().__init__(
            f"{name}_{top_k}", output_names, label_names, top_k=top_k, has_global_stats=True
        )
        self.top_k = top_k

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "name": self.name.removesuffix(f"_{self.top_k}")}

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            if pred.ndim != 2:
                raise ValueError(f"expected scores of shape (examples, classes), got {pred.shape}")
            count = min(self.top_k, pred.shape[1])
            best = np.argpartition(pred, -count)[:, -count:]
            hits = best == _class_numbers(label, len(pred))[:, None]
            self._add(int(np.count_nonzero(hits)), len(pred))


def _padded(matrix: np.ndarray, size: int) -> np.ndarray:
    return np.pad(matrix, (0, max(size - len(matrix), 0)))


def _correlation(confusion: np.ndarray) -> float:
    """Matthews' coefficient for any number of classes; NaN if either side has only one."""
    counts = confusion.astype(np.float64)
    total, true, guessed = counts.sum(), counts.sum(1), counts.sum(0)
    spread = (total**2 - true @ true) * (total**2 - guessed @ guessed)
    return (
        float((total * counts.trace() - true @ guessed) / math.sqrt(spread)) if spread else math.nan
    )


class _ConfusionMetric(EvalMetric):
    """A score of the matrix that counts examples by true class (row) and predicted class.

    With `average="macro"` it is the mean of each update's score, and with "micro" the score of all.
    """

    _IS_BINARY = True

    def __init__(
        self, name: str, output_names: Names, label_names: Names, average: str, **kwargs: Any
    ) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"average must be 'macro' or 'micro', got {average!r}")
        self.average = average
        super().__init__(name, output_names, label_names, **kwargs)

    def _score(self, confusion: np.ndarray) -> float:
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self._local = self._global = np.zeros((2, 2), np.int64)

    def reset_local(self) -> None:
        super().reset_local()
        self._local = np.zeros((2, 2), np.int64)

    def _count(self, labels: Any, preds: Any) -> np.ndarray:
        confusion = np.zeros((2, 2), np.int64)
        for label, pred in host_pairs(labels, preds):
            guess = (pred if pred.shape == label.shape else pred.argmax(1)).astype(np.int64).ravel()
            truth = _class_numbers(label, guess.size)
            if self._IS_BINARY:
                if len(np.unique(truth)) > 2:
                    raise ValueError(f"{type(self).__name__} is for two classes, but got more")
                truth, guess = (truth == 1).astype(np.int64), (guess == 1).astype(np.int64)
            elif min(truth.min(initial=0), guess.min(initial=0)) < 0:
                raise ValueError(f"{type(self).__name__} got a negative class number")
            confusion = _padded(confusion, max(truth.max(initial=0), guess.max(initial=0)) + 1)
            np.add.at(confusion, (truth, guess), 1)
        return confusion

    def update(self, labels: Any, preds: Any) -> None:
        batch = self._count(labels, preds)
        if self.average == "macro":
            self._add(self._score(batch), 1)
            return
        self._local, self._global = (
            _padded(kept, len(batch)) + _padded(batch, len(kept))
            for kept in (self._local, self._global)
        )
        self.num_inst, self.global_num_inst = int(self._local.sum()), int(self._global.sum())
        self.sum_metric = self._score(self._local) * self.num_inst
        self.global_sum_metric = self._score(self._global) * self.global_num_inst


@register
class F1(_ConfusionMetric):
    """The harmonic mean of precision and recall for class 1 of two.

    With `average="macro"` it is the mean over updates, and with "micro" the score of all examples.
    """

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average, has_global_stats=True)
        self._kwargs["average"] = average

    def _score(self, confusion: np.ndarray) -> float:
        (_, false_alarms), (misses, hits) = confusion.tolist()
        return 2 * hits / (2 * hits + false_alarms + misses) if hits else 0.0


@register
class MCC(_ConfusionMetric):
    """Matthews' correlation coefficient for two classes. `average` is as for `F1`."""

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average, has_global_stats=True)
        self._kwargs["average"] = average

    def _score(self, confusion: np.ndarray) -> float:
        score = _correlation(confusion)
        return 0.0 if math.isnan(score) else score


@register
class PCC(_ConfusionMetric):
    """Matthews' correlation coefficient for any number of classes, over all examples."""

    _IS_BINARY = False

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(
            name, output_names, label_names, "micro", has_global_stats=has_global_stats
        )

    def _score(self, confusion: np.ndarray) -> float:
        return _correlation(confusion)


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean of `-log(p + eps)`, where p is the probability predicted for the label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps, has_global_stats=True)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            chances = _label_probabilities(label, pred, 1)
            chances = chances.astype(np.promote_types(chances.dtype, np.float32))
            self._add(-float(np.log(chances + self.eps).sum()), chances.size)


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(EvalMetric):
    """The exponential of the cross-entropy, for probabilities along `axis`.

    Labels equal to `ignore_label` are left out; it may be None.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(
            name,
            output_names,
            label_names,
            ignore_label=ignore_label,
            axis=axis,
            has_global_stats=True,
        )
        self.ignore_label = ignore_label
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            counts = label != self.ignore_label
            classes = np.clip(label, 0, pred.shape[self.axis] - 1)  # as `pick` does in MXNet
            chances = _label_probabilities(classes, pred, self.axis)
            chances = chances[counts.ravel()].astype(np.float64)
            self._add(-float(np.log(np.maximum(chances, 1e-10)).sum()), chances.size)

    def _value(self, total: Any, count: Any) -> Any:
        return math.exp(super()._value(total, count))
