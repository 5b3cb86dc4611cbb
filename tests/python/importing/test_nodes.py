import numpy as np
import onnx
import pytest

from mxnet.onnx import backend

from .node_cases import eligible_cases, score


def test_node_tests_pass_or_are_refused():
    # An expanded case is a function's body, which its plain twin already runs.
    cases = [case for case in eligible_cases() if "expanded" not in case.name]
    names = score(cases)
    assert names["wrong"] == []
    assert len(names["passed"]) + len(names["passed, for the given inputs"]) > 0.93 * len(cases)


def test_backend_runs_a_node():
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(backend.run_node(node, [x, np.array([1])]).y, [3, 12])
    assert backend.supports_device("CPU")
    with pytest.raises(ValueError, match="no device TPU"):
        backend.run_node(node, [x, np.array([1])], "TPU")
