from __future__ import annotations

import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

from cases import Case
from peers import Workload

SMALL_CALLS = {
    "tile": "np.tile(a, (2, 2))",
    "trace": "np.trace(a)",
    "transpose": "np.transpose(a)",
    "add": "a + a",
    "matmul": "a @ a",
    "sum": "np.sum(a)",
    "index": "a[0]",
    "zeros": "np.zeros((2, 2))",
    "exp": "np.exp(a)",
    "concatenate": "np.concatenate((a, a))",
}


def small_call(statement: str, np: Any, a: Any, **settings: Any) -> Workload:
    """Timed as a statement, since calling a function around it would take as long as some do."""
    scope = {"np": np, "a": a}
    timer = timeit.Timer(statement, globals=scope)
    return Workload(lambda: eval(statement, scope), timer=timer, **settings)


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


def copy_into(target: Any, source: Any) -> Callable[[], Any]:
    """A plain copy, whose speed is the yardstick of work that memory bounds."""

    def run() -> Any:
        target[:-1] = source[1:]  # a whole array would be shared lazily by Glueball
        return target

    return run


def copy(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(copy_into(case.data(), case.data()))


def call(case: Case, mode: str, folder: Path) -> Workload:
    return small_call(SMALL_CALLS[case.subject], numpy, case.data())


def large(case: Case, mode: str, folder: Path) -> Workload:
    expression, x = large_expressions(numpy, _softmax)[case.subject], case.data()
    return Workload(lambda: expression(x))
