"""Arrays to and from NumPy and its files."""

import io
from typing import Any

import numpy

from .. import ndarray as nd
from .._core import NDArray
from .._files import FilePath, write_file


def from_numpy(ndarray: Any, zero_copy: bool = True) -> Any:
    """`mx.nd.from_numpy`, for an `mx.np.ndarray`."""
    return nd.from_numpy(ndarray, zero_copy).as_np_ndarray()


def _members(name: str, array: Any) -> dict[str, Any]:
    """The npy files of an array. A sparse one is a folder of its parts."""
    if not isinstance(array, NDArray) or numpy.dtype(array.dtype).names:
        raise TypeError(
            f"npx.savez: expected an MXNet array of one of NumPy's dtypes as {name}; "
            "npx.save takes bfloat16 ones"
        )
    if array.stype == "default":
        return {name: array.asnumpy()}
    parts = ("data", "indices", "indptr") if array.stype == "csr" else ("data", "indices")
    return {
        **{f"{name}/{part}": getattr(array, part).asnumpy() for part in parts},
        f"{name}/shape": numpy.array(array.shape, numpy.int64),
        f"{name}/format": numpy.array(array.stype.encode()),
    }


def savez(file: FilePath, *args: Any, **kwds: Any) -> None:
    """Saves arrays as an npz file, in which `args` are named arr_0, arr_1..."""
    import zipfile

    arrays = {f"arr_{index}": array for index, array in enumerate(args)}
    if repeated := arrays.keys() & kwds.keys():
        raise ValueError(f"npx.savez: the names {sorted(repeated)} belong to positional arrays")
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        for name, array in (arrays | kwds).items():
            for path, values in _members(name, array).items():
                with archive.open(f"{path}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, values)
    write_file(file, contents.getvalue())
