"""Parts that MXNet called experimental. Each is imported when it is first used."""

from typing import Any

from .._operators import submodule

_SHORT_NAMES = {"nd": "ndarray", "sym": "symbol"}


def __getattr__(name: str) -> Any:
    return submodule(__name__, _SHORT_NAMES.get(name, name))
