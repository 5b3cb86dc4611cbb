"""The decoder of `transformer/decode`: its sizes and weights, which every peer shares.

It reads one token at a time. Each layer appends the token's key and value to its caches by
concatenation, and attends to them. A run starts from caches of one token.
"""

from __future__ import annotations

import numpy as np

LAYERS = 6
HEADS = 12
_MATRICES = {"query": (1, 1), "key": (1, 1), "value": (1, 1), "merge": (1, 1)}
_MATRICES |= {"expand": (4, 1), "contract": (1, 4)}


def layer_weights(layer: int, width: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The weight and the bias of each product."""
    generator = np.random.default_rng(layer)

    def draw(*shape: int) -> np.ndarray:
        return (2 * generator.random(shape, "float32") - 1) / np.float32(shape[-1] ** 0.5)

    return {
        name: (draw(rows * width, columns * width), draw(rows * width))
        for name, (rows, columns) in _MATRICES.items()
    }


def first_cache(batch: int, width: int) -> np.ndarray:
    return np.zeros((batch * HEADS, 1, width // HEADS), "float32")


def bytes_per_token(tokens: int, batch: int, width: int) -> float:
    """What a step has to read on average: all weights and caches."""
    weights = sum(rows * columns for rows, columns in _MATRICES.values()) * width**2
    return 4 * LAYERS * (weights + tokens * batch * width)
