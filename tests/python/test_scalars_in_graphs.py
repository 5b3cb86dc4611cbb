"""A number beside an array gives the same eagerly, hybridized and after an export."""

import json
import operator

import numpy
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import gluon, nd, np, sym

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
NUMBERS = [True, 2, -128, 300, 2**53 + 1, 128.0, -0.0, 0.1, -1e18, numpy.inf, numpy.float32(2)]
OPERATIONS = ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "eq"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_numpy", [False, True], ids=["nd", "np"])
def test_all_routes_agree(is_numpy, dtype):
    def results(F, x):
        functions = [getattr(operator, name) for name in OPERATIONS]
        functions.append((F.np if is_numpy else F).maximum)
        return [f(*pair) for f in functions for n in NUMBERS for pair in ((x, n), (n, x))]

    with mx.np_shape(is_numpy), mx.np_array(is_numpy):
        x = (np if is_numpy else nd).array([100, 1, 0], dtype=dtype)
        block = gluon.nn.HybridLambda(results)
        eager = block(x)
        block.hybridize()
        variable = sym.var("x").as_np_ndarray() if is_numpy else sym.var("x")
        loaded = sym.load_json(sym.Group(results(sym, variable)).tojson())
        inferred = loaded.infer_type(x=dtype)[1]
        for routes in zip(eager, block(x), loaded.eval(x=x), inferred, strict=True):
            expected = routes[0].asnumpy()
            assert_array_equal(routes[1].asnumpy(), expected, strict=True)
            assert_array_equal(routes[2].asnumpy(), expected, strict=True)
            assert routes[3] == expected.dtype


@pytest.mark.parametrize(
    "function, dtype, expected, result_dtype",
    [
        (lambda x: x - 128.0, "uint8", [72, -128], "float64"),
        (lambda x: x - 128, "uint8", [72, 128], "uint8"),
        (lambda x: (1 - x) * -1e18, "int32", [199e18, -1e18], "float64"),
        (lambda x: x * 2.0, "float16", [400, 0], "float16"),
    ],
)
def test_a_float_promotes_numpy_integers(function, dtype, expected, result_dtype):
    result = function(np.array([200, 0], dtype=dtype)).asnumpy()
    assert_array_equal(result, numpy.array(expected, result_dtype), strict=True)


def test_an_integer_that_mxnet_spelled_as_a_float_stays_an_integer():
    graph = json.loads((sym.var("x").as_np_ndarray() * 2).tojson())
    graph["nodes"][1]["attrs"] = {"scalar": "2.0", "is_int": "True"}
    result = sym.load_json(json.dumps(graph)).eval(x=nd.array([3], dtype="int32"))[0]
    assert (result.dtype, result.asscalar()) == (numpy.int32, 6)


def test_a_filled_symbol_keeps_a_long_integer():
    assert sym.full(1, 2**53 + 1, dtype="int64").eval()[0].asscalar() == 2**53 + 1


def test_a_numpy_symbol_inverts_as_an_array_does():
    mask = np.array([True, False], dtype="bool")
    assert (~sym.var("x").as_np_ndarray()).eval(x=mask)[0].asnumpy().tolist() == [False, True]


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_negated_mask_is_of_integers(hybridize):
    block = mx.gluon.nn.HybridLambda(lambda F, x: -x)
    block.hybridize(hybridize)
    result = block(mx.nd.array([1, 0]).astype("bool")).asnumpy()
    assert result.dtype == "int64" and result.tolist() == [-1, 0]
