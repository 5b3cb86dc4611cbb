"""Checkpoints, and `FeedForward`: the interface that came before modules, as a layer over them."""

from __future__ import annotations

import inspect
import logging
from typing import Any

import numpy

from . import io
from . import ndarray as nd
from ._checkpoints import load_checkpoint, load_params, save_checkpoint
from .base import _as_list
from .callback import BatchEndParam
from .context import cpu
from .module import Module
from .module.base_module import DEFAULT_INITIALIZER
from .symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


def _one_or_all(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


class FeedForward:
    """A symbol with its parameters, in the manner of scikit-learn.

    Other keywords are the optimizer's. Arrays are cut into batches of `numpy_batch_size`.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError("FeedForward takes a Symbol; BucketingModule takes a generator of them")
        self.symbol = symbol
        self.ctx = list(_as_list(ctx or cpu()))
        self.num_epoch = num_epoch
        self.epoch_size = epoch_size
        self.optimizer = optimizer
        self.initializer = initializer
        self.numpy_batch_size = numpy_batch_size
        self.arg_params = arg_params
        self.aux_params = aux_params
        self.allow_extra_params = allow_extra_params
        self.begin_epoch = begin_epoch
        self.kwargs = kwargs
        self._predictor: Module | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictor": None}

    def _batches(self, X: Any, y: Any, is_train: bool) -> Any:
        if not isinstance(X, numpy.ndarray | nd.NDArray):
            return X
        if y is None and is_train:
            raise ValueError("training on an array needs the labels `y`")
        if y is not None and y.ndim == 2 and y.shape[1] == 1:
            y = y.reshape(-1)
        labels = [name for name in self.symbol.list_arguments() if name.endswith("label")]
        return io.NDArrayIter(
            X,
            y,
            min(len(X), self.numpy_batch_size),
            shuffle=is_train,
            last_batch_handle="roll_over" if is_train else "pad",
            label_name=labels[0] if labels else "softmax_label",
        )

    def _module(self, batches: Any, contexts: Any, **settings: Any) -> Module:
        arguments = self.symbol.list_arguments()
        data_names = [name for name, _ in batches.provide_data]
        label_names = [name for name, _ in batches.provide_label or () if name in arguments]
        return Module(self.symbol, data_names, label_names, context=contexts, **settings)

    def _predictor_for(self, batches: Any) -> Module:
        module = self._predictor
        if module is None or module.data_names != [name for name, _ in batches.provide_data]:
            module = self._module(batches, self.ctx[0])
            module.bind(batches.provide_data, for_training=False)
        # The user may have changed the parameters. Copies of them share their memory.
        module.set_params(self.arg_params or {}, self.aux_params or {})
        self._predictor = module
        return module

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The outputs as NumPy arrays; with `return_data`, (outputs, data, labels)."""
        batches = self._batches(X, None, is_train=False)
        rows = []
        for outputs, _, batch in self._predictor_for(batches).iter_predict(
            batches, num_batch, reset
        ):
            inputs = (batch.data, batch.label or ()) if return_data else ()
            unpadded = [[a[: len(a) - (batch.pad or 0)] for a in arrays] for arrays in inputs]
            rows.append([outputs, *unpadded])
        results = [
            _one_or_all([numpy.concatenate([a.asnumpy() for a in parts]) for parts in zip(*group)])
            for group in zip(*rows)
        ]
        return tuple(results) if return_data else _one_or_all(results)

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The value of a metric on an iterator's batches."""
        module = self._predictor_for(X)
        scores = module.score(X, eval_metric, num_batch, batch_end_callback, reset=reset)
        return _one_or_all([value for _, value in scores])

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Trains on an iterator, or on arrays. `eval_data` is an iterator or an (X, y) pair."""
        batches = self._batches(X, y, is_train=True)
        if isinstance(eval_data, list | tuple):
            arrays = [numpy.asarray(each) if isinstance(each, list) else each for each in eval_data]
            eval_data = self._batches(arrays[0], arrays[1], is_train=False)
        if self.epoch_size is not None:
            batches = io.ResizeIter(batches, self.epoch_size, reset_internal=False)
        module = self._module(
            batches, self.ctx, logger=logger or logging, work_load_list=work_load_list
        )
        module.fit(
            batches,
            eval_data,
            eval_metric,
            epoch_end_callback,
            batch_end_callback,
            kvstore,
            self.optimizer,
            self.kwargs,
            eval_end_callback,
            eval_batch_end_callback,
            self.initializer,
            self.arg_params,
            self.aux_params,
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )
        self.arg_params, self.aux_params = module.get_params()

    def save(self, prefix: str, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Writes a checkpoint, by default for `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None:
            raise AssertionError("save needs an epoch, since the model has no num_epoch")
        params = self.arg_params, self.aux_params
        save_checkpoint(prefix, epoch, self.symbol, *params, remove_amp_cast)

    @staticmethod
    def load(prefix: str, epoch: int, ctx: Any = None, **kwargs: Any) -> FeedForward:
        """A model from a checkpoint. Its training goes on from that epoch."""
        symbol, args, states = load_checkpoint(prefix, epoch)
        return FeedForward(
            symbol, ctx, arg_params=args, aux_params=states, begin_epoch=epoch, **kwargs
        )

    @staticmethod
    def create(symbol: Symbol, X: Any, y: Any = None, *args: Any, **kwargs: Any) -> FeedForward:
        """Makes a model and fits it. It takes the arguments of both."""
        for_fit = inspect.signature(FeedForward.fit).parameters.keys() & kwargs.keys()
        fit_settings = {name: kwargs.pop(name) for name in for_fit}
        model = FeedForward(symbol, *args, **kwargs)
        model.fit(X, y, **fit_settings)
        return model
