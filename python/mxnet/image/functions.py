"""Reading, resizing, cropping and turning pictures of shape (height, width, channels).

A size is `(width, height)`. `interp` is 0 for nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 for
cubic when enlarging and area when shrinking, or 10 for one at random.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from .._files import FilePath
from ..base import MXNetError
from ..ndarray import NDArray
from ..util import is_np_array

__all__ = [
    "imread",
    "imdecode",
    "imresize",
    "copyMakeBorder",
    "scale_down",
    "resize_short",
    "fixed_crop",
    "random_crop",
    "center_crop",
    "random_size_crop",
    "color_normalize",
    "imrotate",
    "random_rotate",
]

Size = Sequence[int]
Box = tuple[int, int, int, int]  # left, top, width, height


def _delivered(result: NDArray, out: NDArray | None) -> NDArray:
    return result if out is None else result.copyto(out)


def _apply(operator: Callable[..., NDArray], src: NDArray, *attributes: Any) -> NDArray:
    """Calls a classic operator, and gives the result the class of `src`."""
    if not isinstance(src, NDArray):
        raise TypeError(f"expected an MXNet array, got {type(src).__name__}")
    result = operator(src.as_nd_ndarray(), *attributes)
    return result if type(src) is NDArray else result.as_np_ndarray()


def _in_current_mode(pixels: NDArray, out: NDArray | None) -> NDArray:
    return _delivered(pixels.as_np_ndarray() if is_np_array() else pixels, out)


def imread(
    filename: FilePath, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None
) -> NDArray:
    """Reads a file as uint8: in colour, or with `flag=0` in grey. Without `to_rgb` it is BGR."""
    return _in_current_mode(nd._internal._cvimread(filename, flag, to_rgb), out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """`imread`, from a file's contents: bytes, or an array of them."""
    return _in_current_mode(nd._internal._cvimdecode(buf, flag, to_rgb), out)


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """Resolves 9 and 10. `sizes` is (old height, old width, new height, new width)."""
    if interp == 10:
        return random.randint(0, 4)
    if interp == 9:
        changes = {np.sign(new - old) for old, new in zip(sizes[:2], sizes[2:])}
        return 2 if changes <= {1} else 3 if changes == {-1} else 1
    if interp not in range(5):
        raise ValueError(f"interp must be from 0 to 4, or 9 or 10, got {interp}")
    return interp


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resizes to `w` by `h`, as OpenCV does."""
    if interp in (9, 10):
        interp = _get_interp_method(interp, (*src.shape[-3:-1], h, w))
    return _delivered(_apply(nd._internal._cvimresize, src, w, h, interp), out)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Adds a border. `type` 0 fills it with `value`, or with `values` by channel.

    Type 1 repeats the edge, 2 mirrors the picture, 3 wraps around, and 4 mirrors about the edge.
    """
    attributes = (top, bot, left, right, type, value, values)
    return _delivered(_apply(nd._internal._cvcopyMakeBorder, src, *attributes), out)


def size_of(src: Any) -> tuple[int, int]:
    if src.ndim not in (3, 4):
        raise MXNetError(f"expected an image of shape (height, width, channels), got {src.shape}")
    return src.shape[-2], src.shape[-3]


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """`size`, shrunk in proportion if need be to fit within `src_size`."""
    extents: list[float] = list(size)
    for axis in (1, 0):
        if extents[axis] > src_size[axis]:
            extents[1 - axis] = extents[1 - axis] * src_size[axis] / extents[axis]
            extents[axis] = src_size[axis]
    return int(extents[0]), int(extents[1])


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resizes in proportion, so that the shorter side has `size` pixels."""
    width, height = size_of(src)
    shorter = max(min(width, height), 1)
    return imresize(src, size * width // shorter, size * height // shorter, interp)


def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """The part of `w` by `h` whose top left corner is (x0, y0), resized to any `size`."""
    size_of(src)
    part = src[..., y0 : y0 + h, x0 : x0 + w, :]
    return (
        part if size is None or tuple(size) == (w, h) else imresize(part, size[0], size[1], interp)
    )


def _crop_at(
    src: NDArray, extents: Size, place: Callable[[int], int], size: Size, interp: int
) -> tuple[NDArray, Box]:
    """`place` chooses an offset, given the room that is left on an axis."""
    left, top = (place(whole - part) for whole, part in zip(size_of(src), extents))
    box = (left, top, extents[0], extents[1])
    return fixed_crop(src, *box, size, interp), box


def _anywhere(room: int) -> int:
    return random.randint(0, room)


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """A random part, enlarged if the picture is too small, and its (x, y, width, height)."""
    return _crop_at(src, scale_down(size_of(src), size), _anywhere, size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Box]:
    """Like `random_crop`, but the middle."""
    return _crop_at(src, scale_down(size_of(src), size), lambda room: room // 2, size, interp)


def random_size_crop(
    src: NDArray,
    size: Size,
    area: Any,
    ratio: Sequence[float],
    interp: int = 2,
    *,
    min_area: Any = None,
) -> tuple[NDArray, Box]:
    """A random part resized to `size`, and its (x, y, width, height).

    `area` bounds its share of the picture, from below or as a range, and `ratio` its width over its
    height. If ten tries find no such part, it is the `center_crop`. `min_area` is an old name.
    """
    area = area if min_area is None else min_area
    shares: Any = (area, 1.0) if np.isscalar(area) else area
    width, height = size_of(src)
    for _ in range(10):
        pixels = random.uniform(*shares) * (width * height)
        aspect = math.exp(random.uniform(*map(math.log, ratio)))
        extents = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < extents[0] <= width and 0 < extents[1] <= height:
            return _crop_at(src, extents, _anywhere, size, interp)
    return center_crop(src, size, interp)


def like(src: NDArray, values: Any) -> NDArray:
    """`values` as an array of the class, dtype and context of `src`."""
    array = nd.array(
        values if isinstance(values, NDArray) else np.atleast_1d(values), src.context, src.dtype
    )
    return array if type(src) is NDArray else array.as_np_ndarray()


def floating(src: NDArray) -> NDArray:
    return src if np.dtype(src.dtype).kind == "f" else src.astype(np.float32)


def color_normalize(src: NDArray, mean: Any, std: Any = None) -> NDArray:
    """`(src - mean) / std`, where either may be None. A picture of floats is changed in place."""
    src = floating(src)
    if mean is not None:
        src -= like(src, mean)
    if std is not None:
        src /= like(src, std)
    return src


def imrotate(
    src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turns float32 (channels, height, width) anticlockwise; or a batch, by one angle or one each.

    Corners that come into view are zero. `zoom_in` enlarges the picture so that none do, and
    `zoom_out` shrinks it so that all of it stays in view.
    """
    if zoom_in and zoom_out:
        raise ValueError("zoom_in and zoom_out cannot both be set")
    if src.dtype != np.float32:
        raise TypeError(f"only float32 images can be rotated, got {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ValueError(f"expected an image of 3 axes or a batch of 4, got {src.shape}")
    is_one_angle = np.isscalar(rotation_degrees)
    if src.ndim == 3:
        if not is_one_angle:
            raise TypeError("one image takes one angle, as a number")
        return imrotate(src.reshape((1, *src.shape)), rotation_degrees, zoom_in, zoom_out)[0]
    angles = [rotation_degrees] * len(src) if is_one_angle else rotation_degrees
    return _apply(
        nd._internal._imrotate, src, nd.array(angles, src.context, np.float64), zoom_in, zoom_out
    )


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """`imrotate`, by an angle for each image that is drawn from `(lower, upper)`."""
    lower, upper = angle_limits
    angles = np.random.uniform(lower, upper, len(src) if src.ndim == 4 else None)
    return imrotate(src, angles, zoom_in, zoom_out)
