"""`glueball run` on detectors and segmenters."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mxnet as mx

S = mx.sym
BOXES = np.array([[[0, 0.3, 0, 0, 5, 5], [1, 0.9, 2, 1, 13, 10], [-1] * 6]], "float32")


def save_detector(arrange, boxes=BOXES):
    rows = S.broadcast_add(S.var("rows", shape=boxes.shape), S.var("data").sum() * 0)
    mx.model.save_checkpoint("net", 0, arrange(rows), {"rows": mx.nd.array(boxes)}, {})


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: S.Group([x.slice_axis(2, *ends) for ends in ((0, 1), (1, 2), (2, 6))]),
        lambda x: S.Group([*x.slice_axis(2, 0, 2).split(2, 2, True), x.slice_axis(2, 2, 6)]),
    ],
    ids=["one output", "GluonCV", "CenterNet"],
)
def test_boxes_are_listed(glueball, pixels, arrange):
    save_detector(arrange)
    Path("names.txt").write_text("cat\ndog\n")
    lines = glueball("run net photo.png --labels names.txt").splitlines()
    assert [line.split() for line in lines[2:]] == [["1", "0.900", "2", "1", "13", "10", "dog"]]
    boxes = glueball.json("run net photo.png --threshold 0.2")[0]["boxes"]
    assert [(box["class"], box["corners"]) for box in boxes] == [
        (1, [2, 1, 13, 10]),
        (0, [0, 0, 5, 5]),
    ]
    assert "no box" in glueball("run net photo.png --threshold 0.95")


@pytest.mark.parametrize("unit", [(1, 1), (16, 12)], ids=["pixels", "shares"])
def test_boxes_are_drawn(glueball, pixels, unit):
    save_detector(lambda x: x, BOXES / np.array([1, 1, *unit, *unit], "float32"))
    glueball("run net photo.png --draw boxes.png")
    is_changed = (np.asarray(Image.open("boxes.png")) != pixels).any(2)
    assert is_changed[1:10, 2].all() and not is_changed[:, :2].any() and not is_changed[0].any()
    assert "is an input" in glueball.error("run net photo.png --draw photo.png")
    assert "boxes.png" in glueball.error("run net photo.png --draw boxes.txt")


def test_segments_are_counted_and_drawn(glueball, pixels):
    red = S.var("data").slice_axis(1, 0, 1)
    S.concat(red, 127.5 + 0 * red).save("net-symbol.json")
    shares = {x["class"]: x["share"] for x in glueball.json("run net photo.png")[0]["segments"]}
    assert shares[0] == pytest.approx((pixels[..., 0] > 127).mean())
    assert f"{shares[1]:.1%}" in glueball("run net photo.png photo.png --draw tinted.png")
    tints = 2 * np.asarray(Image.open("tinted-1.png"), int) - pixels
    assert ((tints[..., 0] > 200) == (pixels[..., 0] > 127)).all()


def test_other_outputs_cannot_be_drawn(glueball, pixels):
    S.var("data").mean((2, 3)).save("net-symbol.json")
    assert "needs boxes" in glueball.error("run net photo.png --draw out.png")
