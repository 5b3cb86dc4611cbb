"""Metrics of real-valued predictions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .base import EvalMetric, Names, alias, check_label_shapes, host_arrays, host_pairs, register


class _ErrorMetric(EvalMetric):
    """The mean over batches of a score of each batch's errors. A vector counts as a column."""

    def _score(self, errors: np.ndarray) -> Any:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for pair in host_pairs(labels, preds):
            label, pred = (x[:, None] if x.ndim == 1 else x for x in pair)
            self._add(float(self._score(np.subtract(label, pred, dtype=np.float64))), 1)


@register
class MAE(_ErrorMetric):
    """The mean absolute error."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> Any:
        return np.abs(errors).mean()


@register
class MSE(_ErrorMetric):
    """The mean squared error."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> Any:
        return np.square(errors).mean()


@register
class RMSE(_ErrorMetric):
    """The root of the mean squared error, taken for each batch and then averaged."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> Any:
        return np.sqrt(np.square(errors).mean())


class _Scatter:
    """The count, means and centred products of pairs, merged so that large means cost no digits."""

    def __init__(self) -> None:
        self.count = 0
        self.means = np.zeros(2)
        self.products = np.zeros((2, 2))

    def add(self, pairs: np.ndarray) -> _Scatter:
        count = pairs.shape[1]
        if count:
            means = pairs.mean(1)
            centred, shift = pairs - means[:, None], means - self.means
            share = count / (self.count + count)
            self.products += centred @ centred.T + np.outer(shift, shift) * self.count * share
            self.means += shift * share
            self.count += count
        return self

    def correlation(self) -> float:
        spread = self.products[0, 0] * self.products[1, 1]
        return float(self.products[0, 1] / math.sqrt(spread)) if spread else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(EvalMetric):
    """Pearson's r: the mean over batches (`average="macro"`), or that of all values ("micro")."""

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"average must be 'macro' or 'micro', got {average!r}")
        self.average = average
        super().__init__(name, output_names, label_names, average=average, has_global_stats=True)

    def reset(self) -> None:
        super().reset()
        self._local, self._global = _Scatter(), _Scatter()

    def reset_local(self) -> None:
        super().reset_local()
        self._local = _Scatter()

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(labels, preds):
            check_label_shapes(label, pred, shape=True)
            pairs = np.array([label.ravel(), pred.ravel()], np.float64)
            if self.average == "macro":
                self._add(_Scatter().add(pairs).correlation(), 1)
                continue
            self._add(0.0, 1)
            self.sum_metric = self._local.add(pairs).correlation() * self.num_inst
            self.global_sum_metric = self._global.add(pairs).correlation() * self.global_num_inst


@register
class Loss(EvalMetric):
    """The mean of the predictions themselves, for a network that outputs its loss."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for pred in host_arrays(preds):
            self._add(float(pred.sum(dtype=np.float64)), pred.size)


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)
