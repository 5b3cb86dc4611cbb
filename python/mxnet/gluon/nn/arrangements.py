"""Branches side by side, and pixel shuffles."""

from __future__ import annotations

from typing import Any, ClassVar

from ... import ndarray as nd
from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends
from ..parameter import ParameterDict
from .basic_layers import HybridSequential, Sequential
from .windows import Extents, per_axis


@for_both_front_ends
def _joined(F: Any, axis: int, *values: Any) -> Any:
    return F.concat(*values, dim=axis)


class Concatenate(Sequential):
    """Gives the input to each child, and joins their outputs along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def forward(self, x: Any) -> Any:
        return _joined(nd, self.axis, *(block(x) for block in self._children.values()))


class HybridConcatenate(HybridSequential):
    """Gives the input to each hybrid child, and joins their outputs along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return _joined(F, self.axis, *(block(x) for block in self._children.values()))


class Identity(HybridBlock):
    """Returns its input: a branch of `HybridConcatenate` that skips the others."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class _PixelShuffle(HybridBlock):
    """Enlarges each spatial axis by its `factor`, with values taken from consecutive channels."""

    _rank: ClassVar[int]

    def __init__(self, factor: Extents) -> None:
        super().__init__()
        self._factors = per_axis(factor, self._rank, "factor")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        rank = self._rank
        for factor in reversed(self._factors):
            x = F.reshape(x, shape=(0, -4, -1, factor, -2))
        # The axes are now batch, channels, the factors, and space: pair the last two groups.
        pairs = (axis for i in range(2, rank + 2) for axis in (i + rank, i))
        return F.reshape(F.transpose(x, axes=(0, 1, *pairs)), shape=(0, 0) + (-3,) * rank)


class PixelShuffle1D(_PixelShuffle):
    """Turns `(N, C * f, W)` into `(N, C, W * f)`."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Turns `(N, C * f1 * f2, H, W)` into `(N, C, H * f1, W * f2)`."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Turns `(N, C * f1 * f2 * f3, D, H, W)` into `(N, C, D * f1, H * f2, W * f3)`."""

    _rank = 3
