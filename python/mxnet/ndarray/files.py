"""Saving and loading arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _api, _core
from .._files import FilePath, load_with, local_path, open_binary, reading
from . import sparse
from .sparse import _STORAGE_TYPE_ID_TO_STR, _STORAGE_TYPE_STR_TO_ID


def to_stored(array: Any) -> Any:
    """An array as the engine saves it: itself, or if sparse a tuple of its parts."""
    stype = getattr(array, "stype", None)
    if stype is None:
        raise TypeError(f"only NDArrays can be saved, not {type(array).__name__}")
    if stype == "default":
        return array
    indices = [array.indptr, array.indices] if stype == "csr" else [array.indices]
    return _STORAGE_TYPE_STR_TO_ID[stype], array.shape, array.data, indices


def from_stored(stored: Any) -> Any:
    """The reverse of `to_stored`."""
    if not isinstance(stored, tuple):
        return stored
    kind, shape, values, indices = stored
    is_csr = _STORAGE_TYPE_ID_TO_STR[kind] == "csr"
    make = sparse.csr_matrix if is_csr else sparse.row_sparse_array
    return make((values, *reversed(indices)), shape=shape, ctx=values.context, dtype=values.dtype)


def collect(stored: list[Any], names: list[str]) -> Any:
    """What the engine has read, as a list, or as a dict if the arrays have names."""
    arrays = [from_stored(array) for array in stored]
    return dict(zip(names, arrays)) if names else arrays


def start_of(file: FilePath) -> bytes:
    """The first two bytes, which tell the formats apart."""
    with reading(file), open_binary(file) as opened:
        return opened.read(2)


def _load(file: FilePath, is_numpy: bool) -> Any:
    loaded = collect(*load_with(lambda path: _core.load_arrays(path, is_numpy), file))
    if not (_api.NPZ_ALWAYS_LOADS_AS_DICT and isinstance(loaded, list) and start_of(file) == b"PK"):
        return loaded
    import zipfile

    with reading(file), open_binary(file) as opened, zipfile.ZipFile(opened) as archive:
        is_from_scipy = "format.npy" in archive.namelist()
    return {"" if is_from_scipy else f"arr_{index}": each for index, each in enumerate(loaded)}


def save(fname: FilePath, data: Any) -> None:
    """Saves an array, a list of arrays, or a dict from names to arrays.

    An existing file is replaced only once the new one is complete.
    """
    names = []
    if isinstance(data, Mapping):
        names, data = list(data), data.values()
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"the names of saved arrays must be strings, but are {names}")
    elif hasattr(data, "stype"):
        data = [data]
    elif not isinstance(data, list | tuple):
        raise ValueError(
            f"expected an NDArray, or a list or dict of them, not {type(data).__name__}"
        )
    _core.save_arrays(local_path(fname), [to_stored(array) for array in data], names)


def load(fname: FilePath) -> Any:
    """Loads a dict of arrays, or a list if they have no names, on the CPU.

    It reads what any release of MXNet has saved, and npy and npz files.
    """
    return _load(fname, False)


def load_frombuffer(buf: bytes) -> Any:
    """Like `load`, from the contents of a file."""
    return collect(*_core.parse_arrays(buf if isinstance(buf, bytes) else bytes(memoryview(buf))))


def save_numpy(file: FilePath, arr: Any) -> None:
    """Saves an `mx.np.ndarray`, a list of them, or a dict from names to them."""
    save(file, arr)


def load_numpy(file: FilePath) -> Any:
    """Like `nd.load`, but gives arrays of `mx.np.ndarray`."""
    return _load(file, True)
