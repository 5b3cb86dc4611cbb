"""The arrays that a network learns, and collections of them."""

from ...ndarray import NDArray
from ...symbol import Symbol
from .dictionary import ParameterDict
from .parameter import Constant, DeferredInitializationError, Parameter

__all__ = ["Parameter", "Constant", "ParameterDict", "DeferredInitializationError", "tensor_types"]

tensor_types = (Symbol, NDArray)
