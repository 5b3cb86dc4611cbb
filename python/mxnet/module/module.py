"""The module of one symbol."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

from .. import ndarray as nd
from .. import optimizer as optimizers
from .._checkpoints import load_checkpoint, save_checkpoint
from .._files import saved_together
from ..base import _as_list
from ..context import cpu
from ..executor import copy_all
from ..initializer import InitDesc
from ..io import DataBatch, DataDesc
from ..kvstore import create
from ..kvstore.kvstore import KVStore, has_other_workers, is_distributed
from ..symbol import Symbol
from .base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule, describe
from .executor_group import DataParallelExecutorGroup


def _check_names(what: str, names: Sequence[str], known: Sequence[str], strict: bool) -> None:
    if strangers := [name for name in names if name not in known]:
        inputs = [name for name in known if not name.endswith(("weight", "bias", "gamma", "beta"))]
        message = f"{what} has {strangers}, which is not among {inputs}"
        if strict:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)


def _with_shapes_of(descriptions: Sequence[DataDesc], parts: Sequence[Sequence[Any]]) -> list[Any]:
    """The descriptions, for the arrays of a batch that may come in a part for each device."""
    resized = []
    for old, arrays in zip(descriptions, zip(*parts)):
        shape, axis = list(arrays[0].shape), DataDesc.get_batch_axis(old.layout)
        if axis >= 0 and len(arrays) > 1:
            shape[axis] = sum(array.shape[axis] for array in arrays)
        resized.append(DataDesc(old.name, tuple(shape), old.dtype, old.layout))
    return resized


def _with_ndarrays(batch: Any) -> DataBatch:
    def convert(arrays: Any) -> list[Any]:
        return [
            a if isinstance(a, nd.NDArray) else nd.array(a, dtype=a.dtype) for a in arrays or ()
        ]

    return DataBatch(convert(batch.data), convert(getattr(batch, "label", None)))


def _likely_labels(symbol: Symbol, names: Collection[str]) -> dict[str, bool]:
    """Those of the variables that are named like labels, and whether a loss takes each as one."""
    if not (named := {name for name in names if name.endswith("label")}):
        return {}
    weights = set(compress(symbol.list_inputs(), symbol._weight_flags()))
    labels = {}
    for node in symbol._nodes():
        name = node._name()
        if node._operator_name() == "null":
            if name in named - weights and "__init__" not in node._attributes():
                labels[name] = False
            continue
        for role, operand in zip(node._watched_input_names(), node._children()._output_names()):
            if operand in labels and role == f"{name}_label":
                labels[operand] = True
    return labels


class Module(BaseModule):
    """Trains and runs a symbol, on one context or with each batch divided among several.

    The symbol's arguments are its parameters, except those named as data, labels or states. Those
    in `fixed_param_names` are not trained. Any other label is all zeros: an argument whose name
    ends in "label" is a parameter only as a layer's weight, with an initializer or given a value.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        self._symbol = symbol
        self._context = list(_as_list(context or cpu()))
        self._work_load_list = work_load_list or [1] * len(self._context)
        if len(self._work_load_list) != len(self._context):
            raise ValueError(f"work_load_list needs one load for each of {self._context}")
        self._group2ctxs = group2ctxs
        self._compression_params = compression_params

        arguments = symbol.list_arguments()
        self._data_names = list(data_names or ())
        self._label_names = list(label_names or ())
        self._state_names = list(state_names or ())
        self._fixed_param_names = list(fixed_param_names or ())
        _check_names("data_names", self._data_names, arguments, strict=True)
        _check_names("label_names", self._label_names, arguments, strict=False)
        _check_names("state_names", self._state_names, arguments, strict=True)
        _check_names("fixed_param_names", self._fixed_param_names, arguments, strict=True)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        others = [name for name in arguments if name not in inputs]
        self._spare_labels = _likely_labels(symbol, others)
        self._param_names = [name for name in others if name not in self._spare_labels]
        self._aux_names = symbol.list_auxiliary_states()
        self._output_names = symbol.list_outputs()

        # Copies on the CPU, which lag behind the devices' while `_params_dirty` is set.
        self._arg_params: Any = None
        self._aux_params: Any = None
        self._params_dirty = False
        self._exec_group: Any = None
        self._grad_req: Any = None
        self._last_labels: list[DataDesc] = []
        self._optimizer: Any = None
        self._kvstore: Any = None
        self._updater: Any = None
        self._update_on_kvstore = False
        self._optimizer_indices: dict[str, int] = {}
        self._preload_opt_states: str | None = None

    @staticmethod
    def load(prefix: str, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """A module from a checkpoint, which has its parameters as soon as it is bound."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params = arg_params, aux_params
        module.params_initialized = True
        if load_optimizer_states:
            module._preload_opt_states = f"{prefix}-{epoch:04d}.states"
        return module

    def save_checkpoint(
        self,
        prefix: str,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Writes `PREFIX-symbol.json` and `PREFIX-EPOCH.params`, and perhaps `.states`."""
        with saved_together():
            save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
            if save_optimizer_states:
                self.save_optimizer_states(f"{prefix}-{epoch:04d}.states")

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The names of the labels."""
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        self._require()
        return self._exec_group.data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require()
        return self._exec_group.label_shapes

    _data_shapes, _label_shapes = data_shapes, label_shapes

    @property
    def output_shapes(self) -> Any:
        self._require()
        return self._exec_group.get_output_shapes()

    @property
    def _total_exec_bytes(self) -> int:
        return int(self._exec_group._binder.statistics().arena_bytes)

    def _checked_shapes(self, data_shapes: Any, label_shapes: Any) -> tuple[Any, Any]:
        data, labels = describe(data_shapes), describe(label_shapes)
        if sorted(each.name for each in data) != sorted(self._data_names):
            raise ValueError(f"data_shapes must describe {self._data_names}, but is {data}")
        _check_names(
            "label_shapes", [each.name for each in labels], self._label_names, strict=False
        )
        return data, labels

    def _claim_as_parameters(self, given: Collection[str]) -> bool:
        """Returns whether any of these had been taken for a label."""
        claimed = [
            name for name, is_sure in self._spare_labels.items() if name in given and not is_sure
        ]
        if not claimed:
            return False
        if self.optimizer_initialized:
            raise RuntimeError(f"to be parameters, {claimed} need values before init_optimizer")
        for name in claimed:
            del self._spare_labels[name]
        names = {*self._param_names, *claimed}
        self._param_names = [name for name in self._symbol.list_arguments() if name in names]
        return True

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
        if inputs_need_grad and not for_training:
            raise AssertionError("inputs_need_grad needs for_training")
        if shared_module is not None:
            shared_module._require(params=True)
        if self.binded and self.params_initialized:
            self.get_params()
        self._claim_as_parameters((shared_module or self)._arg_params or ())
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            *self._checked_shapes(data_shapes, label_shapes),
            self._param_names,
            for_training,
            inputs_need_grad,
            None if shared_module is None else shared_module._exec_group,
            self.logger,
            self._fixed_param_names,
            grad_req,
            self._state_names,
            self._group2ctxs,
        )
        if shared_module is not None:
            self._arg_params = shared_module._arg_params
            self._aux_params = shared_module._aux_params
            self.params_initialized = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        elif self.params_initialized:
            group.set_params(self._arg_params, self._aux_params, allow_extra=True)
        else:
            self._arg_params, self._aux_params = {}, {}
        for params, names, arrays in (
            (self._arg_params, self._param_names, group.param_arrays),
            (self._aux_params, self._aux_names, group.aux_arrays),
        ):
            for name, (first, *_) in zip(names, arrays):
                if name not in params:
                    params[name] = nd.zeros(first.shape, cpu(), first.dtype, stype=first.stype)
        self._exec_group, self._grad_req = group, grad_req
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Binds inputs of other shapes. `forward` does this by itself when it has to."""
        self._require()
        self._exec_group.reshape(*self._checked_shapes(data_shapes, label_shapes))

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
            warnings.warn("the parameters are kept, since force_init is False", stacklevel=2)
            return
        self._require()
        if self._claim_as_parameters(arg_params or ()):
            self._bind_again()
        copies, left = [], []
        for given, own, names in (
            (arg_params, self._arg_params, self._param_names),
            (aux_params, self._aux_params, self._aux_names),
        ):
            missing = sorted(set(names).difference(given or ()))
            if missing and given is not None and not allow_missing:
                raise RuntimeError(f"there are no values for {missing}; see allow_missing")
            copies += [(name, given[name], own[name]) for name in names if name in (given or ())]
            left += [(name, own[name]) for name in missing]
        if self._params_dirty and (left or any(source is own for _, source, own in copies)):
            self._sync_params_from_devices()
        copy_all(copies)
        if initializer is not None and left:
            attributes = self._symbol.attr_dict()
            for name, array in left:
                initializer(InitDesc(name, attributes.get(name)), array)
        self._exec_group.set_params(self._arg_params, self._aux_params, allow_extra=True)
        self.params_initialized, self._params_dirty = True, False

    def _bind_again(self) -> None:
        old = self._exec_group
        purposes = self.for_training, self.inputs_need_grad
        self.bind(old.data_shapes, old.label_shapes, *purposes, True, grad_req=self._grad_req)
        if old._monitor is not None:
            self.install_monitor(old._monitor)

    def get_params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if not self.params_initialized:
            self._require(params=True)
        if self._params_dirty:
            self._sync_params_from_devices()
        return self._arg_params, self._aux_params

    def _sync_params_from_devices(self) -> None:
        self._exec_group.get_params(self._arg_params, self._aux_params)
        self._params_dirty = False

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._require(params=True)
        if self._is_repeated(self.optimizer_initialized, force_init, "init_optimizer"):
            return
        store = self._make_kvstore(kvstore)
        on_store = store is not None and os.environ.get("MXNET_UPDATE_ON_KVSTORE") != "0"
        if store is not None and not on_store and "async" in store.type:
            raise ValueError(f"a {store.type!r} store cannot have MXNET_UPDATE_ON_KVSTORE=0")
        # Away from the store, each device has optimizer states of its own.
        copies = 1 if on_store else len(self._context)
        names = dict(enumerate(name for name in self._param_names for _ in range(copies)))
        batch_size = self._exec_group.batch_size
        kind = "" if store is None else store.type
        if ("dist" in kind and "_sync" in kind) or kind in ("horovod", "nccl"):
            batch_size *= store.num_workers
        if isinstance(optimizer, str):
            settings = {"rescale_grad": 1 / batch_size, **dict(optimizer_params)}
            optimizer = optimizers.create(
                optimizer, sym=self._symbol, param_idx2name=names, **settings
            )
        elif not optimizer.idx2name:
            optimizer.idx2name = names
        if store is not None:
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if on_store:
                store.set_optimizer(optimizer)
            self._fill_kvstore(store, on_store)
        self._optimizer, self._kvstore, self._update_on_kvstore = optimizer, store, on_store
        self._optimizer_indices = {name: i for i, name in enumerate(self._param_names)}
        self._updater = None if on_store else optimizers.get_updater(optimizer)
        self.optimizer_initialized = True
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def _make_kvstore(self, kvstore: Any) -> Any:
        if not isinstance(kvstore, str):
            return kvstore
        return (
            create(kvstore) if len(self._context) > 1 or is_distributed(kvstore.lower()) else None
        )

    def _fill_kvstore(self, store: Any, on_store: bool) -> None:
        values, states = self.get_params()
        for name in self._param_names:
            store.init(name, values[name])
        group = self._exec_group
        if has_other_workers(store):
            names = self._param_names
            store.pull(names, [values[name] for name in names], ignore_sparse=False)
            self.set_params(values, store._first_values(states))
        for name, weights, grads in zip(
            self._param_names, group.param_arrays, group.grad_arrays or ()
        ):
            if on_store and grads[0] is not None and grads[0].stype != "default":
                store._update_in_place(name, weights[0])

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Uses the optimizer, and its states, of a module that has the same parameters."""
        shared_module._require(optimizer=True)
        self._optimizer = shared_module._optimizer
        self._kvstore = shared_module._kvstore
        self._update_on_kvstore = shared_module._update_on_kvstore
        self._updater = shared_module._updater
        self._optimizer_indices = shared_module._optimizer_indices
        self.optimizer_initialized = True

    def save_optimizer_states(self, fname: str) -> None:
        """Writes the optimizer's states, such as momentum, to a file."""
        self._require(optimizer=True)
        if self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname)
        elif isinstance(self._kvstore, KVStore):
            self._kvstore._save_states(self._updater, fname, dump_optimizer=False)
        else:
            self._updater._save(fname)

    def load_optimizer_states(self, fname: str) -> None:
        """Reads what `save_optimizer_states` wrote. With several workers, each of them must."""
        self._require(optimizer=True)
        if self._update_on_kvstore:
            self._kvstore.load_optimizer_states(fname)
        elif isinstance(self._kvstore, KVStore):
            self._kvstore._load_states(self._updater, fname)
        else:
            self._updater._load(fname)
        if self._updater is not None:
            self._optimizer = self._updater.optimizer

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        if not (self.binded and self.params_initialized):
            self._require(params=True)
        group = self._exec_group
        if group.try_forward(data_batch, is_train):
            return
        is_list = isinstance(data_batch, list)
        parts = [_with_ndarrays(part) for part in (data_batch if is_list else [data_batch])]
        if len(parts[0].data) < len(group.data_shapes):
            raise ValueError(f"the batch has {len(parts[0].data)} arrays for {group.data_names}")
        for part in parts:
            del part.data[len(group.data_shapes) :]
        data = _with_shapes_of(group.data_shapes, [part.data for part in parts])
        labels = _with_shapes_of(self._bound_labels(), [part.label for part in parts])
        if data != group.data_shapes or (labels and labels != group.label_shapes):
            group.reshape(data, labels)
        group.forward(parts if is_list else parts[0], is_train)

    def _bound_labels(self) -> list[DataDesc]:
        """The labels' descriptions, which outlast a batch that comes without labels."""
        self._last_labels = self._exec_group.label_shapes or self._last_labels
        return self._last_labels

    def backward(self, out_grads: Any = None) -> None:
        self._require(params=True)
        self._exec_group.backward(out_grads)
        self._params_dirty |= bool(self._aux_names)

    def update(self) -> None:
        self._require(optimizer=True)
        self._update(has_batch=True)

    def _follow_other_workers(self) -> bool:
        store = self._kvstore
        return has_other_workers(store) and "async" not in store.type and self._update(False)

    def _update(self, has_batch: bool) -> bool:
        """Returns whether any worker had gradients."""
        group, store = self._exec_group, self._kvstore
        group.release_tapes()
        self._params_dirty = True
        rows = zip(self._param_names, group.param_arrays, group.grad_arrays or ())
        trained = [row for row in rows if row[2][0] is not None]
        if has_other_workers(store):
            by_name = {name: gradients for name, _, gradients in trained}
            absent = () if has_batch else by_name.keys()
            if self._update_on_kvstore:
                return bool(store._train(by_name, {row[0]: row[1] for row in trained}, absent))
            if not store._allreduce(by_name, absent, self._optimizer):
                return False
        elif store is not None:
            for name, weights, gradients in trained:
                store.push(name, gradients)
                targets = weights if self._update_on_kvstore else gradients
                store.pull(name, out=targets, ignore_sparse=False)
        if not self._update_on_kvstore:
            self._update_devices(trained)
        return True

    def _update_devices(self, trained: list[tuple[str, Any, Any]]) -> None:
        devices = len(self._context)
        for device in range(devices):
            self._updater(
                [self._optimizer_indices[name] * devices + device for name, _, _ in trained],
                [gradients[device] for _, _, gradients in trained],
                [weights[device] for _, weights, _ in trained],
            )

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        if not (self.binded and self.params_initialized):
            self._require(params=True)
        return self._exec_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        self._require(params=True)
        return self._exec_group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> Any:
        self._require(params=True)
        return self._exec_group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._require(params=True)
        self._exec_group.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require()
        self._exec_group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require()
        self._exec_group.install_monitor(mon)
