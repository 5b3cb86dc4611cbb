"""What commands print and write."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mxnet.base import MXNetError, printable


def print_json(report: Any) -> None:
    print(json.dumps(_plain(report)))


def _plain(item: Any) -> Any:
    """JSON has no infinities or NaN, so those become null."""
    if isinstance(item, np.ndarray | np.generic):
        return _plain(item.tolist())
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_plain(value) for value in item]
    if isinstance(item, float) and not math.isfinite(item):
        return None
    return str(item) if isinstance(item, Path) else item


def print_table(rows: Sequence[Sequence[Any]], right: Sequence[int] = (), indent: int = 0) -> None:
    """The columns numbered in `right` are aligned on that side."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        padded = (
            cell.rjust(width) if i in right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths))
        )
        print(" " * indent + "  ".join(padded).rstrip())


def print_fields(fields: dict[str, Any]) -> None:
    """A heading and its text on each line. A list takes several lines, and an empty one none."""
    print_table(
        [
            ("" if i else heading, line)
            for heading, text in fields.items()
            for i, line in enumerate(text if isinstance(text, list) else [text])
        ]
    )


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "?"
    return "x".join("?" if extent in (None, -1) else str(extent) for extent in shape) or "scalar"


def bytes_text(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} bytes"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[Any], most: int = 5) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses, before any work is done, a file that cannot be written or must not be."""
    if output.is_dir():
        raise MXNetError(f"cannot write {output}: it is a folder")
    if not output.parent.is_dir():
        raise MXNetError(f"cannot write {output}: there is no folder {output.parent}")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise MXNetError(f"{output} is an input, so it is not written over")
