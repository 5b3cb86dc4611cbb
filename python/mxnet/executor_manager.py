"""The executors of MXNet's first training loop, as a layer over those of modules."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from .module import executor_group
from .module.executor_group import _split_input_slice

__all__ = ["DataParallelExecutorGroup", "DataParallelExecutorManager", "_split_input_slice"]


class DataParallelExecutorGroup(executor_group.DataParallelExecutorGroup):
    """An executor for each context and slice of the batches that `train_data` describes."""

    def __init__(
        self,
        sym: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: Sequence[Any],
        slices: Sequence[slice],
        train_data: Any,
        shared_group: Any = None,
    ) -> None:
        loads = [part.stop - part.start for part in slices]
        shapes = train_data.provide_data, train_data.provide_label
        super().__init__(sym, ctx, loads, *shapes, param_names, True, False, shared_group)
        self.train_execs = self.execs

    def load_data_batch(self, data_batch: Any) -> None:
        """Sets the batch that `forward` runs."""
        self._batch = data_batch

    def forward(self, is_train: bool = False) -> None:  # type: ignore[override]
        super().forward(self._batch, is_train)


class DataParallelExecutorManager:
    """Trains `symbol` on several contexts; with `sym_gen`, a symbol for each bucket."""

    def __init__(
        self,
        symbol: Any,
        ctx: Sequence[Any],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Any = logging,
        sym_gen: Any = None,
    ) -> None:
        self.symbol, self.sym_gen, self.ctx = symbol, sym_gen, ctx
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, work_load_list or [1] * len(ctx))
        self.curr_execgrp = self.execgrp = group = self._group(symbol, train_data, None)
        self.execgrp_bucket = {getattr(train_data, "default_bucket_key", None): group}
        self.param_arrays, self.grad_arrays = group.param_arrays, group.grad_arrays
        self.aux_arrays = group.aux_arrays

    def _group(self, symbol: Any, data: Any, shared: Any) -> DataParallelExecutorGroup:
        names = self.arg_names, self.param_names
        return DataParallelExecutorGroup(symbol, *names, self.ctx, self.slices, data, shared)

    def install_monitor(self, monitor: Any) -> None:
        """Shows a `Monitor` every executor."""
        if self.sym_gen is not None:
            raise NotImplementedError("buckets cannot be monitored: use BucketingModule")
        self.execgrp.install_monitor(monitor)

    def set_params(self, arg_params: Any, aux_params: Any) -> None:
        """Copies values to every context."""
        self.execgrp.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: Any, aux_params: Any) -> None:
        """Copies the values into the arrays of the dicts."""
        self.execgrp.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        """Sets the batch that `forward` runs, and with it the bucket."""
        if self.sym_gen is not None:
            if (key := data_batch.bucket_key) not in self.execgrp_bucket:
                self.execgrp_bucket[key] = self._group(self.sym_gen(key), data_batch, self.execgrp)
            self.curr_execgrp = self.execgrp_bucket[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        """Computes the outputs."""
        self.curr_execgrp.forward(is_train)

    def backward(self) -> None:
        """Computes each context's gradients."""
        self.curr_execgrp.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Adds the last outputs to a metric."""
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
