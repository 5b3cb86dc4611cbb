"""Which examples make up each batch of an epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..base import MXNetError

_Item = TypeVar("_Item")


def part_of(items: Sequence[_Item], num_parts: int, part_index: int) -> Sequence[_Item]:
    """One of `num_parts` consecutive parts, which together hold every item."""
    if not 0 <= part_index < num_parts:
        raise MXNetError(f"there is no part {part_index} among {num_parts}")
    return items[len(items) * part_index // num_parts : len(items) * (part_index + 1) // num_parts]


class Selection(NamedTuple):
    rows: np.ndarray
    pad: int


class Schedule:
    """Cuts an order of examples into batches of one size. A short last batch is

    - "pad": filled up from the start of the epoch;
    - "discard": left out;
    - "roll_over": held back to open the next epoch.
    """

    def __init__(self, batch_size: int, last_batch: str) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        if last_batch not in ("pad", "discard", "roll_over"):
            raise ValueError(
                f"last_batch_handle must be 'pad', 'discard' or 'roll_over', not {last_batch!r}"
            )
        self._batch_size = batch_size
        self._last_batch = last_batch
        self._order = self._held = self._left_over = np.empty(0, np.int64)
        self.position = 0

    def start(self, order: np.ndarray, carry_over: bool = True) -> None:
        """Begins an epoch. Without `carry_over`, it owes nothing to the one before."""
        self.position = 0
        self._order = order
        # Examples are held for one epoch only, so a second reset starts afresh.
        self._held, self._left_over = self._left_over if carry_over else order[:0], order[:0]

    def next(self) -> Selection | None:
        """The next batch, or None at the end of the epoch."""
        order, held = self._order, self._held
        if self.position >= len(order):
            return None
        end = self.position + self._batch_size - len(held)
        rows = order[self.position : end]
        self.position = end
        if len(held):
            rows, self._held = np.concatenate([held, rows]), held[:0]
        missing = self._batch_size - len(rows)
        if missing == 0:
            return Selection(rows, len(held))
        if self._last_batch == "roll_over":
            self._left_over = rows
        if self._last_batch in ("roll_over", "discard"):
            return None
        return Selection(np.concatenate([rows, np.resize(order, missing)]), missing)
