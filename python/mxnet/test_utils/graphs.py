"""Checks of a symbol's values and gradients.

`location`, `aux_states` and expected gradients are dicts by name, or lists in the symbol's order.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from .. import ndarray as nd
from ..context import Context, current_context
from .comparison import assert_almost_equal

_DEFAULT_STEPS = {numpy.dtype("f2"): 2**-6, numpy.dtype("f4"): 2**-9, numpy.dtype("f8"): 2**-14}


def _by_name(names: list[str], values: Any) -> dict[str, Any]:
    if isinstance(values, Mapping):
        return dict(values)
    return dict(zip(names, () if values is None else values))


def _arrays(names: list[str], values: Any, ctx: Context, dtype: Any) -> dict[str, nd.NDArray]:
    """MXNet's arrays as they are, and the others converted. The dtype "asnumpy" keeps their own."""
    named = _by_name(names, values)
    if named.keys() != set(names):
        raise ValueError(f"expected arrays for {names}, got them for {list(named)}")
    for name, value in named.items():
        if not isinstance(value, nd.NDArray):
            named[name] = nd.array(value, ctx, value.dtype if dtype == "asnumpy" else dtype)
    return named


def _bind(
    sym: Any, location: Any, aux_states: Any, grad_req: Any, ctx: Context | None, dtype: Any
) -> Any:
    """An executor whose gradients start as noise, so that adding can be told from writing."""
    ctx = ctx or current_context()
    arguments = _arrays(sym.list_arguments(), location, ctx, dtype)
    gradients = {
        name: nd.array(numpy.random.normal(size=value.shape), ctx, value.dtype)
        for name, value in arguments.items()
    }
    states = _arrays(sym.list_auxiliary_states(), aux_states, ctx, dtype)
    return sym.bind(ctx, arguments, args_grad=gradients, grad_req=grad_req, aux_states=states)


def simple_forward(
    sym: Any, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """A symbol's outputs as NumPy arrays: a list of them, unless there is one."""
    outputs = _bind(sym, inputs, None, "null", ctx, numpy.float32).forward(is_train=is_train)
    return outputs[0].asnumpy() if len(outputs) == 1 else [output.asnumpy() for output in outputs]


def check_symbolic_forward(
    sym: Any,
    location: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = numpy.float32,
) -> list[nd.NDArray]:
    """Asserts that the outputs are as expected, and returns them."""
    outputs = _bind(sym, location, aux_states, "null", ctx, dtype).forward(is_train=False)
    if isinstance(expected, Mapping):
        expected = [expected[name] for name in sym.list_outputs()]
    for name, wanted, output in zip(sym.list_outputs(), expected, outputs):
        assert_almost_equal(wanted, output, rtol, atol, ("expected", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Any,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = numpy.float32,
) -> dict[str, nd.NDArray]:
    """Asserts that the gradients are as expected and follow `grad_req`, and returns them."""
    names = sym.list_arguments()
    requests = _by_name(names, [grad_req] * len(names) if isinstance(grad_req, str) else grad_req)
    executor = _bind(sym, location, aux_states, requests, ctx, dtype)
    gradients = {name: value for name, value in executor.grad_dict.items() if value is not None}
    before = {name: value.asnumpy() for name, value in gradients.items()}
    outputs = executor.forward(is_train=True)
    if out_grads is not None:
        heads = _by_name(sym.list_outputs(), out_grads).values()
        out_grads = [nd.array(head, like.context, like.dtype) for head, like in zip(heads, outputs)]
    executor.backward(out_grads)
    for name, wanted in _by_name(names, expected).items():
        request = requests.get(name, "null")
        if request != "null":
            found = gradients[name].asnumpy() - (before[name] if request == "add" else 0)
            assert_almost_equal(wanted, found, rtol, atol, ("expected", name), equal_nan)
    return gradients


def check_numeric_gradient(
    sym: Any,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    dtype: Any = numpy.float32,
) -> None:
    """Asserts that the gradients of `grad_nodes` (by default, all) match central differences."""
    names = sym.list_arguments() if grad_nodes is None else grad_nodes
    checked = [name for name in names if not isinstance(names, Mapping) or names[name] != "null"]
    executor = _bind(sym, location, aux_states, dict.fromkeys(checked, "write"), ctx, dtype)
    states = [(state, state.copy()) for state in executor.aux_arrays]
    outputs = executor.forward(is_train=True)
    weights = [numpy.random.uniform(0.1, 1.1, output.shape) for output in outputs]
    executor.backward([nd.array(w, like.context, like.dtype) for w, like in zip(weights, outputs)])
    gradients = {name: executor.grad_dict[name].asnumpy() for name in checked}

    def weighted_sum(argument: nd.NDArray, values: numpy.ndarray) -> float:
        argument[...] = values
        for state, initial in states:
            initial.copyto(state)
        results = executor.forward(is_train=use_forward_train)
        return sum(float((w * result.asnumpy()).sum()) for w, result in zip(weights, results))

    for name, gradient in gradients.items():
        argument = executor.arg_dict[name]
        values = argument.asnumpy()
        if values.dtype not in _DEFAULT_STEPS:
            continue
        step = _DEFAULT_STEPS[values.dtype] if numeric_eps is None else numeric_eps
        estimate = numpy.zeros_like(values)
        for position in numpy.ndindex(values.shape):
            nudge = numpy.zeros_like(values)
            nudge[position] = step / 2
            rise = weighted_sum(argument, values + nudge) - weighted_sum(argument, values - nudge)
            estimate[position] = rise / step
        argument[...] = values
        assert_almost_equal(estimate, gradient, rtol, atol, ("differences", name))
