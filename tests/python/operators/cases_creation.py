import numpy as np

from operators.case import Case, Refused, constant, op


def created(function, expected, dtype="float32"):
    return Case(function, lambda: expected, dtype=dtype)


CASES = [
    created(op("zeros", (2, 3)), np.zeros((2, 3))),
    created(op("ones", 3, dtype="int8"), np.ones(3), "int8"),
    created(op("full", (2, 2), 1.5, dtype="float16"), np.full((2, 2), 1.5), "float16"),
    Refused(op("zeros", (0, 3)), match="unknown outside NumPy shape mode"),
    Refused(op("np.zeros", (-2, 3)), match=r"\(-2, 3\)"),
    created(op("arange", 4), np.arange(4)),
    created(op("arange", 5, 0, -1.5, repeat=2), np.repeat(np.arange(5, 0, -1.5), 2)),
    created(op("arange", 0.5, 4, 1.5, dtype="int32"), np.arange(3), "int32"),
    Refused(op("arange", 0, 3, 0), match="step cannot be 0"),
    Refused(op("arange", 0, np.inf), match="cannot count"),
    created(op("linspace", 1, 2, 4), np.linspace(1, 2, 4)),
    created(op("linspace", 1, 2, 4, endpoint=False), np.linspace(1, 2, 4, endpoint=False)),
    created(op("linspace", 1, 2, 1), np.ones(1)),
    created(op("eye", 3), np.eye(3)),
    created(op("eye", 4, 3, -2, dtype="int32"), np.eye(4, 3, -2), "int32"),
    Case(op("zeros_like"), np.zeros_like, (2, 3)),
    Case(op("ones_like"), np.ones_like, (2, 3)),
    Case(op("contrib.arange_like", 1, 2), lambda x: np.arange(1.0, 13, 2).reshape(2, 3), (2, 3)),
    Case(op("contrib.arange_like", repeat=2, axis=1), lambda x: [np.arange(3) // 2.0], (2, 3)),
    created(op("np.zeros", (0, 3)), np.zeros((0, 3))),
    created(op("np.ones", (), "int64"), np.ones(()), "int64"),
    created(op("np.full", (2,), 2**60 + 1, "int64"), np.full(2, 2**60 + 1), "int64"),
    created(op("np.arange", 2, 9, 3), np.arange(2, 9, 3)),
    created(op("np.arange", 0), np.arange(0)),
    created(op("np.arange", 2**60, 2**60 + 3, dtype="int64"), np.arange(3) + 2**60, "int64"),
    Case(op("np.zeros_like"), np.zeros_like, constant((2, 3))),
    Case(op("np.ones_like", "int32"), lambda x: np.ones_like(x, "int32"), constant(())),
    Case(op("np.full_like", 2.5), lambda x: np.full_like(x, 2.5), constant((2,))),
]
