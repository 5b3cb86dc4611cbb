"""The `_npi_` operators, exactly as the operator table defines them."""

from .._operators import populate

__getattr__ = populate(globals(), "np._internal")
