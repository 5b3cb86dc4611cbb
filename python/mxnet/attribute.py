"""Attributes for all the nodes that are made in a scope."""

from __future__ import annotations

from typing import ClassVar

from .name import HasCurrent, ThreadScope


class AttrScope(metaclass=HasCurrent):
    """Gives its attributes to every symbol made in a `with` statement.

    Inner scopes override outer ones, and a symbol's own attributes override both.
    """

    _current: ClassVar[ThreadScope]

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"attributes must be strings, but {key} is {value!r}")
        self._own = self._attr = kwargs

    def get(self, attr: dict[str, str] | None) -> dict[str, str]:
        """The scope's attributes, with `attr` laid over them."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> AttrScope:
        self._attr = AttrScope._current.value.get(self._own)
        AttrScope._current.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        AttrScope._current.leave()


AttrScope._current = ThreadScope(AttrScope)


def current() -> AttrScope:
    """The innermost scope on this thread."""
    return AttrScope._current.value
