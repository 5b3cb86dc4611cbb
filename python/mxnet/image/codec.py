"""Image files to and from NumPy arrays of bytes: (height, width, channels), in RGB order."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ..base import MXNetError


def decode(encoded: Any, flag: int, source: str = "the image") -> np.ndarray:
    """Gives colour for a positive `flag`, grey for 0, and the stored channels for a negative.

    As in MXNet, an EXIF orientation is not applied: labelled boxes refer to the stored pixels.
    """
    from PIL import Image

    try:
        picture: Any = Image.open(io.BytesIO(encoded))
        if flag == 0:
            picture.draft("L", None)  # a JPEG's luma needs no colour decoding
        if picture.mode.startswith("I"):
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        mode = "RGB" if flag > 0 else "L"
        if flag < 0 and picture.mode not in ("1", "L"):
            mode = "RGBA" if "A" in picture.mode or "transparency" in picture.info else "RGB"
        return np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))
    except Image.UnidentifiedImageError:
        raise MXNetError(
            f"cannot decode {source}: its {len(encoded)} bytes are in no known format"
        ) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise MXNetError(f"cannot decode {source}: {error}") from error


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
