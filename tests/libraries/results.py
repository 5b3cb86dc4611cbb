"""Comparisons of what networks give."""

import numpy as np


def to_numpy(outputs):
    """The arrays in nested lists, as a flat list."""
    if isinstance(outputs, list | tuple):
        return [array for output in outputs for array in to_numpy(output)]
    return [outputs.asnumpy()]


def assert_close(actual, expected, tolerance=1e-4):
    """Compares lists of arrays by relative L2 error. One of zeros, or with a NaN, always fails."""
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected]
    for first, second in zip(actual, expected):
        first, second = first.astype(float), second.astype(float)
        assert np.linalg.norm(first - second) < tolerance * np.linalg.norm(second)


def assert_same_detections(actual, expected):
    """Compares classes, scores and boxes. Rounding may reorder near ties, or tip a suppression."""
    assert [a.shape for a in actual] == [e.shape for e in expected]
    tables = (
        np.hstack([part.reshape(arrays[0].size, -1) for part in arrays[:3]])
        for arrays in (actual, expected)
    )
    found, wanted = (table[table[:, 1] > 0] for table in tables)
    assert len(wanted) >= 10
    is_found = np.isclose(found, wanted[:, None], rtol=1e-3, atol=1e-2).all(axis=2).any(axis=1)
    assert is_found.mean() >= 0.95
