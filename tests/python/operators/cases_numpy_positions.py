import numpy as np

from operators.case import Case, Refused, op
from operators.cases_numpy_shapes import like_numpy

VALUE_DEPENDENT = {"static_shape": False}
METHODS = ("linear", "lower", "higher", "midpoint", "nearest")
REPEATS = np.array([[3, 1, 3], [0, 2, 0], [3, 1, 3], [3, 0, 3]], "int32")


def made(name, *args, **attributes):
    return like_numpy(name, args=args, options={"dtype": "float32"}, **attributes)


def inserting(position, *shapes, axis):
    return Case(
        lambda F, x, values: F.np.insert(x, position, values, axis),
        lambda x, values: np.insert(x, position, values, axis),
        *shapes,
        numpy=True,
    )


def unique_of_all(x):
    values, firsts, inverse, counts = np.unique(x, True, True, True)
    return values, firsts, inverse.ravel(), counts


CASES = [
    made("eye", 3),
    made("eye", 2, 4, k=1),
    made("identity", 3),
    made("linspace", -1, 2, 7),
    made("linspace", 0, 1, 4, endpoint=False),
    like_numpy("linspace", args=(-2, 1, 8), dtype="int32"),
    made("logspace", 0, 3, 4, base=2),
    *[made(name, points) for name in ("hanning", "hamming", "blackman") for points in (0, 1, 6)],
    like_numpy("indices", args=((2, 3),), dtype="int32"),
    Case(op("np.diag_indices_from"), np.diag_indices_from, (3, 3), gradient=False, symbolic=False),
    Refused(op("np.diag_indices_from"), (2, 3), match="axes of one extent"),
    *[
        like_numpy(
            "unravel_index",
            np.array([0, 7, 23], "int8"),
            shape=(2, 3, 4),
            order=order,
            options={"symbolic": False, "dtype": "int8"},
        )
        for order in "CF"
    ],
    Refused(op("np.unravel_index", (2, 3)), np.array([6]), match="from 0 to 5"),
    like_numpy("take", (2, 3), np.array([[5, -1], [0, 0]])),
    like_numpy("take", (2, 3), np.array([4, -1]), axis=1, mode="wrap"),
    Refused(op("np.take"), (3,), np.array([3]), match="3", error=IndexError),
    Case(op("npx.nonzero"), np.argwhere, REPEATS, static_shape=False),
    like_numpy("delete", (2, 3), obj=-2),
    like_numpy("delete", (2, 7), obj=slice(None, 1, -2), axis=1),
    like_numpy("delete", (4, 2), np.array([3, 0, 3]), axis=0, options=VALUE_DEPENDENT),
    like_numpy("delete", (3,), np.array([True, False, True]), options=VALUE_DEPENDENT),
    Case(op("np.delete"), lambda x, _: x[1:], (3,), np.array([-1, 0, 3]), static_shape=False),
    Refused(op("np.delete", 3), (3,), match="from -3 to 2", error=IndexError),
    inserting(-1, (3, 2), (2, 3), axis=1),
    inserting(6, (3, 2), (2,), axis=None),
    inserting(slice(None, None, -1), (3, 2), (3, 1), axis=1),
    like_numpy("insert", (3,), np.array([3, -1, 0, 2]), values=5),
    like_numpy("insert", (3, 2), np.array([1]), (2, 2), axis=0),
    Refused(op("np.insert", 4, 0), (3,), match="from -3 to 3", error=IndexError),
    Case(
        lambda F, x: F.np.array(F.np.shares_memory(x, x[1]), "bool"),
        lambda x: np.array(True),
        (2, 3),
        gradient=False,
        symbolic=False,
        numpy=True,
    ),
    Case(
        op("np._internal.boolean_mask_assign_scalar", 7, start_axis=0),
        lambda x, mask: np.where(mask[..., None], 7, x),
        (4, 3, 2),
        REPEATS == 0,
    ),
    Case(
        op("np._internal.boolean_mask_assign_tensor", start_axis=1),
        lambda x, mask, column: np.where(mask, column, x),
        (2, 3),
        REPEATS[1] == 0,
        (2, 1),
    ),
    like_numpy("sort", (3, 4), axis=0),
    like_numpy("sort", (3, 4), axis=None),
    like_numpy("argsort", REPEATS, kind="stable"),
    like_numpy("unique", (2, 3), options=VALUE_DEPENDENT),
    Case(op("np.unique", True, True, True), unique_of_all, REPEATS, static_shape=False),
    Case(op("np.unique", True, True, True), unique_of_all, REPEATS[:0], static_shape=False),
    like_numpy("unique", REPEATS, return_counts=True, axis=0, options=VALUE_DEPENDENT),
    like_numpy("unique", REPEATS, return_index=True, axis=1, options=VALUE_DEPENDENT),
    like_numpy("bincount", REPEATS[0], minlength=6, options=VALUE_DEPENDENT | {"dtype": "int32"}),
    like_numpy("bincount", np.ones(300, "uint8"), options=VALUE_DEPENDENT),
    like_numpy("bincount", REPEATS[0], (3,), options=VALUE_DEPENDENT),
    Refused(op("np.bincount"), np.array([1, -1]), match="values of 0 or more"),
    like_numpy("histogram", (4, 5), bins=3, range=(-1, 1), options={"gradient": False}),
    *[
        Case(
            op("np.percentile", 30, (0, 2), interpolation=method),
            lambda x, method=method: np.percentile(x, 30, (0, 2), method=method),
            (2, 3, 4),
        )
        for method in METHODS
    ],
    like_numpy("quantile", (3, 4), np.array([0, 0.4, 1]), axis=1, keepdims=True),
    Refused(op("np.quantile", 1.5), (3,), match="from 0 to 1", error=ValueError),
]
