import numpy as np

from .case import Case, Input, Refused, constant, op, positive, values


def T(a):
    return a.swapaxes(-1, -2)


def regular(*shape):
    """Well conditioned, with real and distinct eigenvalues, and so are its triangles."""
    spread = np.eye(*shape[-2:]) * np.arange(2, 2 + shape[-1])
    return Input(lambda rng: rng.uniform(-0.2, 0.2, shape) + spread)


def on_symmetric(path, **attributes):
    """The operators read one triangle, but their gradients are those of symmetric changes."""
    return lambda F, a: op(path, **attributes)(F, a + a.transpose((0, 2, 1)))


def eigh(a):
    eigenvalues, vectors = np.linalg.eigh(a + T(a))
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2)
    return eigenvalues, vectors * np.sign(largest)


def unsigned(function):
    """Squares the results, whose signs depend on the LAPACK in use."""
    return lambda *arguments: [result * result for result in function(*arguments)]


def triangular(name, apply, transpose, rightside, lower):
    def reference(a, b):
        factor = apply(np.tril(a) if lower else np.triu(a))
        factor = T(factor) if transpose else factor
        return 2 * (b @ factor if rightside else factor @ b)

    function = op(f"linalg.{name}", transpose=transpose, rightside=rightside, lower=lower, alpha=2)
    return Case(function, reference, regular(2, 3, 3), (2, 4, 3) if rightside else (2, 3, 4))


def norm(order, axis, shape=(3, 2, 4), keepdims=False):
    function = op("np.linalg.norm", order, axis, keepdims)
    return Case(function, lambda x: np.linalg.norm(x, order, axis, keepdims), shape)


SQUARE = regular(2, 3, 3)
WHOLE = np.int32([[2, 1], [1, 3]])
FLAGS = (False, True)

CASES = [
    Case(
        op("linalg.gemm", transpose_a=True, alpha=2, beta=3),
        lambda a, b, c: 2 * T(a) @ b + 3 * c,
        *[(2, 3, 4), (2, 3, 5), (2, 4, 5)],
    ),
    Case(
        op("linalg_gemm2", transpose_b=True, axis=0),
        lambda a, b: np.einsum("ibk,jbk->ibj", a, b),
        *[(3, 2, 4), (5, 2, 4)],
    ),
    Case(op("linalg.syrk", transpose=True, alpha=0.5), lambda a: T(a) @ a / 2, (2, 3, 4)),
    *(
        triangular(name, apply, transpose, rightside, lower)
        for name, apply in (("trmm", np.asarray), ("trsm", np.linalg.inv))
        for transpose in FLAGS
        for rightside in FLAGS
        for lower in FLAGS
    ),
    Case(
        on_symmetric("linalg.potrf"),
        lambda a: np.linalg.cholesky(a + T(a)),
        SQUARE,
        second_order=True,
    ),
    Case(
        on_symmetric("linalg.potrf", lower=False), lambda a: T(np.linalg.cholesky(a + T(a))), SQUARE
    ),
    Case(op("linalg.potri"), lambda a: np.linalg.inv(np.tril(a) @ T(np.tril(a))), SQUARE),
    Case(op("linalg.sumlogdiag"), lambda a: np.log(np.diag(a)).sum(), positive(3, 3)),
    Case(op("linalg.extractdiag", offset=-1), lambda a: a.diagonal(-1, 1, 2), (2, 3, 3)),
    Case(op("linalg.makediag", offset=-2), lambda a: np.diag(a, -2), (3,)),
    Case(op("linalg.extracttrian", offset=1), lambda a: a[:, [0, 0, 1], [1, 2, 2]], (2, 3, 3)),
    Case(op("linalg.extracttrian", lower=False), lambda a: a.T[np.tril_indices(4)], (4, 4)),
    Case(op("linalg.extracttrian", offset=1), lambda a: a.T[np.tril_indices(4, -1)], (4, 4)),
    Case(op("linalg.extracttrian", offset=-1), lambda a: a[np.tril_indices(4, -1)], (4, 4)),
    Case(
        op("linalg.maketrian", lower=False),
        lambda a: np.triu(a[[[0, 1, 3], [0, 2, 4], [0, 0, 5]]]),
        (6,),
    ),
    Case(op("linalg.maketrian"), lambda a: np.array([[a[0], 0], a[1:]]), (3,)),
    Case(
        unsigned(op("linalg.gelqf")),
        unsigned(lambda a: map(T, np.linalg.qr(T(a)))),
        regular(2, 3, 4),
    ),
    Case(on_symmetric("linalg.syevd"), lambda a: (T(eigh(a)[1]), eigh(a)[0]), SQUARE),
    Case(op("linalg.inverse"), np.linalg.inv, SQUARE, second_order=True),
    Case(op("linalg.det"), np.linalg.det, (4, 3, 3), second_order=True),
    Case(op("linalg.slogdet"), np.linalg.slogdet, values([[1, 2], [3, 4]])),
    Case(
        op("linalg.det"),
        lambda a: np.float64(0),
        values([[1, 2], [2, 4]]),
        gradient=lambda head, a: [np.zeros_like(a)],
    ),
    Case(op("np.linalg.det"), np.linalg.det, constant((2, 0, 0)), gradient=False),
    *(norm(order, 1) for order in (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)),
    *(norm(order, (2, 0)) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf)),
    norm(None, None, keepdims=True),
    norm(2, None, shape=(3, 4)),
    Case(op("np.linalg.norm"), np.linalg.norm, values([0, 0]), gradient=lambda head, x: [x]),
    *(
        Case(
            unsigned(op("np.linalg.svd")),
            unsigned(lambda a: np.linalg.svd(a, full_matrices=False)),
            regular(*shape),
            numpy=True,
        )
        for shape in ((2, 3, 5), (4, 2))
    ),
    Case(
        on_symmetric("np.linalg.cholesky"),
        lambda a: np.linalg.cholesky(a + T(a)),
        SQUARE,
        numpy=True,
    ),
    Case(op("np.linalg.solve"), np.linalg.solve, SQUARE, (2, 3, 4)),
    Case(op("np.linalg.solve"), np.linalg.solve, regular(3, 3), (3,)),
    Case(op("np.linalg.solve"), np.linalg.solve, constant(regular(2, 2)), WHOLE, dtype="float64"),
    *(
        Case(op(f"np.linalg.{name}"), getattr(np.linalg, name), WHOLE, dtype="float64")
        for name in ("pinv", "eigvalsh")
    ),
    Case(
        lambda F, a: F.np.linalg.tensorinv(a.reshape((2, 3, 6))),
        lambda a: np.linalg.tensorinv(a.reshape(2, 3, 6)),
        regular(6, 6),
        numpy=True,
    ),
    Case(
        lambda F, a, b: F.np.linalg.tensorsolve(a.reshape((6, 2, 3)), b, axes=(0,)),
        lambda a, b: np.linalg.tensorsolve(a.reshape(6, 2, 3), b, axes=(0,)),
        *[regular(6, 6), (2, 3)],
        numpy=True,
    ),
    Case(op("np.linalg.pinv"), np.linalg.pinv, regular(2, 3, 4)),
    Case(op("np.linalg.pinv"), np.linalg.pinv, SQUARE, constant([0.1, 0.6])),
    Case(unsigned(op("np.linalg.eig")), unsigned(np.linalg.eig), SQUARE, numpy=True),
    Case(op("np.linalg.eigvals"), np.linalg.eigvals, SQUARE),
    Case(on_symmetric("np.linalg.eigh"), eigh, SQUARE, numpy=True),
    Case(
        op("np.linalg.eigvalsh", "U"), lambda a: np.linalg.eigvalsh(a, "U"), SQUARE, gradient=False
    ),
    Refused(op("linalg.potrf"), values([[1, 2], [2, 1]]), match="not positive definite"),
    Refused(op("linalg.inverse"), values([[1, 2], [2, 4]]), match="singular"),
    Refused(op("linalg.inverse"), (2, 3), match="square"),
    Refused(op("linalg.trsm"), (3, 3), (2, 3), match="right-hand sides"),
    Refused(op("linalg.maketrian"), (4,), match="do not fill a triangle"),
    Refused(op("np.linalg.eig"), values([[0, 1], [-1, 0]]), match="complex"),
    Refused(op("np.linalg.svd"), values([[np.nan, 1]]), match="finite"),
]
