"""Operators and methods on each mix of storage types: the results' types, indices and values."""

import copy
import operator
import pickle
from functools import partial
from itertools import product

import numpy as np

import mxnet as mx
from mxnet import nd
from operators.case import op
from outcomes import Comparison, spell
from seeds import SEED

SPARSE = ("csr", "row_sparse")
STYPES = ("default", *SPARSE)
SHAPE = (5, 4)
FUNCTIONS = """
    abs arcsin arcsinh arctan arctanh cbrt ceil cos degrees exp expm1 fix floor log1p negative
    radians relu rint round sigmoid sign sin sinh square tan tanh trunc identity stop_gradient
    make_loss zeros_like ones_like contrib.round_ste contrib.sign_ste transpose softmax
"""
BY_NUMBER = "plus minus rminus mul div equal not_equal greater greater_equal lesser lesser_equal"
REDUCED = [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}, {"axis": 1, "keepdims": True}]
SLICES = [((1,), (4,)), ((0, 1), (5, 3)), ((None, -2), (3, None)), ((1,), (4,), (1,))]
SLICES += [((0,), (5,), (2,)), ((0, 0), (5, 4), (1, 1)), ((1, 3), (2, 4))]
ARITHMETIC = ("add", "sub", "mul", "div")


def matrix(position, stype, shape):
    """Sparse ones have an empty row, and other gaps that depend on their position in the call."""
    rng = np.random.default_rng(SEED + position)
    values = rng.uniform(0.1, 0.9, shape) * rng.choice([-1, 1], shape)
    if stype != "default":
        values[np.indices(shape).sum(0) * (position + 1) % 3 == 1] = 0
        values[(1 + position) % len(values)] = 0
    return nd.array(values).tostype(stype)


def operands(stypes, shapes):
    return [matrix(i, *pair) for i, pair in enumerate(zip(stypes, shapes))]


def values(function, stypes, shapes):
    return function(nd, *operands(stypes, shapes))


def gradients(function, stypes, shapes):
    """Without the indices, since MXNet's zeros are stored or not as it happens to compute them."""
    inputs = operands(stypes, shapes)
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        output = function(nd, *inputs)
    output.backward(matrix(9, "default", output.shape))
    return output, [(x.grad.stype, x.grad.asnumpy()) for x in inputs]


def calls(function, mixes, shapes=(SHAPE,) * 3, has_gradient=True):
    arguments, settings = getattr(function, "given", ((), {}))
    for stypes in mixes:
        inputs = [f"{stype}{list(shape)}" for stype, shape in zip(stypes, shapes)]
        name = " ".join([spell(function.__name__, *arguments, **settings), *inputs])
        yield Comparison("sparse", name, partial(values, function, stypes, shapes))
        if has_gradient:
            run = partial(gradients, function, stypes, shapes)
            yield Comparison("sparse gradient", name, run, 1e-4, is_sweep=True)


def named(name, function):
    def call(F, *arrays):
        return function(*arrays)

    call.__name__ = name
    return call


def ids(*positions):
    return nd.array(positions, dtype="int64")


def assigned(target, source):
    target[:] = source
    return target


def of_one_array():
    each, csr, rows = [(stype,) for stype in SPARSE], [("csr",)], [("row_sparse",)]
    functions = [op(name) for name in FUNCTIONS.split()]
    functions += [op(f"_internal._{n}_scalar", scalar=0.5) for n in BY_NUMBER.split()]
    functions += [op(f"_internal._{n}_scalar", scalar=0) for n in ("plus", "equal", "not_equal")]
    functions += [op(f"_internal._scatter_{n}_scalar", scalar=2) for n in ("plus", "minus")]
    functions += [op("clip", -0.3, 0.5), op("clip", 0.2, 0.5), op("cast", "float32")]
    functions += [op("contrib.quadratic", 2, 3, c) for c in (0, 1)]
    functions += [op("contrib.gradientmultiplier", scalar=2), op("norm", ord=1, axis=0)]
    functions += [op("cast_storage", stype) for stype in STYPES]
    functions += [op(name, **how) for name in ("sum", "mean", "norm") for how in REDUCED]
    functions += [op("slice", *bounds) for bounds in SLICES]
    functions += [named("sqrt", lambda x: x.abs().sqrt()), named("power", lambda x: x**2)]
    functions += [
        named(f"take {mode}", lambda x, mode=mode: nd.take(x, nd.array([4, 1, -2, 4]), mode=mode))
        for mode in ("clip", "wrap")
    ]
    for function in functions:
        yield from calls(function, each)
    for stype in SPARSE:
        yield from calls(op("cast_storage", stype), [("default",)])
    for how in REDUCED[1:3] + REDUCED[4:]:
        yield from calls(op("_internal._square_sum", **how), rows)
    yield from calls(named("retain", lambda x: nd.sparse.retain(x, ids(0, 1, 4))), rows)
    for axis in (None, 1):
        yield from calls(op("contrib.getnnz", axis=axis), csr, has_gradient=False)
    for is_sparse in (False, True):
        look_up = partial(nd.Embedding, input_dim=5, output_dim=4, sparse_grad=is_sparse)
        function = named(f"Embedding {is_sparse}", lambda x, f=look_up: f(nd.array([1, 3, 3]), x))
        yield from calls(function, [("default",), *rows])


def of_several_arrays():
    pairs = list(product(STYPES, STYPES))[1:]
    functions = [op(f"{form}_{name}") for form in ("elemwise", "broadcast") for name in ARITHMETIC]
    functions += [op(f"_internal._{name}") for name in ("maximum", "minimum", "hypot")]
    functions += [op(f"sparse.{name}") for name in ("add", "subtract", "multiply", "divide")]
    functions += [named(name, getattr(operator, name)) for name in ("add", "sub", "mul", "truediv")]
    functions += [op("add_n"), op("concat", dim=0), op("concat", dim=1)]
    functions += [
        op("_internal._scatter_elemwise_div"),
        op("_internal._identity_with_attr_like_rhs"),
    ]
    for function in functions:
        yield from calls(function, pairs, has_gradient="div" not in function.__name__)
    for name, shape in product(ARITHMETIC, [(5, 1), (1, 4), (4,), (1,)]):
        mixes = [(stype, "default") for stype in SPARSE]
        yield from calls(op(f"broadcast_{name}"), mixes, (SHAPE, shape))
        yield from calls(op(f"broadcast_{name}"), [("default", "csr")], (shape, SHAPE), False)
    yield from calls(op("add_n"), [("row_sparse",) * 3, ("default", "csr", "default")])
    yield from calls(op("where"), [(stype, "default", "default") for stype in SPARSE])
    for name in ("Linear", "Logistic", "MAE"):
        yield from calls(op(f"{name}RegressionOutput"), [("default", "csr")])
    mixes = [("default", "row_sparse", "default"), ("csr", "default", "default")]
    yield from calls(op("FullyConnected", num_hidden=3), mixes, (SHAPE, (3, 4), (3,)))
    for flip_a, flip_b, stype in product((False, True), (False, True), (None, *STYPES)):
        shapes = (4, 5) if flip_a else (5, 4), (3, 4) if flip_b else (4, 3)
        function = op("dot", flip_a, flip_b, forward_stype=stype)
        # When MXNet converts a dense product of two sparse arrays, it stores none of its zeros.
        mixes = [
            pair for pair in pairs if stype not in SPARSE or pair[1] != "csr" or "default" in pair
        ]
        yield from calls(function, mixes, shapes, has_gradient=stype is None)
    for flip, shape in ((False, (4,)), (True, (5,))):
        yield from calls(op("dot", flip), [("csr", "default")], (SHAPE, shape))


def of_methods():
    methods = {
        "copy": lambda x: x.copy(),
        "deepcopy": copy.deepcopy,
        "pickle": lambda x: pickle.loads(pickle.dumps(x)),
        "astype": lambda x: x.astype("int32"),
        "as_in_context": lambda x: x.as_in_context(mx.cpu(1)),
        "detach": lambda x: x.detach(),
        "array": lambda x: nd.array(x, dtype="float64"),
        "negate": operator.neg,
        "T": lambda x: x.T,
        "parts": lambda x: [x.data, x.indices, x._aux_type(0)().dtype.name, len(x._aux_types)],
        "fill": lambda x: assigned(x, np.ones(SHAPE)),
        "scale in place": lambda x: operator.imul(x, 2),
        "zeros": lambda x: nd.zeros(x.shape, stype=x.stype),
    }
    for name, method in methods.items():
        yield from calls(named(name, method), [(stype,) for stype in SPARSE], has_gradient=False)
    for key in (2, -1, slice(1, 3), slice(-2, None), slice(None)):
        yield from calls(named(f"index {key}", operator.itemgetter(key)), [("csr",)])
    yield from calls(named("asscipy", lambda x: x.asscipy().toarray()), [("csr",)], (SHAPE,), False)
    writes = {
        "copyto": lambda x, y: x.copyto(y),
        "copyto float64": lambda x, y: x.copyto(y.astype("float64")),
        "assign": assigned,
        "iadd": operator.iadd,
        "imul": operator.imul,
        "out": lambda x, y: nd.abs(x, out=y),
    }
    for name, write in writes.items():
        yield from calls(named(name, write), list(product(STYPES, STYPES))[1:], has_gradient=False)


def cases():
    yield from of_one_array()
    yield from of_several_arrays()
    yield from of_methods()
