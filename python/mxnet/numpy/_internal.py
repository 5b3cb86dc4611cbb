"""The NumPy operators that have no public function."""

from .._operators import populate

__getattr__ = populate(globals(), "np._internal")
