import numpy as np

from operators.case import Case, Refused
from operators.cases_numpy_shapes import like_numpy


def summing(subscripts):
    def function(F, *operands):
        return F.np.einsum(subscripts, *operands)

    function.__name__ = "np.einsum"
    return function


def einsum(subscripts, *inputs, **options):
    return Case(summing(subscripts), lambda *x: np.einsum(subscripts, *x), *inputs, **options)


CASES = [
    einsum("ii", (3, 3)),
    einsum("iijij->ji", (2, 2, 3, 2, 3)),
    einsum("bA", (2, 3)),
    einsum("ij, jk", (2, 3), (3, 4), second_order=True),
    einsum("ij,jk", (2, 0), (0, 4)),
    einsum("bhqd,bhkd->bhqk", (2, 2, 3, 4), (2, 2, 5, 4)),
    einsum("i,j->ji", (2,), (3,)),
    einsum(",ij", (), (2, 3)),
    einsum("ij,ij->i", (1, 4), (2, 4)),
    einsum("ij,j->i", (2, 1), (3,)),
    einsum("...ij,...jk->...ik", (2, 1, 2, 3), (3, 3, 2)),
    einsum("k...,jk", (3, 2), (4, 3)),
    einsum("ea,fb,abc,gc->gef", (2, 3), (2, 2), (3, 2, 2), (1, 2)),
    einsum("ij,ij,ij->i", (2, 3), (2, 3), (2, 3)),
    einsum("ij,j", np.arange(6).reshape(2, 3), np.arange(3)),
    einsum("ij,j", np.eye(2, dtype=bool), np.array([True, False])),
    Refused(summing("ij,jk"), (2, 3), match="name 2 operands"),
    Refused(summing("ij,jk"), (2, 3), (4, 2), match="one extent for 'j'"),
    Refused(summing("ii"), (2, 3), match="within an operand"),
    Refused(summing("ijk"), (2, 3), match="do not fit"),
    Refused(summing("i.j"), (2, 3), match="expected letters"),
    Refused(summing("ij->k"), (2, 3), match="no operand has"),
    Refused(summing("ij->ii"), (2, 3), match="repeats a letter"),
    Refused(summing("...j->j"), (2, 3), match="an ellipsis in the output"),
    like_numpy("tensordot", (2, 3, 4), (3, 4, 2)),
    like_numpy("tensordot", (2, 3, 4), (4, 2), axes=((0, -1), (1, 0))),
    like_numpy("inner", (2, 3), (4, 3)),
    like_numpy("outer", (2, 2), (3,)),
    like_numpy("vdot", (2, 3), (3, 2)),
]
