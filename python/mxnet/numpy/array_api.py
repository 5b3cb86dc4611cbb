"""The Array API's names for NumPy's functions and groups of dtypes."""

from typing import Any

import numpy

SYNONYMS = {
    "acos": "arccos",
    "acosh": "arccosh",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "bitwise_invert": "invert",
    "concat": "concatenate",
    "permute_dims": "transpose",
    "pow": "power",
}

boolean_dtypes = [numpy.bool_]
floating_dtypes = [numpy.float16, numpy.float32, numpy.float64]
integer_dtypes = [
    *(numpy.int8, numpy.int16, numpy.int32, numpy.int64),
    *(numpy.uint8, numpy.uint16, numpy.uint32, numpy.uint64),
]
numeric_dtypes = [*integer_dtypes, *floating_dtypes]


def add_synonyms(scope: dict[str, Any]) -> None:
    """Gives the functions in a module's `globals()` their other names."""
    scope.update({synonym: scope[name] for synonym, name in SYNONYMS.items()})
