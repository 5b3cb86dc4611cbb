"""Arrays in `cpu_shared`, which several processes read and write."""

import os
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

from .interpreters import run

SHARED = mx.Context("cpu_shared", 0)


def test_a_forked_child_writes_to_an_array_however_it_was_made():
    def program():
        import os

        import mxnet as mx

        shared = mx.Context("cpu_shared", 0)
        private = mx.nd.zeros(3)
        arrays = [
            mx.nd.zeros(3, shared),
            mx.nd.empty(3, shared),
            mx.nd.array([0, 0, 0], shared),
            mx.np.zeros(3, ctx=shared),
            private.as_in_context(shared),
            private.copyto(shared),
            mx.nd.zeros((2, 3), shared)[1],
        ]
        copy = arrays[0].copy()
        if os.fork() == 0:
            for x in [*arrays, private]:
                x[:] = 1
                x += 1
            os._exit(0)
        os.wait()
        print({float(x.asnumpy().sum()) for x in arrays}, (copy + private).sum().asscalar())

    assert run(program) == "{6.0} 0.0\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_array_that_is_sent_stays_the_same_memory(method):
    def program(method):
        import multiprocessing
        import operator

        import mxnet as mx

        shared = mx.Context("cpu_shared", 0)
        with multiprocessing.get_context(method).Pool(1) as pool:
            table, line = mx.nd.zeros((2, 2), shared, "int64"), mx.np.zeros(2, ctx=shared)
            private = mx.nd.zeros(2)
            returned = [pool.apply(operator.iadd, (x, 3)) for x in (table[1], line, private)]
        returned[0] += 1
        print(table.asnumpy().tolist(), line.tolist(), private.asnumpy().tolist())
        print(type(returned[1]) is mx.np.ndarray, returned[0].context)

    assert run(program, method) == "[[0, 0], [4, 4]] [3.0, 3.0] [0.0, 0.0]\nTrue cpu_shared(0)\n"


def test_pickling_stores_the_values():
    x = nd.ones(3, SHARED)
    stored = pickle.dumps(x)
    x[:] = 2
    np.testing.assert_array_equal(pickle.loads(stored).asnumpy(), [1, 1, 1])


def test_its_file_is_closed_with_it():
    nd.ones(1, SHARED)
    before = len(os.listdir("/dev/fd"))
    arrays = [nd.ones(size, SHARED) for size in (1, 1000)]
    assert len(os.listdir("/dev/fd")) == before + len(arrays)
    arrays.clear()
    assert len(os.listdir("/dev/fd")) == before


def test_running_out_of_descriptors_is_explained():
    def program():
        import resource

        import mxnet as mx

        shared = mx.Context("cpu_shared", 0)
        kept = [mx.nd.ones(1, shared)]
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        try:
            while True:
                kept.append(mx.nd.ones(1, shared))
        except MemoryError as error:
            kept.clear()
            print("ulimit -n" in str(error), mx.nd.ones(1, shared).asscalar())

    assert run(program) == "True 1.0\n"
