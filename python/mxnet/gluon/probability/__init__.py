"""Probability distributions with gradients, on `mx.np` arrays."""

from . import constraint
from .base import Distribution, ExponentialFamily, Independent, TransformedDistribution
from .blocks import StochasticBlock, StochasticSequential
from .continuous import *  # noqa: F403
from .discrete import *  # noqa: F403
from .divergence import empirical_kl, kl_divergence, register_kl
from .multivariate import *  # noqa: F403
from .transformation import *  # noqa: F403
from .utils import *  # noqa: F403
