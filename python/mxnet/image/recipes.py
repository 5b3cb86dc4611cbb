"""The augmentations of the record iterators, on NumPy pictures of (height, width, channels).

A recipe is only its settings. It draws from the generator that it is given, so that threads can
share it and still give the same batches on every run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import ndarray as nd
from ..base import MXNetError
from ..context import cpu
from . import boxes
from .augmenters import LUMA, PCA_VALUES, PCA_VECTORS
from .functions import imresize


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def _within(spread: float, rng: Generator) -> float:
    return rng.uniform(-spread, spread) if spread else 0.0


def _shift_hls(pixels: np.ndarray, hue: float, light: float, saturation: float) -> np.ndarray:
    """Adds to each pixel's hue, of which 180 is a full turn, and to the others, which reach 255."""
    if not (hue or light or saturation):
        return pixels
    if pixels.shape[2] < 3:
        return _to_bytes(pixels + np.float32(light))
    red, green, blue = np.moveaxis(pixels[..., :3], 2, 0).astype(np.float32)
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    chroma = high - low
    sixths = np.select(
        [high == red, high == green],
        [green - blue, blue - red + 2 * chroma],
        red - green + 4 * chroma,
    )
    twelfths = 2 * sixths / np.maximum(chroma, 1) + hue / 15
    vividness = (chroma / np.maximum(255 - abs(high + low - 255), 1) + saturation / 255).clip(0, 1)
    middle = ((high + low) / 2 + light).clip(0, 255)
    reach = vividness * np.minimum(middle, 255 - middle)
    shifted = pixels.copy()
    for channel, offset in enumerate((0, 8, 4)):
        phase = (twelfths + offset) % 12
        shifted[..., channel] = _to_bytes(
            middle - reach * np.minimum(phase - 3, 9 - phase).clip(-1, 1)
        )
    return shifted


@dataclass(frozen=True)
class _Recipe:
    resize: int = -1  # the shorter side, before anything else
    inter_method: int = 1

    def _resized(
        self, pixels: np.ndarray, width: float, height: float, rng: Generator
    ) -> np.ndarray:
        size = max(int(width), 1), max(int(height), 1)
        if size == pixels.shape[1::-1]:
            return pixels
        method = int(rng.integers(5)) if self.inter_method == 10 else self.inter_method
        return imresize(nd.array(pixels, cpu(), np.uint8), *size, method).asnumpy()

    def _presized(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        height, width = pixels.shape[:2]
        if self.resize <= 0:
            return pixels
        shorter = min(height, width)
        return self._resized(
            pixels, self.resize * width // shorter, self.resize * height // shorter, rng
        )


@dataclass(frozen=True)
class ClassificationRecipe(_Recipe):
    """Resizes, warps, pads, crops to size, recolours and mirrors, in that order."""

    # Warping, with angles in degrees. Without a minimum, the maximum aspect is a spread about 1.
    rotate: int = -1
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_img_size: float = 0
    max_img_size: float = 1e10
    fill_value: int = 255
    pad: int = 0
    # Cropping: to a random area and aspect, to a square of random size, or else to the final size.
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_crop_size: int = -1
    max_crop_size: int = -1
    rand_crop: bool = False
    # Colour.
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    pca_noise: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    mirror: bool = False
    rand_mirror: bool = False

    def __call__(
        self, pixels: np.ndarray, label: Any, size: Sequence[int], rng: Generator
    ) -> tuple[np.ndarray, Any]:
        pixels = self._warped(self._presized(pixels, rng), rng)
        if self.pad > 0:
            pixels = np.pad(
                pixels, [(self.pad,), (self.pad,), (0,)], constant_values=self.fill_value
            )
        pixels = self._recoloured(self._cropped(pixels, size[0], size[1], rng), rng)
        is_mirrored = self.mirror or (self.rand_mirror and rng.random() < 0.5)
        return pixels[:, ::-1] if is_mirrored else pixels, label

    def _aspect(self, rng: Generator) -> float:
        if self.min_aspect_ratio is None:
            return 1 + _within(self.max_aspect_ratio, rng)
        return rng.uniform(self.min_aspect_ratio, self.max_aspect_ratio)

    def _warped(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        from PIL import Image

        scale = aspect = 1.0
        if not self.random_resized_crop:
            scale, aspect = (
                rng.uniform(self.min_random_scale, self.max_random_scale),
                self._aspect(rng),
            )
        limit = self.max_rotate_angle
        degrees = (
            self.rotate if self.rotate > 0 else rng.integers(-limit, limit + 1) if limit > 0 else 0
        )
        shear = _within(self.max_shear_ratio, rng)
        old = pixels.shape[1::-1]
        new = tuple(
            max(int(min(max(scale * side, self.min_img_size), self.max_img_size)), 1)
            for side in old
        )
        if (scale, aspect, degrees, shear, new) == (1, 1, 0, 0, old):
            return pixels
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        stretch = 2 * scale / (1 + aspect) * np.array([[1, shear * aspect], [0, aspect]])
        inverse = np.linalg.inv(stretch @ [[cos, sin], [-sin, cos]])
        origin = np.divide(old, 2) - inverse @ np.divide(new, 2)
        filters = {
            0: Image.Resampling.NEAREST,
            2: Image.Resampling.BICUBIC,
            4: Image.Resampling.BICUBIC,
        }
        picture = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels).transform(
            (new[0], new[1]),
            Image.Transform.AFFINE,
            np.column_stack([inverse, origin]).ravel().tolist(),
            filters.get(self.inter_method, Image.Resampling.BILINEAR),
            fillcolor=(self.fill_value,) * pixels.shape[2],
        )
        return np.atleast_3d(np.asarray(picture))

    def _cropped(self, pixels: np.ndarray, width: int, height: int, rng: Generator) -> np.ndarray:
        rows, columns = pixels.shape[:2]
        part, is_random = self._part_size(columns, rows, rng), self.rand_crop
        if part is None:
            part, is_random = (width, height), is_random and not self.random_resized_crop
            growth = max(width / columns, height / rows, 1)
            pixels = self._resized(
                pixels, max(columns * growth, width), max(rows * growth, height), rng
            )
        elif self.random_resized_crop:
            is_random = True
        rooms = (pixels.shape[1] - part[0], pixels.shape[0] - part[1])
        left, top = (rng.integers(room + 1) if is_random else room // 2 for room in rooms)
        return self._resized(pixels[top : top + part[1], left : left + part[0]], width, height, rng)

    def _part_size(self, columns: int, rows: int, rng: Generator) -> tuple[int, int] | None:
        """The size of a crop that is then resized, or None for a crop of the final size."""
        if self.random_resized_crop:
            for _ in range(10):
                area = rng.uniform(self.min_random_area, self.max_random_area) * columns * rows
                aspect = self._aspect(rng) ** (1 if rng.random() < 0.5 else -1)
                width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
                if 0 < width <= columns and 0 < height <= rows:
                    return width, height
        elif (self.min_crop_size, self.max_crop_size) != (-1, -1):
            if not 0 < self.min_crop_size <= self.max_crop_size <= min(columns, rows):
                raise MXNetError(
                    f"crops of {self.min_crop_size} to {self.max_crop_size} pixels do not fit "
                    f"a picture of {columns} by {rows}"
                )
            side = int(rng.integers(self.min_crop_size, self.max_crop_size + 1))
            return side, side
        return None

    def _recoloured(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        luma = LUMA.astype(np.float32) if pixels.shape[2] == 3 else np.ones(1, np.float32)
        # Each moves the pixels away from something: black, the mean grey or their own grey.
        jitters = [
            (self.brightness, lambda: 0),
            (self.contrast, lambda: (pixels @ luma).mean()),
            (self.saturation, lambda: (pixels @ luma)[..., None]),
        ]
        for which in rng.permutation(3) if any(spread for spread, _ in jitters) else ():
            spread, anchor = jitters[which]
            if change := np.float32(_within(spread, rng)):
                pixels = _to_bytes(pixels.astype(np.float32) * (1 + change) - anchor() * change)
        # A sum of two draws makes small shifts likelier than large.
        spreads = (self.random_h, self.random_l, self.random_s)
        pixels = _shift_hls(
            pixels, *(0.2 * _within(s, rng) + 0.8 * _within(s, rng) for s in spreads)
        )
        if self.pca_noise > 0 and pixels.shape[2] == 3:
            shift = PCA_VECTORS @ (rng.normal(0, self.pca_noise, 3) * PCA_VALUES)
            pixels = _to_bytes(pixels + shift.astype(np.float32))
        return pixels


@dataclass(frozen=True)
class DetectionRecipe(_Recipe):
    """Resizes, recolours, mirrors, pads, crops and resizes again, and moves the boxes to match."""

    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    # Crops come from several samplers, and each of these bounds is one value or one for each. The
    # last six bound a crop's intersection with some object: over their union, the crop, the object.
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    max_crop_trials: Any = 25
    min_crop_scales: Any = 0
    max_crop_scales: Any = 1
    min_crop_aspect_ratios: Any = 1
    max_crop_aspect_ratios: Any = 1
    min_crop_overlaps: Any = 0
    max_crop_overlaps: Any = 1
    min_crop_sample_coverages: Any = 0
    max_crop_sample_coverages: Any = 1
    min_crop_object_coverages: Any = 0
    max_crop_object_coverages: Any = 1
    # A crop keeps the objects whose "center" it holds, or with which it has enough "overlap".
    crop_emit_mode: str = "center"
    emit_overlap_thresh: float = 0.3
    # "force" stretches to the final size. "fit" keeps the aspect, and "shrink" also never enlarges.
    resize_mode: str = "force"

    def __post_init__(self) -> None:
        if self.resize_mode not in ("force", "fit", "shrink"):
            raise MXNetError(
                f"resize_mode must be 'force', 'fit' or 'shrink', got {self.resize_mode!r}"
            )
        if self.crop_emit_mode not in ("center", "overlap"):
            raise MXNetError(
                f"crop_emit_mode must be 'center' or 'overlap', got {self.crop_emit_mode!r}"
            )

    def __call__(
        self, pixels: np.ndarray, label: Any, size: Sequence[int], rng: Generator
    ) -> tuple[np.ndarray, Any]:
        header, objects = boxes.split_label(label)
        pixels = self._recoloured(self._presized(pixels, rng), rng)
        if rng.random() < self.rand_mirror_prob:
            pixels, objects = pixels[:, ::-1], boxes.mirrored(objects)
        if rng.random() < self.rand_pad_prob and self.max_pad_scale > 1:
            scale = rng.uniform(1, self.max_pad_scale)
            window = (*-rng.uniform(0, scale - 1, 2), scale, scale)
            pixels, objects = self._reframed(pixels, objects, window)
        if rng.random() < self.rand_crop_prob:
            pixels, objects = self._cropped(pixels, objects, rng)
        if self.resize_mode != "force":
            rows, columns = pixels.shape[:2]
            scale = min(
                size[0] / columns, size[1] / rows, 1 if self.resize_mode == "shrink" else math.inf
            )
            size = (round(columns * scale), round(rows * scale))
        return self._resized(pixels, size[0], size[1], rng), np.concatenate(
            [header, objects.ravel()]
        )

    def _recoloured(self, pixels: np.ndarray, rng: Generator) -> np.ndarray:
        hue, light, saturation, contrast = (
            _within(spread, rng) if rng.random() < chance else 0
            for spread, chance in (
                (self.max_random_hue, self.random_hue_prob),
                (self.max_random_illumination, self.random_illumination_prob),
                (self.max_random_saturation, self.random_saturation_prob),
                (self.max_random_contrast, self.random_contrast_prob),
            )
        )
        pixels = _shift_hls(pixels, hue, light, saturation)
        return _to_bytes(pixels * np.float32(1 + contrast)) if contrast else pixels

    def _reframed(
        self, pixels: np.ndarray, objects: np.ndarray, window: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        sides = np.tile(pixels.shape[1::-1], 2)
        left, top, width, height = np.maximum(
            np.rint(window * sides), [-np.inf, -np.inf, 1, 1]
        ).astype(int)
        canvas = np.full((height, width, pixels.shape[2]), self.fill_value, np.uint8)
        part = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
        canvas[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
        return canvas, boxes.seen_through(objects, (left, top, width, height) / sides)

    def _setting(self, name: str, sampler: int) -> float:
        values = np.ravel(getattr(self, name))
        if values.size not in (1, self.num_crop_sampler):
            raise MXNetError(f"{name} needs 1 or {self.num_crop_sampler} values, got {values.size}")
        return values[sampler % values.size]

    def _bounds(self, name: str, sampler: int) -> tuple[float, float]:
        return self._setting(f"min_crop_{name}", sampler), self._setting(
            f"max_crop_{name}", sampler
        )

    def _cropped(
        self, pixels: np.ndarray, objects: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        for sampler in rng.permutation(self.num_crop_sampler):
            low, high = np.divide(
                self._bounds("aspect_ratios", sampler), pixels.shape[1] / pixels.shape[0]
            )
            for _ in range(int(self._setting("max_crop_trials", sampler))):
                scale = max(rng.uniform(*self._bounds("scales", sampler)), 1e-6)
                aspects = max(low, scale**2), min(high, scale**-2)
                stretch = math.sqrt(rng.uniform(min(aspects), max(aspects)))
                width, height = min(scale * stretch, 1), min(scale / stretch, 1)
                window = (rng.uniform(0, 1 - width), rng.uniform(0, 1 - height), width, height)
                kept = self._kept(objects, window)
                if not len(objects) or (kept.any() and self._suits(objects, window, sampler)):
                    return self._reframed(pixels, objects[kept], window)
        return pixels, objects

    def _kept(self, objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
        if self.crop_emit_mode == "overlap":
            return boxes.coverages(objects, window) > self.emit_overlap_thresh
        centres = (objects[:, 1:3] + objects[:, 3:5]) / 2 - window[:2]
        return np.asarray(((centres >= 0) & (centres < window[2:])).all(axis=1))

    def _suits(self, objects: np.ndarray, window: Sequence[float], sampler: int) -> bool:
        shared, area = boxes.overlaps(objects, window), window[2] * window[3]
        measures = {
            "overlaps": shared / (area + boxes.areas(objects) - shared),
            "sample_coverages": shared / area,
            "object_coverages": boxes.coverages(objects, window),
        }
        is_suited = np.ones(len(objects), bool)
        for name, values in measures.items():
            low, high = self._bounds(name, sampler)
            is_suited &= (low <= values) & (values.clip(max=1) <= high)
        return bool(is_suited.any())
