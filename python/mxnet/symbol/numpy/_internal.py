"""The `_npi_` operators, for symbols."""

from ..._operators import populate

__getattr__ = populate(globals(), "np._internal", symbolic=True)
