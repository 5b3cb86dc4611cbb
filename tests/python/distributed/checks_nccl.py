"""The calls to NCCL, against a mock that adds host memory through MPI."""

import ctypes
from unittest import mock

import numpy as np
import pytest

import mxnet as mx
from distributed.models import on_every_rank
from mxnet import _core, nd

IDENTITY = bytes(range(128))  # it starts with a null
COMMUNICATOR, STREAM, CONTEXT = 1 << 40, 1 << 41, 1 << 42  # none fits an int
DATA_TYPES = {2: "int32", 6: "float16", 7: "float32", 8: "float64"}


class MockNccl:
    """Its functions are called through C, with the parameters that the real ones are given."""

    def __init__(self, parameters):
        self.calls, self.contexts, self.result = [], [], 0
        self.functions = {
            name: ctypes.CFUNCTYPE(ctypes.c_int, *types)(getattr(self, name))
            for name, types in parameters.items()
        }
        self.functions["ncclGetErrorString"] = lambda result: f"error {result}".encode()

    def cuStreamGetCtx(self, stream, context):
        context[0] = CONTEXT
        return stream != STREAM

    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context)
        return 0

    def cuCtxPopCurrent_v2(self, context):
        context[0] = self.contexts.pop()
        return 0

    def ncclGetUniqueId(self, identity):
        ctypes.memmove(identity, IDENTITY, len(IDENTITY))
        return 0

    def ncclCommInitRank(self, communicator, size, identity, rank):
        communicator[0] = COMMUNICATOR
        self.calls.append((size, bytes(identity), rank))
        return self.contexts != [CONTEXT]

    def ncclAllReduce(self, source, target, count, data_type, operation, communicator, stream):
        self.calls.append((operation, communicator, stream))
        dtype = np.dtype(DATA_TYPES[data_type])
        own = np.frombuffer(ctypes.string_at(source, count * dtype.itemsize), dtype)
        ctypes.memmove(target, sum(on_every_rank(own)).tobytes(), own.nbytes)
        return self.result

    def ncclCommDestroy(self, communicator):
        self.calls.append(communicator)
        return 0


def check_gpu_arrays_are_summed_by_nccl(rank, size):
    from mxnet.kvstore._mpi import nccl, synchronous

    library = MockNccl(nccl.PARAMETERS)
    with (
        mock.patch.object(nccl, "load_functions", return_value=library.functions),
        mock.patch.object(_core, "gpu_stream", return_value=STREAM),
        mock.patch.object(synchronous, "_by_route", lambda groups, _: ({}, groups, {})),
    ):
        store = mx.kv.create("nccl")
        values = [nd.arange(n, dtype=dtype) + rank for n in (2, 5) for dtype in DATA_TYPES.values()]
        keys = list(range(len(values)))
        store.init(keys, values)
        store.pushpull(keys, values)
        for value in values:
            assert value.asnumpy().tolist() == [
                size * n + sum(range(size)) for n in range(value.size)
            ]
        assert library.calls == [(size, IDENTITY, rank), *[(0, COMMUNICATOR, STREAM)] * 4]

        library.result = 5
        with pytest.raises(mx.MXNetError, match="ncclAllReduce: error 5"):
            store.push(0, values[0])
        del store
        mx.kv.create("nccl")
        assert library.calls[-1] == COMMUNICATOR
        assert not library.contexts
