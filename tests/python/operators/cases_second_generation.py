"""The operators that MXNet 2.0 added."""

import numpy as np
from scipy.special import digamma, log_expit, softmax

from operators.case import Case, Refused, constant, integers, op, positive, values

MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [1, 1, 1, 1]], bool)
DILATION = np.array([1, 2], "int32")
LENGTHS = np.array([5, 3], "int32")
POSITIONS = np.array([[2, 0, -1], [1, 3, 0]])
SPECIAL = constant([np.nan, 1, np.nan, -np.inf, np.inf, 200])
OTHER_SPECIAL = constant([2, np.nan, np.nan, -np.inf, np.inf, -200])


def whole(low, high, dtype="int32"):
    return integers((4, 5), low, high, dtype)


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


def masked(x, mask, temperature=1):
    weights = np.exp(x / temperature) * mask
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def windows(x, width, reach=2):
    """(batch, steps, heads, width, features)."""
    seen = np.zeros((*x.shape[:3], width, x.shape[3]))
    for step, head, place in np.ndindex(x.shape[1], x.shape[2], width):
        source = step + (place - reach) * DILATION[head]
        if 0 <= source < x.shape[1]:
            seen[:, step, head, place] = x[:, source, head]
    return seen


def window_mask(score, _, lengths):
    inside = (np.arange(5) < lengths[:, None])[:, :, None, None] * np.ones((1, 1, 2, 1))
    return windows(inside, 5)[..., 0] * inside


def group_norm(x, gamma, beta):
    groups = x.reshape(2, 2, -1)
    groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-3)
    return groups.reshape(x.shape) * gamma[:, None] + beta[:, None]


def written(write):
    def reference(a, positions, update):
        result = a.copy()
        write(result, tuple(positions), update)
        return result

    return reference


def internal(name, **attributes):
    def function(F, *inputs):
        return getattr(F.np._internal, name)(*inputs, **attributes)

    function.__name__ = f"np.{name}"
    return function


def interpolation(**settings):
    return Case(
        internal("interp", **settings),
        lambda xp, fp, x: np.interp(x, xp, fp, **settings),
        constant([-1, 0, 0.5, 2]),
        (4,),
        values([-3.1, -0.3, 0.2, 1.1, 4.2]),
        dtype="float64",
    )


CASES = [
    Case(op("digamma"), digamma, positive(5)),
    Case(op("log_sigmoid"), log_expit, values([-200, -1, 0.5, 30])),
    Case(op("mish"), mish, (5,), second_order=True),
    Case(op("Activation", act_type="mish"), mish, (5,)),
    Case(op("Activation", act_type="log_sigmoid"), log_expit, (5,)),
    Case(op("npx.masked_softmax", temperature=2), lambda x, m: masked(x, m, 2), (2, 3, 4), MASK),
    Case(op("npx.masked_log_softmax"), lambda x, _: np.log(softmax(x, -1)), (2, 4), MASK[2:]),
    Refused(op("npx.masked_softmax"), (4,), MASK, match="a mask that broadcasts"),
    Case(op("npx.group_norm", num_groups=2), group_norm, (2, 4, 3), (4,), (4,), tolerance=1e-4),
    Case(
        op("npx.sldwin_atten_score", w=2, symmetric=True),
        lambda q, k, _: (q[:, :, :, None] * windows(k, 5)).sum(-1),
        (2, 5, 2, 3),
        (2, 5, 2, 3),
        DILATION,
    ),
    Case(
        op("npx.sldwin_atten_context", w=2, symmetric=False),
        lambda s, v, _: (s[..., None] * windows(v, 3)).sum(3),
        (2, 5, 2, 3),
        (2, 5, 2, 2),
        DILATION,
    ),
    Case(
        op("npx.sldwin_atten_mask_like", w=2, symmetric=True),
        window_mask,
        constant((2, 5, 2, 5)),
        DILATION,
        LENGTHS,
    ),
    Case(op("npx.index_add"), written(np.add.at), (3, 4), POSITIONS, (3,)),
    Case(op("npx.index_update"), written(np.ndarray.__setitem__), (3, 4, 2), POSITIONS, (2,)),
    Case(internal("advanced_indexing_multiple"), lambda x, i: x[tuple(i)], (3, 4, 2), POSITIONS),
    Case(internal("repeats", repeats=(2, 0, 1)), lambda x: x.repeat((2, 0, 1)), (3,)),
    Case(internal("rollaxis", axis=0, start=3), lambda x: np.rollaxis(x, 0, 3), (2, 3, 4)),
    interpolation(),
    interpolation(left=7, right=8),
    interpolation(period=3.5),
    Case(internal("qr"), np.linalg.qr, (2, 3), tolerance=1e-4),
    Case(op("np.triu", 1), lambda x: np.triu(x, 1), (2, 3, 4)),
    Case(op("np.tri", 3, 4, 1), lambda: np.tri(3, 4, 1), dtype="float32"),
    Case(internal("tril_indices", n=3), lambda: np.tril_indices(3), static_shape=False),
    Case(op("np.kron"), np.kron, (2, 3), (2, 1, 2)),
    Case(op("np.cross"), np.cross, (4, 3), (3,)),
    Case(op("np.cross", axis=0), lambda a, b: a[0] * b[1] - a[1] * b[0], (2, 3), (2, 3)),
    Refused(op("np.cross"), (4,), (4,), match="2 or 3 elements"),
    Case(op("np.median", 1), lambda x: np.median(x, 1), (3, 4), gradient=False),
    Case(op("np.logaddexp"), np.logaddexp, (3, 4), (4,), second_order=True),
    Case(op("np.logaddexp", 0.5), lambda x: np.logaddexp(x, 0.5), values([0.5, -3])),
]

for name in ("fmax", "fmin"):
    function = getattr(np, name)
    CASES += [
        Case(op(f"np.{name}"), function, (3, 4), (4,)),
        Case(op(f"np.{name}"), function, SPECIAL, OTHER_SPECIAL),
        Case(op(f"np.{name}", 0), lambda x, f=function: f(x, 0), (5,)),
    ]

for name, function in (("left", np.left_shift), ("right", np.right_shift)):
    path = f"bitwise_{name}_shift"
    CASES += [
        Case(op(f"np.{path}"), function, whole(-128, 128, "int8"), whole(0, 10, "int8")),
        Case(op(f"np.{path}", 3), lambda x, f=function: f(x, 3), whole(-99, 99)),
        Case(
            lambda F, x, path=path: getattr(F.np, path)(-77, x),
            lambda x, f=function: f(-77, x),
            whole(0, 20),
            numpy=True,
        ),
        Refused(op(f"np.{path}", 1), (3,), match="expected integers"),
    ]

CASES += [
    Case(op("np.gcd"), np.gcd, whole(-60, 60), whole(-60, 60)),
    # Neighbouring Fibonacci numbers take the most steps.
    Case(op("np.gcd"), np.gcd, np.array([4660046610375530309]), np.array([7540113804746346429])),
    Case(op("np.gcd", 12), lambda x: np.gcd(x, 12), whole(0, 60)),
]
