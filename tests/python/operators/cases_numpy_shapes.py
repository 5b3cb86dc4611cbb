import numpy as np

from operators.case import Case, Refused, op


def like_numpy(name, *inputs, args=(), options=None, **attributes):
    """`np.<name>(*inputs, *args, **attributes)` agrees with NumPy's function of that name."""
    return Case(
        op(f"np.{name}", *args, **attributes),
        lambda *arrays: getattr(np, name)(*arrays, *args, **attributes),
        *inputs,
        **(options or {}),
    )


def joining(name, *shapes):
    def function(F, *arrays):
        return getattr(F.np, name)(arrays)

    function.__name__ = f"np.{name}"
    return Case(function, lambda *arrays: getattr(np, name)(arrays), *shapes)


PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", "minimum", "maximum")

CASES = [
    like_numpy("broadcast_to", (3, 1), shape=(2, 3, 4)),
    Case(op("np.broadcast_to", (2, -2)), lambda x: np.broadcast_to(x, (2, 3)), (3,)),
    Refused(op("np.broadcast_to", (2, 4)), (3,), match=r"\(2, 4\)"),
    Case(lambda F, x: F.np.full((2, 3), x), lambda x: np.full((2, 3), x), (3,), numpy=True),
    like_numpy("swapaxes", (2, 3, 4), axis1=0, axis2=-1),
    like_numpy("moveaxis", (2, 3, 4, 1), source=(0, -1), destination=(2, 0)),
    Refused(op("np.moveaxis", (0, 1), 0), (2, 3), match="a destination for each"),
    like_numpy("flip", (2, 3)),
    like_numpy("flip", (2, 3, 2), axis=(0, -1)),
    like_numpy("flipud", (2, 3)),
    like_numpy("fliplr", (2, 3)),
    *[like_numpy("rot90", (2, 3, 4), k=k, axes=(2, 0)) for k in (-1, 0, 1, 2)],
    like_numpy("roll", (2, 3), shift=-8),
    like_numpy("roll", (2, 3), shift=(1, 2), axis=(0, 1)),
    like_numpy("roll", (4, 3), shift=1, axis=(0, 0, 1)),
    like_numpy("roll", (0, 3), shift=1, axis=0),
    like_numpy("repeat", (2, 3), repeats=2),
    like_numpy("repeat", (2, 3), repeats=2, axis=-1),
    like_numpy("resize", (2, 3), new_shape=(4, 2)),
    like_numpy("resize", (0,), new_shape=(2,)),
    like_numpy("ravel", (2, 3), order="F"),
    like_numpy("append", (2, 3), (4,)),
    like_numpy("diag", (3,), k=-1),
    like_numpy("diag", (3, 4), k=2),
    Refused(op("np.diag"), (2, 2, 2), match="a vector or a matrix"),
    like_numpy("diagflat", (2, 2), k=1),
    like_numpy("diagonal", (3, 2, 4), offset=1, axis1=0, axis2=2),
    like_numpy("tril", (2, 3, 4), k=-1),
    like_numpy("tril", (3,)),
    like_numpy("atleast_1d", ()),
    like_numpy("atleast_2d", (3,), (2, 1, 2)),
    like_numpy("atleast_3d", (), (3,), (2, 3)),
    joining("vstack", (3,), (2, 3)),
    joining("hstack", (), (3,)),
    joining("hstack", (2, 1), (2, 3)),
    joining("dstack", (2, 3), (2, 3, 2)),
    joining("column_stack", (3,), (3, 2)),
    like_numpy("split", (2, 6), args=(3, 1)),
    like_numpy("split", (6,), args=((2, 9),)),
    like_numpy("split", (6,), args=((4, 1, -1),)),
    like_numpy("array_split", (7, 2), args=(3,)),
    Case(
        lambda F, x: F._internal._split_v2(x.as_nd_ndarray(), (), 0, sections=2),
        lambda x: np.array_split(x, 2),
        (5,),
        numpy=True,
    ),
    like_numpy("vsplit", (4, 2), args=(2,)),
    like_numpy("hsplit", (4,), args=(2,)),
    like_numpy("hsplit", (2, 4), args=((1,),)),
    like_numpy("dsplit", (1, 2, 4), args=(2,)),
    Refused(op("np.split", 3), (7,), match="3 equal pieces", error=ValueError),
    Refused(op("np.vsplit", 2), (4,), match="at least two axes", error=ValueError),
    like_numpy("stack", (2, 3), axis=1, options={"symbolic": False}),
    like_numpy("hstack", (2, 3, 1), options={"symbolic": False}),
    Refused(op("np.split", -1), (7,), match="from 1 to"),
    *[like_numpy("pad", (2, 3), pad_width=((3, 1), (0, 7)), mode=mode) for mode in PAD_MODES],
    like_numpy("pad", (2, 3), pad_width=1, constant_values=4),
    like_numpy("pad", (1, 3), pad_width=(1, 2), mode="reflect"),
    Refused(op("np.pad", (1, -1)), (3,), match="widths of 0 or more"),
    Refused(op("np.pad", 1, "edge"), (0, 2), match="only a constant"),
    like_numpy("diff", (2, 5), n=2),
    like_numpy("diff", (2, 5), n=3, axis=0),
    like_numpy("diff", np.array([True, True, False])),
    Case(
        lambda F, x, y: F.np.diff(x, prepend=y),
        lambda x, y: np.diff(x, prepend=y),
        (3,),
        (2,),
        numpy=True,
    ),
    like_numpy("ediff1d", (2, 3), to_begin=7),
    like_numpy("ediff1d", (2, 3), (2,), to_begin=7),
    like_numpy("ediff1d", (4,), (2,), (1, 3)),
]
