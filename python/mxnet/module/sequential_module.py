"""A chain of modules."""

from __future__ import annotations

import copy
import logging
from typing import Any

from ..io import DataDesc
from .base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule


class SequentialModule(BaseModule):
    """Feeds the outputs of each module to the next as its data."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[Any] = []
        self._labelled: list[Any] = []
        self._wired: list[Any] = []
        self._label_shapes: Any = None

    def add(
        self, module: BaseModule, take_labels: bool = False, auto_wiring: bool = False
    ) -> SequentialModule:
        """Appends a module. With `auto_wiring`, its data need not be named as the outputs are."""
        self._modules.append(module)
        if take_labels:
            self._labelled.append(module)
        if auto_wiring:
            self._wired.append(module)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        self._require()
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require()
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        self._require()
        return self._modules[-1].output_shapes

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
        if shared_module is not None or not self._modules:
            raise AssertionError("a SequentialModule needs modules, and cannot share another's")
        for module in self._modules:
            if module in self._wired:
                pairs = zip(module.data_names, data_shapes, strict=True)
                data_shapes = [DataDesc(name, shape) for name, (_, shape) in pairs]
            module.bind(
                data_shapes=data_shapes,
                label_shapes=label_shapes if module in self._labelled else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad if module is self._modules[0] else for_training,
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self._label_shapes = label_shapes if self._labelled else None
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            return
        self._require()
        for module in self._modules:
            module.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
            )
        self.params_initialized = True
        self.get_params()  # for its check

    def get_params(self) -> Any:
        self._require(params=True)
        merged: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        for module in self._modules:
            for params, own in zip(merged, module.get_params()):
                if repeated := sorted(params.keys() & own.keys()):
                    raise AssertionError(f"several modules have parameters named {repeated}")
                params.update(own)
        return merged

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._require(params=True)
        if not self._is_repeated(self.optimizer_initialized, force_init, "init_optimizer"):
            for module in self._modules:
                module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
            self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require(params=True)
        for module in self._modules[:-1]:
            module.forward(data_batch, is_train)
            data_batch = copy.copy(data_batch)
            data_batch.data = module.get_outputs()
            data_batch.provide_data = module.output_shapes
        self._modules[-1].forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require(params=True)
        for module in self._modules[:0:-1]:
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        self._require(optimizer=True)
        for module in self._modules:
            module.update()

    def _follow_other_workers(self) -> bool:
        return sum(module._follow_other_workers() for module in self._modules) > 0

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for module in self._labelled:
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._modules:
            module.install_monitor(mon)
