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


def savez(file: FilePath, *args: Any, **kwds: Any) -> None:
    """Saves dense arrays as an npz file, in which `args` are named arr_0, arr_1..."""
    import zipfile

    arrays = {f"arr_{index}": array for index, array in enumerate(args)}
    if repeated := arrays.keys() & kwds.keys():
        raise ValueError(f"npx.savez: the names {sorted(repeated)} belong to positional arrays")
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as archive:
        for name, array in (arrays | kwds).items():
            if (
                not isinstance(array, NDArray)
                or array.stype != "default"
                or numpy.dtype(array.dtype).names
            ):
                raise TypeError(
                    f"npx.savez: expected a dense MXNet array of one of NumPy's dtypes as {name}; "
                    "npx.save takes sparse and bfloat16 ones"
                )
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.save(member, array.asnumpy())
    write_file(file, contents.getvalue())
