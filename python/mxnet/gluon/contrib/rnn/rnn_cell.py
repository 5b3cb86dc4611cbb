"""The less common cells, where MXNet 1.9.1 has them."""

from ...rnn.rnn_cell.variants import LSTMPCell, VariationalDropoutCell, dynamic_unroll

__all__ = ["LSTMPCell", "VariationalDropoutCell", "dynamic_unroll"]
