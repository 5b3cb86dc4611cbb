"""An optimizer together with the state that it keeps for each weight."""

from __future__ import annotations

import pickle
from collections import defaultdict
from typing import Any

from .. import autograd
from .._files import FilePath, explain, open_binary, write_file
from ..base import MXNetValueError
from ..context import Context
from ..ndarray import NDArray
from .base import FusedOptimizer, Index, Optimizer


def _classic(array: NDArray) -> NDArray:
    """Optimizers that programs define expect `nd` arrays."""
    return array.as_nd_ndarray()


class Updater:
    """`updater(index, grad, weight)` updates one weight, or given three lists, many."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        # False for a state that was loaded, and may yet have to move to its weight's context.
        self.states_synced: dict[Index, bool] = {}

    @property
    def aggregate_updates(self) -> bool:
        """Whether the optimizer asks for lists of weights."""
        return self.optimizer.aggregate_num > 0

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, (list, tuple)):
            index, grad, weight = [index], [grad], [weight]
        if not index:
            return
        self.optimizer._set_current_context(weight[0].context.device_id)
        self._update(list(index), list(grad), list(weight))

    def _update(self, indices: list[Index], grads: list[NDArray], weights: list[NDArray]) -> None:
        optimizer, synced = self.optimizer, self.states_synced
        if not all(map(synced.get, indices)):
            self._prepare_states(indices, weights)
        states = [self.states[index] for index in indices]
        if isinstance(optimizer, FusedOptimizer) and optimizer._can_update_all():
            optimizer._update_all(indices, weights, grads, states, bool(optimizer.multi_precision))
            return
        rows = zip(indices, map(_classic, weights), map(_classic, grads), states)
        with autograd.pause():
            if not self.aggregate_updates:
                for row in rows:
                    optimizer.update_multi_precision(*row)
                return
            by_dtype = defaultdict(list)
            for row in rows:
                by_dtype[row[1].dtype].append(row)
            for group in by_dtype.values():
                for start in range(0, len(group), optimizer.aggregate_num):
                    part = group[start : start + optimizer.aggregate_num]
                    optimizer.update_multi_precision(*map(list, zip(*part)))

    def _prepare_states(self, indices: list[Index], weights: list[NDArray]) -> None:
        with autograd.pause():
            for index, weight in zip(indices, map(_classic, weights)):
                if index not in self.states:
                    self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
                elif not self.states_synced.get(index):
                    state = self.sync_state_context(self.states[index], weight.context)
                    self.states[index] = self.optimizer._adopt_state(index, weight, state)
                self.states_synced[index] = True

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """A state with all its arrays on `context`."""
        if isinstance(state, list | tuple):
            parts = [self.sync_state_context(part, context) for part in state]
            return parts if isinstance(state, list) else tuple(parts)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """Pickles the states and the counts of updates, and if asked the whole optimizer."""
        if dump_optimizer:
            return pickle.dumps((self.states, self.optimizer))
        # MXNet expects the states alone, and stops reading at the end of the first pickle.
        return pickle.dumps(self.states) + pickle.dumps(self.optimizer._progress())

    def set_states(self, states: bytes) -> None:
        """Takes what `get_states` gave. It runs no code that the bytes may ask for."""
        from ._unpickling import load_states

        try:
            loaded, progress = load_states(states, self.optimizer)
        except Exception as error:  # a damaged pickle can fail in any way
            cause = str(error) if states[:1] == pickle.PROTO else explain(states, str(error))
            raise MXNetValueError(f"these are not saved optimizer states: {cause}") from error
        if not isinstance(loaded, tuple):
            loaded = (loaded, self.optimizer)
        if len(loaded) != 2 or not isinstance(loaded[0], dict) or not isinstance(progress, dict):
            raise MXNetValueError(
                f"these are not saved optimizer states: {explain(states, 'it is another pickle')}"
            )
        self.states, self.optimizer = loaded
        self.states_synced = dict.fromkeys(self.states, False)
        if progress:
            self.optimizer._resume(progress)

    def _save(self, path: FilePath, dump_optimizer: bool = False) -> None:
        write_file(path, self.get_states(dump_optimizer))

    def _load(self, path: FilePath) -> None:
        with open_binary(path) as file:
            states = file.read()
        try:
            self.set_states(states)
        except MXNetValueError as error:
            raise MXNetValueError(f"Cannot load '{path}': {error}") from error


def get_updater(optimizer: Optimizer) -> Updater:
    """Wraps an optimizer as the function that a KVStore or Module calls."""
    return Updater(optimizer)
