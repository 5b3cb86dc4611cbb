"""`mx.np.random`: NumPy's samplers, which give float32 by default. `mx.random.seed` seeds them."""

from typing import Any

from .._operators import populate
from .samplers import Samplers


def seed(*args: Any, **kwargs: Any) -> None:
    """`mx.random.seed`."""
    from .. import random  # the classic samplers would slow the import of `mx.np`

    random.seed(*args, **kwargs)


__all__ = ["seed"]
__all__ += Samplers(symbolic=False).export(globals())
__getattr__ = populate(globals(), "np.random")
