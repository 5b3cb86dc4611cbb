"""`mx.base._LIB`. The functions themselves are tested from C, in tests/c."""

import ctypes
import re
from pathlib import Path

import pytest

import mxnet as mx
from mxnet.base import _LIB, SymbolHandle, c_str, c_str_array, check_call, mx_uint


def test_every_declared_function_is_exported():
    headers = [*Path(__file__).parents[2].glob("include/**/c_*api.h")]
    names = re.findall(r"_DLL [^(\n]*\b((?:MX|NN)\w+)\(", "".join(map(Path.read_text, headers)))
    assert len(names) > 280 and [name for name in names if not hasattr(_LIB, name)] == []


def test_it_is_the_engine_that_python_uses():
    mx.random.seed(3)
    expected = mx.nd.random.uniform().asscalar()
    check_call(_LIB.MXRandomSeed(3))
    assert mx.nd.random.uniform().asscalar() == expected


def test_the_helpers_pass_arguments_and_raise_errors():
    symbol, count = SymbolHandle(), mx_uint()
    check_call(_LIB.MXSymbolCreateVariable(c_str("x"), ctypes.byref(symbol)))
    check_call(_LIB.NNSymbolSetAttrs(symbol, 2, c_str_array(["a", "b"]), c_str_array(["1", "2"])))
    pairs = ctypes.POINTER(ctypes.c_char_p)()
    check_call(_LIB.MXSymbolListAttrShallow(symbol, ctypes.byref(count), ctypes.byref(pairs)))
    assert pairs[: 2 * count.value] == [b"a", b"1", b"b", b"2"]
    check_call(_LIB.MXSymbolFree(symbol))
    with pytest.raises(mx.MXNetError, match="MXSymbolFree: handle is not a symbol"):
        check_call(_LIB.MXSymbolFree(symbol))
