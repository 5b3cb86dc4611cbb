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
# Otherwise it would have to pass gradients on, which the tape cannot.
ATTACH_GRAD_CUTS_GRAPH = _either(True, False)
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
        *("np.argsort", "np.array", "np.asarray", "np.full", "np.indices", "np.repeat", "np.sort"),
        *("npx.activation", "npx.fully_connected", "npx.load", "npx.save"),
    ),
)

# ---- Gluon
# By running it under a recorder, in place of calling `hybrid_forward` with symbols.
TRACES_FORWARD = _either(False, True)
# `collect_params` gives "0.weight" for "dense0_weight", and a parameter's own name has no prefix.
NAMES_PARAMETERS_BY_PATH = _either(False, True)
HYBRID_LAMBDA_TAKES_F = _either(True, False)
GROUP_NORM_HAS_GAMMA_PER_CHANNEL = _either(False, True)
# The reduction of each sample's elements in KLDivLoss and SDMLLoss.
DIVERGENCE_REDUCTION = _either("sum", "mean")
# Otherwise PoissonNLLLoss gives one number, and CosineEmbeddingLoss a column.
ALL_LOSSES_ARE_VECTORS = _either(False, True)

# ---- Training
# With `param_idx2name`, only the weights whose names end so are decayed.
DECAYED_NAMES: tuple[str, ...] = _either(("_weight", "_gamma"), ("",))
# Optimizers that have other defaults or formulas. See `optimizer/second_generation.py`.
REDEFINED_OPTIMIZERS: tuple[str, ...] = _either(
    (),
    (
        *("SGD", "NAG", "LARS", "SGLD", "DCASGD", "Ftrl", "FTML"),
        *("Adam", "Adamax", "Nadam", "AdaGrad", "AdaDelta", "RMSProp"),
    ),
)
