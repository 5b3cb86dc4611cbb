"""A module whose graph depends on the batch, as that of an unrolled RNN does on its length."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from .. import ndarray as nd
from .. import symbol as sym
from .._checkpoints import load_params
from .._files import saved_together
from ..name import NameManager
from .base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from .module import Module


class BucketingModule(BaseModule):
    """Keeps a module for each `bucket_key` that batches carry, all with the same parameters.

    `sym_gen(key)` returns (symbol, data names, label names). The symbol of `default_bucket_key`
    must have every parameter.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Any = None,
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise AssertionError("a BucketingModule needs a default_bucket_key")
        self._sym_gen = sym_gen
        self._default_bucket_key = self._curr_bucket_key = default_bucket_key
        self._context, self._work_load_list = context, work_load_list
        self._fixed_param_names = list(fixed_param_names or ())
        self._state_names = list(state_names or ())
        self._group2ctxs, self._compression_params = group2ctxs, compression_params
        self._curr_module = self._default = self._new_module(default_bucket_key)
        self._buckets = {default_bucket_key: self._default}
        self._monitor: Any = None

    def _call_sym_gen(self, key: Any) -> Any:
        # Counting afresh gives unnamed layers the same parameters in every bucket.
        with NameManager():
            return self._sym_gen(key)

    def _new_module(self, key: Any) -> Module:
        symbol, data_names, label_names = self._call_sym_gen(key)
        return Module(symbol, data_names, label_names, **self._module_settings)

    @property
    def _module_settings(self) -> dict[str, Any]:
        return {
            "logger": self.logger,
            "context": self._context,
            "work_load_list": self._work_load_list,
            "fixed_param_names": self._fixed_param_names,
            "state_names": self._state_names,
            "group2ctxs": self._group2ctxs,
            "compression_params": self._compression_params,
        }

    @property
    def _grad_req(self) -> Any:
        return self._default._grad_req

    @property
    def _params_dirty(self) -> bool:
        return self._default._params_dirty

    @_params_dirty.setter
    def _params_dirty(self, is_dirty: bool) -> None:
        self._default._params_dirty = is_dirty

    @staticmethod
    def load(
        prefix: str, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None, **kwargs: Any
    ) -> BucketingModule:
        """A module with the parameters of a checkpoint, and the graphs of `sym_gen`."""
        arg_params, aux_params = load_params(prefix, epoch)
        return BucketingModule.load_dict(
            None, sym_gen, default_bucket_key, arg_params, aux_params, **kwargs
        )

    @staticmethod
    def load_dict(
        sym_dict: dict[Any, sym.Symbol] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Any = None,
        aux_params: Any = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """A module with these parameters. Symbols in `sym_dict` replace those of `sym_gen`."""
        if sym_gen is None or arg_params is None:
            raise AssertionError("loading a BucketingModule needs sym_gen and parameters")

        def generate(key: Any) -> Any:
            symbol, *names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), *names

        module = BucketingModule(generate, default_bucket_key, **kwargs)
        module._default._arg_params = dict(arg_params)
        module._default._aux_params = dict(aux_params or {})
        module.params_initialized = module._default.params_initialized = True
        return module

    def save_checkpoint(self, prefix: str, epoch: int, remove_amp_cast: bool = False) -> None:
        """Writes `PREFIX-EPOCH.params`, a symbol for each bucket, and the list of the buckets."""
        with saved_together():
            self.save_params(f"{prefix}-{epoch:04d}.params")
            for key, module in self._buckets.items():
                module.symbol.save(f"{prefix}-{key}-symbol.json", remove_amp_cast)
            nd.save(f"{prefix}.buckets", nd.array(list(self._buckets), dtype="int32"))

    @property
    def symbol(self) -> Any:
        return self._curr_module.symbol

    @property
    def data_names(self) -> Any:
        return self._curr_module.data_names

    @property
    def output_names(self) -> Any:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> Any:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._curr_module.output_shapes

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
        # Programs change this after the constructor, when they have seen the symbol.
        self._default._fixed_param_names = self._fixed_param_names
        shared = getattr(shared_module, "_default", shared_module)
        self._default.bind(
            data_shapes, label_shapes, for_training, inputs_need_grad, True, shared, grad_req
        )
        self._curr_module, self._curr_bucket_key = self._default, self._default_bucket_key
        self._buckets = {self._default_bucket_key: self._default}
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True
        self.params_initialized = self._default.params_initialized
        self.optimizer_initialized = self._default.optimizer_initialized

    def switch_bucket(self, bucket_key: Any, data_shapes: Any, label_shapes: Any = None) -> None:
        """Makes a bucket's module the current one, and binds it if it is new."""
        self._require()
        if bucket_key not in self._buckets:
            module = self._new_module(bucket_key)
            module.bind(
                data_shapes,
                label_shapes,
                self.for_training,
                self.inputs_need_grad,
                shared_module=self._default,
                grad_req=self._grad_req,
            )
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        if self._curr_module is not self._buckets[bucket_key]:
            self._curr_module._exec_group.release_tapes()
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if force_init or not self.params_initialized:
            self._default.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
            )
            self.params_initialized = True

    def _refuse_extra(self, names: set[str]) -> None:
        self._default._refuse_extra(names)

    def get_params(self) -> Any:
        return self._default.get_params()

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require(params=True)
        first = data_batch[0] if isinstance(data_batch, list) else data_batch
        key = self._default_bucket_key if first.bucket_key is None else first.bucket_key
        self.switch_bucket(key, first.provide_data, first.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)
        self._params_dirty |= self._curr_module._params_dirty

    def update(self) -> None:
        self._curr_module.update()
        self._params_dirty = True

    def _follow_other_workers(self) -> bool:
        self._params_dirty = True
        return self._curr_module._follow_other_workers()

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> Any:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)
