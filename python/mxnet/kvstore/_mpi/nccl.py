"""Sums of GPU arrays over all ranks, by NCCL. Each rank needs a GPU of its own."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_void_p
from typing import Any

import numpy as np

from ... import _core
from ...base import MXNetError
from ...context import Context
from ...ndarray import NDArray
from .job import Job

_SUM = 0  # ncclSum
# ncclDataType_t
_DATA_TYPES = {
    np.dtype(_core.scalar_type(name)): code
    for name, code in {
        "int8": 0,
        "uint8": 1,
        "int32": 2,
        "int64": 4,
        "float16": 6,
        "float32": 7,
        "float64": 8,
        "bfloat16": 9,
    }.items()
}


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", c_ubyte * 128)]


# Each returns an ncclResult_t.
PARAMETERS: dict[str, list[Any]] = {
    "ncclGetUniqueId": [POINTER(UniqueId)],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, UniqueId, c_int],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclCommDestroy": [c_void_p],
}


def load_library() -> Any:
    try:
        library = ctypes.CDLL("libnccl.so.2")
    except OSError as error:
        raise MXNetError(f"summing GPU arrays over workers needs NCCL: {error}") from error
    for name, parameters in PARAMETERS.items():
        getattr(library, name).argtypes = parameters
    library.ncclGetErrorString.restype = c_char_p
    return library


class Nccl:
    """A communicator on one GPU. All ranks make it, and call it, together."""

    def __init__(self, job: Job, context: Context) -> None:
        self._library, self._context = load_library(), context
        identity, self._comm = UniqueId(), c_void_p()
        if job.rank == 0:
            self._call("ncclGetUniqueId", byref(identity))
        identity = UniqueId.from_buffer_copy(job.gather(bytes(identity))[0])
        self._stream()
        self._call("ncclCommInitRank", byref(self._comm), job.size, identity, job.rank)

    def _stream(self) -> int:
        """The stream that orders all work on the GPU, which this also makes the current device."""
        return _core.gpu_stream(self._context.device_id)

    def _call(self, name: str, *arguments: Any) -> None:
        if result := getattr(self._library, name)(*arguments):
            raise MXNetError(f"{name}: {self._library.ncclGetErrorString(result).decode()}")

    def sum(self, terms: Sequence[NDArray]) -> list[NDArray]:
        """Queues one bucket. Memory is reused in the stream's order, so nothing need be held."""
        bucket = _core.pack_bucket([term.as_in_context(self._context) for term in terms])
        data_type = _DATA_TYPES.get(np.dtype(bucket.dtype))
        if data_type is None:
            raise MXNetError(f"NCCL cannot add arrays of {np.dtype(bucket.dtype)}")
        result = _core.empty(bucket.shape, bucket.dtype, self._context, True)
        source, target = _core.address_to_read(bucket), _core.address_to_overwrite(result)
        stream = self._stream()
        self._call(
            "ncclAllReduce", source, target, bucket.size, data_type, _SUM, self._comm, stream
        )
        return _core.unpack_bucket(result, [term.shape for term in terms])

    def close(self) -> None:
        self._stream()
        self._call("ncclCommDestroy", self._comm)
