"""The store for the devices of one process. All work is done at once, so priorities are moot."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from .. import autograd
from .. import ndarray as nd
from ..base import MXNetError
from ..ndarray import NDArray
from ..optimizer import Updater
from .base import KVStoreBase, OneWorkerStore, distribute, total

Key = int | str


class KVStore(OneWorkerStore):
    """Arrays by key; make one with `create`. The keys are all integers or all strings.

    Each method takes one key with an array or a list of arrays, one for each device; or a list of
    keys with a list of those.
    """

    def __init__(self, kind: str = "local") -> None:
        self._kind = kind
        self._values: dict[Key, NDArray] = {}
        self._updater: Any = None
        self._threshold: float | None = None
        self._residuals: dict[tuple[Key, int], NDArray] = {}

    @property
    def type(self) -> str:
        return self._kind

    @staticmethod
    def is_capable(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise ValueError(f"the only capability is 'optimizer', not {capability!r}")
        return True

    def _group(self, key: Any, arrays: Any) -> dict[Key, list[NDArray]]:
        if isinstance(key, list | tuple):
            if not isinstance(arrays, list | tuple) or len(key) != len(arrays):
                raise MXNetError(f"{len(key)} keys need a list with as many entries")
        else:
            key, arrays = [key], [arrays]
        groups: dict[Key, list[NDArray]] = {}
        for name, entry in zip(key, arrays):
            members = list(entry) if isinstance(entry, list | tuple) else [entry]
            if not members or not all(isinstance(member, NDArray) for member in members):
                raise TypeError(f"key {name!r} needs an MXNet array or a list of them")
            name = name if isinstance(name, str) else operator.index(name)
            groups.setdefault(name, []).extend(members)
        return groups

    def _group_known(self, key: Any, arrays: Any) -> dict[Key, list[NDArray]]:
        groups = self._group(key, arrays)
        for name, members in groups.items():
            if name not in self._values:
                raise MXNetError(f"key {name!r} is not in the store: call init first")
            shape = self._values[name].shape
            for member in members:
                if member.shape != shape:
                    raise MXNetError(f"key {name!r} has the shape {shape}, not {member.shape}")
        return groups

    def init(self, key: Any, value: Any) -> None:
        """Enters new keys, with copies of their first values."""
        groups = self._group(key, value)
        first = next(iter(self._values or groups), None)
        for name in groups:
            if name in self._values:
                raise MXNetError(f"key {name!r} is already in the store")
            if isinstance(name, str) != isinstance(first, str):
                raise MXNetError(f"a store cannot mix keys like {first!r} with keys like {name!r}")
        self._values.update((name, total(members[:1])) for name, members in groups.items())

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sums each key's values. The sum goes to the updater, or else replaces what is stored."""
        with autograd.pause():
            sums = {
                name: total(self._compressed(name, members)).as_in_context(
                    self._values[name].context
                )
                for name, members in self._group_known(key, value).items()
            }
            if self._updater is None:
                self._values.update(sums)
            elif isinstance(self._updater, Updater):
                weights = [self._values[name] for name in sums]
                self._updater._update(list(sums), list(sums.values()), weights)
            else:
                for name, gradient in sums.items():
                    self._updater(name, gradient, self._values[name])

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copies what is stored into each `out`, but with `ignore_sparse` only if it is dense."""
        for name, targets in self._group_known(key, out).items():
            wanted = [
                target for target in targets if target.stype == "default" or not ignore_sparse
            ]
            distribute(self._values[name], wanted)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def _update_in_place(self, key: Key, weight: NDArray) -> None:
        """Stores `weight` itself, so that a lazy update costs no copy of all its rows."""
        self._values[key] = weight

    def row_sparse_pull(
        self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Copies only some rows into each row-sparse `out`.

        `row_ids` is one array for all of them, or is arranged like `out`. It may repeat rows.
        """
        targets = self._group_known(key, out)
        if isinstance(row_ids, NDArray):
            rows = {name: [row_ids] for name in targets}
        else:
            rows = self._group(key, row_ids)
        for name, members in targets.items():
            if any(member.stype != "row_sparse" for member in members):
                raise MXNetError(f"row_sparse_pull needs row-sparse arrays for key {name!r}")
            if len(rows[name]) not in (1, len(members)):
                raise MXNetError(
                    f"key {name!r} has {len(members)} arrays, but {len(rows[name])} of row_ids"
                )
        with autograd.pause():
            for name, members in targets.items():
                value = self._values[name]
                for target, wanted in zip(members, itertools.cycle(rows[name])):
                    if target is not value:
                        nd.sparse.retain(value, wanted.as_in_context(value.context)).copyto(target)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With `{"type": "2bit", "threshold": t}`, each device pushes only t, 0 or -t.

        What that leaves out is added to its next push.
        """
        if "device" not in self._kind:
            raise MXNetError(f"gradient compression needs a 'device' store, not {self._kind!r}")
        kind = compression_params.get("type")
        threshold = float(compression_params.get("threshold", 0.5))
        if kind not in ("2bit", "none") or threshold <= 0:
            raise MXNetError(
                f"expected the type '2bit' and a positive threshold, got {compression_params}"
            )
        self._threshold = threshold if kind == "2bit" else None

    def _compressed(self, key: Key, gradients: list[NDArray]) -> list[NDArray]:
        limit = self._threshold
        if limit is None:
            return gradients
        sent = []
        for device, gradient in enumerate(gradients):
            owed = gradient.as_nd_ndarray() + self._residuals.get((key, device), 0)
            sent.append(((owed >= limit) - (owed <= -limit)) * limit)
            self._residuals[key, device] = owed - sent[-1]
        return sent

    def set_optimizer(self, optimizer: Any) -> None:
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Key, NDArray, NDArray], None]) -> None:
        """`updater(key, pushed, stored)` changes `stored` in place."""
        self._updater = updater

    def _optimizer_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise AssertionError("the store has no optimizer: call set_optimizer first")
        return self._updater

    def save_optimizer_states(self, fname: str, dump_optimizer: bool = False) -> None:
        self._optimizer_updater()._save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: str) -> None:
        self._optimizer_updater()._load(fname)

    def _barrier(self) -> None:
        """Waits for the other workers, of which there are none."""


def create(name: str = "local") -> Any:
    """Makes a store: "local" or "device", which are alike here, or a registered class."""
    if not isinstance(name, str):
        raise TypeError(f"a store's name must be a string, got {type(name).__name__}")
    kind = name.lower()
    if kind in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    if kind.startswith(("local", "device", "nccl")):
        return KVStore(kind)
    problem = "distributed training is not supported" if "dist" in kind else "it is unknown"
    raise MXNetError(f"cannot create the store {name!r}: {problem}; use 'local' or 'device'")
