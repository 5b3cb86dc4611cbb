"""Tells what files hold, and finds the two that make a model."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from mxnet._files import open_binary, reading
from mxnet.base import MXNetError

from .output import some

_MAGIC_NUMBERS = {b"\x12\x01\0\0": "arrays", b"\x0a\x23\xd7\xce": "records"}
_KINDS_BY_SUFFIX = {".params": "arrays", ".rec": "records", ".lst": "list", ".onnx": "onnx"}
_NUMPY_STARTS = (b"\x93NUMPY", b"PK\3\4")
_CHECKPOINT = re.compile(r"(.*)-(\d+)\.params")


def start_of(path: Path) -> bytes:
    with reading(path), open_binary(path) as file:
        return file.read(1 << 12)


def kind_of(path: Path) -> str | None:
    """One of symbol, onnx, arrays, numpy, records and list. Else its name decides."""
    start = start_of(path)
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith(b"{") and re.search(rb'"(nodes|arg_nodes|mxnet_version)"', text):
        return "symbol"
    if start[4:9] == b"\0\0\0\0{":  # safetensors, whose first bytes are a length
        return "arrays"
    if start[:4] in _MAGIC_NUMBERS:
        return _MAGIC_NUMBERS[start[:4]]
    if start.startswith(_NUMPY_STARTS):
        return "arrays" if "params" in path.name else "numpy"
    # These are damaged, and their readers will say how.
    if path.name.endswith("symbol.json"):
        return "symbol"
    return _KINDS_BY_SUFFIX.get(path.suffix.lower())


def contents_of(folder: Path) -> dict[Path, str | None]:
    """The kind of each file that can be read."""
    kinds = {}
    for path in sorted(folder.iterdir()):
        try:
            if path.is_file():
                kinds[path] = kind_of(path)
        except MXNetError:
            continue
    return kinds


class ModelFiles(NamedTuple):
    """An ONNX file is both."""

    symbol: Path
    params: Path | None

    @property
    def is_onnx(self) -> bool:
        return self.symbol == self.params

    @property
    def paths(self) -> list[Path]:
        return [path for path in dict.fromkeys(self) if path]


def prefix_of(symbol: Path) -> str:
    if symbol.suffix.lower() == ".onnx":
        return symbol.stem
    return symbol.name.removesuffix(".json").removesuffix("symbol").rstrip("-_.")


def find_model(name: Path, params: Path | None) -> ModelFiles:
    """From a folder, a prefix, or either file."""
    if not name.exists():
        completions = (Path(f"{name}{ending}") for ending in ("-symbol.json", ".json", ".params"))
        found = next((path for path in completions if path.is_file()), None)
        if found is None:
            raise MXNetError(f"there is no file or folder {name}, and no {name}-symbol.json")
        name = found
    elif name.is_dir() and Path(f"{name}-symbol.json").is_file():
        name = Path(f"{name}-symbol.json")
    if name.is_dir():
        name = _only_symbol(name)
    elif (kind := kind_of(name)) in ("arrays", "numpy", "onnx"):
        if params is not None:
            raise MXNetError(f"{name} holds the parameters, so --params cannot name others")
        if kind == "onnx":
            return ModelFiles(name, name)
        match = _CHECKPOINT.fullmatch(name.name)
        sibling = name.with_name(f"{match[1] if match else name.stem}-symbol.json")
        name, params = sibling if sibling.is_file() else _only_symbol(name.parent), name
    elif kind in ("records", "list"):
        raise MXNetError(f"{name} holds data, not a model")
    return ModelFiles(name, params or params_for(name))


def _only_symbol(folder: Path) -> Path:
    contents = contents_of(folder)
    symbols = [path for path, kind in contents.items() if kind == "symbol"]
    if len(symbols) > 1:
        names = some(path.name for path in symbols)
        raise MXNetError(f"{folder} holds several models, so name the symbol file of one: {names}")
    if not symbols:
        advice = ", and parameters alone cannot run: `export` of a hybridized block writes both"
        raise MXNetError(f"{folder} has no symbol file" + advice * ("arrays" in contents.values()))
    return symbols[0]


def params_for(symbol: Path) -> Path | None:
    """The last epoch with the symbol's prefix, or else the only params file of a lone symbol."""
    matches = ((_CHECKPOINT.fullmatch(path.name), path) for path in symbol.parent.iterdir())
    epochs = [(int(m[2]), path) for m, path in matches if m and m[1] == prefix_of(symbol)]
    if epochs:
        return max(epochs)[1]
    contents = contents_of(symbol.parent)
    arrays = [path for path, kind in contents.items() if kind == "arrays"]
    namesakes = [path for path in arrays if path.stem == prefix_of(symbol)]
    is_alone = list(contents.values()).count("symbol") <= 1
    candidates = namesakes or (arrays if is_alone else [])
    return candidates[0] if len(candidates) == 1 else None
