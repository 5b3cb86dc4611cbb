"""The operators whose names start with an underscore."""

from typing import Any

import numpy

from .. import _core, _pictures
from .._files import FilePath, read_bytes
from .._operators import populate

__getattr__ = populate(globals(), "nd._internal")


def _decoded(encoded: Any, flag: int, to_rgb: bool, out: Any, source: str) -> Any:
    colours = min(max(int(flag), _pictures.AS_STORED), _pictures.COLOUR)
    pixels = _pictures.decode(encoded, colours, source, turns_jfif=False, to_rgb=bool(to_rgb))
    return pixels if out is None else pixels.copyto(out)


def _cvimread(filename: FilePath, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    return _decoded(read_bytes(filename), flag, to_rgb, out, str(filename))


def _cvimdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    if isinstance(buf, _core.NDArray):
        buf = buf.asnumpy()
    if isinstance(buf, numpy.ndarray):
        buf = buf.astype(numpy.uint8).tobytes()
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise ValueError(f"expected the bytes of an image file, got {type(buf).__name__}")
    return _decoded(buf, flag, to_rgb, out, "the image")
