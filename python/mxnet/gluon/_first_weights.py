"""Gives all the workers of a Trainer the same weights before they compute their first gradients.

That happens when recording first begins, so that weights loaded on rank 0 alone are included. A
parameter whose shape is unknown until then follows as the forward pass initializes it.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from .. import autograd
from ..kvstore.interface import distribute
from .parameter import Parameter


class FirstWeights:
    def __init__(self, store: Any, params: Sequence[Parameter]) -> None:
        self._store = store
        self._waiting = dict(enumerate(params))
        self.has_stepped = False
        autograd._on_next_record.append(weakref.WeakMethod(self.share))

    def share(self) -> None:
        self._exchange(is_at_step=False)

    def share_before_step(self) -> None:
        """Keeps answering the ranks that are still in a forward pass."""
        while not self._exchange(is_at_step=True):
            pass
        self.has_stepped = True
        if "async" in self._store.type:  # whose workers do not meet again
            self._waiting = {}

    def _exchange(self, is_at_step: bool) -> bool:
        """Returns whether there is nothing more to wait for."""
        if not self._waiting:
            return True
        own = {index: param._data and param._data[0] for index, param in self._waiting.items()}
        shared, are_all_at_step = self._store._share_known(own, is_at_step)
        for index, value in shared.items():
            param = self._waiting.pop(index)
            if param._data is None:
                param._load_init(value, None)
            else:
                distribute(value, param._data)
            self._store._update_in_place(index, param._data[0])
        return are_all_at_step
