import numpy as np

from operators.case import Case, Refused, constant, integers, op


def reshaped(source, result, **attributes):
    return Case(op("reshape", **attributes), lambda x: x.reshape(result), source)


def depth_to_space(x):
    result = np.empty((x.shape[0], x.shape[1] // 4, 2 * x.shape[2], 2 * x.shape[3]))
    for block, channels in enumerate(np.split(x, 4, axis=1)):
        result[:, :, block // 2 :: 2, block % 2 :: 2] = channels
    return result


def space_to_depth(x):
    return np.concatenate([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], axis=1)


def with_slice(x, key, value):
    x = x.copy()
    x[key] = value
    return x


RESHAPING = [
    reshaped((2, 3, 4), (2, 12), shape=(0, -1)),
    reshaped((2, 3, 4), (6, 4), shape=(-3, -2)),
    reshaped((6, 4), (2, 3, 4), shape=(-4, -1, 3, 0)),
    reshaped((2, 3, 4), (6, 4), shape=(-1, 0), reverse=True),
    reshaped((2, 12), (2, 3, 4), shape=(0, 3, -1, -4), reverse=True),
    reshaped((2, 3, 2), (3, 4), target_shape=(0, 4)),
    Refused(op("reshape", (5, -1)), (2, 3), match=r"cannot reshape .*\(2, 3\)"),
    Refused(op("reshape", (0, 0, 0)), (2, 3), match="no axis of the input is left"),
    Refused(op("reshape", (-4, 4, -1)), (6,), match="cannot split an extent of 6"),
    Refused(op("reshape", (-4, 2)), (6,), match="two extents after"),
    Case(op("reshape_like"), lambda x, y: x.reshape(3, 2), (2, 3), integers((3, 2), 0, 9, "int32")),
    Case(op("reshape_like", -1, None, 1), lambda x, y: x.reshape(2, 3, 2), (2, 6), (5, 3, 2)),
    Refused(op("reshape_like", lhs_begin=3), (2, 3), (6,), match="has no axes from 3"),
    Case(op("flatten"), lambda x: x.reshape(2, 12), (2, 3, 4)),
    Case(op("npx.batch_flatten"), lambda x: x.reshape(3, 1), (3,)),
    Case(op("expand_dims", axis=-1), lambda x: x[..., None], (2, 3)),
    Case(op("squeeze"), np.squeeze, (1, 3, 1, 2)),
    Case(op("squeeze"), np.squeeze, (1, 1)),
    Case(op("squeeze", axis=-2), lambda x: x.squeeze(-2), (1, 3, 1, 2)),
    Refused(op("squeeze", axis=1), (1, 3), match="cannot squeeze axis 1"),
    Case(op("shape_array"), lambda x: np.array([2, 3]), (2, 3), gradient=False),
    Case(op("size_array"), lambda x: np.array([6]), (2, 3), gradient=False),
    Case(op("np.reshape", (3, -1)), lambda x: x.reshape(3, -1), (2, 3, 2)),
    Case(op("np.reshape", (3, 4), "F"), lambda x: x.reshape((3, 4), order="F"), (2, 3, 2)),
    Case(
        op("npx.reshape", (-3, -5, -6, 2, -1, -4)), lambda x: x.reshape(6, 2, 2, 5), (1, 2, 3, 4, 5)
    ),
    Case(op("npx.reshape", (-1, -2), reverse=True), lambda x: x.reshape(6, 4), (2, 3, 4)),
    Case(op("np.expand_dims", 0), lambda x: x[None], ()),
    Case(op("np.squeeze"), np.squeeze, (1, 1)),
]

PERMUTATIONS = [
    Case(op("transpose"), np.transpose, (2, 3, 4)),
    Case(op("transpose", (1, -1, 0)), lambda x: x.transpose(1, 2, 0), (2, 3, 4)),
    Refused(op("transpose", (0, 0)), (2, 3), match="transpose"),
    Refused(op("transpose", (0,)), (2, 3), match="permutation of 2 axes"),
    Case(op("swapaxes", 0, -1), lambda x: x.swapaxes(0, -1), (2, 3, 4)),
    Case(op("reverse", (0, 2)), lambda x: x[::-1, :, ::-1], (2, 3, 4)),
    Case(op("depth_to_space", 2), depth_to_space, (2, 8, 2, 3)),
    Case(op("space_to_depth", 2), space_to_depth, (2, 3, 4, 6)),
    Refused(op("depth_to_space", 2), (1, 6, 2, 2), match="multiples of 2 squared"),
    Refused(op("space_to_depth", 0), (1, 6, 2, 2), match="positive block_size"),
    Case(op("diag", k=2), lambda x: np.diag(x, 2), (3,)),
    Case(op("diag", k=-1), lambda x: np.diag(x, -1), (3,)),
    Case(op("diag", -1, 2, 0), lambda x: np.diagonal(x, -1, 2, 0), (3, 2, 4)),
    Case(op("diag", k=3), lambda x: np.zeros(0), constant((2, 3)), symbolic=False),
    Refused(op("diag", k=4), (2, 3), match="no diagonal 4"),
    Case(op("np.transpose"), np.transpose, (2, 3, 4)),
    Case(op("np.transpose", (0, 2, 1)), lambda x: x.transpose(0, 2, 1), (2, 3, 4)),
    Case(op("np.trace"), np.trace, (3, 3)),
    Case(op("np.trace", -1, -1, 1), lambda x: np.trace(x, -1, -1, 1), (2, 3, 4)),
    Case(op("np.trace", 5), lambda x: np.trace(x, 5), (2, 3)),
]

REPETITIONS = [
    Case(op("tile", (2, 1, 3)), lambda x: np.tile(x, (2, 1, 3)), (2, 4)),
    Case(op("tile", 2), lambda x: np.tile(x, 2), (2, 3, 2)),
    Refused(op("tile", (1, -2)), (2, 3), match="repetitions"),
    Refused(op("tile", (0, 2)), (2, 3), match="positive repetitions"),
    Refused(op("tile", (2**62, 2**62)), (4, 4), match="too many repetitions"),
    Case(op("np.tile", (2, 3)), lambda x: np.tile(x, (2, 3)), ()),
    Case(op("np.tile", (0, 2)), lambda x: np.tile(x, (0, 2)), (2, 3)),
    Case(op("repeat", 2), lambda x: np.repeat(x, 2), (2, 3)),
    Case(op("repeat", 3, axis=-2), lambda x: np.repeat(x, 3, -2), (2, 3, 2)),
    Case(op("broadcast_to", (0, 4)), lambda x: np.repeat(x, 4, 1), (3, 1)),
    Refused(op("broadcast_to", (2, 4)), (3, 1), match="broadcast"),
    Case(op("broadcast_axis", (0, 2), (2, 4)), lambda x: x + np.zeros((2, 3, 4)), (1, 3, 1)),
    Case(op("broadcast_like"), lambda x, y: x + 0 * y, (1, 3), (2, 3)),
    Case(op("broadcast_like", (0,), (1,)), lambda x, y: np.repeat(x, 2, 0), (1, 3), (5, 2, 4)),
]

SLICES = [
    Case(op("slice", (1, None), (3, -1)), lambda x: x[1:3, :-1], (4, 3, 2)),
    Case(op("slice", (None, 9), (None, 0), (2, -2)), lambda x: x[::2, 9:0:-2], (4, 5)),
    Refused(op("slice", (0, 0), (1,)), (2, 3), match="of one length"),
    Refused(op("slice", (0, 0), (1, 1)), (3,), match="cannot slice 2 axes"),
    Case(op("slice_axis", -1, -3, None), lambda x: x[:, -3:], (2, 4)),
    Refused(op("slice_axis", 1, 0, 5), (2, 4), match="axis of extent 4, got 0 and 5"),
    Case(op("slice_like"), lambda x, y: x[:2, :3], (3, 4), (2, 3)),
    Case(op("slice_like", axes=(-1,)), lambda x, y: x[:, :3], (3, 4), (9, 3)),
    Refused(op("slice_like"), (3, 4), (4, 4), match="cannot cut axis 0"),
    Case(
        op("_internal._slice_assign", (0, 1), (2, 3)),
        lambda x, y: with_slice(x, np.s_[:2, 1:3], y),
        (3, 4),
        (2, 2),
    ),
    Case(
        op("_internal._slice_assign_scalar", 5, (1,), (2,)), lambda x: with_slice(x, 1, 5), (3, 4)
    ),
    Case(op("split", 3), lambda x: np.split(x, 3, 1), (2, 6)),
    Case(op("split", 2, 0, True), list, (2, 3)),
    Case(lambda F, x: F.split(x, 3)[1], lambda x: x[:, 2:4], (2, 6)),
    Refused(op("split", 4), (2, 6), match="extent of 6 into 4 equal pieces"),
    Refused(op("split", 0), (2, 6), match="got 0"),
    Case(op("split_v2", (1, 4)), lambda x: np.split(x, (1, 4)), (6, 2)),
    Case(op("split_v2", 2, axis=-1), lambda x: np.split(x, 2, -1), (3, 4)),
    Refused(op("split_v2", (3, 7)), (4,), match="ascending indices from 0 to 4"),
]

JOINS = [
    Case(op("concat"), lambda *xs: np.concatenate(xs, 1), (2, 3), (2, 1), (2, 2)),
    Case(op("concat", dim=-1), lambda *xs: np.concatenate(xs, -1), (2, 2, 2, 3), (2, 2, 2, 1)),
    Refused(op("concat", dim=0), (2, 3), (2, 4), match=r"\(2, 3\) and \(2, 4\)"),
    Refused(op("concat"), (2, 3), np.ones((2, 3), "int32"), match="one dtype"),
    Case(op("stack", axis=-1), lambda *xs: np.stack(xs, -1), (2, 3), (2, 3)),
    Case(
        lambda F, *xs: F.np.concatenate(xs),
        lambda *xs: np.concatenate(xs),
        (2, 3),
        (0, 3),
        (1, 3),
        numpy=True,
    ),
    Case(
        lambda F, *xs: F.np.concatenate(xs, None),
        lambda *xs: np.concatenate(xs, None),
        (2, 3),
        (2,),
        numpy=True,
    ),
    Case(lambda F, *xs: F.np.stack(xs), lambda *xs: np.stack(xs), (), (), numpy=True),
]

CASES = RESHAPING + PERMUTATIONS + REPETITIONS + SLICES + JOINS
