"""Modules that are written in Python and have no parameters."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from .. import ndarray as nd
from .base_module import BaseModule


class PythonModule(BaseModule):
    """A subclass supplies `_compute_output_shapes`, the two passes and their results."""

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names = list(data_names)
        self._label_names = None if label_names is None else list(label_names)
        self._output_names = output_names
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> Any:
        return self._data_names

    @property
    def output_names(self) -> Any:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

    def _compute_output_shapes(self) -> Any:
        """(name, shape) for each output, from `data_shapes` and `label_shapes`."""
        raise NotImplementedError

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if self._is_repeated(self.binded, force_rebind, "bind"):
            return
        if grad_req != "write":
            raise AssertionError(f"a Python module writes its gradients, not {grad_req!r}")
        if [name for name, _ in data_shapes] != self._data_names:
            raise ValueError(f"data_shapes must describe {self._data_names}, but is {data_shapes}")
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self.params_initialized = True

    def get_params(self) -> Any:
        return {}, {}

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is nothing to update."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            raise RuntimeError("a Python module takes whole batches, not one for each device")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())

    def install_monitor(self, mon: Any) -> None:
        """There are no executors to show."""


class PythonLossModule(PythonModule):
    """Passes scores through, and sends back `grad_func(scores, labels)` as their gradient."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise AssertionError("a loss module takes one array of scores and one of labels")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._grad_func = grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None:
            raise AssertionError("a loss takes no out_grads")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Sets `_scores_grad`. A subclass may override this in place of giving a `grad_func`."""
        if self._grad_func is None:
            raise NotImplementedError("a loss module needs a grad_func")
        gradient = self._grad_func(self._scores, self._labels)
        self._scores_grad = gradient if isinstance(gradient, nd.NDArray) else nd.array(gradient)

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return [self._scores] if merge_multi_context else [[self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return [self._scores_grad] if merge_multi_context else [[self._scores_grad]]
