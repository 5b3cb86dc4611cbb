"""Iterators over batches of data, as `Module` takes them."""

from .arrays import NDArrayIter
from .base import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter"]
