"""What every optimizer keeps track of: rates, decays, update counts and float32 copies."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import _api, _core
from .. import ndarray as nd
from ..ndarray import NDArray

Index = Any  # identifies a weight: its position, or its name
Arrays = list[NDArray]
Settings = dict[str, Any]  # by their names in a native rule: one number, or a list by weight
_Class = TypeVar("_Class", bound=type)


def zeros_like(weight: NDArray, may_be_sparse: bool = True) -> NDArray:
    """A fresh state array. MXNet goes on lazily only from states that are as sparse as weights."""
    stype = weight.stype if may_be_sparse else "default"
    return nd.zeros(weight.shape, ctx=weight.context, dtype=weight.dtype, stype=stype)


class Optimizer:
    """The base of optimizers. A subclass defines `update`, and `create_state` if it keeps any.

    Gradients are multiplied by `rescale_grad`, and each element is then limited to
    `clip_gradient`. `wd` is the weight decay. An `lr_scheduler` gives the learning rate from the
    number of updates, starting at `begin_num_update`. With `multi_precision`, float16 weights are
    trained through float32 copies. Each weight's multipliers of the rate and the decay come from
    its Gluon parameter in `param_dict`, or else from `set_lr_mult` and `set_wd_mult`, by its index
    or by its name in `param_idx2name`. As in MXNet 2.0, a subclass may define `step` for lists in
    place of `update`. `aggregate_num` and `use_fused_step` chose among kernels, and change nothing.
    """

    opt_registry: ClassVar[dict[str, type]] = {}
    # Module decays only the weights whose names end so.
    _DECAYED_NAMES: ClassVar[tuple[str, ...]] = _api.DECAYED_NAMES
    # Whether a float32 copy comes after the rule's own state. Saved states depend on it.
    _MASTER_IS_LAST: ClassVar[bool] = False
    # The `aggregate_num` of the built-in optimizers that MXNet can only resume with one.
    _GROUP_SIZE: ClassVar[int] = 0
    # What training changes besides the states. It is saved with them.
    _PROGRESS: ClassVar[tuple[str, ...]] = ("num_update", "_all_index_update_counts")

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Index, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: dict[Index, Any] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
    ) -> None:
        self.rescale_grad = rescale_grad
        self.wd = wd
        self.clip_gradient = clip_gradient
        self.multi_precision = multi_precision
        self.lr_scheduler = lr_scheduler
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        if lr_scheduler is not None and learning_rate is not None:
            lr_scheduler.base_lr = learning_rate

        # A subclass that sets this gets lists of up to so many weights in `update`.
        self.aggregate_num = self._GROUP_SIZE
        self.allow_np_array = True  # or MXNet would refuse to resume `np` weights
        self.begin_num_update = self.num_update = begin_num_update
        self._index_update_count: dict[Index, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}

        self.param_dict = param_dict or {}
        self.idx2name = dict(param_idx2name or {})
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.lr_mult: dict[Index, float] = {}
        self.wd_mult: dict[Index, float] = {}
        self.set_lr_mult({})
        self.set_wd_mult({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "param_dict"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, param_dict={}, allow_np_array=True)
        self.aggregate_num = state.get("aggregate_num") or self._GROUP_SIZE

    def _progress(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._PROGRESS}

    def _resume(self, progress: Mapping[str, Any]) -> None:
        vars(self).update({name: progress[name] for name in self._PROGRESS if name in progress})
        self._set_current_context(0)

    def _adopt_state(self, index: Index, weight: NDArray, state: Any) -> Any:
        """Goes on from a loaded state, whose updates may have been counted on another device."""
        counts = (each[index] for each in self._all_index_update_counts.values() if index in each)
        self._index_update_count.setdefault(index, min(counts, default=self.begin_num_update))
        return state

    @staticmethod
    def register(klass: _Class) -> _Class:
        """A class decorator that lets `create` find an optimizer by its name, in any case."""
        name = klass.__name__.lower()
        if name in Optimizer.opt_registry:
            warnings.warn(
                f"optimizer '{name}' now means {klass.__module__}.{klass.__name__}", stacklevel=2
            )
        Optimizer.opt_registry[name] = klass
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Any:
        """Makes the optimizer that is registered under `name`."""
        known = Optimizer.opt_registry
        if name.lower() not in known:
            raise ValueError(
                f"no optimizer is named {name!r}; there are: {', '.join(sorted(known))}"
            )
        return known[name.lower()](**kwargs)

    @property
    def learning_rate(self) -> float:
        """The current rate, before any weight's own multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Changes the rate of an optimizer that has no scheduler."""
        if self.lr_scheduler is not None:
            raise UserWarning("the learning rate cannot be set, since lr_scheduler decides it")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Raises, as in MXNet."""
        raise DeprecationWarning("set_lr_scale is gone: use set_lr_mult")

    def set_lr_mult(self, args_lr_mult: Mapping[Index, float]) -> None:
        """Sets multipliers of the rate by index or name, over those in the symbol's attributes."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Index, float]) -> None:
        """Sets multipliers of the decay likewise. Named biases and shifts have none by default."""
        spared = (name for name in self.idx2name.values() if not name.endswith(self._DECAYED_NAMES))
        self.wd_mult = {
            **dict.fromkeys(spared, 0.0),
            **self._symbol_multipliers("__wd_mult__"),
            **args_wd_mult,
        }

    def _symbol_multipliers(self, key: str) -> dict[Index, float]:
        attributes, names = self.sym_info or ({}, [])
        return {
            name: float(attributes[name][key]) for name in names if key in attributes.get(name, ())
        }

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Returns whatever `update` needs to remember about one weight."""

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Changes `weight` and `state` in place."""
        if isinstance(index, list | tuple):
            self.step(index, weight, grad, state)
        else:
            self.step([index], [weight], [grad], [state])

    def step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        """`update`, for lists."""
        if type(self).fused_step is Optimizer.fused_step:
            raise NotImplementedError(f"{type(self).__name__} must define update or step")
        self.fused_step(indices, weights, grads, states)

    def fused_step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        """`step`. A subclass may define either."""
        self.step(indices, weights, grads, states)

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """`create_state`, paired with a float32 copy of the weight where one is called for."""
        if weight.dtype != np.float16:
            return self.create_state(index, weight)
        if not self.multi_precision:
            warnings.warn(
                "float16 weights lose small updates: give the optimizer multi_precision=True",
                stacklevel=2,
            )
            return self.create_state(index, weight)
        master = weight.astype(np.float32)
        state = self.create_state(index, master)
        return (state, master) if self._MASTER_IS_LAST else (master, state)

    def update_multi_precision(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        """`update`, with a state from `create_state_multi_precision`. It also takes four lists."""
        if isinstance(index, list | tuple):
            if self.aggregate_num > 0 and not self._GROUP_SIZE and not self._has_masters(weight):
                self.update(index, weight, grad, state)
                return
            for arguments in zip(index, weight, grad, state, strict=True):
                Optimizer.update_multi_precision(self, *arguments)
        elif self._has_masters([weight]):
            master, state = state[::-1] if self._MASTER_IS_LAST else state
            self.update(index, master, grad.astype(np.float32), state)
            master.astype(weight.dtype).copyto(weight)
        else:
            self.update(index, weight, grad, state)

    def _has_masters(self, weights: Sequence[NDArray]) -> bool:
        return self.multi_precision and any(weight.dtype == np.float16 for weight in weights)

    def _set_current_context(self, device_id: int) -> None:
        """Counts updates apart for each copy of the weights, so that a step counts once."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Index) -> None:
        counts, start = self._index_update_count, self.begin_num_update
        for key in index if isinstance(index, (list, tuple)) else (index,):
            count = counts[key] = counts.get(key, start) + 1
            if count > self.num_update:
                self.num_update = count

    def _get_lrs(self, indices: Sequence[Index]) -> list[float]:
        rate = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        known = self.param_dict
        if not (known or self.lr_mult):
            return [rate] * len(indices)
        return [
            rate * (known[i].lr_mult if i in known else self._look_up(self.lr_mult, i))
            for i in indices
        ]

    def _get_wds(self, indices: Sequence[Index]) -> list[float]:
        decay, known = self.wd, self.param_dict
        if not (decay and (known or self.wd_mult)):
            return [decay] * len(indices)
        return [
            decay * (known[i].wd_mult if i in known else self._look_up(self.wd_mult, i))
            for i in indices
        ]

    def _look_up(self, multipliers: dict[Index, float], index: Index) -> float:
        return multipliers.get(index if index in multipliers else self.idx2name.get(index), 1.0)

    def _get_lr(self, index: Index) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Index) -> float:
        return self._get_wds([index])[0]


class FusedOptimizer(Optimizer):
    """An optimizer whose native rule updates any number of weights in one call.

    A subclass that changes how one weight is updated is still called once for each weight.
    """

    _RULE: ClassVar[str]  # its name in src/core/descent_rules.h
    _PER_WEIGHT_HOOKS = ("update", "update_multi_precision", "_update_count", "_get_lr", "_get_wd")
    _is_unchanged: ClassVar[bool]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._is_unchanged = all(
            getattr(cls, name) is getattr(FusedOptimizer, name) for name in cls._PER_WEIGHT_HOOKS
        )

    def update(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        if isinstance(index, list | tuple):
            self._update_all(list(index), list(weight), list(grad), list(state), False)
        else:
            self._update_all([index], [weight], [grad], [state], False)

    def step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        self._update_all(list(indices), list(weights), list(grads), list(states), False)

    def _can_update_all(self) -> bool:
        return self._is_unchanged and self.__dict__.keys().isdisjoint(self._PER_WEIGHT_HOOKS)

    def _update_all(
        self, indices: list[Index], weights: Arrays, grads: Arrays, states: list[Any], masters: bool
    ) -> None:
        """With `masters`, the states are those of `create_state_multi_precision`."""
        settings = self._begin_step(indices)
        self._add_settings(settings, indices, weights)
        _core.descend(self._RULE, weights, grads, states, settings, masters, self._MASTER_IS_LAST)

    def _begin_step(self, indices: list[Index]) -> Settings:
        """Counts the updates, and returns the settings that all rules have."""
        if len(indices) == 1 and not self._can_update_all():
            self._update_count(indices[0])
            rate, decay = [self._get_lr(indices[0])], [self._get_wd(indices[0])]
        else:
            self._update_count(indices)
            rate, decay = self._get_lrs(indices), self._get_wds(indices)
        clip = self.clip_gradient or -1
        return {"rate": rate, "decay": decay, "rescale": self.rescale_grad, "clip": clip}

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        """Adds those of the optimizer's own rule."""


register = Optimizer.register
create = Optimizer.create_optimizer
