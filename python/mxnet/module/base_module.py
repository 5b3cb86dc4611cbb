"""What all modules offer, and the loops that are built on it."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy

from .. import metric
from .. import ndarray as nd
from .._checkpoints import read_params, write_params
from ..base import _as_list
from ..callback import BatchEndParam
from ..initializer import Uniform
from ..io import DataBatch, DataDesc

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


def describe(shapes: Any) -> list[DataDesc]:
    """A `DataDesc` for each (name, shape) pair that is not one yet."""
    return [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]


def _call_each(callbacks: Any, *args: Any) -> None:
    for callback in () if callbacks is None else _as_list(callbacks):
        callback(*args)


def _as_metric(eval_metric: Any) -> Any:
    return eval_metric if isinstance(eval_metric, metric.EvalMetric) else metric.create(eval_metric)


class BaseModule:
    """A computation with parameters.

    It is used in stages: `bind` it to shapes, then `init_params`, and for training
    `init_optimizer`. `fit` does all three. A subclass supplies the methods that raise
    `NotImplementedError` here.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        # The stages that it has reached, and what it was bound for.
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    def _require(self, params: bool = False, optimizer: bool = False) -> None:
        """Checks that the module has reached a stage."""
        if not self.binded:
            raise AssertionError("call bind first")
        if (params or optimizer) and not self.params_initialized:
            raise AssertionError("call init_params or set_params first")
        if optimizer and not self.optimizer_initialized:
            raise AssertionError("call init_optimizer first")

    def _is_repeated(self, is_done: bool, is_forced: bool, call: str) -> bool:
        if is_done and not is_forced:
            self.logger.warning("%s has been called already, so this call is ignored", call)
        return is_done and not is_forced

    def _update_metric_for(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predictions(
        self, eval_data: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: Any
    ) -> Iterator[tuple[int, Any]]:
        """Runs each batch for inference, and yields it with its number."""
        self._require(params=True)
        if reset:
            eval_data.reset()
        for nbatch, batch in enumerate(islice(eval_data, num_batch)):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield nbatch, batch

    def forward_backward(self, data_batch: Any) -> None:
        """Computes the outputs and gradients for one training batch."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, float]]:
        """Evaluates a metric on an iterator's batches, and returns its (name, value) pairs."""
        eval_metric = _as_metric(eval_metric)
        eval_metric.reset()
        nbatch = -1
        for nbatch, eval_batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            self._update_metric_for(eval_metric, eval_batch)
            _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _call_each(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: Any = None,
    ) -> Iterator[tuple[list[Any], int, Any]]:
        """Yields (outputs without their padding, the batch's number, the batch)."""
        for nbatch, batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            copies = [output.copy() for output in self.get_outputs()]
            yield [c[: len(c) - batch.pad] for c in copies] if batch.pad else copies, nbatch, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """The outputs for an iterator's batches, or the first output for one array.

        Merged, that is an array for each output, which is alone unless there are several or
        `always_output_list` is set. Otherwise it is a list of outputs for each batch.
        """
        if isinstance(eval_data, nd.NDArray | numpy.ndarray):
            self.forward(DataBatch([eval_data]), is_train=False)
            return self.get_outputs()[0].copy()
        if not hasattr(eval_data, "__iter__") or not hasattr(eval_data, "reset"):
            raise ValueError(f"expected an array or a DataIter, not {type(eval_data).__name__}")
        batches = [
            row[0] for row in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        ]
        if not merge_batches or not batches:
            return batches
        merged = [nd.concat(*parts, dim=0) for parts in zip(*batches, strict=True)]
        return merged if always_output_list or len(merged) > 1 else merged[0]

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Binds, initializes, and trains from `begin_epoch` up to `num_epoch`.

        `epoch_end_callback` is given (epoch, symbol, arg_params, aux_params), and the other
        callbacks a `BatchEndParam`. Each may be a list.
        """
        if num_epoch is None:
            raise AssertionError("fit needs num_epoch")
        self.bind(
            data_shapes=train_data.provide_data,
            label_shapes=train_data.provide_label,
            for_training=True,
            force_rebind=force_rebind,
        )
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(
            initializer=initializer,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
        )
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        eval_metric = _as_metric(eval_metric)

        for epoch in range(begin_epoch, num_epoch):
            self._train_epoch(
                epoch, train_data, eval_metric, batch_end_callback, monitor, sparse_row_id_fn
            )
            # This also gives every device the mean of their running statistics.
            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)
            _call_each(epoch_end_callback, epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                scores = self.score(
                    eval_data,
                    eval_metric if validation_metric is None else validation_metric,
                    batch_end_callback=eval_batch_end_callback,
                    score_end_callback=eval_end_callback,
                    epoch=epoch,
                )
                for name, value in scores:
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _follow_other_workers(self) -> bool:
        """Takes a step with the workers whose shards have more batches, if there are any."""
        return False

    def _train_epoch(
        self,
        epoch: int,
        train_data: Any,
        eval_metric: Any,
        callbacks: Any,
        monitor: Any,
        sparse_row_id_fn: Any,
    ) -> None:
        start = time.perf_counter()
        eval_metric.reset()
        scores = []
        for nbatch, data_batch in enumerate(train_data):
            self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
            if monitor is not None:
                monitor.tic()
            self.forward_backward(data_batch)
            self.update()
            self._update_metric_for(eval_metric, data_batch)
            if monitor is not None:
                monitor.toc_print()
            if callbacks is not None:
                scores = eval_metric.get_global_name_value()  # a callback may reset the metric
                _call_each(callbacks, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        while self._follow_other_workers():
            pass
        for name, value in scores or eval_metric.get_global_name_value():
            self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
        self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copies values into the parameters. With `allow_missing`, the others keep theirs.

        Values that the symbol has no use for are ignored. But with `allow_missing`, where they may
        be misspelt names, they are refused unless `allow_extra` is set.
        """
        if allow_missing and not allow_extra and (force_init or not self.params_initialized):
            self._refuse_extra({*(arg_params or ()), *(aux_params or ())})
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def _refuse_extra(self, names: set[str]) -> None:
        if self.symbol is not None and (extra := names.difference(self.symbol.list_inputs())):
            raise ValueError(f"the symbol has no use for {sorted(extra)}; see allow_extra")

    def save_params(self, fname: str) -> None:
        """Writes the parameters to a file, as in a checkpoint."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: str) -> None:
        """Sets the parameters from a file that `save_params` wrote."""
        self.set_params(*read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that keep their values between batches."""
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Sets the states to arrays like those of `get_states`, or all to one number."""
        if states or value:
            raise AssertionError("this module has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Gets ready for a batch. Every row of a sparse weight is always at hand."""

    @property
    def symbol(self) -> Any:
        """The module's symbol, if it has one."""
        return self._symbol

    @property
    def data_names(self) -> Any:
        """The names of the data inputs."""
        raise NotImplementedError

    @property
    def output_names(self) -> Any:
        """The names of the outputs."""
        raise NotImplementedError

    @property
    def data_shapes(self) -> Any:
        """(name, shape) for each data input."""
        raise NotImplementedError

    @property
    def label_shapes(self) -> Any:
        """(name, shape) for each label, or None."""
        raise NotImplementedError

    @property
    def output_shapes(self) -> Any:
        """(name, shape) for each output."""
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
        """Makes the arrays for inputs of these shapes. Parameters may be `shared_module`'s."""
        raise NotImplementedError

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Gives the parameters the values in the dicts, or else those of the initializer.

        As in MXNet, values that the symbol has no use for are ignored, whatever `allow_extra` says.
        """
        raise NotImplementedError

    def get_params(self) -> Any:
        """Dicts of the arguments and of the auxiliary states, on the CPU."""
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Installs an optimizer. One given by name divides gradients by the batch size."""
        raise NotImplementedError

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Computes the outputs. By default it trains if the module was bound for training."""
        raise NotImplementedError

    def backward(self, out_grads: Any = None) -> None:
        """Computes the gradients. Outputs that are losses need no `out_grads`."""
        raise NotImplementedError

    def update(self) -> None:
        """Takes one step of the optimizer."""
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        """The last outputs, which `forward` may overwrite. Unmerged, each is a list by device."""
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        """The gradients of the data, in the form of `get_outputs`."""
        raise NotImplementedError

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Adds the last outputs to a metric. `pre_sliced` labels are a list by device."""
        raise NotImplementedError

    def install_monitor(self, mon: Any) -> None:
        """Shows a `Monitor` every executor."""
        raise NotImplementedError
