"""The cases in which MXNet gives a result and Glueball another, or none, and why that is right.

docs/compatibility.md tells users of each. A pattern is a regular expression that must match at the
start of a case's name, or after its kind.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    verdict: str
    pattern: str
    reason: str

    def matches(self, name):
        return any(re.match(self.pattern, part) for part in (name, name.partition(": ")[2]))


def wrong(pattern, reason):
    return Difference("is wrong", pattern, reason)


def undefined(pattern, reason):
    return Difference("leaves the result undefined", pattern, reason)


REAL_FUNCTIONS = (
    "exp|expm1|log(1p|2|10)?|(arc)?(sin|cos|tan)h?|degrees|radians|sqrt|cbrt|hypot|arctan2|"
    "copysign|ldexp|var|std|average|histogram|linalg.norm"
)

# The table of operators checks each of these gradients by finite differences.
GRADIENTS = [
    wrong(r"gradient: LeakyReLU\(act_type=selu|nn\.SELU", "It takes the output for the input."),
    wrong(r"gradient: SoftmaxActivation\(\)", "It differentiates over the channels alone."),
    wrong(r"gradient: SoftmaxOutput.*out_grad=True", "It multiplies by the output instead."),
    wrong(r"gradient: CTCLoss\(\) \[4, 4, 3\]", "A skipped sample has a loss of 0 and a gradient."),
    wrong(r"nn\.AvgPool2D.*ceil_mode", "It divides an overhanging window's by another count."),
    wrong(r"gradient: contrib\.box_nms.*center", "It ignores the change of format."),
    wrong(r"gradient: np\.(matmul\(\) \[2, 1,|einsum\(\) \[(1, 4|2, 1,))", "With broadcasting."),
    wrong(r"gradient: np\.(arctan2\(\) \[2, 3\]$|where\(.*\] \[2, 3\]$)", "Beside a number."),
    wrong(r"gradient: (np\.rot90|image\.flip_left_right)", "It is not turned back."),
    wrong(r"gradient: gather_nd", "With negative positions."),
    wrong(r"gradient: np\.linalg\.norm\((inf, \(|2, None)", "It has the head gradient squared."),
    wrong(r"gradient: (power\(0\)|prod\(axis=1\) \[2, 3\]|np\.linalg\.norm\(\))", "NaN at zero."),
    wrong(r"sparse gradient: (norm\(axis|_internal\._hypot)", "NaN at zero."),
    undefined(r"sparse gradient: MAERegressionOutput", "That of the labels is never written."),
    wrong(
        r"gradient: (np\.(var|std|percentile|quantile|unique|bincount|atleast_|linalg\.(pinv|eig))"
        r"|(expression|op\.transpose)\(\) \[2, 3, 3\])",
        "It is zero. The unnamed rows are those of `eig` and `eigh`.",
    ),
]

NUMBERS = [
    wrong(rf"int32: np\.({REAL_FUNCTIONS})\(|np\.sqrt\(\) int32", "It truncates the result."),
    wrong(r"int32: (norm|moments|image\.random_hue)\(", "It truncates at each step."),
    wrong(
        r"int32: np\.\w+\((1\.3)?\) \[2, 3\]( #\d)?$"
        r"|np\.(multiply\(2\.5|less\(300|greater_equal\(0\.5)",
        "It truncates or wraps a number to the array's dtype.",
    ),
    wrong(
        r"int32: (image\.normalize|contrib\.(div_sqrt_dim|hawkesll|isinf|isfinite))",
        "It runs a formula for floats on integers.",
    ),
    wrong(r"np\.(full|arange)\(.*1152921504606846", "It passes int64 numbers as doubles."),
    wrong(r"np\.linspace\(-2, 1, 8.*int32", "It truncates, and so gives 0 twice its share."),
    wrong(r"np\.around\(-1\) int32", "It truncates before it rounds."),
    wrong(r"(mean\(\) (uint8|float16)\[300|np\.bincount\(\) uint8)", "The sum overflows."),
    wrong(r"float16: image\.random_hue", "It rounds at each step."),
    wrong(r"special: power\(-?0\.5", "The root of minus infinity is a number."),
    wrong(r"Pooling\(kernel=\(2,\)\) \[1, 1, 4\]", "A maximum hides NaN."),
    undefined(r"special: np\.copysign", "The sign of NaN."),
    undefined(
        r"special: cast|int32: (log1p|arcsin|arccos|arctanh|erfinv|gamma|gammaln)\(",
        "NaN or infinity as an integer.",
    ),
    undefined(
        r"argsort\((\) \[7\]|is_ascend=False, dtype=int32)|topk\(k=3\)", "The order of ties."
    ),
]

OPERATORS = [
    wrong(r"contrib\.bipartite_matching\(True, 0\.5, 2", "It makes one match more than `topk`."),
    wrong(r"random_pdf_uniform\(\) \[1, 3\]", "The density outside the bounds is not 0."),
    wrong(r"image\.random_saturation", "Its grey comes from the blue channel alone."),
    wrong(r"mp_lamb_update_phase2", "It leaves the float32 weight as it was."),
    wrong(r"symbol: .*multi_(mp_|adamw)", "It lists their states apart, but cannot bind them."),
    wrong(r"np\.reshape\(\(3, 4\), F", "It ignores `order`."),
    wrong(r"np\.average\(axis=0, returned", "The sum of weights lacks NumPy's shape."),
    wrong(r"recurrent\(\) .*(\[180\] .* #2|int32\[3\])", "It ignores clipping and lengths."),
    wrong(r"contrib\.quantized_fully_connected.*700", "Its sums saturate on AVX2."),
    wrong(r"contrib\.quantized_rnn", "With oneDNN, it rounds its float output to 8 bits."),
    wrong(r"contrib\.calibrate_entropy", "It treats the two ends of the histogram differently."),
    wrong(
        r"(operator|float64): BatchNorm\((\)|\w+=True\))",
        "With `fix_gamma`, inference overwrites the stored gamma.",
    ),
    wrong(r"contrib\.quantize_v2\(\) (\[2\]|uint8)", "Zeros become 127, and uint8 data wraps."),
    wrong(
        r"refusal: (reshape\(\(5, -1|contrib\.(PSROIPooling|interleaved_matmul_selfatt_qk)"
        r"|contrib\.index_copy|LRN\(nsize=2|argsort\(dtype=uint8|histogram\(0|np\.pad\(\(1, -1"
        r"|np\.linalg\.svd|contrib\.quantize_v2\(min_calib_range=0\))",
        "It drops, wraps or makes up elements where it should refuse.",
    ),
    undefined(
        r"refusal: (BatchNorm|CTCLoss\(\) \[4, 1)|softmax\(axis=1, use_length|contrib\.RROIAlign"
        r"|contrib\.ROIAlign\(\(1, 1\), 1\)",
        "It reads outside an array, for a shape, label, length or region that does not fit.",
    ),
    undefined(
        r"LeakyReLU\(act_type=rrelu|image\.flip_left_right|np\.linalg\.det\(\) \[2, 0, 0",
        "It leaves unwritten the slopes in inference, an odd middle column and an empty product.",
    ),
]

TRAINING = [
    wrong(r"adamax\(\) .*row_sparse$", "A weight that has had no gradient becomes NaN."),
    wrong(
        r"nag_mom_update|nag\(momentum.*wd.* row_sparse float32",
        "The velocity depends on whether the result is written over the weight.",
    ),
    wrong(r"nn\.BatchNorm(ReLU)?\(scale=False", "It overwrites a gamma that is not being trained."),
    wrong(r"pearsonr\(average=micro", "`get_global` gives 0."),
    wrong(r"arrays\(.*form=csr", "The batches of a CSR array are dense."),
    wrong(
        r"iterator: .*num_parts=2", "It cuts files by bytes, and `ImageIter` drops the remainder."
    ),
    Difference(
        "computes the same with other inner nodes",
        r"graph: (contrib\.nn\.PixelShuffle3D|loss\.)",
        "They have no parameters, so no file depends on their names.",
    ),
]

DIFFERENCES = GRADIENTS + NUMBERS + OPERATORS + TRAINING


def reason_for(name):
    return next((each for each in DIFFERENCES if each.matches(name)), None)
