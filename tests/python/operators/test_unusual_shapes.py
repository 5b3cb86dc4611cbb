"""The rows whose references suit any shape, again with empty inputs and with ten or more axes."""

import numpy as np
import pytest

import mxnet as mx
from operators.case import Case
from operators.test_operators import ROWS, assert_close, backward, eagerly, forward, reference

MORE_AXES = (2, 1, 1, 2, 1, 1, 1, 2)
# Two references are tied to their shapes, and NumPy's versions differ on the norms of nothing.
LEFT_OUT = ("np.delete", "np.array.shares_memory", "np.linalg.norm")
GENERAL = {
    name: row
    for name, row in ROWS.items()
    if isinstance(row, Case)
    and row.name.startswith(("np.", "softmax", "log_softmax"))
    and row.name not in LEFT_OUT
}


def emptied(inputs):
    """Each extent in turn becomes 0, wherever it occurs."""
    for extent in {extent for x in inputs for extent in x.shape}:
        yield [
            x[(*(slice(0 if each == extent else None) for each in x.shape), ...)] for x in inputs
        ]


def deepened(inputs):
    if len({x.shape for x in inputs}) == 1:
        yield [np.multiply.outer(x, np.ones(MORE_AXES, x.dtype)) for x in inputs]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("reshaped", [emptied, deepened])
def test_what_numpy_computes_is_computed_alike(reshaped):
    compared = 0
    for name, row in GENERAL.items():
        for inputs in reshaped(row.draw(row.precisions[-1])):
            try:
                expected = [y.reshape(y.shape or (1,)) for y in reference(row, inputs)]
            except (ArithmeticError, IndexError, TypeError, ValueError):
                continue
            with mx.np_shape(), mx.np_array(row.numpy):
                actual = [y.reshape(y.shape or (1,)) for y in forward(row, eagerly(row), inputs)]
                if row.variables:
                    gradients = backward(row, eagerly(row), inputs)[2]
                    assert [x.shape for x in gradients] == [inputs[i].shape for i in row.variables]
            assert_close(actual, expected, 100 * row.tolerance, f"{name} {inputs[0].shape}")
            compared += 1
    assert compared > 100
