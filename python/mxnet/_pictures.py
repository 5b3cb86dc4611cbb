"""Picture files to and from (height, width, channels).

The engine reads JPEG and PNG, and writes PNG. Pillow does the rest.
"""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np

from . import _core
from ._files import explain
from ._forking import fork_safe_lock
from .base import MXNetError, printable

# OpenCV's flags. With ANY_DEPTH added, pixels keep their stored dtype.
AS_STORED, GREY, COLOUR, ANY_DEPTH, GREY_OR_COLOUR = -1, 0, 1, 2, 4

# Pillow knows more, among them PostScript, which it would run.
_READ_BY_PILLOW = ("BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
# What formats hold beside bytes: for one channel, and for several.
_DEPTHS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "PNG": (("uint16",), ("uint16",)),
    "TIFF": (("uint16", "int32", "float32"), ()),
    "PPM": (("uint16",), ()),
    "PFM": (("float32",), ()),
    "JPEG2000": (("uint16",), ()),
}
_BITS_PER_SAMPLE_TAG = 258
_CODESTREAM_START, _DEPTH_IN_CODESTREAM = b"\xff\x4f\xff\x51", 42  # it is stored less 1
_raising_the_limit = fork_safe_lock()


def decode(
    encoded: Any,
    flag: int,
    source: str = "the image",
    *,
    turns_jfif: bool = True,
    keeps_depth: bool = False,
    to_rgb: bool = True,
) -> Any:
    """An NDArray of bytes, or with `keeps_depth` of the stored dtype.

    `flag` is one of the above, and `turns_jfif` is as in the engine's `Decoding`.
    """
    try:
        pixels, damage = _core.decode_picture(bytes(encoded), flag, keeps_depth, turns_jfif, to_rgb)
    except MXNetError as error:
        raise type(error)(f"cannot decode {source}: {error}") from None
    if damage:
        warnings.warn(f"{printable(source)} is {damage}", stacklevel=3)
    return pixels


def _load_with_pillow(encoded: bytes) -> Any:
    from PIL import Image

    def load() -> Any:
        picture = Image.open(io.BytesIO(encoded), formats=_READ_BY_PILLOW)
        picture.load()
        return picture

    try:
        return load()
    except Image.DecompressionBombError:
        # Pillow's limit is one for the whole process, and it refuses at twice that.
        with _raising_the_limit:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, _core.MOST_PIXELS // 2
            try:
                return load()
            finally:
                Image.MAX_IMAGE_PIXELS = limit


def _deep_grey(picture: Any, keeps_depth: bool) -> np.ndarray:
    pixels = np.asarray(picture)
    if picture.mode.startswith("I;16") or (picture.format, picture.mode) == ("PPM", "I"):
        return pixels.astype(np.uint16) if keeps_depth else (pixels >> 8).astype(np.uint8)
    if keeps_depth:
        return pixels
    if not (pixels == np.rint(pixels.clip(0, 255))).all():
        raise MXNetError(
            f"bytes cannot hold its {pixels.dtype} pixels, from {pixels.min()} to {pixels.max()}: "
            "recordio.unpack_img gives them as they are"
        )
    return pixels.astype(np.uint8)


def _has_deep_colour(picture: Any, encoded: bytes) -> bool:
    """Pillow reads these as bytes."""
    from PIL import Image

    if picture.format == "TIFF":
        return bool(np.max(picture.tag_v2.get(_BITS_PER_SAMPLE_TAG, 8)) > 8)
    if picture.format == "JPEG2000":
        return encoded[encoded.index(_CODESTREAM_START) + _DEPTH_IN_CODESTREAM] % 128 >= 8
    if picture.format != "PPM" or picture.mode != "RGB":
        return False
    settings: Any = Image.open(io.BytesIO(encoded)).tile[0][3]  # a mode, and any unusual maximum
    return isinstance(settings[-1], int) and settings[-1] > 255


def decode_with_pillow(encoded: bytes, flag: int, keeps_depth: bool, to_rgb: bool) -> np.ndarray:
    """The engine calls this for what is neither a JPEG nor a PNG."""
    from PIL import UnidentifiedImageError

    try:
        picture = _load_with_pillow(encoded)
    except UnidentifiedImageError:
        cause = explain(encoded, f"its {len(encoded)} bytes are in no known format")
        raise MXNetError(cause) from None
    except Exception as error:  # Pillow has no one class for damaged files
        raise MXNetError(str(error)) from error
    if picture.mode[0] in "IF":
        grey = _deep_grey(picture, keeps_depth)[..., None]
        return grey.repeat(3, axis=2) if flag == COLOUR else grey
    if keeps_depth and _has_deep_colour(picture, encoded):
        raise MXNetError("colour of more than 8 bits can be kept only from a PNG")
    mode = "L" if flag == GREY or (flag != COLOUR and picture.mode in ("1", "L")) else "RGB"
    if flag == AS_STORED and mode == "RGB":
        mode = "RGBA" if "A" in picture.mode or "transparency" in picture.info else mode
    pixels = np.atleast_3d(np.asarray(picture.convert(mode)))
    return pixels if to_rgb else swap_red_and_blue(pixels)


def _storable(pixels: np.ndarray, kind: str) -> np.ndarray:
    """The pixels as they are if the format holds them, or else rounded to bytes if they fit."""
    depths = _DEPTHS.get(kind, ((), ()))[pixels.shape[2] > 1]
    if pixels.dtype.name in ("uint8", *depths):
        return pixels
    if pixels.dtype.kind == "f" and "float32" in depths:
        return pixels.astype(np.float32)
    if "int32" in depths and pixels.dtype.itemsize > 1 and (pixels == pixels.astype("i4")).all():
        return pixels.astype(np.int32)
    levels = np.rint(pixels.astype(np.float64))
    low, high = levels.min(), levels.max()
    # Levels from 0 to 1 would all turn black, and a format for floats is chosen to keep fractions.
    needs_fractions = high <= 1 or "float32" in _DEPTHS.get(kind, [()])[0]
    if not 0 <= low <= high <= 255 or (needs_fractions and (levels != pixels).any()):
        raise MXNetError(
            f"{kind} cannot hold {pixels.dtype} pixels of {pixels.shape}, from {pixels.min()} to "
            f"{pixels.max()}: make them uint8, or use '.png' for uint16, and '.tiff' for one "
            "channel of int32 or float32"
        )
    return levels.astype(np.uint8)


def encode(pixels: np.ndarray, extension: str, quality: int) -> bytes:
    """From RGB order. For PNG, `quality` is a compression to 9."""
    from PIL import Image

    kind = Image.registered_extensions().get(extension.lower())
    if kind not in Image.SAVE or kind is None:
        raise MXNetError(f"expected an image format such as '.jpg' or '.png', got {extension!r}")
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise MXNetError(f"expected an image with 1, 3 or 4 channels last, got {pixels.shape}")
    pixels = _storable(np.atleast_3d(pixels), "PFM" if extension.lower() == ".pfm" else kind)
    if kind == "PNG":
        return _core.encode_png(pixels, min(max(int(quality), 0), 9))
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if kind == "JPEG" and picture.mode == "RGBA":
        picture = picture.convert("RGB")
    file = io.BytesIO()
    picture.save(file, kind, **({"quality": quality} if kind in ("JPEG", "WEBP") else {}))
    return file.getvalue()


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim < 3 or pixels.shape[2] < 3:
        return pixels
    return pixels.take([2, 1, 0, *range(3, pixels.shape[2])], axis=2)
