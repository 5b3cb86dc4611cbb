"""The converters, by operator.

A converter takes a `Node`, then the node's inputs by position (None for one that is left out) and
its attributes by name. An input or attribute that it has no parameter for is refused. It returns
a value or a list of them. Those that have no shape get the one that ONNX infers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from onnx import TensorProto, helper

from ...base import MXNetNotImplementedError
from .values import Graph, Value

Converter = Callable[..., Value | Sequence[Value]]
C = TypeVar("C", bound=Converter)

CONVERTERS: dict[str, Converter] = {}


class Node(NamedTuple):
    graph: Graph
    op_type: str
    version: int  # of the operator set
    output_count: int
    # Converts a graph among the attributes, given its inputs.
    call: Callable[[Any, Sequence[Value]], list[Value]]


def converts(*op_types: str) -> Callable[[C], C]:
    def add(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return add


def supported(condition: Any, what: str) -> None:
    if not condition:
        raise MXNetNotImplementedError(f"{what} is not supported")


def dtype_of(code: int) -> np.dtype[Any]:
    name = TensorProto.DataType.Name(code)
    supported(code != TensorProto.UNDEFINED, f"the type {name}")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    supported(dtype.kind in "biuf" and dtype.isbuiltin == 1, f"the type {name}")
    return dtype
