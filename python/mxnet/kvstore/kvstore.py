"""The store for the devices of one process, on which those for several workers build.

All work is done by the time a call returns, so priorities are moot.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .. import _core, autograd
from ..base import MXNetError
from ..ndarray import NDArray
from ..optimizer import Updater
from ._compression import Compression
from .interface import Groups, Key, KVStoreBase, OneWorkerStore, total, update_each

# Among the saved states of a distributed store: what else an exact resumption needs.
_PROGRESS = "__progress__"


def is_distributed(kind: str) -> bool:
    """Whether a built-in store of this name spans the workers of a job, if there is one."""
    return "dist" in kind or kind.startswith(("horovod", "nccl"))


def has_other_workers(store: Any) -> bool:
    return isinstance(store, KVStore) and store.num_workers > 1


class KVStore(OneWorkerStore):
    """Arrays by key; make one with `create`. The keys are all integers or all strings.

    Each method takes one key with an array or a list of arrays, one for each device; or a list of
    keys with a list of those.
    """

    def __init__(self, kind: str = "local") -> None:
        self._kind = kind
        self._values = _core.KeyValueStore()
        self._updater: Any = None
        self._compression = Compression()

    @property
    def type(self) -> str:
        return self._kind

    @property
    def local_rank(self) -> int:
        """The number of this worker among those on its machine."""
        return 0

    @staticmethod
    def is_capable(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise ValueError(f"the only capability is 'optimizer', not {capability!r}")
        return True

    def _group(self, key: Any, arrays: Any) -> Groups:
        if isinstance(key, list | tuple):
            if not isinstance(arrays, list | tuple) or len(key) != len(arrays):
                raise MXNetError(f"{len(key)} keys need a list with as many entries")
        else:
            key, arrays = [key], [arrays]
        groups: Groups = {}
        for name, entry in zip(key, arrays):
            members = list(entry) if isinstance(entry, list | tuple) else [entry]
            if not members or not all(isinstance(member, NDArray) for member in members):
                raise TypeError(f"key {name!r} needs an MXNet array or a list of them")
            name = name if isinstance(name, str) else operator.index(name)
            groups.setdefault(name, []).extend(members)
        return groups

    def _group_known(self, key: Any, arrays: Any) -> Groups:
        groups = self._group(key, arrays)
        self._values.check_known(list(groups.items()))
        return groups

    def init(self, key: Any, value: Any) -> None:
        """Enters new keys, with copies of their first values, which are rank 0's."""
        groups = self._group(key, value)
        self._values.check_new(list(groups.items()))
        self._values.update(self._first_values({name: each[0] for name, each in groups.items()}))

    def _first_values(self, values: Mapping[Key, NDArray]) -> dict[Key, NDArray]:
        return {name: total([value]) for name, value in values.items()}

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sums each key's values. The sum goes to the updater, or else replaces what is stored."""
        with autograd.pause():
            self._push(self._group_known(key, value))

    def _push(self, groups: Groups) -> None:
        compressed = self._compression.apply
        if is_distributed(self._kind):  # what is compressed is what would leave the machine
            groups = {name: [compressed(name, total(members))] for name, members in groups.items()}
        else:
            groups = {
                name: [compressed((name, place), x) for place, x in enumerate(members)]
                for name, members in groups.items()
            }
        self._apply(groups)

    def _apply(self, groups: Groups) -> None:
        def update(keys: list[Key], sums: list[NDArray], stored: list[NDArray]) -> None:
            update_each(self._updater, dict(zip(keys, sums)), dict(zip(keys, stored)))

        self._values.push(list(groups.items()), None if self._updater is None else update)

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copies what is stored into each `out`, but with `ignore_sparse` only if it is dense."""
        groups = self._group_known(key, out)
        self._refresh(groups)
        self._values.pull(list(groups.items()), bool(ignore_sparse))

    def _refresh(self, keys: Iterable[Key]) -> None:
        """Fetches the values that other workers keep, of which there are none."""

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def _update_in_place(self, key: Key, weight: NDArray) -> None:
        """Stores `weight` itself, so that a lazy update costs no copy of all its rows."""
        self._values.update({key: weight})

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
                for target, wanted in zip(members, itertools.cycle(rows[name])):
                    self._copy_rows(name, wanted, target)

    def _copy_rows(self, key: Key, row_ids: NDArray, target: NDArray) -> None:
        self._values.pull_rows(key, row_ids, target)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With `{"type": "2bit", "threshold": t}`, each device or worker pushes only t, 0 or -t.

        What that leaves out is added to its next push.
        """
        if "device" not in self._kind and not is_distributed(self._kind):
            raise MXNetError(
                f"gradient compression needs a 'device' or distributed store, not {self._kind!r}"
            )
        self._compression.configure(compression_params)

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
        self._save_states(self._optimizer_updater(), fname, dump_optimizer)

    def load_optimizer_states(self, fname: str) -> None:
        self._load_states(self._optimizer_updater(), fname)
        self._set_updater(self._updater)

    def _save_states(self, updater: Updater, path: str, dump_optimizer: bool) -> None:
        whole = Updater(updater.optimizer)
        whole.states = dict(updater.states)
        if is_distributed(self._kind):
            whole.states[_PROGRESS] = (
                updater.optimizer.num_update,
                updater.optimizer._all_index_update_counts,
                self._residuals_by_rank() if self._compression.threshold else [],
            )
        whole._save(path, dump_optimizer)

    def _residuals_by_rank(self) -> list[Any]:
        return [self._compression.residuals]

    def _load_states(self, updater: Updater, path: str) -> None:
        updater._load(path)
        if _PROGRESS in updater.states:
            optimizer = updater.optimizer
            optimizer.num_update, counts, residuals = updater.states.pop(_PROGRESS)
            optimizer._all_index_update_counts = counts
            optimizer._set_current_context(0)
            fits = len(residuals) == self.num_workers
            self._compression.residuals = residuals[self.rank] if fits else {}

    def _barrier(self) -> None:
        """Waits for the other workers, of which there are none."""
