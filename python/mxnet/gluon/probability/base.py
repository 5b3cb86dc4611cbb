"""What all distributions share, and those that are made from others."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy

from ... import numpy as np
from ...context import Context
from ...ndarray import NDArray
from .constraint import Constraint
from .transformation import ComposeTransform, Transformation
from .utils import Shape, as_shape, exp, sum_last_axes


class derived:
    """A property that gives way to an attribute: a parameter that was given in another form."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self._compute(instance)


def exactly_one(**forms: Any) -> dict[str, Any]:
    """The only one of a parameter's forms that is not None."""
    given = {name: value for name, value in forms.items() if value is not None}
    if len(given) != 1:
        raise ValueError(f"expected exactly one of {list(forms)}, got {list(given)}")
    return given


class Distribution:
    """A batch of distributions, whose parameters are numbers or arrays that broadcast together.

    One sample takes up the last `event_dim` axes. Gradients flow through samples if `has_grad`.
    With `validate_args`, parameters must meet `arg_constraints`, and values lie in `support`.
    """

    has_grad = False
    has_enumerate_support = False
    support: Any = None
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    _validate_args = False
    # For the parameters that are not numbers for each distribution, how many axes each has.
    _RANKS: ClassVar[Mapping[str, int]] = {}

    def __init__(
        self, event_dim: int | None = 0, validate_args: bool | None = None, **parameters: Any
    ) -> None:
        vars(self).update(parameters)
        self.event_dim = event_dim or 0
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                try:
                    self.arg_constraints[name].check(value)
                except ValueError as error:
                    raise ValueError(f"{type(self).__name__}: bad {name}: {error}") from None

    if TYPE_CHECKING:  # the parameters

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        shapes = (f"{name}: {np.shape(value)}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({', '.join(shapes)})"

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets `validate_args` for the distributions that are not given it."""
        if value not in (True, False):
            raise ValueError(f"expected True or False, got {value!r}")
        Distribution._validate_args = value

    def _parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.arg_constraints}

    def _split_shape(self, name: str) -> tuple[Shape, Shape]:
        """A parameter's axes of the batch, and its own."""
        shape = np.shape(getattr(self, name))
        cut = len(shape) - self._RANKS.get(name, 0)
        return shape[:cut], shape[cut:]

    def _batch_shape(self) -> Shape:
        return numpy.broadcast_shapes(*(self._split_shape(name)[0] for name in self._parameters()))

    def _context(self) -> Context | None:
        arrays = (value for value in self._parameters().values() if isinstance(value, NDArray))
        return next((array.context for array in arrays), None)

    def _spread(self, value: Any, shape: Shape) -> Any:
        dtype = None if isinstance(value, NDArray) else "float32"
        return np.full(shape, value, dtype, ctx=self._context())

    def _for_batch(self, value: Any) -> Any:
        """Repeats a result that some of the parameters have no part in."""
        return self._spread(value, self._batch_shape())

    def _uniform(self, shape: Shape) -> Any:
        """Noise strictly between 0 and 1."""
        return np.maximum(np.random.uniform(size=shape, ctx=self._context()), 2**-25)

    def _normal(self, shape: Shape) -> Any:
        return np.random.normal(size=shape, ctx=self._context())

    def _gamma(self, concentration: Any, shape: Shape) -> Any:
        """In float64, so that ratios of the tiny samples of low concentrations are defined."""
        return np.random.gamma(concentration, 1.0, shape, "float64", self._context())

    def _missing(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def _validate_samples(self, value: Any) -> Any:
        return self.support.check(value)

    def _log_prob(self, value: Any) -> Any:
        raise self._missing("log_prob")

    def _draw(self, shape: Shape) -> Any:
        """Samples for a batch of this shape, to which the parameters broadcast."""
        return self.icdf(self._uniform(shape))

    def log_prob(self, value: Any) -> Any:
        """The logarithm of the density, or of the probability, of a value."""
        if self._validate_args:
            self._validate_samples(value)
        return self._log_prob(value)

    def pdf(self, value: Any) -> Any:
        """The density, or the probability, of a value."""
        return exp(self.log_prob(value))

    def cdf(self, value: Any) -> Any:
        """The probability of samples up to a value."""
        raise self._missing("cdf")

    def icdf(self, value: Any) -> Any:
        """The inverse of `cdf`."""
        raise self._missing("icdf")

    def sample(self, size: Any = None) -> Any:
        """Draws a batch of the shape `size`, which by default is that of the parameters."""
        return self._draw(numpy.broadcast_shapes(as_shape(size), self._batch_shape()))

    def sample_n(self, size: Any = None) -> Any:
        """Draws many batches: `size` goes before the shape of the parameters."""
        return self._draw(as_shape(size) + self._batch_shape())

    def broadcast_to(self, batch_shape: Any) -> Any:
        """The same distributions, repeated to fill a larger batch."""
        larger = copy.copy(self)
        for name, value in self._parameters().items():
            shape = as_shape(batch_shape) + self._split_shape(name)[1]
            setattr(larger, name, self._spread(value, shape))
        return larger

    def enumerate_support(self) -> Any:
        """All possible values, along a new first axis."""
        raise self._missing("finite list of values")

    @property
    def mean(self) -> Any:
        """The expected value."""
        raise self._missing("mean")

    @property
    def variance(self) -> Any:
        """The expected square of each element's distance from its mean."""
        raise self._missing("variance")

    @property
    def stddev(self) -> Any:
        """The root of the variance."""
        return self.variance**0.5

    def entropy(self) -> Any:
        """The expected value of `-log_prob`."""
        raise self._missing("entropy")

    def perplexity(self) -> Any:
        """The exponential of the entropy."""
        return exp(self.entropy())


class ExponentialFamily(Distribution):
    """The distributions whose `log_prob` is linear in some statistics of the value."""


class _Wrapper(Distribution):
    """A distribution that takes its samples from `base_dist`."""

    def __init__(self, base: Distribution, event_dim: int, validate_args: bool | None) -> None:
        self.base_dist = base
        self.has_grad = base.has_grad
        super().__init__(event_dim, validate_args)

    def _from_base(self, sample: Any) -> Any:
        return sample

    def sample(self, size: Any = None) -> Any:
        return self._from_base(self.base_dist.sample(size))

    def sample_n(self, size: Any = None) -> Any:
        return self._from_base(self.base_dist.sample_n(size))


class Independent(_Wrapper):
    """Takes the last `reinterpreted_batch_ndims` axes of a batch for parts of one sample."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.support = base_distribution.support
        event_dim = base_distribution.event_dim + reinterpreted_batch_ndims
        super().__init__(base_distribution, event_dim, validate_args)

    def _log_prob(self, value: Any) -> Any:
        return sum_last_axes(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def broadcast_to(self, batch_shape: Any) -> Any:
        whole, count = self.base_dist._batch_shape(), self.reinterpreted_batch_ndims
        base = self.base_dist.broadcast_to(as_shape(batch_shape) + whole[len(whole) - count :])
        return Independent(base, count, self._validate_args)

    @property
    def mean(self) -> Any:
        return self.base_dist.mean

    @property
    def variance(self) -> Any:
        return self.base_dist.variance

    def entropy(self) -> Any:
        return sum_last_axes(self.base_dist.entropy(), self.reinterpreted_batch_ndims)


class TransformedDistribution(_Wrapper):
    """The distribution of samples that have gone through one transformation, or a list of them."""

    def __init__(
        self,
        base_dist: Distribution,
        transforms: Transformation | Sequence[Transformation],
        validate_args: bool | None = None,
    ) -> None:
        parts = [transforms] if isinstance(transforms, Transformation) else transforms
        self._transform = ComposeTransform(parts)
        event_dim = max(base_dist.event_dim, self._transform.event_dim)
        super().__init__(base_dist, event_dim, validate_args)

    def _from_base(self, sample: Any) -> Any:
        return self._transform(sample)

    def log_prob(self, value: Any) -> Any:
        source = self._transform.inv(value)
        stretch = self._transform.log_det_jacobian(source, value)
        return sum_last_axes(
            self.base_dist.log_prob(source), self.event_dim - self.base_dist.event_dim
        ) - sum_last_axes(stretch, self.event_dim - self._transform.event_dim)

    def _mirrored(self, chance: Any) -> Any:
        """Takes the complement where the transformation falls."""
        sign = self._transform.sign
        return chance * sign + (1 - sign) / 2

    def cdf(self, value: Any) -> Any:
        return self._mirrored(self.base_dist.cdf(self._transform.inv(value)))

    def icdf(self, value: Any) -> Any:
        return self._transform(self.base_dist.icdf(self._mirrored(value)))
