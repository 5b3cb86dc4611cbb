"""Functions on cells. Checkpoints hold an array for each gate, to suit fused and plain cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._checkpoints import load_checkpoint, save_checkpoint
from ..base import _as_list
from ..symbol import var


def rnn_unroll(
    cell: Any,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> Any:
    """The older form of `cell.unroll`. Without `inputs`, each step reads a variable of its own."""
    if inputs is None:
        inputs = [var(f"{input_prefix}t{step}_data") for step in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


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
