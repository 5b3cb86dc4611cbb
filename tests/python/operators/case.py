"""The rows of the operator test. Each `cases_FAMILY.py` lists its own in `CASES`:

    CASES = [
        Case(op("tile", reps=(2, 3)), lambda x: np.tile(x, (2, 3)), (2, 4)),
        Case(lambda F, x, y: F.log(x) * y, lambda x, y: np.log(x) * y, positive(3), (3,)),
        Case(op("np.trace"), np.trace, (3, 3), second_order=True),
        Refused(op("transpose", axes=(0, 0)), (2, 3), match="repeated"),
    ]

An input is a shape (random values of either sign, away from 0), an `Input` from the functions
below, or a NumPy array, which is passed as it is and gets no gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from seeds import SEED


@dataclass(frozen=True)
class Input:
    draw: Callable  # from a NumPy generator
    differentiable: bool = True
    dtype: str | None = None  # None follows the run: float32 or float64


def signed(*shape):
    """Magnitudes in [0.1, 1), which keeps finite differences off the kinks at 0."""
    return Input(lambda rng: rng.uniform(0.1, 1, shape) * rng.choice([-1, 1], shape))


def uniform(shape, low, high):
    return Input(lambda rng: rng.uniform(low, high, shape))


def positive(*shape):
    return uniform(shape, 0.5, 2)


def values(elements):
    """The given elements, with a gradient."""
    return Input(lambda rng: np.array(elements, "float64"))


def integers(shape, low, high, dtype=None):
    """Whole numbers in [low, high), without a gradient. They are floats unless `dtype` is given."""
    return Input(lambda rng: rng.integers(low, high, shape), False, dtype)


def constant(source, dtype=None):
    """A shape, an `Input` or a list of elements, without a gradient."""
    source = values(source) if isinstance(source, list) else as_input(source)
    return replace(source, differentiable=False, dtype=dtype or source.dtype)


def as_input(source):
    if isinstance(source, tuple):
        return signed(*source)
    if isinstance(source, np.ndarray):
        return Input(lambda rng: source, False, source.dtype.name)
    if not isinstance(source, Input):
        raise TypeError(f"expected a shape, an Input or a NumPy array, got {source!r}")
    return source


def op(path, /, *args, **attributes):
    """`F.<path>(*inputs, *args, **attributes)`. A path in `np` or `npx` makes a NumPy-mode row."""

    def function(F, *inputs):
        return attrgetter(path)(F)(*inputs, *args, **attributes)

    function.__name__ = path
    function.given = args, attributes
    return function


class Row:
    """`function(F, *inputs)` runs with `F` as `mx.nd` and as `mx.sym`.

    With `numpy`, it runs in NumPy mode on `mx.np` arrays, and should use `F.np` and `F.npx`.
    """

    def __init__(self, function, inputs, numpy):
        self.function = function
        self.inputs = [as_input(source) for source in inputs]
        self.name = function.__name__
        self.numpy = numpy or self.name.startswith(("np.", "npx."))
        if self.name == "<lambda>":
            self.name = ".".join(function.__code__.co_names[:3]) or "expression"

    def draw(self, precision):
        """The same values in either precision, so that results can be compared across them."""
        rng = np.random.default_rng(SEED)
        drawn = [(np.asarray(source.draw(rng)), source.dtype) for source in self.inputs]
        return [
            x.astype(dtype) if dtype else x.astype("float32").astype(precision)
            for x, dtype in drawn
        ]


class Case(Row):
    """A call, and the NumPy function of the same inputs (in float64) that gives its result.

    The reference returns an array, or a list or tuple of them. Its shapes and dtypes must match
    too, but float64 stands for the precision of the run, and classic operators give (1,) for ().

    dtype: the dtype of the outputs (or a list of them), in place of the reference's.
    gradient: True checks it by finite differences, and False not at all. A function of
        `(head, *inputs)` gives the gradient of each differentiable input; `head` is a list if
        there are several outputs.
    second_order: also check the gradient of the gradient.
    tolerance: for float32 results, relative and absolute.
    float64: False if only float32 is supported. Finite differences then use the reference.
    training: the mode to run in. Random numbers are seeded alike for every run.
    static_shape: False if the shape of a result depends on values.
    symbolic: False if the call exists only for arrays.
    """

    def __init__(
        self,
        function,
        reference,
        *inputs,
        dtype=None,
        gradient=True,
        second_order=False,
        tolerance=1e-5,
        float64=True,
        training=False,
        static_shape=True,
        symbolic=True,
        numpy=False,
    ):
        super().__init__(function, inputs, numpy)
        self.reference = reference
        self.dtype = dtype
        self.gradient = gradient
        self.second_order = second_order
        self.tolerance = tolerance
        self.precisions = ["float32", "float64"] if float64 else ["float32"]
        self.training = training
        self.static_shape = static_shape
        self.symbolic = symbolic
        self.variables = [i for i, x in enumerate(self.inputs) if gradient and x.differentiable]


class Refused(Row):
    """A call that raises `error` (by default MXNetError), with `match` in its message."""

    def __init__(self, function, *inputs, match, error=None, numpy=False):
        super().__init__(function, inputs, numpy)
        self.match = match
        self.error = error
