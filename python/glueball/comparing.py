"""Compares a converted model's results with the engine's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .model import Model, Types

_LEAST_MAGNITUDE = 0.01  # a runtime's sigmoid may have few correct digits in a tiny probability


def tolerance_for(types: Types) -> float:
    dtypes = {np.dtype(found.dtype).name for found in types.values()}
    # Where two programs round a sum differently, a code of int8 moves by a whole step.
    return 5e-2 if "int8" in dtypes else 1e-2 if "float16" in dtypes else 1e-4


def results_of(model: Model, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [x.asnumpy().astype(float) for x in model.deployed({})(model.arguments(arrays))]


def largest_error(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """Relative to each output's norm."""
    errors = [
        np.linalg.norm(got - want) / (np.linalg.norm(want) + _LEAST_MAGNITUDE * want.size**0.5 or 1)
        if got.shape == want.shape
        else 1
        for got, want in zip(results, expected)
    ]
    return float(np.max(errors))
