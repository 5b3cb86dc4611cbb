import gc

import numpy
import pytest

import mxnet as mx
from mxnet import nd, np

X = numpy.arange(6, dtype="float32").reshape(2, 3)


def test_exported_memory_is_shared_and_outlives_its_array():
    x = nd.array(X).T
    before = x.copy()
    view = numpy.from_dlpack(x)
    after = x.copy()
    x += 1
    del x
    gc.collect()
    assert view.tolist() == (X.T + 1).tolist()
    assert before.asnumpy().tolist() == after.asnumpy().tolist() == X.T.tolist()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_imported_memory_is_shared(dtype):
    source = numpy.zeros((2, 3), dtype)
    x = nd.from_dlpack(source)
    source[0] = 1
    x[1, 1] = 1
    assert x.dtype == source.dtype and x.asnumpy().tolist() == source.tolist() == [
        [1, 1, 1],
        [0, 1, 0],
    ]


@pytest.mark.parametrize("source", [X.T, X[::-1, ::2], X[:0], numpy.broadcast_to(X[0], (2, 3))])
def test_strided_or_read_only_memory_is_copied(source):
    assert nd.from_dlpack(source).asnumpy().tolist() == source.tolist()


def test_a_capsule_serves_once():
    x = nd.array(X, dtype="bfloat16")
    capsule = nd.to_dlpack_for_write(x)
    nd.from_dlpack(capsule)[0] = 9
    assert x.astype("float32").asnumpy()[0].tolist() == [9, 9, 9]
    with pytest.raises(ValueError, match="unused"):
        nd.from_dlpack(capsule)


def test_from_numpy_takes_over_the_memory():
    source = numpy.zeros(2, "int32")
    nd.from_numpy(source)[:] = 4
    assert source.tolist() == [4, 4] and not source.flags.writeable
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_numpy(X.T)


def test_numpy_functions_run_here_with_gradients():
    x = np.array(X)
    x.attach_grad()
    with mx.autograd.record():
        y = numpy.sum(X * numpy.square(x), axis=0)
    y.backward()
    assert type(y) is np.ndarray and x.grad.tolist() == (2 * X * X).tolist()


def test_other_numpy_functions_run_on_copies_and_cannot_be_recorded():
    x = np.array(X)
    result = numpy.add.accumulate(x)
    assert type(result) is np.ndarray and result.tolist() == X.cumsum(0).tolist()
    total = X.copy()
    total += x
    assert type(total) is numpy.ndarray and total.tolist() == (2 * X).tolist()
    with mx.autograd.record(), pytest.raises(ValueError, match="recording"):
        numpy.add.accumulate(x)
