"""The metrics of MXNet 2.0. Unlike those of `mx.metric`, all pool the samples of their batches."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy

from .. import metric as classic
from .. import numpy as mx_numpy
from ..metric import (
    PCC,
    Accuracy,
    CustomMetric,
    EvalMetric,
    Loss,
    TopKAccuracy,
    Torch,
    check_label_shapes,
    np,
)
from ..metric.base import Names, host_arrays, host_pairs
from ..metric.classification import _class_numbers, _label_probabilities

__all__ = [
    "EvalMetric",
    "CompositeEvalMetric",
    "CustomMetric",
    "create",
    "register",
    "alias",
    "np",
    "check_label_shapes",
    "one_hot",
    "predict_with_threshold",
    "Accuracy",
    "TopKAccuracy",
    "BinaryAccuracy",
    "F1",
    "Fbeta",
    "MCC",
    "PCC",
    "CrossEntropy",
    "Perplexity",
    "MAE",
    "MSE",
    "RMSE",
    "MeanPairwiseDistance",
    "MeanCosineSimilarity",
    "PearsonCorrelation",
    "Loss",
    "Torch",
]

_Class = TypeVar("_Class", bound=type)
# The names that mean another metric here than in `mx.metric`.
_BY_NAME: dict[str, type] = {}


def alias(*names: str) -> Callable[[_Class], _Class]:
    """A class decorator that lets `create` find a metric under these names, in any case."""

    def register_names(klass: _Class) -> _Class:
        _BY_NAME.update(dict.fromkeys(map(str.lower, names), klass))
        return klass

    return register_names


def register(klass: _Class, name: str | None = None) -> _Class:
    """A class decorator that lets `create` find a metric under its own name, or under `name`."""
    return alias(name or klass.__name__)(klass)


def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes a metric from its name, a function of NumPy arrays, a config or a list of those."""
    if isinstance(metric, str) and metric.startswith(("[", "{")):
        metric = json.loads(metric)
        if isinstance(metric, list):
            metric, kwargs = metric
    if isinstance(metric, dict):
        return create(**metric)
    if isinstance(metric, list):
        return CompositeEvalMetric([create(part, *args, **kwargs) for part in metric])
    if isinstance(metric, str) and metric.lower() in _BY_NAME:
        return _BY_NAME[metric.lower()](*args, **kwargs)
    return classic.create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(classic.CompositeEvalMetric):
    """Several metrics of the same batches."""

    def __init__(self, metrics: Sequence[Any] | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__([create(metric) for metric in metrics or ()], *args, **kwargs)

    def add(self, metric: Any) -> None:
        super().add(create(metric))


def predict_with_threshold(pred: Any, threshold: Any = 0.5) -> Any:
    """Whether each score passes the threshold: a number, or an array with one for each class."""
    if getattr(threshold, "ndim", 0) and threshold.shape[-1] != pred.shape[-1]:
        raise ValueError(f"there are {threshold.shape[-1]} thresholds for {pred.shape[-1]} classes")
    return pred > threshold


def one_hot(idx: Any, num: int) -> Any:
    """An int32 row of `num` zeros for each class number, with a 1 in its place."""
    return (idx[:, None] == mx_numpy.arange(num, dtype="int64", ctx=idx.ctx)).astype("int32")


def _passes(scores: numpy.ndarray, threshold: Any) -> numpy.ndarray:
    return predict_with_threshold(scores, host_arrays([threshold])[0].astype(scores.dtype))


def _binary_outcomes(label: numpy.ndarray, pred: numpy.ndarray, threshold: Any) -> Any:
    """Columns of the truth and of the guesses, from a score, or a pair of them, for each label."""
    if label.max(initial=0) > 1:
        raise ValueError(f"expected the labels 0 and 1, got {label.max()}")
    if pred.size == 2 * label.size and pred.shape[-1] == 2:
        pred = pred[..., 1]
    scores = pred if pred.dtype.kind == "f" else pred.astype(numpy.float64)
    guess = _passes(scores, threshold).reshape(-1, 1)
    return _class_numbers(label, guess.size)[:, None] == 1, guess


@register
class BinaryAccuracy(EvalMetric):
    """The share of scores that pass `threshold` just where their label is 1."""

    def __init__(
        self,
        name: str = "binary_accuracy",
        output_names: Names = None,
        label_names: Names = None,
        threshold: Any = 0.5,
    ) -> None:
        super().__init__(name, output_names, label_names, threshold=threshold)
        self.threshold = threshold

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            truth, guess = _binary_outcomes(label, pred, self.threshold)
            self._add(int(numpy.count_nonzero(truth == guess)), guess.size)


@register
class Fbeta(EvalMetric):
    """The harmonic mean of precision and recall, where recall counts `beta` squared times.

    `class_type` is "binary", "multiclass" (the best score wins) or "multilabel". `average` is
    "micro" to pool the classes, "macro" for the mean of their scores, or None for each score.
    """

    def __init__(
        self,
        name: str = "fbeta",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        beta: float = 1,
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        if class_type not in ("binary", "multiclass", "multilabel"):
            raise ValueError(
                f"class_type must be 'binary', 'multiclass' or 'multilabel', got {class_type!r}"
            )
        if average not in ("micro", "macro", None):
            raise ValueError(f"average must be 'micro', 'macro' or None, got {average!r}")
        self.class_type = class_type
        self.beta = beta
        self.threshold = threshold
        self.average = average
        settings = {"class_type": class_type, "threshold": threshold, "average": average}
        super().__init__(name, output_names, label_names, beta=beta, **settings)

    def reset(self) -> None:
        super().reset()
        self._counts: Any = None  # rows of hits, labels and guesses, with a column for each class

    def reset_local(self) -> None:
        self.reset()

    def _outcomes(self, label: numpy.ndarray, pred: numpy.ndarray) -> Any:
        if self.class_type == "binary":
            return _binary_outcomes(label, pred, self.threshold)
        scores = pred.reshape(-1, pred.shape[-1]).astype(numpy.result_type(pred, numpy.float16))
        if self.class_type == "multilabel":
            check_label_shapes(label, pred, shape=True)
            return label.reshape(scores.shape) == 1, _passes(scores, self.threshold)
        classes = numpy.arange(scores.shape[1])
        if label.max(initial=0) >= len(classes):
            raise ValueError(f"there are {len(classes)} classes, but a label is {label.max()}")
        truth = _class_numbers(label, len(scores))
        return truth[:, None] == classes, scores.argmax(1)[:, None] == classes

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            truth, guess = self._outcomes(label, pred)
            counts = numpy.stack([(truth & guess).sum(0), truth.sum(0), guess.sum(0)])
            if self._counts is not None and self._counts.shape != counts.shape:
                raise ValueError(f"expected {self._counts.shape[1]} classes, got {counts.shape[1]}")
            self._counts = counts if self._counts is None else self._counts + counts
            self.num_inst += len(truth)
            self.sum_metric = self._score() * self.num_inst

    def _score(self) -> Any:
        hits, labels, guesses = self._counts.sum(1) if self.average == "micro" else self._counts
        weight = self.beta**2
        scores = (1 + weight) * hits / numpy.maximum(weight * labels + guesses, 1e-12)
        return mx_numpy.array(scores, "float64") if self.average is None else float(scores.mean())


@register
class F1(Fbeta):
    """`Fbeta` with precision and recall counting alike."""

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        super().__init__(name, output_names, label_names, class_type, 1, threshold, average)
        del self._kwargs["beta"]


@register
class MCC(classic.MCC):
    """Matthews' correlation coefficient for two classes. A score above 0.5 means class 1."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        del self._kwargs["average"]

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            truth, guess = _binary_outcomes(label, pred, 0.5)
            super().update([truth], [guess])


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean of `-log(max(p, eps))`, where p is the probability predicted for the label.

    Labels equal to `ignore_label` are left out. With `from_logits`, a softmax comes first.
    """

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.eps = eps
        self.ignore_label = ignore_label
        self.axis = axis
        self.from_logits = from_logits
        super().__init__(name, output_names, label_names, **vars(self))

    def update(self, labels: Any, preds: Any) -> None:
        for label, scores in host_pairs(labels, preds):
            pred = scores.astype(numpy.float64)
            if self.from_logits:
                pred = numpy.exp(pred - pred.max(self.axis, keepdims=True))
                pred /= pred.sum(self.axis, keepdims=True)
            classes = numpy.clip(label, 0, pred.shape[self.axis] - 1)  # as `pick` does in MXNet
            chances = _label_probabilities(classes, pred, self.axis)
            chances = chances[label.ravel() != self.ignore_label]
            self._add(-float(numpy.log(numpy.maximum(chances, self.eps)).sum()), chances.size)


@register
class Perplexity(CrossEntropy):
    """The exponential of `CrossEntropy`."""

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, ignore_label, axis, from_logits, name, output_names, label_names)

    def _value(self, total: Any, count: Any) -> Any:
        return math.exp(super()._value(total, count))


class _SampleMetric(EvalMetric):
    """The mean over samples of a score of each one's errors."""

    def _scores(self, errors: numpy.ndarray) -> numpy.ndarray:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for pair in host_pairs(labels, preds):
            label, pred = (x[:, None] if x.ndim == 1 else x for x in pair)
            errors = numpy.subtract(label, pred, dtype=numpy.float64)
            rows = errors.reshape(len(errors), math.prod(errors.shape[1:]))
            self._add(float(self._scores(rows).sum()), len(rows))


@register
class MAE(_SampleMetric):
    """The mean absolute error."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _scores(self, errors: numpy.ndarray) -> numpy.ndarray:
        return numpy.abs(errors).mean(1)


@register
class MSE(_SampleMetric):
    """The mean squared error."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _scores(self, errors: numpy.ndarray) -> numpy.ndarray:
        return numpy.square(errors).mean(1)


@register
class RMSE(MSE):
    """The root of the mean squared error."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _value(self, total: Any, count: Any) -> Any:
        return math.sqrt(super()._value(total, count))


@register
class MeanPairwiseDistance(_SampleMetric):
    """The mean `p`-norm of each sample's errors."""

    def __init__(
        self, name: str = "mpd", output_names: Names = None, label_names: Names = None, p: float = 2
    ) -> None:
        super().__init__(name, output_names, label_names, p=p)
        self.p = p

    def _scores(self, errors: numpy.ndarray) -> numpy.ndarray:
        return numpy.linalg.norm(errors, self.p, 1)


@register
class MeanCosineSimilarity(EvalMetric):
    """The mean cosine of the angles between labels and predictions along the last axis."""

    def __init__(
        self,
        name: str = "cos_sim",
        output_names: Names = None,
        label_names: Names = None,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for pair in host_pairs(labels, preds):
            label, pred = (x.astype(numpy.float64) for x in pair)
            lengths = numpy.linalg.norm(label, axis=-1) * numpy.linalg.norm(pred, axis=-1)
            cosines = (label * pred).sum(-1) / numpy.maximum(lengths, self.eps)
            self._add(float(cosines.sum()), cosines.size)


@register
@alias("pearsonr")
class PearsonCorrelation(classic.PearsonCorrelation):
    """Pearson's r of all values."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        del self._kwargs["average"]
