import numpy as np

from operators.case import Case, Refused, op

CASES = [
    Case(op("dot"), np.dot, (3, 4), (4, 2), second_order=True),
    Case(op("dot"), np.dot, (4,), (4,)),
    Case(op("dot"), np.dot, (3, 4), (4,)),
    Case(op("dot"), lambda a, b: np.tensordot(a, b, 1), (2, 3, 4), (4, 2, 5)),
    Case(op("dot", True, True), lambda a, b: a.T @ b.T, (4, 3), (2, 4)),
    Case(op("dot", True, True), lambda a, b: np.tensordot(a, b, (0, 2)), (4, 2, 3), (2, 5, 4)),
    Refused(op("dot"), (2, 3), (2, 3), match=r"\(2, 3\)"),
    Refused(op("dot"), (3,), (4,), match="do not match"),
    Case(op("batch_dot"), np.matmul, (2, 3, 4), (2, 4, 5)),
    Case(
        op("batch_dot", transpose_b=True),
        lambda a, b: a @ b.swapaxes(2, 3),
        (2, 2, 3, 4),
        (2, 2, 5, 4),
    ),
    Refused(op("batch_dot"), (2, 3, 4), (1, 4, 5), match="same leading axes"),
    Case(
        op("khatri_rao"),
        lambda *m: np.einsum("ic,jc,kc->ijkc", *m).reshape(12, 3),
        (2, 3),
        (3, 3),
        (2, 3),
    ),
    Refused(op("khatri_rao"), (2, 3), (2, 4), match="equally many columns"),
    Case(op("np.dot"), np.dot, (2, 3), (3, 2)),
    Case(op("np.dot"), np.dot, (), (2, 3)),
    Case(op("np.dot"), np.dot, (2, 3, 4), (5, 4, 2)),
    Case(op("np.dot"), np.dot, (2, 0), (0, 3)),
    Case(op("np.matmul"), np.matmul, (2, 1, 3, 4), (3, 4, 2)),
    Case(op("np.matmul"), np.matmul, (4,), (3, 4, 2)),
    Case(op("np.matmul"), np.matmul, (3, 2, 4), (4,)),
    Case(lambda F, a, b: a @ b, np.matmul, (4,), (4,), numpy=True),
    Refused(op("np.matmul"), (), (2,), match="at least one axis"),
]
