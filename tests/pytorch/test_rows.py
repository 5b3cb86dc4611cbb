"""Each row of the operator tables is refused, or agrees in its results and gradients."""

import numpy as np
import pytest

import mxnet as mx
from converting import Converted
from exporting.rows import COMPARABLE_ROWS, operators_of
from operators.test_operators import build_symbol

# Their gradient is that of a loss, which a PyTorch program adds itself.
LOSS_LAYERS = ("Output", "MakeLoss", "make_loss")

# docs/pytorch.md lists these differences.
UNLIKE = {
    "cases_elementwise-broadcast_maximum-1": "the gradient at a tie",
    "cases_elementwise-broadcast_minimum-1": "the gradient at a tie",
    "cases_elementwise-clip-2": "the gradient at a tie",
    "cases_reductions-max-3": "the gradient at a tie",
    "cases_elementwise-relu-1": "the gradient at NaN",
    "cases_elementwise-broadcast_div-1": "an integer divided by 0",
    "cases_elementwise-broadcast_mod-1": "an integer divided by 0",
}


@pytest.mark.parametrize("name", [name for name in COMPARABLE_ROWS if name not in UNLIKE])
def test_row(name):
    row = COMPARABLE_ROWS[name]
    with mx.np_shape(row.numpy), mx.np_array(row.numpy):
        symbol = build_symbol(row)
        drawn = {f"input{i}": x for i, x in enumerate(row.draw("float32"))}
        inputs = {name: drawn[name] for name in symbol.list_inputs()}
        converted = convert(symbol, inputs)
        inputs = {name: inputs[name] for name in converted.network.fed}
        close = dict.fromkeys(("rtol", "atol"), max(1e-4, row.tolerance))
        for got, want in zip(*converted.results(inputs), strict=True):
            np.testing.assert_allclose(got, want, **close, strict=True)
        if not any(operator.endswith(LOSS_LAYERS) for operator in operators_of(row)):
            for got, want in converted.gradients(inputs, training=False).values():
                np.testing.assert_allclose(got, want, **close)


def convert(symbol, inputs):
    """Layers such as BatchNorm need parameters for all but their first input."""
    for count in (len(inputs), 1):
        fed = dict(list(inputs.items())[:count])
        parameters = {n: mx.nd.array(x, dtype=x.dtype) for n, x in inputs.items() if n not in fed}
        try:
            return Converted(symbol, parameters, fed)
        except NotImplementedError as error:
            refusal = str(error)
    pytest.skip(refusal)
