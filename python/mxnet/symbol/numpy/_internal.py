"""The NumPy operators that have no public function, for symbols."""

from ..._operators import populate

__getattr__ = populate(globals(), "np._internal", symbolic=True)
