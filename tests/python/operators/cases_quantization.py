import numpy as np
from scipy.stats import entropy

from operators.case import Case, Refused, op


def bins_to_keep(counts, levels=4):
    def divergence(bins):
        clipped = counts[:bins].copy()
        clipped[-1] += counts[bins:].sum()
        merged = np.zeros(bins)
        for level in range(levels):
            group = slice(level * bins // levels, (level + 1) * bins // levels)
            merged[group] = (
                counts[group].sum() / max((counts[group] > 0).sum(), 1) * (counts[group] > 0)
            )
        merged[-1] = merged[-1] or 0.5
        return entropy(clipped, merged)

    return np.int64([min(range(len(counts), levels - 1, -1), key=divergence)])


def codes(elements, dtype, low, high):
    return lambda *inputs: [np.array(elements, dtype), np.float32([low]), np.float32([high])]


NUMBERS = np.float32([-3, -0.4, 0, 0.5, 2])
RANGE = np.float32([-1]), np.float32([2])

CASES = [
    Case(
        op("contrib.quantize"),
        codes([0, 51, 85, 128, 255], "uint8", -1, 2),
        np.float32([-3, -0.4, 0, 0.505, 2]),
        *RANGE,
    ),
    Case(
        op("contrib.quantize", out_type="int8"),
        codes([-127, -25, 0, 32, 127], "int8", -2, 2),
        NUMBERS,
        *RANGE,
    ),
    Case(
        op("contrib.dequantize"), lambda *_: np.float32([-1, 0, 2]), np.uint8([0, 85, 255]), *RANGE
    ),
    Case(
        op("contrib.dequantize"), lambda *_: np.float32([-2, 0, 2]), np.int8([-127, 0, 127]), *RANGE
    ),
    Refused(op("contrib.dequantize"), NUMBERS, *RANGE, match="int8 or uint8"),
    Case(op("contrib.quantize_v2"), codes([-127, -17, 0, 21, 85], "int8", -3, 3), NUMBERS),
    Case(
        op("contrib.quantize_v2", out_type="auto", min_calib_range=0, max_calib_range=1.5),
        codes([0, 0, 0, 85, 255], "uint8", 0, 1.5),
        NUMBERS,
    ),
    Case(
        op("contrib.quantize_v2", out_type="auto", min_calib_range=-1, max_calib_range=2),
        codes([-127, -25, 0, 32, 127], "int8", -2, 2),
        NUMBERS,
    ),
    Refused(op("contrib.quantize_v2", min_calib_range=0), NUMBERS, match="both"),
    Case(
        op("_internal._entropy_clip", levels=4),
        bins_to_keep,
        np.float64([900, 500, 310, 90, 70, 20, 0, 9, 0, 0, 0, 1, 0, 0, 0, 1]),
    ),
    Case(
        op("_internal._entropy_clip", levels=4), bins_to_keep, np.float64([90, 30, 7, *[0] * 8, 1])
    ),
    Refused(op("_internal._entropy_clip", levels=9), NUMBERS, match="at least"),
]
