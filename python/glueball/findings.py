"""Reads the outputs of detectors and segmenters, and draws them."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mxnet.base import printable

Finding = dict[str, Any]

_GREATEST_SHARE = 2  # boxes with no greater coordinate are in shares of the image's sides


def _named(number: int, labels: Sequence[str]) -> Finding:
    return {"class": number} | ({"label": labels[number]} if number < len(labels) else {})


def detections_in(outputs: Sequence[np.ndarray]) -> np.ndarray | None:
    """(batch, boxes, 6) of a class, a score and corners: one output, or three as GluonCV has."""
    rows = outputs[0]
    if len(outputs) >= 3 and outputs[2].ndim == 3 and outputs[2].shape[2] == 4:
        places = outputs[2].shape[:2]
        if any(x.shape not in (places, (*places, 1)) for x in outputs[:2]):
            return None
        rows = np.concatenate([x.reshape(*places, -1) for x in outputs[:3]], 2)
    if rows.ndim != 3 or rows.shape[2] != 6:
        return None
    classes, scores = rows[..., 0], rows[..., 1]
    are_classes = np.isfinite(classes) & (classes >= -1) & (classes == classes.round())
    return rows if are_classes.all() and not (abs(scores) > 1).any() else None


def boxes_in(detections: np.ndarray, threshold: float, labels: Sequence[str]) -> list[Finding]:
    """Best first for each image."""
    return [
        {"image": image, **_named(int(row[0]), labels), "score": row[1], "corners": row[2:]}
        for image, rows in enumerate(detections)
        for row in rows[np.argsort(-rows[:, 1], kind="stable")]
        if row[0] >= 0 and row[1] >= threshold
    ]


def segments_in(scores: np.ndarray, labels: Sequence[str]) -> list[Finding]:
    """The share of each image's pixels that each class has, the largest first."""
    segments = []
    for image, classes in enumerate(scores.argmax(1)):
        shares = np.bincount(classes.ravel()) / classes.size
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        segments += [{"image": image, **_named(int(i), labels), "share": shares[i]} for i in order]
    return segments


def _color(number: int) -> tuple[int, ...]:
    hue = number * 0.618 % 1  # the golden ratio keeps neighbouring classes far apart
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.8, 1))


def with_boxes(pixels: np.ndarray, boxes: Sequence[Finding]) -> Image.Image:
    picture = Image.fromarray(pixels)
    pen, sides = ImageDraw.Draw(picture), np.array(picture.size)
    are_shares = all(abs(box["corners"]).max() <= _GREATEST_SHARE for box in boxes)
    for box in reversed(boxes):
        corners = np.nan_to_num(box["corners"]).reshape(2, 2) * (sides if are_shares else 1)
        left, top, right, bottom = np.sort(corners.clip(0, sides - 1), 0).ravel().tolist()
        color = _color(box["class"])
        pen.rectangle((left, top, right, bottom), outline=color, width=2)
        caption = f"{printable(box.get('label', box['class']))} {box['score']:.2f}"
        pen.text((left + 3, top + 2), caption, color)
    return picture


def with_segments(pixels: np.ndarray, scores: np.ndarray) -> Image.Image:
    """`scores` are (classes, height, width)."""
    picture = Image.fromarray(pixels)
    palette = np.array([_color(number) for number in range(len(scores))], np.uint8)
    tints = Image.fromarray(palette[scores.argmax(0)])
    return Image.blend(picture, tints.resize(picture.size, Image.Resampling.NEAREST), 0.5)
