"""The least that `gluon.Trainer` needs of a store, for those who bring their own."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from .. import _core, autograd
from ..base import _as_list
from ..ndarray import NDArray
from ..optimizer import Updater

Key = int | str
Groups = dict[Key, list[NDArray]]  # an array for each device
_Class = TypeVar("_Class", bound=type)


def total(arrays: Sequence[NDArray]) -> NDArray:
    """A new array with the sum, on the context of the first."""
    return _core.total_of(list(arrays), isinstance(arrays[0], _core.ndarray))


def distribute(value: NDArray, targets: Sequence[NDArray]) -> None:
    with autograd.pause():
        for target in targets:
            if target is not value:
                value.copyto(target)


def update_each(
    updater: Any, gradients: Mapping[Key, NDArray], weights: Mapping[Key, NDArray]
) -> None:
    if not isinstance(updater, Updater):
        for key, gradient in gradients.items():
            updater(key, gradient, weights[key])
    elif gradients:
        updater._update(list(gradients), [*gradients.values()], [weights[key] for key in gradients])


class KVStoreBase:
    """The base of stores. A subclass defines `broadcast`, `pushpull` and `is_capable`."""

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, Any]] = {}

    @staticmethod
    def register(klass: _Class) -> _Class:
        """A class decorator that lets `create` find a store by its name, in any case."""
        name = klass.__name__.lower()
        if name in KVStoreBase.kv_registry:
            warnings.warn(
                f"store '{name}' now means {klass.__module__}.{klass.__name__}", stacklevel=2
            )
        KVStoreBase.kv_registry[name] = klass
        return klass

    def _lacks(self, feature: str) -> NotImplementedError:
        return NotImplementedError(f"{self.__class__.__name__} does not offer {feature}")

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Copies the first worker's `value` to every `out` of every worker."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sums the values of all devices and workers into each `out`, or back into each value."""
        raise self._lacks("pushpull")

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether the store has a capability. `OPTIMIZER` is that of updating weights itself."""
        raise NotImplementedError("a store must define is_capable")

    def set_optimizer(self, optimizer: Any) -> None:
        """From now on, what is pushed is a gradient, and what is pulled is the updated weight."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: str, dump_optimizer: bool = False) -> None:
        """Writes the optimizer's states, and if asked the optimizer, to a file."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: str) -> None:
        """Reads what `save_optimizer_states` wrote."""
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name that the store was created by."""
        raise self._lacks("type")

    @property
    def rank(self) -> int:
        """The number of this worker."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        raise self._lacks("num_workers")


class OneWorkerStore(KVStoreBase):
    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1


@KVStoreBase.register
class TestStore(OneWorkerStore):
    """The smallest store: it keeps nothing, takes one key at a time and has no optimizer."""

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        distribute(value, _as_list(out))

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        distribute(total(_as_list(value)), _as_list(value if out is None else out))

    @staticmethod
    def is_capable(capability: str) -> bool:
        return False

    @property
    def type(self) -> str:
        return "teststore"
