"""Names that Python and its libraries have removed, and how `glueball legacy` restores them.

It runs while Python starts, so it imports little, and changes a module only once that is imported.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from types import ModuleType
from typing import Any

GPUS_AS_CPUS = "GLUEBALL_GPUS_AS_CPUS"


def _asfarray(a: Any, dtype: Any = float) -> Any:
    import numpy

    return numpy.asarray(a, dtype if numpy.issubdtype(dtype, numpy.inexact) else float)


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    import numpy

    return numpy.isin(ar1, ar2, assume_unique, invert).ravel()


def _ptp(array: Any, *args: Any, **kwargs: Any) -> Any:
    import numpy

    return numpy.ptp(array, *args, **kwargs)


def _itemset(array: Any, *args: Any) -> None:
    *index, value = args
    place = tuple(index) if len(index) > 1 else index[0] if index else 0
    (array if isinstance(place, tuple) else array.flat)[place] = value


def _as_matrix(table: Any, columns: Any = None) -> Any:
    return (table if columns is None else table[columns]).to_numpy()


def _getargspec(function: Any) -> Any:
    import collections
    import inspect

    spec = inspect.getfullargspec(function)
    ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")
    return ArgSpec(spec.args, spec.varargs, spec.varkw, spec.defaults)


_ABSTRACT_COLLECTIONS = (
    *("Awaitable", "Coroutine", "AsyncIterable", "AsyncIterator", "AsyncGenerator", "Hashable"),
    *("Iterable", "Iterator", "Generator", "Reversible", "Sized", "Container", "Callable"),
    *("Collection", "Set", "MutableSet", "Mapping", "MutableMapping", "MappingView", "KeysView"),
    *("ItemsView", "ValuesView", "Sequence", "MutableSequence"),
)
_NUMPY_ERRORS = ("AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning")
_NUMPY_PARTS = (
    *("arraypad", "arraysetops", "function_base", "histograms", "index_tricks", "nanfunctions"),
    *("polynomial", "shape_base", "twodim_base", "type_check", "ufunclike"),
)

# By module. A string is a path from that module, or from the one before its colon.
REMOVED: dict[str, dict[str, Any]] = {
    "numpy": {
        **{kind.__name__: kind for kind in (bool, int, float, complex, object, str)},
        **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), "inf"),
        **dict.fromkeys(("NaN", "NAN"), "nan"),
        **{name: f"numpy.exceptions:{name}" for name in _NUMPY_ERRORS},
        "NINF": float("-inf"),
        "PZERO": 0.0,
        "NZERO": -0.0,
        "long": int,
        "unicode": str,
        "bool8": "bool_",
        "float_": "float64",
        "longfloat": "longdouble",
        "complex_": "complex128",
        "cfloat": "complex128",
        "int0": "intp",
        "uint0": "uintp",
        "string_": "bytes_",
        "unicode_": "str_",
        "typeDict": "sctypeDict",
        "alen": len,
        "alltrue": "all",
        "sometrue": "any",
        "product": "prod",
        "cumproduct": "cumprod",
        "round_": "round",
        "trapz": "trapezoid",
        "row_stack": "vstack",
        "mat": "asmatrix",
        "asscalar": lambda a: a.item(),
        "asfarray": _asfarray,
        "in1d": _in1d,
        "math": "math:",
        "warnings": "warnings:",
        "ndarray.tostring": "ndarray.tobytes",
        "ndarray.ptp": _ptp,
        "ndarray.itemset": _itemset,
    },
    "numpy.lib": {name: f"_{name}_impl" for name in _NUMPY_PARTS},
    "pandas": {f"{kind}.as_matrix": _as_matrix for kind in ("DataFrame", "Series")},
    "PIL.Image": {"ANTIALIAS": "LANCZOS", "LINEAR": "BILINEAR", "CUBIC": "BICUBIC"},
    "collections": {name: f"collections.abc:{name}" for name in _ABSTRACT_COLLECTIONS},
    "base64": {"encodestring": "encodebytes", "decodestring": "decodebytes"},
    "fractions": {"gcd": "math:gcd"},
    "inspect": {"getargspec": _getargspec},
    "threading": {"Thread.isAlive": "Thread.is_alive"},
    "time": {"clock": "process_time"},
    "xml.etree.ElementTree": {
        "Element.getchildren": lambda element: list(element),
        "Element.getiterator": "Element.iter",
        "ElementTree.getiterator": "ElementTree.iter",
    },
}


def _follow(start: Any, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), start)


def is_missing(module: ModuleType, path: str) -> bool:
    """It avoids the `__getattr__` of NumPy, which warns of some removed names."""
    owner, _, name = path.rpartition(".")
    return not hasattr(_follow(module, owner), name) if owner else name not in vars(module)


def _set_method(owner: type, name: str, method: Any) -> None:
    """A class that is written in C refuses `setattr`, so its flag for that is lifted meanwhile."""
    import ctypes

    immutable, fields_before_flags = 1 << 8, 19  # of `PyTypeObject`, after the header of any object
    offset = object.__basicsize__ + fields_before_flags * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(owner) + offset)
    if flags.value != owner.__flags__:  # another layout
        return
    lifted = flags.value & immutable
    flags.value ^= lifted
    try:
        setattr(owner, name, method)
    except TypeError:  # Pythons before 3.10 have no such flag
        pass
    finally:
        flags.value |= lifted


def _read_bytes_in_fromstring(numpy: Any) -> None:
    """Only the mode for text is left in NumPy 2.3."""
    parse = numpy.fromstring

    @functools.wraps(parse)
    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return parse(string, dtype, count, sep=sep)
        data = string.encode() if isinstance(string, str) else string
        return numpy.frombuffer(data, dtype, count).copy()

    numpy.fromstring = fromstring


def _save_ragged_lists(numpy: Any) -> None:
    """Before NumPy 1.24 they became arrays of objects. Sockeye's checkpoints have them."""
    strict = numpy.save

    @functools.wraps(strict)
    def save(file: Any, arr: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(arr, (list, tuple)):
            try:
                arr = numpy.asanyarray(arr)
            except ValueError:
                arr = numpy.array(arr, object)
        strict(file, arr, *args, **kwargs)

    numpy.save = save


def _convert_single_elements(numpy: Any) -> None:
    """From NumPy 2.4 on, `float(loss.asnumpy())` needs an array without axes."""

    def lenient(strict: Any) -> Any:
        return lambda array: strict(numpy.asarray(array).reshape(()) if array.size == 1 else array)

    for name in ("__float__", "__int__", "__complex__"):
        _set_method(numpy.ndarray, name, lenient(getattr(numpy.ndarray, name)))


def _restore_in(module: Any) -> None:
    for path, value in REMOVED.get(module.__name__, {}).items():
        if not is_missing(module, path):
            continue
        if isinstance(value, str):
            home, _, rest = value.rpartition(":")
            try:
                value = _follow(importlib.import_module(home) if home else module, rest)
            except AttributeError:  # this version is older than the new name too
                continue
        owner, _, name = path.rpartition(".")
        if owner:
            _set_method(_follow(module, owner), name, value)
            continue
        setattr(module, name, value)
        if module.__name__ == "numpy" and not isinstance(value, ModuleType):
            module.__all__.append(name)
    if module.__name__ == "numpy":
        _read_bytes_in_fromstring(module)
        _save_ragged_lists(module)
        _convert_single_elements(module)
    if module.__name__ == "mxnet.context" and os.environ.get(GPUS_AS_CPUS) == "1":
        codes = module.Context.devstr2type
        codes["gpu"] = codes["cpu"]


_WATCHED = (*REMOVED, "mxnet.context")


class _RestoringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _restore_in(module)


class _Watcher:
    """Comes first among Python's importers, and lets the others find the module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _WATCHED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(
            filter(None, (each.find_spec(name, path, target) for each in others)), None
        )
        if spec is not None and spec.loader is not None:
            spec.loader = _RestoringLoader(spec.loader)
        return spec


def restore() -> None:
    """In the modules that are imported already, and in the rest when they are."""
    imported = [sys.modules[name] for name in _WATCHED if name in sys.modules]
    sys.meta_path.insert(0, _Watcher())
    for module in imported:
        _restore_in(module)
