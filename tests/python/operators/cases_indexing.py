import numpy as np

from operators.case import Case, Refused, constant, integers, op, uniform


def ints(positions):
    return positions.astype(int)


def take(axis, mode):
    return lambda x, i: np.take(x, ints(i), axis, mode=mode)


def pick(axis, fit):
    def reference(x, i):
        positions = np.expand_dims(fit(ints(i), x.shape[axis]), axis)
        return np.take_along_axis(x, positions, axis).squeeze(axis)

    return reference


def clipped(positions, extent):
    return np.clip(positions, 0, extent - 1)


def put(base, positions, values):
    base = base.copy()
    base[tuple(ints(part) for part in positions)] = values
    return base


def order(x, axis=-1, k=None):
    """The positions of the largest elements, earlier ones first among equals."""
    positions = np.argsort(-x.astype(float), axis, kind="stable")
    return positions if k is None else np.take(positions, range(k), axis)


def histogram(x, *arguments):
    return list(np.histogram(x, *arguments))


def each_sequence(function):
    """Applies `function(steps, length)` to each sequence of time-major data."""
    return lambda x, lengths: np.stack(
        [function(*s) for s in zip(x.swapaxes(0, 1), ints(lengths))], 1
    )


def masked(steps, length):
    return np.concatenate([steps[:length], np.full_like(steps[length:], -2)])


def turned(steps, length):
    return np.concatenate([steps[:length][::-1], steps[length:]])


LENGTHS = constant([2, 4, 1])
PLACES = constant([[0, 2, 1], [3, 0, 1]])
SPECIAL = np.array([0.0, np.nan, -np.inf, -0.0, 1.0, np.inf, -1.0], "float32")

LOOKUPS = [
    Case(op("take"), take(0, "clip"), (4, 3), integers((2, 5), -2, 7)),
    Case(
        op("take", axis=-1, mode="wrap"), take(-1, "wrap"), (2, 3), integers((9,), -7, 7, "int32")
    ),
    Case(
        op("take", axis=1, mode="raise"), take(1, "raise"), (2, 3, 2), integers((4,), 0, 3, "uint8")
    ),
    Case(
        lambda F, x, i: F.take(x, i) ** 2,
        lambda x, i: x[ints(i)] ** 2,
        (3, 2),
        integers((5,), 0, 3),
        second_order=True,
    ),
    # These are large enough to be shared among threads.
    Case(op("take"), take(0, "clip"), (300, 131), integers((700,), 0, 300), tolerance=1e-4),
    Case(op("pick", axis=1), pick(1, clipped), (70, 2, 501), integers((70, 501), 0, 2)),
    Refused(
        op("take", mode="raise"),
        (3,),
        constant([1, -1]),
        match="index -1 is out of bounds",
        error=IndexError,
    ),
    Refused(op("take", axis=2), (3, 2), constant([1]), match="axis 2"),
    Case(op("pick"), pick(-1, clipped), (4, 3), integers((4,), -1, 5)),
    Case(
        op("pick", axis=1, mode="wrap"),
        pick(1, np.mod),
        (2, 3, 4),
        integers((2, 4), -7, 7, "int64"),
    ),
    Case(
        op("pick", axis=0, keepdims=True),
        lambda x, i: np.take_along_axis(x, ints(i), 0),
        (3, 4),
        integers((1, 4), 0, 3),
    ),
    Refused(op("pick"), (4, 3), constant([1, 2]), match=r"index of shape \(4,\)"),
    Case(op("batch_take"), pick(1, clipped), (4, 3), integers((4,), 0, 3, "int32")),
    Case(
        op("fill_element_0index"),
        lambda x, v, i: put(x, (np.arange(3), i), v),
        (3, 5),
        (3,),
        LENGTHS,
    ),
    Case(
        op("Embedding", 5, 9), lambda i, w: w[clipped(ints(i), 5)], integers((2, 6), -1, 7), (5, 9)
    ),
    Case(
        op("contrib.SparseEmbedding", 5, 3), lambda i, w: w[ints(i)], integers((4,), 0, 5), (5, 3)
    ),
    Refused(op("Embedding", 4, 3), constant([1]), (5, 3), match=r"weight of shape \(4, 3\)"),
    Case(op("gather_nd"), lambda x, i: x[tuple(ints(i))], (3, 4, 2), integers((2, 2, 5), -3, 3)),
    Refused(
        op("gather_nd"), (3, 3), PLACES, match="index 3 .* axis 1 with size 3", error=IndexError
    ),
    Refused(op("gather_nd"), (3,), PLACES, match="1 to 1 axes, got 2"),
    Case(op("scatter_nd", (3, 4, 2)), lambda v, i: put(np.zeros((3, 4, 2)), i, v), (3, 2), PLACES),
    Case(
        op("_internal._scatter_set_nd", (3, 4)), lambda x, v, i: put(x, i, v), (3, 4), (3,), PLACES
    ),
    Case(
        op("one_hot", 4),
        lambda i: i[..., None] == np.arange(4),
        integers((3, 5), -2, 6),
        dtype="float32",
    ),
    Case(
        op("one_hot", 5, 7, -1, "int8"), lambda i: 8 * np.eye(5)[ints(i)] - 1, LENGTHS, dtype="int8"
    ),
    Case(
        op("_internal._onehot_encode"), lambda i, _: np.eye(5)[ints(i)], LENGTHS, constant((3, 5))
    ),
    Case(op("ravel_multi_index", (-1, 4)), lambda i: 4 * i[0] + i[1], PLACES),
    Case(
        op("unravel_index", (2, 3, 4)),
        lambda i: np.stack(np.unravel_index(i, (2, 3, 4))),
        integers((9,), 0, 24, "int64"),
    ),
    Refused(op("unravel_index", (2, 0)), LENGTHS, match="positive extents"),
    Case(
        op("contrib.boolean_mask"),
        lambda x, m: x[m != 0],
        (4, 2),
        constant([1, 0, -2, 1]),
        static_shape=False,
    ),
    Refused(op("contrib.boolean_mask"), (4, 2), LENGTHS, match=r"mask of shape \(4,\)"),
    Case(op("contrib.index_copy"), lambda x, i, v: put(x, [i], v), (5, 2), LENGTHS, (3, 2)),
    Refused(op("contrib.index_copy"), (4, 2), LENGTHS, (3, 2), match="index 4 is out of bounds"),
    Case(op("contrib.index_array"), lambda x: np.stack(np.indices(x.shape), -1), constant((2, 3))),
    Case(
        op("contrib.index_array", (-1, 0)),
        lambda x: np.stack(np.indices(x.shape)[[2, 0]], -1),
        constant((2, 3, 2)),
    ),
]

ORDERINGS = [
    Case(op("sort"), np.sort, (3, 5)),
    Case(op("sort", axis=0, is_ascend=False), lambda x: np.sort(x, 0)[::-1], (4, 3)),
    Case(op("sort", axis=None), lambda x: np.sort(x, None), (3, 5)),
    Case(op("argsort"), lambda x: np.argsort(x, kind="stable"), SPECIAL, dtype="float32"),
    # Each width of key, by comparisons and by digits.
    *[
        Case(
            op("argsort", is_ascend=False, dtype="int32"),
            order,
            integers((3, length), low, 100, dtype),
            dtype="int32",
        )
        for length in (50, 3000)
        for low, dtype in [
            (-100, None),
            (-100, "float16"),
            (-100, "int8"),
            (0, "uint8"),
            (-100, "int64"),
        ]
    ],
    Refused(op("argsort", dtype="uint8"), (257,), match="uint8 cannot hold every position"),
    Case(op("topk", k=3), lambda x: order(x, k=3), integers((4, 200), 0, 50), dtype="float32"),
    Case(op("topk", 0, 2, "value", True), lambda x: np.sort(x, 0)[:2], (4, 3)),
    Case(op("topk", None, 2, "value"), lambda x: np.sort(x, None)[:-3:-1], (4, 3)),
    Case(
        op("topk", 1, 2, "both", dtype="int32"),
        lambda x: [-np.sort(-x)[:, :2], order(x, k=2).astype("int32")],
        (3, 4),
    ),
    Case(op("topk", 1, 2, "mask"), lambda x: 1.0 * (x >= np.sort(x)[:, -2:-1]), (3, 4)),
    Refused(op("topk", k=4), (2, 3), match="cannot choose 4 of 3"),
    Case(op("cumsum"), np.cumsum, (2, 3)),
    Case(op("np.cumsum", 1), lambda x: np.cumsum(x, 1), (2, 3, 11)),
    Case(op("np.cumsum", -1), lambda x: np.cumsum(x, -1), integers((2, 5), 0, 2, "bool")),
    Case(op("np.cumsum", 0, "int8"), lambda x: np.cumsum(x, 0, "int8"), integers((9, 40), -99, 99)),
    Case(op("histogram", 4, (0, 8)), lambda x: histogram(x, 4, (0, 8)), integers((5, 9), -2, 11)),
    Case(op("_internal._histogram", bin_cnt=3), lambda x: histogram(x, 3), constant((20,))),
    Case(op("histogram"), histogram, constant(uniform((30,), -1, 5)), constant([0, 0.5, 2, 4])),
    Refused(op("histogram", 0, (0, 1)), (3,), match="at least one bin"),
]

SEQUENCES = [
    Case(op("SequenceMask", True, -2), each_sequence(masked), (4, 3, 2), LENGTHS),
    Case(
        op("SequenceMask", True, -2, 1),
        lambda x, n: each_sequence(masked)(x.T, n).T,
        (3, 4),
        LENGTHS,
    ),
    Case(op("SequenceMask"), lambda x: x, (4, 3)),
    Refused(op("SequenceMask", True), (4, 2), LENGTHS, match=r"lengths of shape \(2,\)"),
    Refused(op("SequenceMask"), (4, 3), LENGTHS, match="use_sequence_length"),
    Case(op("SequenceLast", True), lambda x, n: x[ints(n) - 1, range(3)], (4, 3, 2), LENGTHS),
    Case(op("SequenceLast", True, 1), lambda x, n: x[range(3), ints(n) - 1], (3, 4), LENGTHS),
    Case(op("SequenceLast"), lambda x: x[-1], (4, 3)),
    Case(op("SequenceReverse", True), each_sequence(turned), (4, 3, 2), LENGTHS),
    Case(op("SequenceReverse"), lambda x: x[::-1], (4, 3, 2)),
]

CASES = LOOKUPS + ORDERINGS + SEQUENCES
