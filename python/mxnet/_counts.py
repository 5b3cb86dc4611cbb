"""The binomial and multinomial samplers, for arrays. They read values, so no graph has them."""

from typing import Any

from . import autograd
from . import numpy as np
from ._core import NDArray
from ._decisions import decisions
from .base import MXNetValueError
from .context import Context
from .symbol.inference import as_shape


def count_successes(trials: Any, chance: Any, most_trials: int) -> Any:
    """A binomial sample for each element of two float64 arrays of one shape."""
    # A trial succeeds if its uniform number is below `chance`. The middle one of those numbers
    # has a beta distribution, and settles half of the trials at once.
    successes = np.zeros_like(trials)
    for _ in range(most_trials.bit_length()):
        rank = np.floor(trials / 2) + 1
        above = trials - rank
        middle = np.random.beta(rank, np.maximum(above + 1, 1), dtype="float64")
        is_success = (middle < chance) & (trials > 0)
        successes = np.where(is_success, successes + rank, successes)
        trials = np.where(is_success, above, rank - 1)
        chance = np.where(is_success, (chance - middle) / (1 - middle), chance / middle)
    return successes


def _spread(parameter: Any, shape: Any) -> Any:
    """Repeated on new last axes."""
    extents = () if shape is None else as_shape(shape)
    column = parameter.reshape((*parameter.shape, *(1 for _ in extents)))
    return np.broadcast_to(column, (*parameter.shape, *extents))


def _checked(name: str, n: Any, p: Any, ctx: Context | None) -> tuple[Any, Any, int]:
    """The parameters as float64 arrays, and the most trials."""
    decisions.count += 1
    trials, chance = (np.asarray(value, "float64", ctx) for value in (n, p))
    is_count = np.isfinite(trials) & (trials >= 0) & (trials == np.floor(trials))
    if not (is_count.all() and ((chance >= 0) & (chance <= 1)).all()):
        raise MXNetValueError(f"random.{name}: expected whole n >= 0 and p from 0 to 1")
    return trials, chance, int(trials.max()) if trials.size else 0


def _delivered(counts: Any, dtype: Any, out: NDArray | None) -> NDArray:
    return counts.astype(dtype or "float32").as_nd_ndarray() if out is None else counts.copyto(out)


def binomial(
    n: Any = 1,
    p: Any = 0.5,
    shape: Any = None,
    dtype: Any = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Counts the successes in `n` trials, `shape` times for each element of `n` and `p`."""
    if shape is None and not isinstance(n, NDArray) and not isinstance(p, NDArray):
        shape = 1 if out is None else out.shape
    with autograd.pause():
        trials, chance, most = _checked("binomial", n, p, ctx)
        spread = (_spread(each, shape) for each in np.broadcast_arrays(trials, chance))
        return _delivered(count_successes(next(spread), next(spread), most), dtype, out)


def multinomial(
    n: Any = (1,),
    p: Any = ((1.0,),),
    shape: Any = None,
    dtype: Any = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """Draws how often each outcome on the last axis of `p` comes up in `n` trials."""
    with autograd.pause():
        trials, chances, most = _checked("multinomial", n, p, ctx)
        if chances.ndim == 0 or chances.shape[:-1] != trials.shape or not chances.sum(-1).all():
            raise MXNetValueError(
                f"random.multinomial: expected a row of p, not all zeros, for each n; "
                f"got the shapes {chances.shape} and {trials.shape}"
            )
        # Each outcome's chance among itself and those after it.
        tails = np.flip(np.cumsum(np.flip(chances, -1), -1), -1)
        shares = np.where(tails > 0, chances / tails, 0)
        left, counts = _spread(trials, shape), []
        for outcome in range(chances.shape[-1] - 1):
            counts.append(count_successes(left, _spread(shares[..., outcome], shape), most))
            left = left - counts[-1]
        return _delivered(np.stack([*counts, left], -1), dtype, out)
