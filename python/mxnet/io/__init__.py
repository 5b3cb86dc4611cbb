"""Iterators over batches of data, as `Module` takes them."""

import importlib
from typing import TYPE_CHECKING, Any

from .arrays import NDArrayIter
from .base import DataBatch, DataDesc, DataIter, MXDataIter
from .tables import CSVIter, LibSVMIter, MNISTIter
from .wrappers import PrefetchingIter, ResizeIter

if TYPE_CHECKING:
    from ..image.record_iterators import (
        ImageDetRecordIter,
        ImageRecordInt8Iter,
        ImageRecordIter,
        ImageRecordUInt8Iter,
    )

__all__ = [
    "DataBatch",
    "DataDesc",
    "DataIter",
    "MXDataIter",
    "NDArrayIter",
    "CSVIter",
    "LibSVMIter",
    "MNISTIter",
    "ResizeIter",
    "PrefetchingIter",
    "ImageRecordIter",
    "ImageRecordUInt8Iter",
    "ImageRecordInt8Iter",
    "ImageDetRecordIter",
]


def __getattr__(name: str) -> Any:
    # These are built on `mx.image`, which is built on this package.
    if name.removesuffix("_v1") in __all__:
        module = importlib.import_module("..image.record_iterators", __name__)
        return getattr(module, name.removesuffix("_v1"))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
