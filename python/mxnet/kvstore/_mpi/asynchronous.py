"""The store whose workers never wait for each other's steps.

Each key belongs to one rank, where a thread applies every push as it arrives. A rank that has
finished its script keeps serving until all have.
"""

from __future__ import annotations

import copy
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ... import _core, autograd
from ... import ndarray as nd
from ...base import MXNetError
from ...context import cpu
from ...ndarray import NDArray
from ...optimizer import Updater
from .._compression import Compression
from ..interface import Groups, Key, distribute, total, update_each
from .job import Job
from .store import Service, SharedStore

Values = dict[Key, NDArray]


def _private_copy(updater: Updater, keys: Iterable[Key]) -> Updater:
    """An updater with the states of some keys, which shares nothing that it changes."""
    private = Updater(copy.deepcopy(updater.optimizer))
    private.optimizer.param_dict = updater.optimizer.param_dict
    private.states = copy.deepcopy({key: updater.states[key] for key in keys})
    return private


class Shard(Service):
    """The keys that one rank owns, on the host."""

    def __init__(self, compression: Compression) -> None:
        super().__init__(compression)
        self._lock = threading.Lock()
        self._values: Values = {}
        self._updater: Any = None

    def set_updater(self, updater: Any) -> None:
        with self._lock:
            self._updater = updater

    def enter(self, values: Values) -> None:
        with self._lock:
            self._values = {**values, **self._values}

    def push(self, gradients: Values, threshold: float | None, settings: Any) -> int:
        """Returns the number of updates, which learning rates are scheduled by."""
        with self._lock, autograd.pause():
            if threshold is not None:
                gradients = {k: self._expand(k, codes, threshold) for k, codes in gradients.items()}
            if settings is not None:
                self._updater.optimizer.rescale_grad, self._updater.optimizer.lr = settings
            update_each(self._updater, gradients, self._values)
            return 0 if settings is None else self._updater.optimizer.num_update

    def _expand(self, key: Key, codes: NDArray, threshold: float) -> NDArray:
        value = self._values[key]
        return _core.unpack_bucket(
            _core.unpack_signs(codes, threshold, value.dtype), [value.shape]
        )[0]

    def pull(self, keys: Iterable[Key]) -> Values:
        with self._lock, autograd.pause():
            return {key: self._values[key].copy() for key in keys}

    def push_and_pull(self, gradients: Values, *how: Any) -> tuple[int, Values]:
        return self.push(gradients, *how), self.pull(gradients)

    def rows(self, key: Key, row_ids: NDArray) -> NDArray:
        with self._lock, autograd.pause():
            return nd.sparse.retain(self._values[key], row_ids)

    def states(self) -> tuple[dict[Key, Any], dict[Key, int]]:
        """The optimizer's state, and its count of updates, for each key."""
        with self._lock:
            states = copy.deepcopy(self._updater.states)
            counts = self._updater.optimizer._index_update_count
            return states, {key: counts[key] for key in states if key in counts}


class AsynchronousStore(SharedStore):
    def __init__(self, kind: str, job: Job) -> None:
        super().__init__(kind, job)
        self._shard = Shard(self._compression)
        self._entered: set[Key] = set()  # the keys that their owners are known to hold
        self._offer(self._shard)
        job.calls.start(is_urgent=True)

    def _owner(self, key: Key) -> int:
        return (zlib.crc32(key.encode()) if isinstance(key, str) else key) % self.num_workers

    def _ask_owners(self, method: str, by_key: Mapping[Key, Any], *common: Any) -> list[Any]:
        """Calls each rank that owns some of the keys, with its part of `by_key`."""
        parts: dict[int, dict[Key, Any]] = {}
        for key, value in by_key.items():
            parts.setdefault(self._owner(key), {})[key] = value
        arguments = {rank: (part, *common) for rank, part in parts.items()}
        return self._job.calls.ask(self._service_number, method, arguments)

    def _enter(self, values: Mapping[Key, NDArray]) -> None:
        """Gives the owners first values. An owner keeps the first that it gets for a key."""
        with autograd.pause():
            self._ask_owners("enter", {key: value.copyto(cpu()) for key, value in values.items()})
        self._entered.update(values)

    def init(self, key: Any, value: Any) -> None:
        super().init(key, value)
        keys = self._group(key, value)
        self._enter({key: self._values[key] for key in keys if self._owner(key) == self.rank})
        self._entered.update(keys)
        self._barrier()

    def _set_updater(self, updater: Callable[[Key, NDArray, NDArray], None]) -> None:
        super()._set_updater(updater)
        if isinstance(updater, Updater):
            own = [key for key in updater.states if self._owner(key) == self.rank]
            updater = _private_copy(updater, own)
        self._shard.set_updater(updater)
        self._job.agree("is setting the optimizer")

    def _send(self, method: str, groups: Groups) -> list[Any]:
        if self._updater is None:
            raise MXNetError(f"a {self.type!r} store needs set_optimizer before a push")
        self._check_compressible(groups)
        threshold, gradients = self._compression.threshold, {}
        for key, arrays in groups.items():
            sent = self._compression.apply(key, total(arrays))
            if threshold is not None:
                sent = _core.pack_signs(_core.pack_bucket([sent]))
            gradients[key] = sent.as_in_context(cpu())
        optimizer = self._optimizer()
        settings = optimizer and (optimizer.rescale_grad, optimizer.lr)
        return self._ask_owners(method, gradients, threshold, settings)

    def _push(self, groups: Groups) -> None:
        self._send("push", groups)

    def _refresh(self, keys: Iterable[Key]) -> None:
        for part in self._ask_owners("pull", dict.fromkeys(keys)):
            self._values.update(part)

    def _copy_rows(self, key: Key, row_ids: NDArray, target: NDArray) -> None:
        arguments = {self._owner(key): (key, row_ids.as_in_context(cpu()))}
        self._job.calls.ask(self._service_number, "rows", arguments)[0].copyto(target)

    def _train(self, gradients: Groups, weights: Groups, absent: Collection[Key]) -> list[Key]:
        present = {key: arrays for key, arrays in gradients.items() if key not in absent}
        self._enter({key: weights[key][0] for key in present if key not in self._entered})
        optimizer = self._optimizer()
        for updates, values in self._send("push_and_pull", present):
            optimizer.num_update = max(optimizer.num_update, updates)
            for key, value in values.items():
                distribute(value, weights[key])
        return list(present)

    def _save_states(self, updater: Updater, path: str, dump_optimizer: bool) -> None:
        whole = _private_copy(updater, ())
        for states, counts in self._ask_all("states"):
            whole.states.update(states)
            whole.optimizer._index_update_count.update(counts)
        optimizer = whole.optimizer
        optimizer.num_update = max([optimizer.num_update, *optimizer._index_update_count.values()])
        super()._save_states(whole, path, dump_optimizer)
