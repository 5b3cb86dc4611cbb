"""Sums of GPU arrays over all ranks, by NCCL. Each rank needs a GPU of its own."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ... import _core
from ...base import MXNetError
from ...context import Context
from ...ndarray import NDArray
from .job import Job

_LIBRARY = "libnccl.so.2"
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


# Each returns 0 if it succeeds. Those that start with "cu" are the driver's.
PARAMETERS: dict[str, list[Any]] = {
    "ncclGetUniqueId": [POINTER(UniqueId)],
    "ncclCommInitRank": [POINTER(c_void_p), c_int, UniqueId, c_int],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclCommDestroy": [c_void_p],
    "cuStreamGetCtx": [c_void_p, POINTER(c_void_p)],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [POINTER(c_void_p)],
}


def load_functions() -> dict[str, Any]:
    """Those of `PARAMETERS`, and ncclGetErrorString. NCCL from pip comes before the system's."""
    packaged = (Path(folder, "nvidia/nccl/lib", _LIBRARY) for folder in sys.path)
    try:
        nccl = ctypes.CDLL(next((str(path) for path in packaged if path.exists()), _LIBRARY))
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise MXNetError(f"summing GPU arrays over workers needs NCCL: {error}") from error
    functions = {name: (driver if name.startswith("cu") else nccl)[name] for name in PARAMETERS}
    for name, function in functions.items():
        function.argtypes = PARAMETERS[name]
    nccl.ncclGetErrorString.restype = c_char_p
    return {**functions, "ncclGetErrorString": nccl.ncclGetErrorString}


class Nccl:
    """A communicator on one GPU. All ranks make it, and call it, together."""

    def __init__(self, job: Job, context: Context) -> None:
        self._functions, self._context = load_functions(), context
        self._stream = _core.gpu_stream(context.device_id)  # which orders all work on the GPU
        self._cuda_context, self._comm, identity = c_void_p(), c_void_p(), UniqueId()
        self._call("cuStreamGetCtx", self._stream, byref(self._cuda_context))
        if job.rank == 0:
            self._call_on_gpu("ncclGetUniqueId", byref(identity))
        identity = UniqueId.from_buffer_copy(job.gather(bytes(identity))[0])
        self._call_on_gpu("ncclCommInitRank", byref(self._comm), job.size, identity, job.rank)

    def _call(self, name: str, *arguments: Any) -> None:
        if result := self._functions[name](*arguments):
            if name.startswith("cu"):
                raise MXNetError(f"{name} failed with CUDA error {result}")
            raise MXNetError(f"{name}: {self._functions['ncclGetErrorString'](result).decode()}")

    def _call_on_gpu(self, name: str, *arguments: Any) -> None:
        """NCCL works on the thread's current device, and the engine leaves none current."""
        self._call("cuCtxPushCurrent_v2", self._cuda_context)
        try:
            self._call(name, *arguments)
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def sum(self, terms: Sequence[NDArray]) -> list[NDArray]:
        """Queues one bucket. Memory is reused in the stream's order, so nothing need be held."""
        bucket = _core.pack_bucket([term.as_in_context(self._context) for term in terms])
        data_type = _DATA_TYPES.get(np.dtype(bucket.dtype))
        if data_type is None:
            raise MXNetError(f"NCCL cannot add arrays of {np.dtype(bucket.dtype)}")
        result = _core.empty(bucket.shape, bucket.dtype, self._context, True)
        source, target = _core.address_to_read(bucket), _core.address_to_write(result)
        self._call_on_gpu(
            "ncclAllReduce", source, target, bucket.size, data_type, _SUM, self._comm, self._stream
        )
        return _core.unpack_bucket(result, [term.shape for term in terms])

    def close(self) -> None:
        self._call_on_gpu("ncclCommDestroy", self._comm)
