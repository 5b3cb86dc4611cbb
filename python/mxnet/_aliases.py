"""MXNet's modules whose contents lie elsewhere in Glueball, since imports and pickles name them.

Each is a view of another module. So are its submodules, of that module's.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOMES = {
    "amp": "contrib.amp",
    "io.io": "io",
    "ndarray.numpy": "numpy",
    "ndarray.numpy._op": "numpy",
    "ndarray.numpy_extension": "numpy_extension",
    "ndarray.numpy_extension._op": "numpy_extension",
    "numpy.arrayprint": "numpy",
    "numpy.function_base": "numpy",
    "numpy.io": "numpy",
    "numpy.multiarray": "numpy",
    "numpy.stride_tricks": "numpy",
    "numpy.utils": "numpy",
    "numpy_extension.utils": "numpy_extension",
    "onnx.mx2onnx": "onnx",
    "symbol.numpy._symbol": "symbol.numpy",
    "symbol.symbol": "symbol",
    **{
        f"{package}.gen_{name}": f"{package}.{name}"
        for package in ("ndarray", "symbol")
        for name in ("_internal", "contrib", "image", "linalg", "op", "random", "sparse")
    },
}


def _home_of(module: str) -> ModuleType | None:
    package, _, path = module.partition(".")
    if package != "mxnet":
        return None
    if path in _HOMES:
        return importlib.import_module(f"mxnet.{_HOMES[path]}")
    parent, _, name = module.rpartition(".")
    inner = getattr(_home_of(parent), name, None)
    return inner if isinstance(inner, ModuleType) else None


class _Importer:
    """Comes last among Python's importers, so it is asked only for modules that have no file."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        home = _home_of(name)
        if home is None:
            return None
        return ModuleSpec(name, self, loader_state=home, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        home = module.__spec__.loader_state
        module.__getattr__ = lambda name: getattr(home, name)
        module.__dir__ = lambda: dir(home)
        module.__all__ = [name for name in dir(home) if not name.startswith("_")]


sys.meta_path.append(_Importer())
