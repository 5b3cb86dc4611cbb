import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import entropy

from operators.case import Case, Refused, op
from seeds import SEED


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


def ends(*numbers):
    return [np.float32([number]) for number in numbers]


def drawn(dtype, *shape):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng([SEED, *shape])
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def sums(values, data_step, weight_step):
    bound = (2**31 - 1) * data_step * weight_step
    return [values.astype("int32"), *ends(-bound, bound)]


def dense_sums(x, w, bias, *_):
    in_units = np.trunc(bias * (3 / 127.5) / (2 / 255.5 * 1 / 127.5))
    return sums(x.astype(int) @ w.astype(int).T + in_units, 2 / 255, 1 / 127)


def convolution_sums(x, w, *_):
    windows = sliding_window_view(x.astype(int), (2, 2), (2, 3))
    return sums(np.einsum("nchwij,fcij->nfhw", windows, w.astype(int)), 2 / 127, 1 / 127)


def lstm_step(x, parameters, state, cell, scale, shift):
    weights, hidden, biases = parameters[:8].reshape(4, 2), parameters[8:12], parameters[12:]
    gates = weights @ ((x[0, 0] - shift) / scale) + hidden * state.item() + biases[:4] + biases[4:]
    enter, forget, _, leave = 1 / (1 + np.exp(-gates))
    return np.float32(leave * np.tanh(forget * cell + enter * np.tanh(gates[2])))


def intgemm(x, w, scaling, bias):
    step = abs(x).max() / 127
    return np.float32(np.round(x / step) @ w.T.astype(int) * step * scaling + bias)


NUMBERS = np.float32([-3, -0.4, 0, 0.5, 2])
RANGE = ends(-1, 2)
SIGNED, UNSIGNED = np.int8([[-100, 0, 50]]), np.uint8([[0, 100, 200]])
IMAGE = np.uint8([[[[1, 2, 9, 9], [4, 4, 9, 255]]]])
# With these ranges, a signed code is 1/100 and an unsigned one 1/200.
SIGNED_ENDS, UNSIGNED_ENDS = ends(-1.275, 1.275), ends(0, 1.2775)

CASES = [
    Case(op("contrib.quantize"), codes([0, 0, 0, 64, 255], "uint8", -1, 2), NUMBERS, *RANGE),
    Case(
        op("contrib.quantize", out_type="int8"),
        codes([-128, -25, 0, 32, 127], "int8", -2, 2),
        NUMBERS,
        *RANGE,
    ),
    Case(op("contrib.dequantize"), lambda x, *_: np.float32(x / 200), UNSIGNED, *UNSIGNED_ENDS),
    Case(op("contrib.dequantize"), lambda x, *_: np.float32(x / 100), SIGNED, *SIGNED_ENDS),
    Refused(op("contrib.dequantize"), NUMBERS, *RANGE, match="int8 or uint8"),
    Case(op("contrib.quantize_v2"), codes([-128, -17, 0, 21, 85], "int8", -3, 3), NUMBERS),
    Case(op("contrib.quantize_v2"), codes([0, 0], "int8", 0, 0), np.float32([0, 0])),
    Case(op("contrib.quantize_v2"), codes(UNSIGNED, "uint8", 0, 255), UNSIGNED),
    Case(
        op("contrib.quantize_v2", out_type="auto", min_calib_range=0, max_calib_range=1.5),
        codes([0, 0, 0, 85, 255], "uint8", 0, 1.5),
        NUMBERS,
    ),
    Case(
        op("contrib.quantize_v2", out_type="auto", min_calib_range=-1, max_calib_range=2.5),
        codes([-128, -20, 0, 26, 102], "int8", -2.5, 2.5),
        NUMBERS,
    ),
    Refused(op("contrib.quantize_v2", min_calib_range=0), NUMBERS, match="both"),
    Case(
        op("contrib.quantize_asym"),
        lambda x: [np.uint8([0, 133, 153, 204, 255]), *ends(51, 153)],
        np.float32([-3, -0.4, 0, 1, 2]),
    ),
    Case(
        op("contrib.requantize"),
        codes([-127, 32], "int8", -2, 2),
        np.int32([-(2**30), 2**28]),
        *ends(-4, 4),
    ),
    Case(
        op("contrib.requantize", out_type="auto", min_calib_range=0, max_calib_range=1.5),
        codes([0, 85], "uint8", 0, 1.5),
        np.int32([-(2**30), 2**28]),
        *ends(-4, 4),
    ),
    Case(
        op("contrib.quantized_fully_connected", num_hidden=3),
        dense_sums,
        drawn("uint8", 2, 700),
        drawn("int8", 3, 700),
        np.int8([-9, 0, 100]),
        *ends(0, 2, -1, 1, -3, 3),
    ),
    Case(
        lambda F, x, w, *rest: F.contrib.quantized_conv(
            x, w, None, *rest, kernel=(2, 2), num_filter=2, no_bias=True
        ),
        convolution_sums,
        drawn("int8", 1, 3, 4, 5),
        drawn("int8", 2, 3, 2, 2),
        *ends(-2, 2, -1, 1),
    ),
    Refused(
        op("contrib.quantized_conv", kernel=(3, 3), num_filter=2, no_bias=True),
        drawn("int8", 1, 3, 4, 5),
        drawn("int8", 2, 3, 2, 2),
        *ends(-2, 2, -1, 1),
        match="expected weight",
    ),
    Case(
        op("contrib.quantized_pooling", kernel=(2, 2), stride=(2, 2)),
        codes([[[[4, 255]]]], "uint8", -1, 2),
        IMAGE,
        *RANGE,
    ),
    Case(
        op("contrib.quantized_pooling", kernel=(2, 2), stride=(2, 2), pool_type="avg"),
        codes([[[[3, 70]]]], "uint8", -1, 2),
        IMAGE,
        *RANGE,
    ),
    Case(op("contrib.quantized_flatten"), codes([IMAGE.ravel()], "uint8", -1, 2), IMAGE, *RANGE),
    Case(
        op("contrib.quantized_act", act_type="relu"),
        codes([[0, 0, 50]], "int8", -1, 2),
        SIGNED,
        *RANGE,
    ),
    Case(
        op("contrib.quantized_embedding", input_dim=2, output_dim=1),
        codes([[7], [-5], [7]], "int8", -1, 2),
        np.float32([1, 0, 1]),
        np.int8([[-5], [7]]),
        *RANGE,
    ),
    Case(
        op("contrib.quantized_concat", num_args=2),
        codes([[-100, 0, 50, 0, 50, 100]], "int8", -1.275, 1.2775),
        SIGNED,
        UNSIGNED,
        *SIGNED_ENDS,
        *UNSIGNED_ENDS,
    ),
    Refused(op("contrib.quantized_concat", num_args=2), SIGNED, *RANGE, match="two ends"),
    Case(
        op("contrib.quantized_elemwise_add", min_calib_range=-2.55, max_calib_range=2.55),
        codes([[-50, 25, 75]], "int8", -2.55, 2.55),
        SIGNED,
        UNSIGNED,
        *SIGNED_ENDS,
        *UNSIGNED_ENDS,
    ),
    Case(
        lambda F, *inputs: F.contrib.dequantize(*F.contrib.quantized_elemwise_add(*inputs)),
        lambda *_: np.float32([[-1, 0.5, 1.5]]),
        SIGNED,
        UNSIGNED,
        *SIGNED_ENDS,
        *UNSIGNED_ENDS,
    ),
    Case(
        op("contrib.quantized_elemwise_mul"),
        lambda a, b, *_: sums(a.astype(int) * b, 1.275 / 127, 1.275 / 127),
        SIGNED,
        SIGNED,
        *SIGNED_ENDS * 2,
    ),
    Case(
        op("contrib.quantized_elemwise_mul", enable_float_output=True),
        lambda *_: np.float32([[1, 0, 0.25]]),
        SIGNED,
        SIGNED,
        *SIGNED_ENDS * 2,
    ),
    Case(
        op("contrib.quantized_batch_norm", eps=0, min_calib_range=-2.55, max_calib_range=2.55),
        codes([[-50, 50, 10]], "int8", -2.55, 2.55),
        SIGNED,
        *np.float32([[1, 1, 4], [0, 1, 0], [0, 0, 0.4], [1, 1, 4]]),
        *SIGNED_ENDS,
    ),
    Case(
        op("contrib.quantized_rnn", state_size=1, num_layers=1, mode="lstm"),
        lstm_step,
        np.uint8([[[30, 220]]]),
        np.linspace(-1, 1, 20, dtype="float32"),
        np.float32([[[0.5]]]),
        np.float32([[[-0.25]]]),
        *ends(100, 128),
    ),
    Case(op("contrib.intgemm_maxabsolute"), lambda x: np.float32([3]), NUMBERS),
    Case(
        op("contrib.intgemm_prepare_data"),
        lambda *_: np.int8([-127, -25, 0, 32, 127]),
        NUMBERS,
        *ends(2),
    ),
    Case(
        op("contrib.intgemm_prepare_weight"),
        lambda *_: np.int8([[-127, 32]]),
        np.float32([[-3, 0.5]]),
        *ends(2),
    ),
    Case(op("contrib.intgemm_prepare_weight", already_quantized=True), lambda x: x, SIGNED),
    Case(
        op("contrib.intgemm_take_weight"), lambda w, i: w[i], drawn("int8", 4, 3), np.int32([3, 0])
    ),
    Case(
        op("contrib.intgemm_fully_connected", num_hidden=2),
        intgemm,
        NUMBERS[None],
        drawn("int8", 2, 5),
        *ends(0.01),
        np.float32([1, -1]),
    ),
    Case(
        lambda F, x, w, b: F.contrib.intgemm_fully_connected(
            x, w, bias=b, num_hidden=2, out_type="int32"
        ),
        lambda x, w, bias: x.astype("int32") @ w.T + bias,
        drawn("int8", 3, 64),
        drawn("int8", 2, 64),
        np.int32([1, -1]),
    ),
    Case(
        lambda F, *inputs: F.contrib.calibrate_entropy(*inputs, num_quantized_bins=7)[0],
        lambda counts, edges: edges[
            9 + bins_to_keep(np.r_[counts[9], counts[10:] + counts[8::-1]])
        ],
        np.float32([1, 0, 0, 0, 0, 5, 40, 150, 250, 900, 250, 160, 50, 9, 0, 0, 0, 0, 0]),
        np.arange(20, dtype="float32") - 9.5,
    ),
    Case(
        op("_internal._entropy_clip", levels=4),
        bins_to_keep,
        np.float64([900, 500, 310, 90, 70, 20, 0, 9, 0, 0, 0, 1, 0, 0, 0, 1]),
    ),
    Case(
        op("_internal._entropy_clip", levels=4), bins_to_keep, np.float64([90, 30, 7, *[0] * 8, 1])
    ),
    Case(
        op("_internal._count_magnitudes", bins=4, width=2),
        lambda x: np.int64([1, 1, 0, 2]),
        NUMBERS,
    ),
    Refused(op("_internal._entropy_clip", levels=9), NUMBERS, match="at least"),
]
