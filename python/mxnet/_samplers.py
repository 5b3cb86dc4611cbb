"""The samplers of `nd.random` and `sym.random`, which choose an operator by their arguments."""

import math
from typing import Any

from . import _operators
from .base import MXNetValueError


class Samplers:
    """The functions of one front end, as methods.

    The parameters of a distribution are all numbers, or all arrays of one shape. With arrays, each
    element gets `shape` samples, on new last axes.
    """

    def __init__(self, operand_type: type, symbolic: bool) -> None:
        self._operand_type = operand_type
        self._symbolic = symbolic
        self._operators = _operators.functions("nd._internal", symbolic)

    def functions(self) -> dict[str, Any]:
        """The samplers by name."""
        names = [name for name in vars(Samplers) if name[0] != "_" and name != "functions"]
        return {name: getattr(self, name) for name in names}

    def _draw(self, name: str, parameters: tuple[Any, ...], ctx: Any, **options: Any) -> Any:
        are_operands = [isinstance(value, self._operand_type) for value in parameters]
        if not any(are_operands):
            return self._operators[f"_random_{name}"](*parameters, ctx=ctx, **options)
        if not all(are_operands):
            kinds = " and ".join(type(value).__name__ for value in parameters)
            raise TypeError(f"random.{name}: expected all numbers or all arrays, got {kinds}")
        if ctx is not None and not self._symbolic:
            parameters = tuple(value.as_in_context(ctx) for value in parameters)
        return self._operators[f"_sample_{name}"](*parameters, **options)

    def uniform(
        self,
        low: Any = 0,
        high: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws uniformly from [low, high)."""
        return self._draw("uniform", (low, high), ctx, shape=shape, dtype=dtype, out=out, **kwargs)

    def normal(
        self,
        loc: Any = 0,
        scale: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws from the normal distribution with mean `loc` and standard deviation `scale`."""
        return self._draw("normal", (loc, scale), ctx, shape=shape, dtype=dtype, out=out, **kwargs)

    def randn(self, *shape: int, **kwargs: Any) -> Any:
        """Like `normal`, with the extents given one by one."""
        for keyword in kwargs.keys() - {"loc", "scale", "dtype", "ctx", "out", "name", "attr"}:
            _operators.warn_of_no_effect("random.randn", keyword, stacklevel=3)
            del kwargs[keyword]
        return self.normal(shape=shape or None, **kwargs)

    def gamma(
        self,
        alpha: Any = 1,
        beta: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws from the gamma distribution with shape `alpha` and scale `beta`."""
        return self._draw("gamma", (alpha, beta), ctx, shape=shape, dtype=dtype, out=out, **kwargs)

    def exponential(
        self,
        scale: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws from the exponential distribution with mean `scale`."""
        if not isinstance(scale, self._operand_type) and not scale > 0:
            raise MXNetValueError(f"random.exponential: expected a positive scale, got {scale}")
        rate = 1.0 / scale
        return self._draw("exponential", (rate,), ctx, shape=shape, dtype=dtype, out=out, **kwargs)

    def poisson(
        self,
        lam: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws from the Poisson distribution with mean `lam`, as floats."""
        return self._draw("poisson", (lam,), ctx, shape=shape, dtype=dtype, out=out, **kwargs)

    def negative_binomial(
        self,
        k: Any = 1,
        p: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws the number of failures before `k` successes of probability `p`, as floats."""
        kwargs.update(shape=shape, dtype=dtype, out=out)
        return self._draw("negative_binomial", (k, p), ctx, **kwargs)

    def generalized_negative_binomial(
        self,
        mu: Any = 1,
        alpha: Any = 1,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws negative binomial counts with mean `mu` and variance `mu + alpha * mu**2`."""
        kwargs.update(shape=shape, dtype=dtype, out=out)
        return self._draw("generalized_negative_binomial", (mu, alpha), ctx, **kwargs)

    def randint(
        self,
        low: int,
        high: int,
        shape: Any = None,
        dtype: Any = None,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draws integers uniformly from [low, high)."""
        return self._operators["_random_randint"](low, high, shape, ctx, dtype, out=out, **kwargs)

    def multinomial(
        self,
        data: Any,
        shape: Any = None,
        get_prob: bool | None = None,
        out: Any = None,
        dtype: Any = "int32",
        **kwargs: Any,
    ) -> Any:
        """Draws positions on the last axis of `data`, with the probabilities that it holds.

        `get_prob` adds their log-probabilities, which have a gradient. As in MXNet, it is off by
        default for arrays and on for symbols.
        """
        kwargs["get_prob"] = self._symbolic if get_prob is None else get_prob
        return self._operators["_sample_multinomial"](data, shape, out=out, dtype=dtype, **kwargs)

    categorical = multinomial

    def shuffle(self, data: Any, **kwargs: Any) -> Any:
        """A copy with the first axis in a random order."""
        return self._operators["_shuffle"](data, **kwargs)


def rand_zipfian(
    random: Any, true_classes: Any, num_sampled: int, range_max: int, **kwargs: Any
) -> tuple[Any, Any, Any]:
    """`contrib.rand_zipfian`, for the front end whose `random` module is given."""
    log_range = math.log(range_max + 1)
    exponents = random.uniform(0, log_range, shape=(num_sampled,), dtype="float64", **kwargs)
    sampled = exponents.expm1().astype("int64") % range_max

    def expected_count(classes: Any) -> Any:
        return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / log_range)

    return sampled, expected_count(true_classes), expected_count(sampled)
