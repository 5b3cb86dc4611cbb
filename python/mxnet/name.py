"""Automatic names for the nodes of a graph."""

from __future__ import annotations

import threading
from typing import Any, ClassVar


class ThreadScope(threading.local):
    """The innermost scope of some kind on this thread, in `value`."""

    def __init__(self, make_default: Any) -> None:
        self.value = make_default()
        self.outer: list[Any] = []

    def enter(self, scope: Any) -> None:
        """Makes `scope` the innermost."""
        self.outer.append(self.value)
        self.value = scope

    def leave(self) -> None:
        """Undoes the last `enter`."""
        self.value = self.outer.pop()


class HasCurrent(type):
    """Lets a class of scopes show its innermost one as `current`."""

    _current: ThreadScope

    @property
    def current(cls) -> Any:
        """The innermost scope on this thread."""
        return cls._current.value

    @current.setter
    def current(cls, scope: Any) -> None:
        cls._current.value = scope


class NameManager(metaclass=HasCurrent):
    """Numbers the nodes that are given no name. A `with` statement puts it in charge."""

    _current: ClassVar[ThreadScope]

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """Returns `name`, or without one `hint` and the next number for that hint."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self) -> NameManager:
        NameManager._current.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        NameManager._current.leave()


NameManager._current = ThreadScope(NameManager)


def current() -> NameManager:
    """The innermost manager on this thread."""
    return NameManager._current.value


class Prefix(NameManager):
    """Puts a prefix before the name of every operator, whether given or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)
