"""Sums, products, extremes and statistics over axes."""

from functools import partial

import numpy as np

from operators.case import Case, Refused, constant, integers, op, positive, values

BLOCK = (2, 3, 4)
WITH_NAN = values([[1, np.nan, 2], [0.5, 3, np.nan]])
TIES = integers((4, 9), 0, 3)
CHOICES = [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}]


def same_as_numpy(path, *inputs, attributes, **options):
    reference = partial(getattr(np, path.removeprefix("np.")), **attributes)
    return Case(op(path, **attributes), reference, *inputs, **options)


CASES = [
    same_as_numpy(name, BLOCK, attributes=attributes, second_order=True)
    for name in ("sum", "mean", "prod", "max", "min")
    for attributes in CHOICES
]
CASES += [
    same_as_numpy(f"np.{name}", BLOCK, attributes=attributes)
    for name in ("sum", "mean", "prod", "max", "min", "var", "std")
    for attributes in CHOICES[::2]
]
CASES += [
    same_as_numpy(f"np.{name}", TIES, attributes=attributes)
    for name in ("argmax", "argmin", "all", "any")
    for attributes in CHOICES[:2]
]
CASES += [
    Case(op("sum", axis=()), np.sum, BLOCK),
    Case(op("sum", axis=1, exclude=True), lambda x: x.sum((0, 2)), BLOCK),
    Case(op("sum", axis=(0, 1), exclude=True), lambda x: x, (2, 3)),
    Case(op("_internal._square_sum", axis=0), lambda x: (x**2).sum(0), BLOCK),
    Case(
        op("prod", axis=1), lambda x: x.prod(1), values([[2, 0, 3], [0, 0, 3]]), second_order=True
    ),
    Case(
        op("nansum", axis=1),
        partial(np.nansum, axis=1),
        WITH_NAN,
        gradient=lambda head, x: [head[:, None] * ~np.isnan(x)],
    ),
    Case(op("nanprod", axis=0), partial(np.nanprod, axis=0), constant(WITH_NAN)),
    Case(op("max"), np.max, values([2, 1, 2]), gradient=lambda head, x: [head * (x == 2)]),
    Case(op("mean"), lambda x: np.array(200, "uint8"), np.full(300, 200, "uint8")),
    Case(op("mean"), lambda x: np.array(900, "float16"), np.full(300, 900, "float16")),
    Case(op("norm"), np.linalg.norm, BLOCK, second_order=True),
    Case(op("norm", ord=1, axis=(0, 2)), lambda x: abs(x).sum((0, 2)), BLOCK),
    Case(
        op("norm", out_dtype="float32"),
        lambda x: np.array(5000, "float32"),
        np.array([3000, 4000], "float16"),
    ),
    Case(op("moments", axes=(0, 2)), lambda x: [x.mean((0, 2)), x.var((0, 2))], BLOCK),
    Case(op("argmax", axis=1), lambda x: x.argmax(1).astype(float), TIES),
    Case(op("argmin", keepdims=True), lambda x: np.full((1, 1), x.argmin(), float), TIES),
    Case(op("argmax_channel"), lambda x: x.argmax(1).astype(float), constant(BLOCK)),
    same_as_numpy("np.sum", BLOCK, attributes={"axis": ()}),
    same_as_numpy("np.sum", (0, 3), attributes={"axis": 0}),
    same_as_numpy("np.prod", (3, 0), attributes={"axis": 1, "initial": 2}),
    same_as_numpy("np.max", (0, 3), attributes={"axis": 0, "initial": 2}),
    same_as_numpy("np.sum", np.array([True, True]), attributes={}),
    same_as_numpy("np.sum", np.array([200, 100], "uint8"), attributes={"dtype": "int32"}),
    same_as_numpy("np.mean", np.array([1, 2], "int32"), attributes={}, dtype="float32"),
    same_as_numpy("np.mean", np.array([100, 90], "int32"), attributes={"dtype": "int8"}),
    same_as_numpy("np.std", BLOCK, attributes={"axis": 1, "ddof": 1}),
    same_as_numpy("np.average", BLOCK, attributes={"axis": 0, "returned": True}),
    Case(
        lambda F, x, weights: F.np.average(x, 1, weights),
        lambda x, weights: np.average(x, 1, weights),
        BLOCK,
        positive(3),
        numpy=True,
    ),
    Case(op("npx.constraint_check"), np.all, np.array([True, True])),
    Refused(op("npx.constraint_check", msg="too low"), np.array([True, False]), match="too low"),
    Refused(op("sum", axis=3), BLOCK, match="axis"),
    Refused(op("sum", axis=(0, -3)), BLOCK, match="repeat"),
    Refused(op("norm", ord=3), BLOCK, match="ord"),
    Refused(op("np.max"), (0, 3), match="no elements"),
    Refused(op("np.argmin", axis=0), (0, 3), match="no elements"),
]
