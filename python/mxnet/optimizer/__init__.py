"""Rules that turn gradients into changes of weights."""

from . import contrib, optimizer
from .base import Optimizer, create, register
from .optimizer import (
    DCASGD,
    FTML,
    LAMB,
    LARS,
    LBSGD,
    NAG,
    SGD,
    SGLD,
    AdaDelta,
    AdaGrad,
    Adam,
    Adamax,
    Ftrl,
    Nadam,
    RMSProp,
    Signum,
    Test,
    ccSGD,
)
from .updater import Updater, get_updater

__all__ = [
    "Optimizer",
    "create",
    "register",
    "Updater",
    "get_updater",
    "SGD",
    "ccSGD",
    "NAG",
    "LARS",
    "LBSGD",
    "Signum",
    "SGLD",
    "DCASGD",
    "Adam",
    "Adamax",
    "Nadam",
    "LAMB",
    "AdaGrad",
    "AdaDelta",
    "RMSProp",
    "Ftrl",
    "FTML",
    "Test",
    "contrib",
    "optimizer",
]
