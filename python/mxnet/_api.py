"""Every call that MXNet 1.9 and 2.0 give different meanings, and which of the two holds.

The rest of the package reads these settings, and never asks for the version.
"""

import os
from typing import TypeVar

_Value = TypeVar("_Value")

NAME = os.environ.get("GLUEBALL_API") or "1.9"
if NAME not in ("1.9", "2.0"):
    raise ValueError(f"GLUEBALL_API must be 1.9 or 2.0, but is {NAME!r}")


def _either(in_1_9: _Value, in_2_0: _Value) -> _Value:
    return in_2_0 if NAME == "2.0" else in_1_9


VERSION = _either("1.9.1", "2.0.0")
# Ends the message of an error that a program for the other API would get.
HINT = _either(". If the program is for MXNet 2.0, set GLUEBALL_API=2.0", "")

# ---- Arrays
STARTS_IN_NUMPY_MODE = _either(False, True)
# Otherwise a recorded result keeps its gradient, and passes it on.
ATTACH_GRAD_CUTS_GRAPH = _either(True, False)
# Otherwise `x **= y` makes a new `mx.np` array.
POWER_WORKS_IN_PLACE = _either(False, True)
# Otherwise any `mx.np` array of one integer is.
ONLY_SCALARS_ARE_INDICES = _either(False, True)
# Whether `set_np_default_dtype` can choose float64. See `numpy/default_dtype.py`.
HAS_DEFAULT_DTYPE_SWITCH = _either(False, True)
# Otherwise `nd.load` gives a list for an npz file whose arrays were saved without names.
NPZ_ALWAYS_LOADS_AS_DICT = _either(False, True)
# Whether `nd.random.multinomial` counts the outcomes of trials, or gives each trial's outcome.
MULTINOMIAL_COUNTS = _either(False, True)
# Whether an executor lists the gradient array of an argument whose `grad_req` is "null".
LISTS_UNUSED_GRADIENTS = _either(True, False)
# What works under either API, but this one's own lists of choices and functions do not name.
UNLISTED: frozenset[str] = _either(
    frozenset(
        """log_sigmoid mish cross cumprod floor_divide fmax fmin fmod gcd kron logaddexp logical_and
        logical_or logical_xor median nanstd nansum nanvar triu""".split()  # noqa: SIM905
    ),
    frozenset(),
)
# Functions whose arguments come in another order, or as `name in 2.0:name in 1.9`.
REORDERED: dict[str, str] = _either(
    {},
    {
        **dict.fromkeys(
            ("np.all", "np.any", "np.max", "np.amax", "np.min", "np.amin"), "a axis out keepdims"
        ),
        "np.sum": "a axis dtype out keepdims initial",
        "np.std": "a axis dtype out correction:ddof keepdims",
        "np.var": "a axis dtype out correction:ddof keepdims",
        "npx.batch_dot": "a:lhs b:rhs transpose_a transpose_b forward_stype",
        "npx.batch_norm": "x:data gamma beta running_mean:moving_mean running_var:moving_var eps "
        "momentum fix_gamma use_global_stats output_mean_var axis",
        "npx.log_softmax": "data axis",
        "npx.one_hot": "data:indices depth on_value off_value dtype",
        "npx.pick": "data index axis mode keepdims",
        "npx.pooling": "data kernel stride pad pool_type pooling_convention global_pool cudnn_off "
        "p_value count_include_pad layout",
        "npx.rnn": "data parameters state state_cell sequence_length mode state_size num_layers "
        "bidirectional state_outputs p use_sequence_length projection_size",
        "npx.softmax": "data length axis temperature use_length dtype",
    },
)
# Functions that have other defaults or results. See `numpy/second_generation.py`.
REDEFINED: tuple[str, ...] = _either(
    (),
    (
        *("np.argsort", "np.array", "np.asarray", "np.full", "np.indices", "np.sort"),
        *("np.bitwise_left_shift", "np.bitwise_right_shift"),
        *("np.interp", "np.result_type", "np.linalg.lstsq", "np.linalg.matrix_rank"),
        *("npx.activation", "npx.deconvolution", "npx.fully_connected", "npx.load", "npx.save"),
    ),
)

# ---- Gluon
# By running it under a recorder, in place of calling `hybrid_forward` with symbols.
TRACES_FORWARD = _either(False, True)
# `collect_params` gives "0.weight" for "dense0_weight", and a parameter's own name has no prefix.
NAMES_PARAMETERS_BY_PATH = _either(False, True)
# Whether a sequence of blocks spreads a tuple or list that one gives over the next one's arguments.
SEQUENCES_SPREAD_RESULTS = _either(False, True)
# `rnn_param`, in place of `l0_i2h_weight` and so on.
RECURRENT_LAYERS_HAVE_ONE_PARAMETER = _either(False, True)
# Whether `CenterCrop` and `RandomResizedCrop` are hybrid blocks, and draw from `mx.random`.
CROPS_ARE_OPERATORS = _either(False, True)
# Whether programs take `_children` to hold references, and so call a child to get it.
CHILDREN_ARE_REFERENCES = _either(False, True)
# Whether the built-in layers make `mx.np` parameters outside NumPy mode too.
LAYERS_ARE_ALWAYS_NUMPY = _either(False, True)
HYBRID_LAMBDA_TAKES_F = _either(True, False)
GROUP_NORM_HAS_GAMMA_PER_CHANNEL = _either(False, True)
# The reduction of each sample's elements in KLDivLoss and SDMLLoss.
DIVERGENCE_REDUCTION = _either("sum", "mean")
# Otherwise PoissonNLLLoss gives one number, and CosineEmbeddingLoss a column.
ALL_LOSSES_ARE_VECTORS = _either(False, True)

# ---- Training
# With `param_idx2name`, only the weights whose names end so are decayed.
DECAYED_NAMES: tuple[str, ...] = _either(("_weight", "_gamma"), ("",))
# The default of what GroupAdaGrad adds to the root, in place of `eps` under it.
GROUP_ADAGRAD_EPSILON: float | None = _either(None, 1e-6)
# Optimizers that have other defaults or formulas. See `optimizer/second_generation.py`.
REDEFINED_OPTIMIZERS: tuple[str, ...] = _either(
    (),
    (
        *("SGD", "NAG", "LARS", "SGLD", "DCASGD", "Ftrl", "FTML"),
        *("Adam", "Adamax", "Nadam", "AdaGrad", "AdaDelta", "RMSProp"),
    ),
)
