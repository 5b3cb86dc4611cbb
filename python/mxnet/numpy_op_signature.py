"""Finds the `mx.np` function of a registered operator."""

from operator import attrgetter
from typing import Any

from . import numpy


def _get_builtin_op(op_name: str) -> Any:
    """The function for a name such as "_np_sum" or "_np__linalg_det". None outside `mx.np`."""
    if not op_name.startswith("_np_"):
        return None
    path = op_name.removeprefix("_np_")
    if path.startswith("_"):
        path = path[1:].replace("_", ".", 1)
    return attrgetter(path)(numpy)
