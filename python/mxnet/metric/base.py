"""The metric protocol, and metrics made from other metrics or from functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import registry
from ..base import _as_list
from ..ndarray import NDArray

Names = Sequence[str] | None


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> Any:
    """Returns both, having checked that their lengths, or with `shape` their shapes, are equal.

    With `wrap`, a lone array comes back in a list.
    """
    sizes = [x.shape if shape else len(x) for x in (labels, preds)]
    if sizes[0] != sizes[1]:
        raise ValueError(f"the labels have size {sizes[0]}, but the predictions {sizes[1]}")
    return tuple([x] if wrap and isinstance(x, NDArray) else x for x in (labels, preds))


def host_arrays(arrays: Any) -> list[np.ndarray]:
    """One array, or a sequence of them, as a list of NumPy arrays."""
    arrays = [arrays] if isinstance(arrays, NDArray | np.ndarray) else arrays
    return [x.asnumpy() if isinstance(x, NDArray) else np.asarray(x) for x in arrays]


def host_pairs(labels: Any, preds: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return zip(*check_label_shapes(host_arrays(labels), host_arrays(preds)))


def _chosen(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return dict(arrays) if names is None else {name: arrays[name] for name in names}


class EvalMetric:
    """The base of metrics. A subclass's `update` adds to `sum_metric` and `num_inst`.

    The value is their ratio. A metric made with `has_global_stats=True` also keeps
    `global_sum_metric` and `global_num_inst`, which `reset_local` spares. `output_names` and
    `label_names` pick the arrays that `update_dict` uses.
    """

    def __init__(
        self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name: Any = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The arguments with which `create` makes the same metric."""
        return {
            **self._kwargs,
            "metric": type(self).__name__,
            "name": self.name,
            "output_names": self.output_names,
            "label_names": self.label_names,
        }

    def update(self, labels: Any, preds: Any) -> None:
        """Takes in a batch: a list of label arrays and a list of prediction arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """`update`, from arrays by name."""
        self.update(
            list(_chosen(label, self.label_names).values()),
            list(_chosen(pred, self.output_names).values()),
        )

    def reset(self) -> None:
        """Forgets every batch."""
        self.sum_metric: Any = 0.0
        self.num_inst: Any = 0
        self.global_sum_metric: Any = 0.0
        self.global_num_inst: Any = 0

    def reset_local(self) -> None:
        """Restarts `get`, but not `get_global`."""
        self.sum_metric, self.num_inst = 0.0, 0

    def _add(self, total: Any, count: int) -> None:
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count

    def _value(self, total: Any, count: Any) -> Any:
        return total / count if count else math.nan

    def get(self) -> tuple[Any, Any]:
        """The name and the value, or lists of both. Before any batch the value is NaN."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """`get`, over all batches since `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get`, as a list of pairs."""
        return list(zip(*map(_as_list, self.get())))

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global`, as a list of pairs."""
        if not self._has_global_stats:
            return self.get_name_value()
        return list(zip(*map(_as_list, self.get_global())))


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create_registered = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
    """Makes a metric from its name, a function of NumPy arrays, a config or a list of those."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(part, *args, **kwargs) for part in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _create_registered(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics of the same batches."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics = [create(metric) for metric in metrics or ()]
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def add(self, metric: Any) -> None:
        """Appends anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        return self.metrics[index]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        labels, preds = _chosen(labels, self.label_names), _chosen(preds, self.output_names)
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _joined([metric.get() for metric in self.metrics])

    def get_global(self) -> tuple[Any, Any]:
        return _joined([metric.get_global() for metric in self.metrics])


def _joined(results: list[tuple[Any, Any]]) -> tuple[list[str], list[Any]]:
    names, values = [], []
    for name, value in results:
        names += [name] if isinstance(name, str) else list(name)
        values += [value] if isinstance(name, str) else list(value)
    return names, values


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)` on NumPy arrays, which may also return `(sum, count)`.

    With `allow_extra_outputs`, predictions that have no label are passed over.
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = feval.__name__ if "<" not in feval.__name__ else f"custom({feval.__name__})"
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        labels, preds = host_arrays(labels), host_arrays(preds)
        if not self._allow_extra_outputs:
            check_label_shapes(labels, preds)
        for label, pred in zip(labels, preds):
            result = self._feval(label, pred)
            self._add(*(result if isinstance(result, tuple) else (result, 1)))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric holds a function, so it has no config")


def from_numpy_function(
    numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """Makes a `CustomMetric`."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
