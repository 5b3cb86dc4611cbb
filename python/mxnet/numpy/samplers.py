"""The functions of `np.random` and `npx.random`, for arrays and for symbols.

A parameter is a number or an array. `size` is the shape of the result, which the parameters must
broadcast to; without it, they decide the shape. Gradients flow to locations and scales.
"""

from typing import Any

import numpy

from ..base import MXNetValueError
from ..context import Context, one_of
from ._forms import Namespace, chosen, is_number, is_operand, require_default
from .arrays import array

Device = Context | None


class _Drawing(Namespace):
    def _operand(self, value: Any, ctx: Device = None) -> Any:
        return value if self._symbolic or is_operand(value) else array(value, ctx=ctx)

    def _draw(self, form: str, parameters: dict[str, Any], **options: Any) -> Any:
        """Numbers become attributes of the operator, and the other parameters its inputs."""
        inputs = []
        options = chosen(**options)
        for name, value in parameters.items():
            options[name] = value if is_number(value) else None
            if options[name] is None:
                inputs.append(self._operand(value, options.get("ctx")))
        return getattr(self._operators, form)(*inputs, **options)


class Samplers(_Drawing):
    """`np.random`."""

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws evenly from [low, high)."""
        if device is not None:
            ctx = one_of(ctx, device)
        bounds = {"low": low, "high": high}
        return self._draw("uniform", bounds, size=size, dtype=dtype, ctx=ctx, out=out)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the normal distribution with mean `loc` and standard deviation `scale`."""
        if device is not None:
            ctx = one_of(ctx, device)
        placement = {"loc": loc, "scale": scale}
        return self._draw("normal", placement, size=size, dtype=dtype, ctx=ctx, out=out)

    def rand(self, *size: int, **kwargs: Any) -> Any:
        """Draws evenly from [0, 1), in a shape given extent by extent."""
        return self.uniform(size=size, **kwargs)

    def randn(self, *size: int, **kwargs: Any) -> Any:
        """Draws from the standard normal distribution, in a shape given extent by extent."""
        return self.normal(size=size, **kwargs)

    def randint(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws integers evenly from [low, high), or from [0, low). They are int64 by default."""
        if device is not None:
            ctx = one_of(ctx, device)
        bounds = (0, low) if high is None else (low, high)
        shape = () if size is None else size
        return self._operators.randint(*bounds, shape, ctx, dtype or "int64", out=out)

    def lognormal(
        self,
        mean: Any = 0.0,
        sigma: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws numbers whose logarithms are normal, with the given mean and deviation."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._operators.exp(self.normal(mean, sigma, size, dtype, ctx), out=out)

    def logistic(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the distribution whose cumulative function is sigmoid((x - loc) / scale)."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("logistic", {"loc": loc, "scale": scale}, size=size, ctx=ctx, out=out)

    def gumbel(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the Gumbel distribution of maxima, whose mode is `loc`."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("gumbel", {"loc": loc, "scale": scale}, size=size, ctx=ctx, out=out)

    def laplace(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the distribution whose density falls as exp(-|x - loc| / scale)."""
        if device is not None:
            ctx = one_of(ctx, device)
        placement = {"loc": loc, "scale": scale}
        return self._draw("laplace", placement, size=size, dtype=dtype, ctx=ctx, out=out)

    def exponential(
        self,
        scale: Any = 1.0,
        size: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the exponential distribution with mean `scale`."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("exponential", {"scale": scale}, size=size, ctx=ctx, out=out)

    def rayleigh(
        self,
        scale: Any = 1.0,
        size: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the Rayleigh distribution with mode `scale`."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("rayleigh", {"scale": scale}, size=size, ctx=ctx, out=out)

    def weibull(
        self, a: Any, size: Any = None, ctx: Device = None, out: Any = None, device: Device = None
    ) -> Any:
        """Draws from the Weibull distribution with shape `a` and scale 1."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("weibull", {"a": a}, size=size, ctx=ctx, out=out)

    def pareto(
        self, a: Any, size: Any = None, ctx: Device = None, out: Any = None, device: Device = None
    ) -> Any:
        """Draws from the Pareto distribution with shape `a`, shifted to start at 0."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("pareto", {"a": a}, size=size, ctx=ctx, out=out)

    def power(
        self, a: Any, size: Any = None, ctx: Device = None, out: Any = None, device: Device = None
    ) -> Any:
        """Draws from [0, 1] with the density a * x ** (a - 1)."""
        if device is not None:
            ctx = one_of(ctx, device)
        return self._draw("powerd", {"a": a}, size=size, ctx=ctx, out=out)

    def gamma(
        self,
        shape: Any,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws from the gamma distribution. `shape` gets no gradient."""
        if device is not None:
            ctx = one_of(ctx, device)
        parameters = {"shape": shape, "scale": scale}
        return self._draw("gamma", parameters, size=size, dtype=dtype, ctx=ctx, out=out)

    def chisquare(
        self,
        df: Any,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        device: Device = None,
    ) -> Any:
        """Draws from the chi-squared distribution with `df` degrees of freedom."""
        if device is not None:
            ctx = one_of(ctx, device)
        freedom = df if is_number(df) else self._operand(df, ctx)
        return self.gamma(freedom / 2, 2, size, dtype, ctx)

    def f(
        self, dfnum: Any, dfden: Any, size: Any = None, ctx: Device = None, device: Device = None
    ) -> Any:
        """Draws from the F distribution: of a ratio of two mean squares of normal numbers."""
        if device is not None:
            ctx = one_of(ctx, device)
        a, b = (df if is_number(df) else self._operand(df, ctx) for df in (dfnum, dfden))
        # Each scale has the shape of both parameters, so that no draw serves twice.
        first = self.gamma(a / 2, 2 / (a + b * 0), size, None, ctx)
        return first / self.gamma(b / 2, 2 / (b + a * 0), size, None, ctx)

    def beta(
        self,
        a: Any,
        b: Any,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        device: Device = None,
    ) -> Any:
        """Draws from the beta distribution."""
        if device is not None:
            ctx = one_of(ctx, device)
        a, b = (value if is_number(value) else self._operand(value, ctx) for value in (a, b))
        # Each scale is 1, in the shape of the other parameter, so that no draw serves twice.
        first = self.gamma(a, b * 0 + 1, size, "float64", ctx)
        second = self.gamma(b, a * 0 + 1, size, "float64", ctx)
        return (first / (first + second)).astype(dtype or "float32")

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: None = None, tol: None = None
    ) -> Any:
        """Draws normal vectors. The parameters may be batches, and `size` goes before their axes.

        A covariance that is not positive definite is always an error.
        """
        require_default("np.random.multivariate_normal", "check_valid", check_valid, None, "raise")
        require_default("np.random.multivariate_normal", "tol", tol, None)
        return self._operators.multivariate_normal(self._operand(mean), self._operand(cov), size)

    def multinomial(self, n: int, pvals: Any, size: Any = None) -> Any:
        """Counts how often each outcome comes up in `n` trials. The last takes the chance left."""
        if is_operand(pvals):
            return self._operators.multinomial(pvals, n=n, size=size)
        if numpy.ndim(pvals) != 1:
            raise MXNetValueError(f"np.random.multinomial: expected a flat list, got {pvals!r}")
        return self._operators.multinomial(n=n, pvals=pvals, size=size)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws elements of a vector, or integers below `a`, evenly or with the chances `p`."""
        if device is not None:
            ctx = one_of(ctx, device)
        weights = [] if p is None else [self._operand(p, ctx)]
        options = {"size": size, "ctx": ctx, "replace": replace, "weighted": p is not None}
        if is_number(a):
            return self._operators.choice(*weights, a=a, **options, out=out)
        population = self._operand(a, ctx)
        positions = self._operators.choice(population, *weights, a=None, **options)
        return self._operators.take(population, positions, out=out)

    def shuffle(self, x: Any) -> None:
        """Puts the first axis of an array in a random order, in place."""
        self._operators.shuffle(x, out=x)


class ExtensionSamplers(_Drawing):
    """`npx.random`."""

    def bernoulli(
        self,
        prob: Any = None,
        logit: Any = None,
        size: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        out: Any = None,
        device: Device = None,
    ) -> Any:
        """Draws 1 with the probability `prob`, or sigmoid(`logit`), and otherwise 0."""
        if device is not None:
            ctx = one_of(ctx, device)
        if (prob is None) == (logit is None):
            raise MXNetValueError("npx.random.bernoulli: expected either prob or logit")
        chance = {"logit": logit} if prob is None else {"prob": prob}
        # MXNet needs both attributes in a graph, so the absent one is spelled out.
        options = {"prob": "None", "logit": "None", "is_logit": prob is None}
        return self._draw("bernoulli", chance, size=size, dtype=dtype, ctx=ctx, out=out, **options)

    def uniform_n(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        batch_shape: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        device: Device = None,
    ) -> Any:
        """Like `np.random.uniform`, but `batch_shape` goes before the shape of the parameters."""
        if device is not None:
            ctx = one_of(ctx, device)
        bounds = {"low": low, "high": high}
        return self._draw("uniform_n", bounds, size=batch_shape, dtype=dtype, ctx=ctx)

    def normal_n(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        batch_shape: Any = None,
        dtype: Any = None,
        ctx: Device = None,
        device: Device = None,
    ) -> Any:
        """Like `np.random.normal`, but `batch_shape` goes before the shape of the parameters."""
        if device is not None:
            ctx = one_of(ctx, device)
        placement = {"loc": loc, "scale": scale}
        return self._draw("normal_n", placement, size=batch_shape, dtype=dtype, ctx=ctx)
