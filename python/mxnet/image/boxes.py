"""The labels of object detection.

An object is a row of (class, left, top, right, bottom, anything else), in fractions of the picture.
A window is (left, top, width, height) in the same units, and may reach beyond the picture.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..base import MXNetError


def split_label(label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The header and a copy of the objects of a flat label, which opens with both their widths."""
    label = np.array(label, np.float32).ravel()
    header, width = (int(label[0]), int(label[1])) if label.size >= 2 else (0, 0)
    if not 2 <= header <= label.size or width < 5 or (label.size - header) % width:
        raise MXNetError(
            "a detection label must be the header's width, an object's width (5 or more), the rest "
            f"of the header and whole objects; got {label.size} values that start {label[:2]}"
        )
    return label[:header], label[header:].reshape(-1, width)


def areas(objects: np.ndarray) -> np.ndarray:
    return np.maximum(objects[:, 3:5] - objects[:, 1:3], 0).prod(axis=1)


def seen_through(objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
    """The objects in fractions of the window, and cut off at its edges."""
    seen = objects.copy()
    seen[:, 1:5] = ((objects[:, 1:5] - np.tile(window[:2], 2)) / np.tile(window[2:], 2)).clip(0, 1)
    return seen


def overlaps(objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
    """The area of each object that is within the window."""
    return areas(seen_through(objects, window)) * (window[2] * window[3])


def coverages(objects: np.ndarray, window: Sequence[float]) -> np.ndarray:
    """The share of each object that is within the window."""
    return overlaps(objects, window) / np.maximum(areas(objects), 1e-12)


def mirrored(objects: np.ndarray) -> np.ndarray:
    flipped = objects.copy()
    flipped[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return flipped
