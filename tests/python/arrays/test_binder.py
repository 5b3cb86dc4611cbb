import ast
import inspect
import pickle

import numpy
import pytest

import mxnet as mx
from mxnet import _stubs, nd, np

X = numpy.arange(6, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize(
    "axis",
    [1, -1, 1.0, (1,), [1], "1", "(1,)", numpy.int64(1), numpy.array([1]), range(1, 2)],
    ids=repr,
)
def test_an_attribute_has_many_spellings(axis):
    assert nd.sum(nd.array(X), axis=axis, keepdims="True").asnumpy().tolist() == [[3], [12]]


@pytest.mark.parametrize("dtype", ["float64", "f8", float, numpy.float64, numpy.dtype("float64")])
def test_a_dtype_has_many_spellings(dtype):
    assert nd.cast(nd.array(X), dtype).dtype is numpy.float64


def test_names_hints_and_omitted_values_change_nothing():
    x, w = nd.ones((1, 1, 2, 2)), nd.ones((1, 1, 1, 1))
    keywords = {
        "".join(["num_", "filter"]): 1,
        "workspace": 8,
        "stride": mx.base._Null,
        "pad": None,
    }
    y = nd.Convolution(x, w, None, (1, 1), no_bias=True, name="c", attr={"a": "b"}, **keywords)
    assert y.asnumpy().tolist() == x.asnumpy().tolist()


def test_lists_of_inputs():
    x = nd.array(X)
    assert nd.concat(x, x, dim=0, num_args=2).shape == (4, 3)
    assert np.concatenate([x.as_np_ndarray()] * 3, 1).shape == (2, 9)


def test_out_is_written_and_returned():
    x = nd.array(X)
    alias = x.reshape(-1)
    assert nd.negative(x, out=x) is x and alias.asnumpy().tolist() == (-X).ravel().tolist()
    halves = [nd.empty((1, 3)), nd.empty((1, 3))]
    assert nd.split(x, 2, axis=0, out=halves) is halves and halves[1][0, 0].asscalar() == -3
    total = np.empty((2, 3))
    assert np.add(np.array(X), 1, total) is total and total.tolist() == (X + 1).tolist()


def test_numbers_alone_give_a_number():
    assert (nd.maximum(1, 2), nd.lesser(1, 2), np.sqrt(4), np.add(x2=1, x1=2)) == (2, 1, 2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nd.sum(x, axes=1), TypeError, "nd.sum has no argument `axes`; it takes data"),
        (lambda x: nd.sum(x, 1, axis=1), TypeError, "`axis` twice"),
        (lambda x: nd.sum(x, axis=1.5), TypeError, "nd.sum: bad `axis`"),
        (lambda x: nd.relu(), TypeError, "needs the argument `data`"),
        (lambda x: nd.relu(x, None, 1), TypeError, "at most 2 positional"),
        (lambda x: nd.relu(X), TypeError, "got numpy.ndarray"),
        (lambda x: nd.concat(x, 1), TypeError, "got int"),
        (lambda x: nd.cast(x, "complex64"), TypeError, "complex64"),
        (lambda x: nd.Activation(x, "rely"), mx.MXNetError, "rely"),
        (lambda x: nd.relu(x, out=nd.zeros(3)), mx.MXNetError, r"shape \(2, 3\), got \(3,\)"),
        (lambda x: nd.maximum(x), TypeError, "two operands"),
        (lambda x: np.exp(np.array(X), where=False), NotImplementedError, "where=True"),
        (lambda x: nd.empty(2**60, dtype="uint8"), MemoryError, "bytes"),
    ],
)
def test_a_bad_call_says_why(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(nd.array(X))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), mx.MXNetError)


def test_functions_describe_themselves():
    assert nd.FullyConnected.__name__ == "FullyConnected"
    assert "num_hidden : int" in nd.FullyConnected.__doc__
    assert str(inspect.signature(nd.concat)).startswith("(*data, dim=1, ")
    assert next(iter(inspect.signature(nd.ones(1).sum).parameters)) == "axis"
    assert pickle.loads(pickle.dumps(np.exp))(np.zeros(1)).tolist() == [1]


def test_stubs_cover_the_generated_functions(tmp_path):
    _stubs.write(tmp_path)
    defined = {
        stub.stem: {getattr(node, "name", None) for node in ast.walk(ast.parse(stub.read_text()))}
        for stub in tmp_path.iterdir()
    }
    assert "Convolution" in defined["ndarray"] & defined["symbol"]
    assert {"astype", "sum"} <= defined["methods"] and "tile" in defined["numpy"]
