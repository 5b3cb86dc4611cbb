"""Checks that two ways of computing the same thing agree."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .. import autograd
from .. import ndarray as nd
from ..symbol import Symbol
from ..util import use_np
from .comparison import Tolerance, assert_almost_equal, compare_ndarray_tuple
from .inputs import rand_ndarray


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order."""
    first, second = ([node._operator_name() for node in s._nodes()] for s in (sym1, sym2))
    return first == second


def check_consistency(
    sym: Symbol | Sequence[Symbol],
    ctx_list: Sequence[dict[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: dict[str, Any] | None = None,
    aux_params: dict[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: dict[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = numpy.float64,
) -> dict[str, Any]:
    """Asserts that outputs and gradients agree under each of several keywords for `simple_bind`.

    The reference is `ground_truth`, or the run with the widest outputs, which is returned by name.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else sym
    pairs = zip(symbols, ctx_list, strict=True)
    executors = [symbol.simple_bind(grad_req=grad_req, **binding) for symbol, binding in pairs]

    def noise(shape: tuple[int, ...]) -> numpy.ndarray:
        unit = (
            numpy.random.uniform(-0.92, 0.92, shape) if use_uniform else numpy.random.randn(*shape)
        )
        return numpy.asarray(scale * unit, rand_type)

    values = {name: noise(array.shape) for name, array in executors[0].arg_dict.items()}
    values |= (arg_params or {}) | (aux_params or {})
    for executor in executors:
        for name, array in (executor.arg_dict | executor.aux_dict).items():
            array[...] = values.get(name, 0)
        executor.forward(is_train=False)
    by_width = sorted(executors, key=lambda each: numpy.dtype(each.outputs[0].dtype).itemsize)

    def compare(results_of: Callable[[Any], dict[str, Any]], truth: Any) -> dict[str, Any]:
        truth = truth or results_of(by_width[-1])
        for number, executor in enumerate(executors):
            for name, found in results_of(executor).items():
                names = f"{name} of run {number}", "the reference"
                try:
                    assert_almost_equal(found, truth[name], rtol, atol, names, equal_nan)
                except AssertionError as error:
                    if raise_on_err:
                        raise
                    logging.warning("%s", error)
        return truth

    if grad_req == "null":
        return compare(lambda executor: executor.output_dict, ground_truth)
    compare(lambda executor: executor.output_dict, None)
    for executor in executors:
        executor.forward(is_train=True)
    heads = [output.asnumpy() for output in by_width[0].outputs]  # which every run can hold
    for executor in executors:
        executor.backward(
            [nd.array(h, y.context, y.dtype) for h, y in zip(heads, executor.outputs)]
        )
    return compare(_outputs_and_gradients, ground_truth)


def _outputs_and_gradients(executor: Any) -> dict[str, Any]:
    results = executor.output_dict | executor.grad_dict
    return {name: array for name, array in results.items() if array is not None}


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: Tolerance = 0.0001,
    atol: Tolerance = 1e-05,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Asserts that two optimizers take the same step. The first gets dense arrays, one at a time.

    With a list of shapes, the second updates `ntensors` weights in one call.
    """
    shapes = shape[:ntensors] if isinstance(shape, list) else [shape]
    weights = [rand_ndarray(each, w_stype, 1, dtype, abs) for each in shapes]
    gradients = [rand_ndarray(each, g_stype, None, dtype, abs) for each in shapes]
    expected = []
    for index, pair in enumerate(zip(weights, gradients)):
        weight, gradient = (array.tostype("default") for array in pair)
        state = opt1.create_state_multi_precision(index, weight)
        opt1.update_multi_precision(index, weight, gradient, state)
        expected.append((weight, state if compare_states else None))
    indices = list(range(len(shapes)))
    states = list(map(opt2.create_state_multi_precision, indices, weights))
    columns: Any = indices, weights, gradients, states
    opt2.update_multi_precision(*(columns if isinstance(shape, list) else next(zip(*columns))))
    compare_ndarray_tuple(tuple(expected), tuple(zip(weights, states)), rtol, atol)


@use_np
def check_gluon_hybridize_consistency(
    net_builder: Callable[..., Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: Tolerance = 0.0001,
    atol: Tolerance = 0.0001,
) -> None:
    """Asserts that hybridizing a block changes neither its output nor its inputs' gradients."""
    net = net_builder(prefix="net_")
    net.initialize()

    def results(is_recorded: bool) -> tuple[Any, ...]:
        inputs = [array.copy() for array in data_l]
        tracked = inputs if is_recorded else []
        for array in tracked:
            array.attach_grad()
        with autograd.record() if is_recorded else contextlib.nullcontext():
            output = net(*inputs)
        if is_recorded:
            output.backward(output)
        return output, *(array.grad for array in tracked)

    eager = results(False), results(test_grad)
    net.hybridize()
    compare_ndarray_tuple((results(False), results(test_grad)), eager, rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(eager[0][0], numpy_func(*map(numpy.asarray, data_l)), rtol, atol)
