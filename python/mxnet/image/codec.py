"""Image files to and from NumPy arrays of bytes: (height, width, channels), in RGB order."""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np

from .._files import explain
from ..base import MXNetError

# Pillow knows more, among them PostScript, which it would run.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_JPEG_START, _JFIF_START, _JPEG_END = b"\xff\xd8", b"\xff\xd8\xff\xe0", b"\xff\xd9"
_ORIENTATION_TAG = 0x0112
# How to turn the stored pixels upright, by EXIF orientation.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def _pixels(encoded: Any, flag: int, upright: bool) -> np.ndarray:
    from PIL import Image

    picture: Any = Image.open(io.BytesIO(encoded), formats=_FORMATS)
    if flag == 0:
        picture.draft("L", None)  # a JPEG's luma needs no colour decoding
    if upright and "exif" in picture.info:
        turn = _TURNS.get(picture.getexif().get(_ORIENTATION_TAG))
        picture = picture.transpose(Image.Transpose[turn]) if turn else picture
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    mode = "RGB" if flag > 0 else "L"
    if flag < 0 and picture.mode not in ("1", "L"):
        mode = "RGBA" if "A" in picture.mode or "transparency" in picture.info else "RGB"
    return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))


def decode(
    encoded: Any, flag: int, source: str = "the image", turns_jfif: bool = True
) -> np.ndarray:
    """Gives colour for a positive `flag`, grey for 0, and the pixels as stored for a negative.

    A JPEG is turned by its EXIF orientation. MXNet's `imdecode` and `imread`, unlike its other
    readers, do not turn one that starts with a JFIF header, and labelled boxes depend on that.
    """
    from PIL import UnidentifiedImageError

    start = bytes(encoded[: len(_JFIF_START)])
    is_jpeg = start.startswith(_JPEG_START)
    upright = is_jpeg and flag >= 0 and (turns_jfif or start != _JFIF_START)
    try:
        try:
            return _pixels(encoded, flag, upright)
        except OSError:
            if not is_jpeg:
                raise
            # Published data sets hold a few of these, and programs count on reading them.
            pixels = _pixels(bytes(encoded) + _JPEG_END, flag, upright)
    except UnidentifiedImageError:
        cause = explain(encoded, f"its {len(encoded)} bytes are in no known format")
        raise MXNetError(f"cannot decode {source}: {cause}") from None
    except Exception as error:  # Pillow has no one class for damaged files
        raise MXNetError(f"cannot decode {source}: {error}") from error
    warnings.warn(f"{source} is a JPEG that is cut short: what it lacks is filled in", stacklevel=2)
    return pixels


def encode(pixels: np.ndarray, extension: str, quality: int) -> bytes:
    from PIL import Image

    kind = Image.registered_extensions().get(extension.lower())
    if kind is None:
        raise MXNetError(f"expected an image format such as '.jpg' or '.png', got {extension!r}")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim != 2 and pixels.shape[2:] not in ((3,), (4,)):
        raise MXNetError(f"expected an image with 1, 3 or 4 channels last, got {pixels.shape}")
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    picture, file = Image.fromarray(pixels), io.BytesIO()
    if kind == "JPEG" and picture.mode == "RGBA":
        picture = picture.convert("RGB")
    picture.save(file, kind, quality=quality, compress_level=min(quality, 9))
    return file.getvalue()


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim < 3 or pixels.shape[2] < 3:
        return pixels
    return pixels.take([2, 1, 0, *range(3, pixels.shape[2])], axis=2)
