"""Checkpoints that hold an array for each gate, so that fused and plain cells can share them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..base import _as_list
from ..model import load_checkpoint, save_checkpoint


def save_rnn_checkpoint(
    cells: Any, prefix: str, epoch: int, symbol: Any, arg_params: Any, aux_params: Any
) -> None:
    """Like `model.save_checkpoint`, after unpacking the weights of a cell or a list of cells."""
    for cell in _as_list(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Any, prefix: str, epoch: int) -> Any:
    """Like `model.load_checkpoint`, and packs the weights for the cells."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in _as_list(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: str, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that saves a checkpoint every `period` epochs."""

    def save(epoch: int, *model: Any) -> None:
        if (epoch + 1) % max(period, 1) == 0:
            save_rnn_checkpoint(cells, prefix, epoch + 1, *model)

    return save
