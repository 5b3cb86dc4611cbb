"""Checks of a symbol's values and gradients.

`location`, `aux_states` and expected gradients are dicts by name, or lists in the symbol's order.
"""

import timeit
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from .. import ndarray as nd
from ..context import Context, current_context
from .comparison import Tolerance, assert_almost_equal


def default_numeric_eps() -> dict[numpy.dtype, float]:
    """The step of finite differences in each floating dtype."""
    return {numpy.dtype("f2"): 2**-6, numpy.dtype("f4"): 2**-9, numpy.dtype("f8"): 2**-14}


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
    sym: Any,
    location: Any,
    aux_states: Any,
    grad_req: Any,
    ctx: Context | None,
    dtype: Any,
    stypes: Any = None,
) -> Any:
    """An executor whose gradients start as noise, so that adding can be told from writing."""
    ctx = ctx or current_context()
    arguments = _arrays(sym.list_arguments(), location, ctx, dtype)
    gradients = {
        name: nd.array(numpy.random.normal(size=value.shape), ctx, value.dtype)
        for name, value in arguments.items()
    }
    gradients |= {name: gradients[name].tostype(kind) for name, kind in (stypes or {}).items()}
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
    rtol: Tolerance = None,
    atol: Tolerance = None,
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
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: dict[str, str] | None = None,
    equal_nan: bool = False,
    dtype: Any = numpy.float32,
) -> dict[str, nd.NDArray]:
    """Asserts that the gradients are as expected and follow `grad_req`, and returns them."""
    names = sym.list_arguments()
    requests = _by_name(names, [grad_req] * len(names) if isinstance(grad_req, str) else grad_req)
    executor = _bind(sym, location, aux_states, requests, ctx, dtype, grad_stypes)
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
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: dict[str, str] | None = None,
    dtype: Any = numpy.float32,
) -> None:
    """Asserts that the gradients of `grad_nodes` (by default, all) match central differences."""
    names = sym.list_arguments() if grad_nodes is None else grad_nodes
    checked = [name for name in names if not isinstance(names, Mapping) or names[name] != "null"]
    executor = _bind(
        sym, location, aux_states, dict.fromkeys(checked, "write"), ctx, dtype, grad_stype_dict
    )
    states = [(state, state.copy()) for state in executor.aux_arrays]
    outputs = executor.forward(is_train=True)
    weights = [numpy.random.uniform(0.1, 1.1, output.shape) for output in outputs]
    executor.backward([nd.array(w, like.context, like.dtype) for w, like in zip(weights, outputs)])
    gradients = {name: executor.grad_dict[name].asnumpy() for name in checked}

    def weighted_sum() -> float:
        for state, initial in states:
            initial.copyto(state)
        results = executor.forward(is_train=use_forward_train)
        return sum(float((w * result.asnumpy()).sum()) for w, result in zip(weights, results))

    for name, gradient in gradients.items():
        if gradient.dtype.kind == "f":
            step = default_numeric_eps()[gradient.dtype] if numeric_eps is None else numeric_eps
            estimate = _differences(weighted_sum, executor.arg_dict[name], step)
            assert_almost_equal(estimate, gradient, rtol, atol, ("differences", name))


def _differences(measure: Callable[[], float], argument: nd.NDArray, step: float) -> numpy.ndarray:
    """The slope of a measure along each element of an array that it reads."""
    values = argument.asnumpy()

    def measure_at(moved: numpy.ndarray) -> float:
        argument[:] = moved
        return measure()

    estimate = numpy.zeros_like(values)
    for position in numpy.ndindex(values.shape):
        nudge = numpy.zeros_like(values)
        nudge[position] = step / 2
        estimate[position] = (measure_at(values + nudge) - measure_at(values - nudge)) / step
    argument[:] = values
    return estimate


def numeric_grad(
    executor: Any,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 0.0001,
    use_forward_train: bool = True,
    dtype: Any = numpy.float32,
) -> dict[str, numpy.ndarray]:
    """Central differences of the sum of an executor's first output. Integers get zeros."""

    def total() -> float:
        executor.copy_params_from({}, {name: nd.array(x) for name, x in (aux_states or {}).items()})
        return float(executor.forward(is_train=use_forward_train)[0].asnumpy().sum(dtype=float))

    for name, value in location.items():
        executor.arg_dict[name][:] = value
    return {
        name: _differences(total, executor.arg_dict[name], eps).astype(dtype)
        if numpy.asarray(value).dtype.kind == "f"
        else numpy.zeros(numpy.shape(value), dtype)
        for name, value in location.items()
    }


def check_speed(
    sym: Any,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The seconds that a "forward" or a "whole" pass takes. `kwargs` are the inputs' shapes."""
    if typ not in ("whole", "forward"):
        raise ValueError(f"expected typ to be 'whole' or 'forward', got {typ!r}")
    given = location or {}
    shapes = {name: value.shape for name, value in given.items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **kwargs | shapes)
    for name, array in executor.arg_dict.items():
        array[:] = given[name] if name in given else numpy.random.randn(*array.shape)

    def run(count: int) -> None:
        for _ in range(count):
            outputs = executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(outputs)
        nd.waitall()

    run(1)
    return timeit.timeit(lambda: run(N), number=1) / N
