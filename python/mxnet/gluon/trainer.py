"""Applies an optimizer to Gluon parameters."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import autograd
from .. import kvstore as kv
from .. import optimizer as opt
from ..context import Context
from ..kvstore.kvstore import has_other_workers, is_distributed
from ._first_weights import FirstWeights
from .parameter import Parameter, ParameterDict

__all__ = ["Trainer"]


class Trainer:
    """Updates `params` from their gradients, with an optimizer given as an object or by name.

    `kvstore` sums the gradients of several contexts, or of several workers (see `mx.kv.create`). If
    `update_on_kvstore`, the store also updates one copy of each weight and hands it out; that is
    the default, unless MXNET_UPDATE_ON_KVSTORE is 0. Pass False to work on the summed gradients
    between `allreduce_grads` and `update`.
    """

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: str | opt.Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _parameter_list(params)
        self._param2idx = {param.name: index for index, param in enumerate(self._params)}
        self._contexts = self._check_contexts()
        if isinstance(optimizer, str):
            optimizer = opt.create(optimizer, **(optimizer_params or {}))
        elif optimizer_params:
            raise AssertionError("optimizer_params go with an optimizer's name, not with an object")
        self._adopt_optimizer(optimizer)
        self._updaters = [opt.Updater(self._optimizer) for _ in self._contexts]
        self._scale = self._amp_original_scale = self._optimizer.rescale_grad
        self._amp_loss_scaler: Any = None  # see `contrib.amp.init_trainer`
        self._compression_params = compression_params
        self._kvstore_params = {"kvstore": kvstore, "update_on_kvstore": update_on_kvstore}
        self._reset_kvstore()
        self._first_weights: Any = None  # None without other workers
        kind = kvstore.type if isinstance(kvstore, kv.KVStore) else kvstore
        if isinstance(kind, str) and is_distributed(kind.lower()):
            self._join_workers()
        for param in self._params:
            param._set_trainer(self)

    def _check_contexts(self) -> list[Context]:
        contexts = self._params[0].list_ctx() if self._params else []
        for param in self._params:
            if param.list_ctx() != contexts:
                raise AssertionError(
                    f"all parameters must be on the same contexts, but '{self._params[0].name}' is "
                    f"on {contexts} and {param.name!r} on {param.list_ctx()}"
                )
        return list(contexts)

    def _adopt_optimizer(self, optimizer: Any) -> None:
        self._optimizer: opt.Optimizer = optimizer
        optimizer.param_dict = dict(enumerate(self._params))

    @property
    def optimizer(self) -> opt.Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Changes the rate from the next step on."""
        self._optimizer.set_learning_rate(lr)

    def _reset_kvstore(self) -> None:
        """Makes the next step fill a store afresh from the parameters."""
        self._kvstore: Any = None
        self._kv_initialized = False
        self._update_on_kvstore: bool | None = None
        self._params_to_init = list(self._params)

    def _join_workers(self) -> None:
        self._init_kvstore()
        if has_other_workers(self._kvstore):
            self._kvstore._names = {index: param.name for index, param in enumerate(self._params)}
            self._first_weights = FirstWeights(self._kvstore, self._params)
            self._params_to_init = []

    def _note_initialized(self) -> None:
        """A parameter calls this when a forward pass has given it its first value."""
        if self._first_weights is not None and autograd.is_recording():
            self._first_weights.share()

    def _expect_new_value(self, param: Parameter) -> None:
        if self._first_weights is None:
            if self._kv_initialized and self._update_on_kvstore:
                self._reset_kvstore()
        elif self._first_weights.has_stepped and "async" in self._kvstore.type and param._grad:
            raise RuntimeError(
                f"cannot set Parameter {param.name!r}: once training has begun, its value is kept "
                f"by the {self._kvstore.type!r} store"
            )

    def _wants_updates_on_store(self, store: Any) -> bool:
        updates = self._kvstore_params["update_on_kvstore"]
        kind = store.type if isinstance(store, kv.KVStore) else ""
        if "async" in kind or any(param._stype != "default" for param in self._params):
            if updates is False:
                culprit = f"a {kind!r} store" if "async" in kind else "sparse parameters"
                raise ValueError(f"{culprit} cannot have update_on_kvstore=False")
            return True
        if updates is not None:
            return bool(updates)
        return (
            store is not None
            and store.is_capable(kv.KVStoreBase.OPTIMIZER)
            and kind != "horovod"
            and os.environ.get("MXNET_UPDATE_ON_KVSTORE") != "0"
            # Handing out whole weights would undo the savings of sparse gradients.
            and all(param._grad_stype == "default" for param in self._params)
        )

    def _is_needed(self, store: Any) -> bool:
        """Whether a store that was asked for by name has anything to do."""
        return (
            not isinstance(store, kv.KVStore)
            or len(self._contexts) * store.num_workers > 1
            or any(param._stype != "default" for param in self._params)
            or bool(self._compression_params and is_distributed(store.type))
        )

    def _init_kvstore(self) -> None:
        given = self._kvstore_params["kvstore"]
        store = kv.create(given) if isinstance(given, str) else given
        updates = self._wants_updates_on_store(store)
        if store is not None and (store is given or self._is_needed(store)):
            if updates and not store.is_capable(kv.KVStoreBase.OPTIMIZER):
                raise ValueError(
                    f"a {store.type!r} store cannot update: use update_on_kvstore=False"
                )
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if updates and isinstance(store, kv.KVStore):
                store._set_updater(self._updaters[0])
            elif updates:
                store.set_optimizer(self._optimizer)
            self._kvstore, self._update_on_kvstore = store, updates
        self._kv_initialized = True

    def _init_params(self) -> None:
        """Enters in the store those parameters whose shapes have become known."""
        waiting = []
        for param in self._params_to_init if self._kvstore is not None else ():
            if param._data is None:
                waiting.append(param)
                continue
            index = self._params.index(param)
            if isinstance(self._kvstore, kv.KVStore):
                self._kvstore._values.remove(index)
            self._kvstore.broadcast(index, param._data[0], param._data)
            is_sparse = param._grad_stype != "default"
            if is_sparse and self._update_on_kvstore and isinstance(self._kvstore, kv.KVStore):
                self._kvstore._update_in_place(index, param._data[0])
        self._params_to_init = waiting

    def _prepare(self) -> None:
        if not self._kv_initialized:
            self._init_kvstore()
        if self._params_to_init:
            self._init_params()

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sums the gradients over the contexts, divides by `batch_size` and updates the weights.

        A parameter that no backward pass has reached since the last step raises UserWarning before
        anything changes. With `ignore_stale_grad` it is left as it is.
        """
        self._prepare()
        self._optimizer.rescale_grad = self._scale / batch_size
        if self._kvstore is None:
            self._update(ignore_stale_grad)
            return
        if self._first_weights is not None:
            self._step_with_workers(ignore_stale_grad)
            return
        indices = self._due(ignore_stale_grad)
        if self._update_on_kvstore:
            if self._drops_overflow():
                return
            params = [self._params[index] for index in indices]
            self._kvstore.pushpull(
                indices, [param._grad for param in params], out=[param._data for param in params]
            )
            self._mark_fresh(indices, False)
        else:
            self._allreduce_grads()
            self._update(ignore_stale_grad)

    def _step_with_workers(self, ignore_stale_grad: bool) -> None:
        self._first_weights.share_before_step()
        self._due(ignore_stale_grad)  # for its check
        # Workers in step must all drop an overflow or none, so they look for it in the sums.
        checks_sums = self._amp_loss_scaler is not None and "async" not in self._kvstore.type
        if checks_sums or not self._update_on_kvstore:
            self._sum_over_workers(self._optimizer)
            self._update(ignore_stale_grad)
        elif self._kvstore._updater is not self._updaters[0]:
            raise RuntimeError("the store now has another optimizer: give each Trainer its own")
        elif not self._drops_overflow():
            gradients, absent = self._gradients()
            weights = {index: self._params[index]._data for index in gradients}
            self._mark_fresh(self._kvstore._train(gradients, weights, absent), False)

    def _gradients(self) -> tuple[dict[int, Any], set[int]]:
        """The gradients by position, and the positions that this worker has no fresh one for."""
        gradients = {index: p._grad for index, p in enumerate(self._params) if p._grad is not None}
        return gradients, {
            index
            for index in gradients
            if not any(weight._fresh_grad for weight in self._params[index]._data)
        }

    def _mark_fresh(self, indices: Sequence[int], is_fresh: bool) -> None:
        for index in indices:
            for weight in self._params[index]._data:
                weight._fresh_grad = is_fresh

    def _sum_over_workers(self, optimizer: Any) -> None:
        """A gradient that is fresh on any worker becomes fresh on all."""
        self._mark_fresh(self._kvstore._allreduce(*self._gradients(), optimizer), True)

    def allreduce_grads(self) -> None:
        """The first half of `step`: gives every context and worker the sum of the gradients."""
        self._prepare_half_step("allreduce_grads")
        if self._first_weights is None:
            self._allreduce_grads()
            return
        self._first_weights.share_before_step()
        self._sum_over_workers(None)
        # No backward pass wrote these, but the script may have.
        gradients, stale = self._gradients()
        if stale:
            self._kvstore.pushpull(list(stale), [gradients[index] for index in stale])

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`."""
        self._prepare_half_step("update")
        self._optimizer.rescale_grad = self._scale / batch_size
        self._update(ignore_stale_grad)

    def _prepare_half_step(self, name: str) -> None:
        self._prepare()
        if self._update_on_kvstore:
            raise AssertionError(f"{name} needs a Trainer made with update_on_kvstore=False")

    def _allreduce_grads(self) -> None:
        if self._kvstore is not None:
            for index, param in enumerate(self._params):
                if param._grad is not None:
                    self._kvstore.pushpull(index, param._grad, priority=-index)

    def _due(self, ignore_stale_grad: bool) -> list[int]:
        """The positions of the parameters to update."""
        indices = []
        for index, param in enumerate(self._params):
            if param._grad_req == "null":
                continue
            weights = param._data
            if weights is None and ignore_stale_grad:
                continue
            for weight in weights or param._check_and_get(weights, list):
                if not weight._fresh_grad:
                    break
            else:
                indices.append(index)
                continue
            if not ignore_stale_grad:
                raise UserWarning(
                    f"Parameter {param.name!r} on {weight.context} has had no gradient since the "
                    "last step. If the loss is meant to leave it out, pass ignore_stale_grad=True"
                )
            # Copies must stay equal, so a gradient on any context updates them all.
            if any(weight._fresh_grad for weight in weights):
                indices.append(index)
        return indices

    def _drops_overflow(self) -> bool:
        """Whether scaled gradients have overflowed, so that this step is left out."""
        return self._amp_loss_scaler is not None and self._amp_loss_scaler.has_overflow(
            self._params
        )

    def _update(self, ignore_stale_grad: bool = False) -> None:
        indices = self._due(ignore_stale_grad)
        if self._drops_overflow():
            return
        params: list[Any] = [self._params[index] for index in indices]
        for position, updater in enumerate(self._updaters):
            weights = [param._data[position] for param in params]
            self._optimizer._set_current_context(position)
            if weights:
                updater._update(indices, [param._grad[position] for param in params], weights)
            for weight in weights:
                weight._fresh_grad = False

    def save_states(self, fname: str) -> None:
        """Writes the optimizer and its states, such as momenta, to a file."""
        self._prepare()
        if isinstance(self._kvstore, kv.KVStore):
            self._kvstore._save_states(self._updaters[0], fname, dump_optimizer=True)
        elif self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname, dump_optimizer=True)
        else:
            self._updaters[0]._save(fname, dump_optimizer=True)

    def load_states(self, fname: str) -> None:
        """Reads what `save_states` wrote. With several workers, each of them must."""
        self._prepare()
        is_built_in = isinstance(self._kvstore, kv.KVStore)
        if self._update_on_kvstore and not is_built_in:
            self._kvstore.load_optimizer_states(fname)
            return
        load = self._kvstore._load_states if is_built_in else opt.Updater._load
        for updater in self._updaters:
            load(updater, fname)
            updater.optimizer = self._updaters[0].optimizer
        self._adopt_optimizer(self._updaters[0].optimizer)
        # The states may have been saved from other contexts, and are those of the first.
        counts = self._optimizer._index_update_count
        self._optimizer._all_index_update_counts = {
            position: dict(counts) for position in range(len(self._updaters))
        }
        self._optimizer._set_current_context(0)
        if self._update_on_kvstore:
            self._kvstore._set_updater(self._updaters[0])


def _parameter_list(params: Any) -> list[Parameter]:
    """Named parameters are sorted by name, which fixes the indices in saved states."""
    if isinstance(params, Mapping | ParameterDict):
        params = [params[name] for name in sorted(params.keys())]
    if not isinstance(params, list | tuple):
        raise ValueError(f"expected a list or dict of Parameters, got {type(params).__name__}")
    for param in params:
        if not isinstance(param, Parameter):
            raise ValueError(f"expected only Parameters, got a {type(param).__name__}")
    return list(dict.fromkeys(params))
