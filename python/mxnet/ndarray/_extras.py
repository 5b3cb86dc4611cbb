"""Functions of `mx.nd` that read their `out`, which no operator can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..base import MXNetValueError
from . import _internal, op


def all_finite(data: Any, init_output: bool = True, out: Any = None, name: Any = None) -> Any:
    """`multi_all_finite` of one array."""
    return multi_all_finite(data, init_output=init_output, out=out)


def multi_all_finite(
    *data: Any, num_arrays: int = 1, init_output: bool = True, out: Any = None, name: Any = None
) -> Any:
    """1 if every element is finite, or else 0. Without `init_output`, a 0 in `out` stays."""
    if init_output:
        return op.multi_all_finite(*data, num_arrays=num_arrays, out=out)
    if out is None:
        raise MXNetValueError("all_finite: init_output=False needs `out`, the result so far")
    return op.elemwise_mul(out, op.multi_all_finite(*data, num_arrays=num_arrays), out=out)


def imdecode(
    str_img: bytes,
    clip_rect: Sequence[int] = (0, 0, 0, 0),
    out: Any = None,
    index: int = 0,
    channels: int = 3,
    mean: Any = None,
) -> Any:
    """An image file's contents as float32 (channels, height, width) in BGR order, less `mean`.

    `clip_rect` is (left, top, right, bottom). An `out` with four axes is written at `index`.
    """
    if channels not in (1, 3):
        raise MXNetValueError(f"imdecode: expected 1 or 3 channels, got {channels}")
    image = _internal._cvimdecode(str_img, int(channels == 3), to_rgb=False)
    if any(clip_rect):
        left, top, right, bottom = clip_rect
        if not (0 <= left < right <= image.shape[1] and 0 <= top < bottom <= image.shape[0]):
            raise MXNetValueError(f"imdecode: {clip_rect} is not inside an image of {image.shape}")
        image = image[top:bottom, left:right]
    image = image.transpose((2, 0, 1)).astype("float32")
    if mean is not None:
        image = image - mean
    if out is None:
        return image
    image.copyto(out[index] if out.ndim == 4 else out)
    return out
