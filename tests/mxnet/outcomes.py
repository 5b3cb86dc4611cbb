"""A case is a function that uses only MXNet's API. Its outcome is plain data, or a refusal.

Each `KIND_cases.py` has a function `cases()`, which yields a `Comparison` for each.
"""

import importlib
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mxnet as mx
from seeds import SEED


@dataclass(frozen=True)
class Comparison:
    kind: str
    name: str
    run: Callable
    tolerance: float = 1e-5  # relative and absolute
    numpy: bool = False  # whether to run in NumPy mode
    is_sweep: bool = False  # it tries what both may lack, such as an operator on integers


@dataclass(frozen=True)
class Refusal:
    message: str


@dataclass(frozen=True)
class Values:
    """An array, in a form that two versions of NumPy can both unpickle."""

    dtype: str
    shape: tuple
    content: bytes

    def to_numpy(self):
        return np.frombuffer(self.content, self.dtype).reshape(self.shape)


def all_comparisons():
    found, seen = {}, Counter()
    for path in sorted(Path(__file__).parent.glob("*_cases.py")):
        for case in importlib.import_module(path.stem).cases():
            name = f"{case.kind}: {case.name}"
            seen[name] += 1
            found[name if seen[name] == 1 else f"{name} #{seen[name]}"] = case
    return found


def draw(shape, number=0):
    """Values between -1 and 1, which are the same in both packages."""
    return np.random.default_rng([SEED, number]).uniform(-1, 1, shape)


def spell(name, *arguments, **settings):
    """A call, without the `repr` that differs between versions of NumPy."""
    words = [*map(str, arguments), *(f"{key}={value}" for key, value in settings.items())]
    return f"{name}({', '.join(words)})"


def places(sparse):
    """What it stores. MXNet leaves a row's columns in any order, and rubbish after the last row."""
    indices = sparse.indices.asnumpy()
    if sparse.stype != "csr":
        return indices
    return [sorted(row.tolist()) for row in np.split(indices, sparse.indptr.asnumpy()[1:])[:-1]]


def plain(result):
    """A copy of nested lists and dictionaries of arrays, which no later write can change."""
    if isinstance(result, mx.nd.sparse.BaseSparseNDArray):
        return plain({"stype": result.stype, "dense": result.asnumpy(), "stored": places(result)})
    if isinstance(result, mx.nd.NDArray):
        result = result.asnumpy()
    if isinstance(result, np.ndarray | np.generic):
        return Values(result.dtype.name, result.shape, result.tobytes())
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [plain(each) for each in result]
    return result


def outcome_of(case):
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(SEED)
    if case.numpy:
        mx.npx.set_np()
    try:
        return plain(case.run())
    except Exception as error:
        return Refusal(f"{type(error).__name__}: {error}")
    finally:
        mx.npx.reset_np()


def difference(ours, theirs, tolerance, where="result"):
    """How two outcomes first differ, or None."""
    if isinstance(ours, Refusal) and isinstance(theirs, Refusal):
        return None
    if type(ours) is type(theirs) is list and len(ours) == len(theirs):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if type(ours) is type(theirs) is dict and ours.keys() == theirs.keys():
        found = (difference(ours[k], theirs[k], tolerance, f"{where}[{k!r}]") for k in ours)
        return next(filter(None, found), None)
    if type(ours) is type(theirs) is Values:
        agree = values_agree(ours.to_numpy(), theirs.to_numpy(), tolerance)
    else:
        agree = ours == theirs
    return None if agree else f"{where}\nGlueball: {describe(ours)}\nMXNet:    {describe(theirs)}"


def values_agree(a, b, tolerance):
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    tolerance = max(tolerance, 10 * np.finfo(a.dtype).eps)
    return np.allclose(a, b, tolerance, tolerance, equal_nan=True)


def describe(outcome):
    if isinstance(outcome, Values):
        elements = np.array2string(outcome.to_numpy().ravel(), 1000, 5, threshold=40, edgeitems=10)
        return f"{outcome.dtype} {outcome.shape} {elements}"
    if isinstance(outcome, dict):
        return ", ".join(f"{key}: {describe(value)}" for key, value in outcome.items())
    if isinstance(outcome, list):
        return f"[{', '.join(map(describe, outcome))}]"
    return repr(outcome)
