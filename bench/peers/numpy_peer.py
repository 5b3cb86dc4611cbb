from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

from cases import Case
from peers import Workload


def small_calls(np: Any, a: Any) -> dict[str, Callable[[], Any]]:
    """The calls, for any module with NumPy's interface."""
    return {
        "tile": lambda: np.tile(a, (2, 2)),
        "trace": lambda: np.trace(a),
        "transpose": lambda: np.transpose(a),
        "add": lambda: a + a,
        "matmul": lambda: a @ a,
        "sum": lambda: np.sum(a),
        "index": lambda: a[0],
        "zeros": lambda: np.zeros((2, 2)),
        "exp": lambda: np.exp(a),
        "concatenate": lambda: np.concatenate((a, a)),
    }


def _softmax(x: numpy.ndarray) -> numpy.ndarray:
    powers = numpy.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def large_expressions(np: Any, softmax: Callable[[Any], Any]) -> dict[str, Callable[[Any], Any]]:
    return {
        "chain": lambda x: np.tanh(x * 2 + 1) * x + 3,
        "sum": lambda x: x.sum(),
        "sum_rows": lambda x: x.sum(axis=1),
        "sum_columns": lambda x: x.sum(axis=0),
        "softmax": softmax,
        "transposed_copy": lambda x: x.T.reshape(-1),
    }


def call(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(small_calls(numpy, case.data())[case.subject])


def large(case: Case, mode: str, folder: Path) -> Workload:
    expression, x = large_expressions(numpy, _softmax)[case.subject], case.data()
    return Workload(lambda: expression(x))
