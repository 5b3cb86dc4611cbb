"""Exports the rows of the operator tables."""

import json

import numpy as np
import onnx

import mxnet as mx
from exporting.helpers import run_in_engine, session_of
from operators.case import Case
from operators.test_operators import ROWS, build_symbol

# ONNX leaves NaN in a maximum to the runtime, and ONNX Runtime refuses regions that are not finite.
_UNDEFINED_IF_NOT_FINITE = {"Pooling", "_contrib_ROIAlign"}


def operators_of(row):
    with mx.np_shape(row.numpy), mx.np_array(row.numpy):
        nodes = json.loads(build_symbol(row).tojson())["nodes"]
    return tuple(node["op"] for node in nodes if node["op"] != "null")


def _is_comparable(row):
    if not isinstance(row, Case) or not row.symbolic or row.training:
        return False
    is_finite = all(np.isfinite(x).all() for x in row.draw("float32"))
    return is_finite or not _UNDEFINED_IF_NOT_FINITE.intersection(operators_of(row))


COMPARABLE_ROWS = {name: row for name, row in ROWS.items() if _is_comparable(row)}


def _compare(row, session, symbol, inputs):
    tolerance = max(1e-4, row.tolerance)
    expected = run_in_engine(symbol, {}, inputs)
    for got, want in zip(session.run(None, inputs), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def _enlarged(inputs, session):
    """Each dynamic dimension grows by another amount, by repeating its elements."""
    growth, enlarged = {}, {}
    for port in session.get_inputs():
        x = inputs[port.name]
        for axis, name in enumerate(port.shape):
            if isinstance(name, str):
                count = x.shape[axis] * 4 + growth.setdefault(name, len(growth) % 3)
                x = x.take(np.arange(count), axis, mode="wrap")
        enlarged[port.name] = x
    return enlarged


def check_row(row, path, dynamic):
    """Raises NotImplementedError if it is refused. Returns whether it also ran at other sizes."""
    with mx.np_shape(row.numpy), mx.np_array(row.numpy):
        symbol = build_symbol(row)
        drawn = {f"input{i}": x for i, x in enumerate(row.draw("float32"))}
        inputs = {name: drawn[name] for name in symbol.list_inputs()}
        shapes, dtypes = [x.shape for x in inputs.values()], [x.dtype for x in inputs.values()]
        try:
            mx.onnx.export_model(symbol, {}, shapes, dtypes, path, dynamic=dynamic)
        except mx.MXNetError as error:
            if not str(error).startswith("no axis can be dynamic"):
                raise
            return False
        onnx.checker.check_model(path, full_check=True)
        session = session_of(path)
        _compare(row, session, symbol, inputs)
        enlarged = _enlarged(inputs, session)
        if all(x.shape == inputs[name].shape for name, x in enlarged.items()):
            return False
        try:
            run_in_engine(symbol, {}, enlarged)
        except mx.MXNetError:
            return False
        _compare(row, session, symbol, enlarged)
        return True
