"""Tables of subclasses by name, so that an object can be asked for with a string or with JSON."""

from __future__ import annotations

import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["get_registry", "get_register_func", "get_alias_func", "get_create_func"]

_Class = TypeVar("_Class", bound=type)
_REGISTRY: defaultdict[type, dict[str, type]] = defaultdict(dict)


def get_registry(base_class: type) -> dict[str, type]:
    """Returns a copy of the table of `base_class`, keyed by lower-case name."""
    return dict(_REGISTRY[base_class])


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Returns a class decorator that enters subclasses of `base_class` in its table."""
    table = _REGISTRY[base_class]

    def register(klass: _Class, name: str | None = None) -> _Class:
        """Makes a class available under `name`, or its own. Case does not matter."""
        if not issubclass(klass, base_class):
            raise AssertionError(
                f"{klass.__name__} cannot be registered as {nickname}: "
                f"it is not a subclass of {base_class.__name__}"
            )
        key = (klass.__name__ if name is None else name).lower()
        if (previous := table.get(key)) is not None:
            warnings.warn(
                f"{nickname} '{key}' now means {klass.__module__}.{klass.__name__}, "
                f"in place of {previous.__module__}.{previous.__name__}",
                stacklevel=2,
            )
        table[key] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Returns `alias`, for which `@alias("a", "b")` registers a class under those names."""
    register = get_register_func(base_class, nickname)

    def alias(*names: str) -> Callable[[_Class], _Class]:
        def register_names(klass: _Class) -> _Class:
            for name in names:
                register(klass, name)
            return klass

        return register_names

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Returns a function that makes an instance of a registered subclass of `base_class`."""
    table = _REGISTRY[base_class]

    def create(*args: Any, **kwargs: Any) -> Any:
        """Makes an object from a name and its constructor's arguments.

        The first argument may also be an instance, which is returned; a dict of keyword arguments
        with the name among them; or JSON for such a dict, or for `[name, keyword arguments]`.
        """
        wanted, args = (args[0], args[1:]) if args else (kwargs.pop(nickname), args)
        is_json = isinstance(wanted, str) and wanted.startswith(("[", "{"))
        if (args or kwargs) and (is_json or isinstance(wanted, base_class | dict)):
            raise AssertionError(f"{wanted!r} is a whole {nickname}, and takes no more arguments")
        if is_json:
            wanted = json.loads(wanted)
            if isinstance(wanted, list):
                wanted, kwargs = wanted
        if isinstance(wanted, base_class):
            return wanted
        if isinstance(wanted, dict):
            return create(**wanted)
        if not isinstance(wanted, str) or wanted.lower() not in table:
            raise AssertionError(
                f"no {nickname} is registered as {wanted!r}; there are: {', '.join(sorted(table))}"
            )
        return table[wanted.lower()](*args, **kwargs)

    return create
