"""The prefixes of blocks, and through them the names of parameters and graph nodes."""

from __future__ import annotations

import threading

from ... import name as names
from ..parameter import ParameterDict


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[_BlockScope, names.Prefix]] = []


_open = _OpenScopes()


class _BlockScope:
    """Inside it, new blocks and operators take a block's prefix, and are numbered by kind.

    The numbers of blocks go on from one entry to the next; those of operators start again, so a
    block is traced the same way each time. A block with `prefix=""` has no scope of its own.
    """

    def __init__(self, prefix: str, params: ParameterDict, transparent: bool) -> None:
        self._prefix = prefix
        self._params = params
        self._transparent = transparent
        self._counter: dict[str, int] = {}

    @staticmethod
    def create(
        prefix: str | None, params: ParameterDict | None, hint: str
    ) -> tuple[str, ParameterDict]:
        """The full prefix and the parameters of a new block of the kind `hint`."""
        if not _open.stack:
            if prefix is None:
                prefix = names.NameManager._current.value.get(None, hint) + "_"
            full_prefix, own = prefix, ParameterDict(prefix)
        else:
            scope = _open.stack[-1][0]
            if prefix is None:
                number = scope._counter.get(hint, 0)
                scope._counter[hint] = number + 1
                prefix = f"{hint}{number}_"
            full_prefix = scope._prefix + prefix
            own = ParameterDict(scope._params.prefix + prefix, scope._params._shared)
        return full_prefix, own if params is None else ParameterDict(params.prefix, params)

    def __enter__(self) -> _BlockScope:
        if not self._transparent:
            operator_names = names.Prefix(self._prefix)
            operator_names.__enter__()
            _open.stack.append((self, operator_names))
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._transparent:
            _open.stack.pop()[1].__exit__(None, None, None)
