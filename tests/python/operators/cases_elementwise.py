"""Functions of each element, arithmetic, comparisons, selections and casts."""

import operator

import numpy as np
from scipy import special

from operators.case import Case, Refused, constant, integers, op, positive, uniform, values

SIGNED = uniform((2, 3), -0.9, 0.9)
WIDE = constant([-2.5, -1.5, -0.7, -0.5, 0, 0.3, 0.5, 1.5, 2.5])
ODD = constant([0, -1, np.inf, -np.inf, np.nan])
POSITIVE = positive(2, 3)


def int32(*elements):
    return np.array(elements, "int32")


def as_float(function):
    return lambda *inputs: function(*inputs).astype("float64")


# Smooth functions that NumPy has under the same name, and where to try them.
SHARED = {
    **dict.fromkeys(
        ["negative", "square", "exp", "expm1", "log1p", "sin", "cos", "tan", "arcsin", "arccos"],
        SIGNED,
    ),
    **dict.fromkeys(
        ["arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh", "degrees", "radians"], SIGNED
    ),
    **dict.fromkeys(["sqrt", "log", "log2", "log10"], POSITIVE),
    **dict.fromkeys(["abs", "sign", "reciprocal", "cbrt"], (2, 3)),
    "arccosh": uniform((2, 3), 1.1, 3),
}
CLASSIC_ONLY = [
    ("relu", lambda x: np.maximum(x, 0), (2, 3)),
    ("rsqrt", lambda x: x**-0.5, POSITIVE),
    ("rcbrt", lambda x: 1 / np.cbrt(x), (2, 3)),
    ("sigmoid", special.expit, SIGNED),
    ("softsign", lambda x: x / (1 + abs(x)), (2, 3)),
    ("erf", special.erf, SIGNED),
    ("erfinv", special.erfinv, SIGNED),
    ("gamma", special.gamma, values([-1.4, -0.6, 0.7, 3.2])),
    ("gammaln", special.gammaln, values([-1.4, -0.6, 0.3, 30])),
    ("identity", lambda x: x, SIGNED),
]

CASES = [Case(op(name), getattr(np, name), x, second_order=True) for name, x in SHARED.items()]
CASES += [Case(op(f"np.{name}"), getattr(np, name), x) for name, x in SHARED.items()]
CASES += [Case(op(name), reference, x, second_order=True) for name, reference, x in CLASSIC_ONLY]
for name in ("floor", "ceil", "trunc", "fix"):
    CASES += [Case(op(path), getattr(np, name), WIDE) for path in (name, f"np.{name}")]
for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "logical_not"):
    CASES += [Case(op(f"np.{name}"), getattr(np, name), ODD)]
for name in ("isnan", "isinf", "isfinite"):
    CASES += [Case(op(f"contrib.{name}"), as_float(getattr(np, name)), ODD)]

# The name of the broadcasting operator, that of the others, and the function.
ARITHMETIC = [
    ("add", "plus", np.add),
    ("sub", "minus", np.subtract),
    ("mul", "mul", np.multiply),
    ("div", "div", np.divide),
    ("mod", "mod", np.mod),
    ("power", "power", np.power),
    ("maximum", "maximum", np.maximum),
    ("minimum", "minimum", np.minimum),
    ("hypot", "hypot", np.hypot),
]
TESTS = [
    ("equal", np.equal),
    ("not_equal", np.not_equal),
    ("lesser", np.less),
    ("lesser_equal", np.less_equal),
    ("greater", np.greater),
    ("greater_equal", np.greater_equal),
    ("logical_and", np.logical_and),
    ("logical_or", np.logical_or),
    ("logical_xor", np.logical_xor),
]
SMALL = integers((4, 5), 0, 3)


def with_number(path, function, number, x, **options):
    """The rows of a Python function with the number on either side."""

    def on_left(F, x):
        return operator.attrgetter(path)(F)(number, x)

    on_left.__name__ = path
    return [
        Case(op(path, number), lambda x: function(x, number), x, **options),
        Case(on_left, lambda x: function(number, x), x, **options),
    ]


def with_scalar_attribute(name, function, x):
    return Case(op(f"_internal._{name}_scalar", scalar=1.0), lambda x: function(x, 1.0), x)


def swapped(function):
    return lambda a, b: function(b, a)


for broadcast, name, function in ARITHMETIC:
    CASES += [
        Case(op(f"broadcast_{broadcast}"), function, positive(2, 1, 3), (4, 1), second_order=True),
        Case(op(f"_internal._{name}"), function, POSITIVE, (2, 3)),
        with_scalar_attribute(name, function, POSITIVE),
    ]
    if name in ("minus", "div", "mod", "power"):
        CASES += [with_scalar_attribute(f"r{name}", swapped(function), POSITIVE)]
for name, function in TESTS:
    CASES += [
        Case(op(f"broadcast_{name}"), as_float(function), SMALL, integers((5,), 0, 3)),
        Case(op(f"_internal._{name}"), as_float(function), SMALL, SMALL),
        with_scalar_attribute(name, as_float(function), SMALL),
        Case(op(f"np.{function.__name__}"), function, SMALL, integers((4, 1), 0, 3)),
        *with_number(f"np.{function.__name__}", function, 1, SMALL),
    ]
for name in [
    "add",
    "subtract",
    "multiply",
    "true_divide",
    "floor_divide",
    "mod",
    "fmod",
    "power",
    "maximum",
    "minimum",
    "hypot",
    "arctan2",
    "copysign",
]:
    CASES += [Case(op(f"np.{name}"), getattr(np, name), POSITIVE, (3,), second_order=True)]
    CASES += with_number(f"np.{name}", getattr(np, name), 1.3, POSITIVE)
for name in ("lcm", "bitwise_and", "bitwise_or", "bitwise_xor"):
    CASES += [Case(op(f"np.{name}"), getattr(np, name), int32(12, -9, 0), int32(18, 6, 5))]
    CASES += with_number(f"np.{name}", getattr(np, name), 6, int32(12, -9, 0))
for exponent in (2, 3, 0.5, -0.5, -1, 0):
    CASES += with_number("power", np.power, exponent, POSITIVE)[:1]

CASES += [
    Case(op("round"), lambda x: np.sign(x) * np.floor(abs(x) + 0.5), WIDE),
    Case(op("rint"), lambda x: np.ceil(x - 0.5), WIDE),
    Case(op("np.rint"), lambda x: np.ceil(x - 0.5), WIDE),
    *(Case(op(path), lambda x: np.sign(np.nan_to_num(x)), ODD) for path in ("sign", "np.sign")),
    Case(op("np.around"), np.around, WIDE),
    Case(op("np.around", 2), lambda x: np.around(x, 2), constant((2, 3))),
    Case(op("np.around", -1), lambda x: np.around(x, -1), int32(14, 15, 25, -36)),
    Case(op("np.invert"), np.invert, int32(5, -1)),
    Case(op("np.invert"), np.invert, np.array([True, False])),
    Case(op("np.polyval"), np.polyval, (4,), (2, 3), second_order=True),
    Case(op("np.ldexp"), lambda x, y: x * 2**y, (2, 3), (3,)),
    Case(op("np.ldexp", 3), lambda x: x * 8, (2, 3)),
    Case(lambda F, x: F.np.ldexp(3, x), lambda x: 3 * 2**x, (2, 3), numpy=True),
    Case(op("np.copy"), np.copy, SIGNED),
    Case(op("_internal._copyto"), np.copy, SIGNED),
    Case(op("_internal._identity_with_attr_like_rhs"), lambda x, _: x, (2, 3), (2, 3)),
    Case(
        op("np.nan_to_num", nan=1, posinf=2, neginf=3),
        lambda x: np.nan_to_num(x, nan=1, posinf=2, neginf=3),
        ODD,
    ),
    Case(op("logical_not"), as_float(np.logical_not), ODD),
    Case(op("clip", -0.3, 0.5), lambda x: x.clip(-0.3, 0.5), SIGNED),
    Case(op("clip", -5, 1000), lambda x: x, np.array([0, 255], "uint8")),
    Case(op("np.clip", None, 0.5), lambda x: x.clip(None, 0.5), SIGNED),
    Case(op("hard_sigmoid", 0.8, 0.4), lambda x: (0.8 * x + 0.4).clip(0, 1), SIGNED),
    Case(
        op("smooth_l1", scalar=1.5),
        lambda x: np.where(abs(x) < 1 / 2.25, 1.125 * x**2, abs(x) - 0.5 / 2.25),
        (3, 4),
    ),
    Case(op("contrib.quadratic", a=2, b=3, c=4), lambda x: 2 * x**2 + 3 * x + 4, SIGNED),
    Case(op("add_n"), lambda a, b, c: a + b + c, (2, 3), (2, 3), (2, 3)),
    Case(op("where"), np.where, integers((2, 3), 0, 2), (2, 3), (2, 3)),
    Case(op("where"), lambda c, x, y: np.where(c[:, None], x, y), int32(0, 7), (2, 3), (2, 3)),
    Case(op("np.where"), np.where, np.array([True, False, True]), (2, 3), (2, 1)),
    Case(op("np.where", 2.0), lambda c, x: np.where(c, x, 2.0), int32(1, 0, 1), (2, 3)),
    Case(
        lambda F, c, y: F.np.where(c, 2.0, y),
        lambda c, y: np.where(c, 2.0, y),
        int32(1, 0, 1),
        (2, 3),
        numpy=True,
    ),
    Case(op("np.where", 2.0, 3.0), lambda c: np.where(c, 2, 3), int32(1, 0, 1), dtype="float32"),
    Case(op("_internal._contrib_allclose"), lambda a, b: np.uint8([1]), ODD, ODD),
    Case(op("_internal._contrib_allclose", equal_nan=False), lambda a, b: np.uint8([0]), ODD, ODD),
    Case(op("cast", dtype="int32"), lambda x: x.astype("int32"), WIDE),
    Case(op("amp_cast", dtype="float16"), lambda x: x, int32(1, 2)),
    Case(op("amp_cast", dtype="float16"), np.float16, constant([0.1]), symbolic=False),
    Case(
        op("amp_multicast", num_outputs=2),
        lambda a, b: [a, b.astype("float32")],
        np.array([0.1], "float32"),
        np.array([1.5], "float16"),
        symbolic=False,  # JSON leaves these casts out
    ),
    # Gradients that are not derivatives.
    Case(op("BlockGrad"), lambda x: x, SIGNED, gradient=lambda head, x: [0 * x]),
    Case(op("make_loss"), lambda x: x, SIGNED, gradient=lambda head, x: [np.ones_like(x)]),
    Case(op("contrib.sign_ste"), np.sign, SIGNED, gradient=lambda head, x: [head]),
    Case(op("contrib.round_ste"), np.round, SIGNED, gradient=lambda head, x: [head]),
    Case(
        op("contrib.gradientmultiplier", scalar=-2),
        lambda x: x,
        SIGNED,
        gradient=lambda head, x: [-2 * head],
    ),
    # Ties and boundaries.
    *(
        Case(op(name), np.maximum, values([1]), values([1]), gradient=lambda g, a, b: [g, 0 * g])
        for name in ("broadcast_maximum", "broadcast_minimum")
    ),
    Case(op("clip", 0, 1), lambda x: x, values([0, 1]), gradient=lambda head, x: [head]),
    Case(op("cast_storage", "default"), lambda x: x, SIGNED),
    Refused(op("cast_storage", "csr"), (2, 3, 1), match="2 axes"),
    Case(op("relu"), lambda x: x, values([0, np.nan]), gradient=lambda head, x: [x]),
    Case(op("power", 0), np.ones_like, values([0]), gradient=lambda head, x: [x]),
    # Integers.
    Case(lambda F, x: x * 2.5, lambda x: x * 2, int32(1, -3)),
    Case(op("sqrt"), lambda x: int32(2, 3), int32(8, 9)),
    Case(
        op("broadcast_div"),
        lambda a, b: int32(-3, 0, -(2**31)),
        int32(-7, 7, -(2**31)),
        int32(2, 0, -1),
    ),
    Case(op("broadcast_mod"), lambda a, b: int32(1, -1, 0), int32(-7, 7, 7), int32(2, -2, 0)),
    Case(op("broadcast_power"), lambda a, b: int32(81, 0, -1), int32(3, 2, -1), int32(4, -1, -3)),
    Case(op("broadcast_add"), np.add, np.array([200], "uint8"), np.array([100], "uint8")),
    Case(op("broadcast_add"), np.add, np.array([2**62]), np.array([1])),
    # Promotion in NumPy mode.
    Case(op("np.add"), np.add, int32(1, 2), (2,)),
    Case(op("np.add"), np.add, np.array([200], "uint8"), np.array([-100], "int8")),
    Case(op("np.add"), np.add, np.array([True, False]), np.array([True, False])),
    Case(op("np.multiply", 2.5), lambda x: x * 2.5, int32(1, 3), dtype="float64"),
    Case(op("np.add", 1), lambda x: x + 1, np.array([True, False])),
    Case(op("np.divide"), np.divide, int32(1, 3), int32(2, 4), dtype="float32"),
    Case(op("np.floor_divide"), np.floor_divide, int32(-7, 7), int32(2, 2)),
    Case(op("np.sqrt"), np.sqrt, int32(2, 9), dtype="float32"),
    Case(op("np.less", 300), lambda x: x <= 255, np.array([0, 200], "uint8")),
    Case(op("np.greater_equal", 0.5), lambda x: x >= 0.5, int32(0, 1)),
    Case(op("broadcast_add"), np.add, (0, 3), (1, 3), symbolic=False),
    Refused(op("elemwise_add"), (2, 3), (3,), match="does not broadcast"),
    Refused(op("broadcast_add"), (2, 3), (2,), match=r"\(2, 3\)"),
    Refused(op("broadcast_add"), (2,), int32(1, 2), match="one dtype"),
    Refused(op("where"), (3,), (2, 3), (2, 3), match="each row"),
    Refused(op("np.bitwise_and"), (2,), (2,), match="integer"),
    Refused(op("np.clip", None, None), (2,), match="a_min"),
]
