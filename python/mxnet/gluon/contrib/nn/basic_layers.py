"""A sparse embedding, and layers of `gluon.nn` under the names that they first had."""

from __future__ import annotations

from typing import Any

from .... import ndarray as nd
from ...block import Block
from ...nn import (
    Concatenate,
    HybridConcatenate,
    Identity,
    PixelShuffle1D,
    PixelShuffle2D,
    PixelShuffle3D,
    SyncBatchNorm,
)

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Concatenate):
    """`nn.Concatenate`, with a prefix of its own."""


class HybridConcurrent(HybridConcatenate):
    """`nn.HybridConcatenate`, with a prefix of its own."""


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
