"""Gluon: networks written as Python objects, run eagerly or compiled into static plans."""

import importlib
from typing import TYPE_CHECKING, Any

from . import block, nn, parameter
from .block import Block, HybridBlock, SymbolBlock
from .parameter import (
    Constant,
    DeferredInitializationError,
    Parameter,
    ParameterDict,
    tensor_types,
)

if TYPE_CHECKING:
    from . import contrib, data, loss, metric, model_zoo, probability, rnn, trainer, utils
    from .trainer import Trainer

__all__ = [
    "Block",
    "HybridBlock",
    "SymbolBlock",
    "Parameter",
    "Constant",
    "ParameterDict",
    "DeferredInitializationError",
    "Trainer",
    "tensor_types",
    "block",
    "contrib",
    "data",
    "loss",
    "metric",
    "model_zoo",
    "nn",
    "parameter",
    "probability",
    "rnn",
    "trainer",
    "utils",
]


def __getattr__(name: str) -> Any:
    if name == "Trainer":
        return importlib.import_module(".trainer", __name__).Trainer
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
