"""The table that `Block.summary` prints."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._nests import leaves_of
from ...ndarray import NDArray
from ...symbol import Symbol
from ..parameter import Parameter

if TYPE_CHECKING:
    from .base import Block


def _shapes(values: Any) -> str:
    return ", ".join(str(v.shape if isinstance(v, NDArray) else v) for v in leaves_of(values))


def _size(parameters: Sequence[Parameter]) -> int:
    return sum(math.prod(parameter.shape or ()) for parameter in parameters)


def summarize(network: Block, inputs: Sequence[Any]) -> str:
    """Runs `network`, and describes each block in the order in which they finish."""
    rows = [("Input", _shapes(inputs), 0)]
    uses: list[Parameter] = []

    def add_row(block: Block, _: Any, outputs: Any) -> None:
        if any(isinstance(output, Symbol) for output in leaves_of(outputs)):
            return  # the block is being traced, to find a deferred shape
        own = list(block.params.values())
        rows.append((f"{type(block).__name__}-{len(rows)}", _shapes(outputs), _size(own)))
        uses.extend(own)

    blocks: dict[int, Block] = {}
    network.apply(lambda block: blocks.setdefault(id(block), block))
    if any(
        (getattr(block, "_active", False) or getattr(block, "_traces", None))
        for block in blocks.values()
    ):
        raise AssertionError(
            f"a summary cannot look inside {network.name} while it is hybridized: "
            "call summary first, or hybridize(False)"
        )
    with contextlib.ExitStack() as hooks:
        for block in blocks.values():
            if block._has_summary_row:
                hooks.enter_context(block.register_forward_hook(add_row))
        network(*inputs)

    total, unique = _size(uses), _size(list(dict.fromkeys(uses)))
    trainable = _size([parameter for parameter in uses if parameter.grad_req != "null"])
    line = "{:>20}  {:>42} {:>15}".format
    return "\n".join(
        [
            "-" * 80,
            line("Layer (type)", "Output Shape", "Param #"),
            "=" * 80,
            *(line(*row) for row in rows),
            "=" * 80,
            "Parameters in forward computation graph, duplicate included",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params in forward computation graph: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * 80,
        ]
    )
