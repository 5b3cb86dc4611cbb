"""The C functions that an extension library exports. Each returns 0 when it fails."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any, NamedTuple

import numpy

from .. import ndarray as nd
from ..base import MXNetError

_VERSION = 11
# No two tensors share a version, so a library never mistakes one for another that it has cached.
_tensor_versions = itertools.count(1)
_ALLOCATOR = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_int)


def c_array(kind: Any, values: Sequence[Any]) -> Any:
    """A C array of these values."""
    return (kind * len(values))(*values)


def c_shapes(kind: Any, shapes: Sequence[Sequence[int]]) -> tuple[Any, Any]:
    """The extents of each shape, and the ranks."""
    extents = [c_array(kind, shape) for shape in shapes]
    return c_array(POINTER(kind), extents), c_array(c_int, [len(shape) for shape in shapes])


class Definition(NamedTuple):
    """An operator's entry points for the CPU. Those that it lacks are null."""

    library: Library
    name: str
    forward: c_void_p
    backward: c_void_p
    create_state: c_void_p
    parse_attributes: c_void_p
    infer_type: c_void_p
    infer_storage_type: c_void_p
    infer_shape: c_void_p
    mutated_inputs: c_void_p


class _ByDevice:
    """Receives one function for each kind of device."""

    def __init__(self) -> None:
        self._devices, self._functions = POINTER(c_char_p)(), POINTER(c_void_p)()
        self._count = c_int()
        self.outputs = byref(self._devices), byref(self._functions), byref(self._count)

    def for_cpu(self) -> c_void_p:
        found = (self._functions[i] for i in range(self._count.value) if self._devices[i] == b"cpu")
        return c_void_p(next(found, None))


class Library:
    """An opened library. It is never closed, since graphs may hold its operators."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._messages_read = 0
        try:
            self.functions = ctypes.CDLL(path)
            version = self.functions["_opVersion"]()
        except (OSError, AttributeError) as error:
            raise MXNetError(f"{path}: expected an MXNet extension library: {error}") from error
        if version != _VERSION:
            raise MXNetError(
                f"{path}: expected version {_VERSION} of the extension interface, got {version}. "
                "Build it against the lib_api.h of MXNet 1.9"
            )
        self.call("initialize", 10901)

    def call(self, function: str, *arguments: Any) -> None:
        """Raises with the library's own messages if the function fails."""
        if not self.functions[function](*arguments):
            raise MXNetError(" ".join([f"{self.path}: {function} failed.", *self._new_messages()]))

    def _new_messages(self) -> Iterator[str]:
        first, self._messages_read = self._messages_read, self.functions["_msgSize"]()
        for index in range(first, self._messages_read):
            message = c_char_p()
            self.functions["_msgGet"](index, byref(message))
            yield (message.value or b"").decode(errors="replace").strip()

    def take(self, pointer: Any, count: int) -> list[Any]:
        """The elements of an array that the library allocated, which is then freed."""
        elements = [pointer[i] for i in range(count)]
        self.functions["_opCallFree"](pointer)
        return elements

    def take_shapes(self, extents: Any, ranks: Any, count: int) -> list[list[int]]:
        """The same for what `shape_outputs` received."""
        rows = [ctypes.cast(address, POINTER(c_uint)) for address in self.take(extents, count)]
        return [self.take(row, rank) for row, rank in zip(rows, self.take(ranks, count))]

    def operators(self) -> Iterator[Definition]:
        """Those that can be called. The others stand for subgraphs that a partitioner makes."""
        for index in range(self.functions["_opRegSize"]()):
            name, is_subgraph = c_char_p(), c_int()
            computations = [_ByDevice() for _ in range(3)]
            rules = [c_void_p() for _ in range(5)]
            self.functions["_opRegGet"](
                index,
                byref(name),
                byref(is_subgraph),
                *(output for each in computations for output in each.outputs),
                *map(byref, rules),
            )
            if is_subgraph:
                continue
            entries = [each.for_cpu() for each in computations] + rules
            definition = Definition(self, (name.value or b"").decode(), *entries)
            if not all(
                (definition.parse_attributes, definition.infer_type, definition.infer_shape)
            ):
                raise MXNetError(
                    f"{self.path}: {definition.name} must parse its attributes, and infer its "
                    "types and shapes"
                )
            yield definition

    def compute(
        self,
        function: str,
        leading: Sequence[Any],
        inputs: Sequence[numpy.ndarray],
        outputs: Sequence[numpy.ndarray],
    ) -> None:
        """Calls `_opCallFCompute` or `_opCallFStatefulCompute`, which differ only in `leading`."""
        scratch: list[numpy.ndarray] = []

        @_ALLOCATOR
        def allocate(_context: Any, size: int) -> int:
            scratch.append(numpy.empty(size, "uint8"))
            return scratch[-1].ctypes.data

        no_gpu = (None,) * 3  # its allocator, that one's context, and its stream
        dense = [c_array(c_int, [0] * len(arrays)) for arrays in (inputs, outputs)]
        no_indices = (None,) * 8
        self.call(
            function,
            *leading,
            *_tensors(inputs),
            *_tensors(outputs),
            allocate,
            None,
            *no_gpu,
            None,  # the allocator of sparse outputs, and its context
            None,
            *dense,
            *no_indices,
            c_void_p(_random_engines().ctypes.data),
            None,
        )


def shape_outputs() -> tuple[Any, Any]:
    """Pointers that receive the extents of some shapes, and their ranks."""
    return POINTER(c_void_p)(), POINTER(c_int)()


def _tensors(arrays: Sequence[numpy.ndarray]) -> tuple[Any, ...]:
    count = len(arrays)
    return (
        *c_shapes(c_int64, [array.shape for array in arrays]),
        c_array(c_void_p, [array.ctypes.data for array in arrays]),
        c_array(c_int, [nd._DTYPE_NP_TO_MX[array.dtype.type] for array in arrays]),
        c_array(c_size_t, [next(_tensor_versions) for _ in arrays]),
        c_array(c_char_p, [b"cpu"] * count),
        c_array(c_int, [0] * count),
        count,
    )


@functools.cache
def _random_engines() -> numpy.ndarray:
    """1024 of libstdc++'s `std::mt19937`: each is 624 words and a position, of 64 bits."""
    words = nd.random.randint(0, 2**32, (1024, 625), dtype="int64").asnumpy()
    words[:, -1] = 624
    return words
