"""Which operators mixed precision casts, and to what."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy

from . import symbol_bf16, symbol_fp16, table

BFLOAT16 = numpy.dtype([("bfloat16", numpy.uint16)])
_FIRST_NAMES = table.spellings()


def dtype_name(dtype: Any) -> str:
    """The name of a 16-bit dtype, from any spelling of it."""
    name = getattr(dtype, "__name__", None) or (getattr(dtype, "names", None) or [str(dtype)])[0]
    if name not in ("float16", "bfloat16"):
        raise ValueError(f"target_dtype must be 'float16' or 'bfloat16', not {dtype!r}")
    return name


def operators_named(names: Iterable[str]) -> set[str]:
    """The first name of each. MXNet also has a `_sparse_` name for many."""
    plain = [name if name in _FIRST_NAMES else name.removeprefix("_sparse_") for name in names]
    if unknown := sorted(set(plain) - _FIRST_NAMES.keys()):
        raise ValueError(f"there are no operators named {unknown}")
    return {_FIRST_NAMES[name] for name in plain}


def _lists_of(dtype: Any) -> Any:
    return symbol_fp16 if dtype_name(dtype) == "float16" else symbol_bf16


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs become 16-bit."""
    is_float16 = dtype_name(target_dtype) == "float16"
    return symbol_fp16.FP16_FUNCS if is_float16 else symbol_bf16.BF16_FUNCS


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that take the dtypes that the program gives them."""
    is_float16 = dtype_name(target_dtype) == "float16"
    return symbol_fp16.FP16_FP32_FUNCS if is_float16 else symbol_bf16.BF16_FP32_FUNCS


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators whose inputs become float32."""
    return _lists_of(target_dtype).FP32_FUNCS


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """(operator, setting, values) for those whose inputs become float32 with some settings."""
    return _lists_of(target_dtype).CONDITIONAL_FP32_FUNCS


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators whose 16-bit inputs become float32 beside one that is."""
    return _lists_of(target_dtype).WIDEST_TYPE_CASTS


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The output layers whose gradients take the loss scale."""
    return _lists_of(target_dtype).LOSS_OUTPUT_FUNCTIONS


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]] | None:
    """For bfloat16, the inputs of each operator that stay float32 beside 16-bit data."""
    return None if dtype_name(target_dtype) == "float16" else symbol_bf16.BF16_USE_FP32_PARAMS
