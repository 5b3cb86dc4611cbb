"""A library's operator in the shape of a `CustomOp`. It works on copies of the arrays."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p
from typing import Any

from ..base import MXNetError
from ..context import Context
from ..ndarray import _DTYPE_MX_TO_NP, _DTYPE_NP_TO_MX, NDArray
from ..operator import CustomOp, CustomOpProp
from .abi import Definition, c_array, c_shapes, shape_outputs

Arrays = list[NDArray]


def _type_codes(dtypes: Sequence[Any]) -> Any:
    return c_array(c_int, [_DTYPE_NP_TO_MX[getattr(dtype, "type", dtype)] for dtype in dtypes])


class LibraryProp(CustomOpProp):
    """Asks the library what a `CustomOpProp` would say."""

    def __init__(self, definition: Definition, /, **attributes: str) -> None:
        super().__init__()
        self.definition = definition
        self.library = definition.library
        self.attributes = (
            c_array(c_char_p, [key.encode() for key in attributes]),
            c_array(c_char_p, [value.encode() for value in attributes.values()]),
            len(attributes),
        )
        inputs, outputs = c_int(), c_int()
        self._ask("_opCallParseAttrs", definition.parse_attributes, byref(inputs), byref(outputs))
        self._inputs, self._outputs = inputs.value, outputs.value
        if definition.mutated_inputs:
            indices, count = POINTER(c_int)(), c_int()
            rule = definition.mutated_inputs
            self._ask("_opCallMutateInputs", rule, byref(indices), byref(count))
            if self.library.take(indices, count.value):
                raise MXNetError("it writes to its inputs, and libraries get only copies")

    def _ask(self, function: str, rule: c_void_p, *arguments: Any) -> None:
        self.library.call(function, rule, *self.attributes, *arguments)

    def list_arguments(self) -> list[str]:
        return [f"data{i}" for i in range(self._inputs)]

    def list_outputs(self) -> list[str]:
        return ["output"] if self._outputs == 1 else [f"output{i}" for i in range(self._outputs)]

    def infer_shape(self, in_shape: list[list[int]]) -> Any:
        if not all(in_shape):  # libraries index the extents without looking at the rank
            raise MXNetError(f"expected inputs with known axes, got the shapes {in_shape}")
        inputs, outputs = shape_outputs(), shape_outputs()
        self._ask(
            "_opCallInferShape",
            self.definition.infer_shape,
            *c_shapes(c_uint, [[max(extent, 0) for extent in shape] for shape in in_shape]),
            self._inputs,
            *map(byref, inputs + outputs),
            self._outputs,
        )
        take = self.library.take_shapes
        return take(*inputs, self._inputs), take(*outputs, self._outputs)

    def infer_type(self, in_type: list[Any]) -> Any:
        inputs = _type_codes(super().infer_type(in_type)[0] if in_type else [])
        outputs = (c_int * self._outputs)()
        rule = self.definition.infer_type
        self._ask("_opCallInferType", rule, inputs, self._inputs, outputs, self._outputs)
        return [[_DTYPE_MX_TO_NP[code] for code in codes] for codes in (inputs, outputs)]

    def infer_storage_type(self, in_stype: list[str]) -> Any:
        if self.definition.infer_storage_type:
            inputs, outputs = (c_int * self._inputs)(), (c_int * self._outputs)()
            rule = self.definition.infer_storage_type
            self._ask("_opCallInferSType", rule, inputs, self._inputs, outputs, self._outputs)
            if any(kind > 0 for kind in (*inputs, *outputs)):
                raise MXNetError("it needs sparse arrays, and libraries get only dense ones")
        return super().infer_storage_type(in_stype)

    def create_operator(self, ctx: Context, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        if not self.definition.create_state:
            return _LibraryOperator(self, None)
        state = c_void_p()
        inputs = *c_shapes(c_uint, in_shapes), self._inputs, _type_codes(in_dtypes)
        rule = self.definition.create_state
        self._ask("_opCallCreateOpState", rule, b"cpu", 0, *inputs, byref(state))
        operator = _LibraryOperator(self, state)
        weakref.finalize(operator, self.library.functions["_opCallDestroyOpState"], state)
        return operator


class _LibraryOperator(CustomOp):
    def __init__(self, prop: LibraryProp, state: c_void_p | None) -> None:
        self._prop = prop
        self._state = state

    def _compute(self, is_forward: bool, inputs: Arrays, outputs: Arrays) -> None:
        prop = self._prop
        values = [array.asnumpy() for array in inputs]
        results = [array.asnumpy() for array in outputs]
        function = prop.definition.forward if is_forward else prop.definition.backward
        if self._state is not None:
            leading = int(is_forward), self._state
            prop.library.compute("_opCallFStatefulCompute", leading, values, results)
        elif function:
            prop.library.compute("_opCallFCompute", (function, *prop.attributes), values, results)
        else:
            raise MXNetError(f"{prop.library.path} does not have that function for the CPU")
        for array, result in zip(outputs, results):
            array[...] = result

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        self._compute(True, in_data, out_data)

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        self._compute(False, out_grad + in_data + out_data, in_grad)
