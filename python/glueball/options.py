"""The options that several commands share, and how their values are spelled."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def extents(text: str) -> tuple[int, ...]:
    """From 1,3,224,224 or 1x3x224x224, with or without brackets."""
    try:
        return tuple(map(positive, re.split(r"\s*[,x]\s*", text.strip("()[], "))))
    except ArgumentTypeError:
        raise ArgumentTypeError(f"expected sizes such as 1,3,224,224, got {text!r}") from None


def _dtype(text: str) -> np.dtype:
    names = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")
    if text not in names:
        raise ArgumentTypeError(f"expected one of {', '.join(names)}, got {text!r}")
    return np.dtype(text)


def for_input(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    """Reads VALUE or INPUT=VALUE. The name is empty if there is none."""

    def parse_pair(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        return name, parse(value)

    return parse_pair


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, help="its folder, its prefix, or its symbol, params or .onnx file"
    )
    add_params(parser)
    parser.add_argument(
        "--layer",
        action="append",
        default=[],
        metavar="NAME",
        help="take this layer's output in place of the model's; may be repeated",
    )


def add_params(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--params", type=Path, metavar="FILE", help="the params file (default: the last epoch's)"
    )


def add_shapes(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        type=for_input(extents),
        action="append",
        default=[],
        metavar="[INPUT=]SHAPE",
        help="such as 1,3,224,224, once for each input (default: a common shape that fits)",
    )
    parser.add_argument(
        "--dtype",
        type=for_input(_dtype),
        action="append",
        default=[],
        metavar="[INPUT=]DTYPE",
        help="such as int32 (default: what the graph asks for, or float32)",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for other programs")
