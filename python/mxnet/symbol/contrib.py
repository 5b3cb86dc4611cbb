"""Further operators, and control flow."""

from typing import TYPE_CHECKING, Any

from .. import _operators, _samplers
from .._adamw import AdamW
from . import _internal, random
from .base import Symbol
from .control_flow import cond, foreach, while_loop  # noqa: F401
from .functions import full

if TYPE_CHECKING:
    from .._generated.symbol_contrib import *  # noqa: F403

__getattr__ = _operators.populate(globals(), "nd.contrib", symbolic=True)


def rand_zipfian(true_classes: Any, num_sampled: int, range_max: int) -> Any:
    """Draws classes below `range_max`, with chances in proportion to `log((k + 2) / (k + 1))`.

    Also gives how often each true class, and each drawn one, is expected among the draws.
    """
    return _samplers.rand_zipfian(random, true_classes, num_sampled, range_max)


_adamw = AdamW(_internal, lambda scale, _: scale if isinstance(scale, Symbol) else full(1, scale))
adamw_update, mp_adamw_update = _adamw.update, _adamw.mp_update
