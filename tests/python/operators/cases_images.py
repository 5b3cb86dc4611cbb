import colorsys

import numpy as np

from operators.case import Case, Refused, constant, op, uniform
from seeds import SEED

COLOURS = constant(uniform((4, 5, 3), 0, 255))
BYTES = np.random.default_rng(SEED).integers(0, 256, (4, 6, 3), dtype=np.uint8)
LUMA = [0.299, 0.587, 0.114]


def turned(pixel):
    hue, light, saturation = colorsys.rgb_to_hls(*pixel / 255)
    return np.multiply(colorsys.hls_to_rgb((hue + 0.3) % 1, light, saturation), 255)


def fixed(name, amount, reference, pixels=COLOURS):
    return Case(
        op(f"image.random_{name}", amount, amount),
        reference,
        pixels,
        gradient=False,
        tolerance=1e-3,
    )


def resized(size, interp, reference):
    return Case(
        op("image.resize", size, interp=interp),
        reference,
        constant((4, 6, 2)),
        gradient=False,
        float64=False,
    )


CASES = [
    Case(op("image.to_tensor"), lambda x: x.transpose(2, 0, 1) / 255, BYTES, dtype="float32"),
    Case(
        op("npx.image.to_tensor"),
        lambda x: x.transpose(0, 3, 1, 2) / 255,
        BYTES[None],
        dtype="float32",
    ),
    Case(
        op("image.normalize", (1, 2, 3), 2),
        lambda x: (x - np.reshape([1, 2, 3], (3, 1, 1))) / 2,
        (2, 3, 2, 2),
    ),
    Case(op("image.crop", 1, 2, 3, 2), lambda x: x[2:4, 1:4], (4, 5, 3)),
    Case(op("image.flip_left_right"), lambda x: x[:, ::-1], (2, 3, 3)),
    Case(op("image.flip_top_bottom"), lambda x: x[:, ::-1], (2, 2, 3, 1)),
    resized((3, 2), 0, lambda x: x[::2, ::2]),
    resized((3, 2), 1, lambda x: x.reshape(2, 2, 3, 2, 2).mean((1, 3))),
    resized((2, 1), 3, lambda x: x.reshape(1, 4, 2, 3, 2).mean((1, 3))),
    resized((12, 8), 3, lambda x: x.repeat(2, 0).repeat(2, 1)),
    resized((6, 4), 4, lambda x: x),
    resized((6, 1), 2, lambda x: np.tensordot([[-3, 19, 19, -3]], x, 1) / 32),
    fixed("brightness", 1.5, lambda x: np.minimum(x * 1.5, 255).astype(np.uint8), BYTES),
    fixed("contrast", 0.4, lambda x: 0.4 * x + 0.6 * (x @ LUMA).mean()),
    fixed("saturation", 0.4, lambda x: 0.4 * x + 0.6 * (x @ LUMA)[..., None]),
    fixed("hue", 0.3, lambda x: np.apply_along_axis(turned, 2, x)),
    Case(
        op("image.adjust_lighting", (1, 0, 0)),
        lambda x: x - 55.46 * np.array([0.5675, 0.5808, 0.5836]),
        COLOURS,
        gradient=False,
        tolerance=1e-4,
    ),
    Refused(op("image.to_tensor"), (4, 4), match="3 axes"),
    Refused(op("image.crop", 3, 0, 3, 2), (4, 5, 3), match="does not lie within"),
    Refused(op("image.resize", 0), (4, 5, 3), match="positive"),
    Refused(op("image.normalize", (1, 2)), (3, 2, 2), match="each of 3 channels"),
]
