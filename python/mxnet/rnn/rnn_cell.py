"""All cells, under the name that MXNet gives their module."""

from .base import BaseRNNCell, RNNParams
from .combinators import (
    BidirectionalCell,
    DropoutCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)
from .fused import FusedRNNCell
from .gated import (
    BaseConvRNNCell,
    ConvGRUCell,
    ConvLSTMCell,
    ConvRNNCell,
    GRUCell,
    LSTMCell,
    RNNCell,
)

__all__ = [
    "BaseRNNCell",
    "RNNParams",
    "RNNCell",
    "LSTMCell",
    "GRUCell",
    "FusedRNNCell",
    "BaseConvRNNCell",
    "ConvRNNCell",
    "ConvLSTMCell",
    "ConvGRUCell",
    "SequentialRNNCell",
    "BidirectionalCell",
    "DropoutCell",
    "ModifierCell",
    "ResidualCell",
    "ZoneoutCell",
]
