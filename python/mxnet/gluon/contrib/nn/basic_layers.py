"""Branches side by side, pixel shuffles, and variants of standard layers."""

from __future__ import annotations

from typing import Any, ClassVar

from .... import ndarray as nd
from ....context import num_gpus
from ...block import Block, HybridBlock
from ...block.front_ends import for_both_front_ends
from ...nn import BatchNorm, HybridSequential, Sequential
from ...nn.windows import Extents, per_axis
from ...parameter import ParameterDict


@for_both_front_ends
def _joined(F: Any, axis: int, *values: Any) -> Any:
    return F.concat(*values, dim=axis)


class Concurrent(Sequential):
    """Gives the input to each child, and joins their outputs along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def forward(self, x: Any) -> Any:
        return _joined(nd, self.axis, *(block(x) for block in self._children.values()))


class HybridConcurrent(HybridSequential):
    """Gives the input to each hybrid child, and joins their outputs along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return _joined(F, self.axis, *(block(x) for block in self._children.values()))


class Identity(HybridBlock):
    """Returns its input: a branch of `HybridConcurrent` that skips the others."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An embedding whose gradient is row-sparse."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "input_dim": input_dim,
            "output_dim": output_dim,
            "dtype": dtype,
            "sparse_grad": True,
        }
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            init=weight_initializer,
            dtype=dtype,
            stype="row_sparse",
            grad_stype="row_sparse",
        )

    def __repr__(self) -> str:
        return type(self).__name__ + "({input_dim} -> {output_dim}, {dtype})".format(**self._kwargs)

    def forward(self, x: Any) -> Any:
        weight = self.weight._check_and_get(self.weight._data, x.context)
        return nd.Embedding(x, weight, **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` whose statistics span the batches of `num_devices` devices: by default, all."""

    def __init__(
        self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any
    ) -> None:
        kwargs["in_channels"] = in_channels
        super().__init__(1, *args, **kwargs)
        del self._kwargs["axis"]
        self._kwargs.update(ndev=num_devices or max(num_gpus(), 1), key=self.prefix)

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.contrib.SyncBatchNorm(
            x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs
        )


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
