"""The operators whose names start with an underscore."""

from typing import Any

from .._operators import populate

__getattr__ = populate(globals(), "nd._internal")


def _cvimread(filename: str, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    from ..image import imread

    return imread(filename, flag, to_rgb, out)


def _cvimdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    from ..image import imdecode

    return imdecode(buf, flag, to_rgb, out)
