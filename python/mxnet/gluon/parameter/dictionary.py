"""Parameters by name, and their files."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from ... import _api, initializer
from ... import ndarray as nd
from ...base import numpy_dtype
from ...context import Context, takes_device
from ...ndarray import NDArray
from .parameter import DEFAULT_INITIALIZER, Constant, Contexts, Parameter

Path = str | os.PathLike[str]


def read_arrays(filename: Path) -> dict[str, NDArray]:
    """The named arrays of a parameter file."""
    arrays = nd.load(os.fspath(filename))
    if isinstance(arrays, dict):
        return arrays
    if len(arrays):
        raise ValueError(f"{filename} is not a parameter file: its arrays have no names")
    return {}


def write_parameters(filename: Path, parameters: Mapping[str, Parameter]) -> None:
    """Saves each parameter's value under its key."""
    arrays = {key: parameter._reduce().as_nd_ndarray() for key, parameter in parameters.items()}
    nd.save(os.fspath(filename), arrays)


def _some_of(names: Iterable[str]) -> str:
    quoted = [f"{name!r}" for name in names]
    if len(quoted) > 7:
        quoted[4:-2] = [f"... {len(quoted) - 6} more ..."]
    return ", ".join(quoted) or "nothing"


def assign_arrays(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    source: str,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Loads arrays into the parameters with the same keys: all of them, or on an error none.

    A parameter that has several keys needs an array under only one of them.
    """
    matches = {parameters[key]: array for key, array in arrays.items() if key in parameters}
    missing = [key for key, parameter in parameters.items() if parameter not in matches]
    if missing and not allow_missing:
        raise AssertionError(
            f"{source} lacks {_some_of(missing)}; it has {_some_of(arrays)}. "
            "Check that the network and its prefix are the same, or pass allow_missing=True"
        )
    extra = [key for key in arrays if key not in parameters]
    if extra and not ignore_extra:
        raise AssertionError(
            f"{source} has {_some_of(extra)}, which the network lacks; the network has "
            f"{_some_of(parameters)}. Pass ignore_extra=True to skip them"
        )
    for parameter, array in matches.items():
        parameter._check_loadable(array, ctx, cast_dtype, dtype_source)
    for parameter, array in matches.items():
        parameter._load_init(array, ctx, cast_dtype, dtype_source)


def _agree(attribute: str, stored: Any, wanted: Any) -> bool:
    if attribute == "dtype":
        return numpy_dtype(stored) == numpy_dtype(wanted)
    return stored is wanted or stored == wanted


class ParameterDict:
    """Parameters under their full names, which start with `prefix`.

    `get` looks in `shared` before it makes a new parameter, which is how blocks share weights.
    """

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix = prefix
        self._shared = shared
        self._params: OrderedDict[str, Parameter] = OrderedDict()

    def __repr__(self) -> str:
        lines = "\n".join(f"  {parameter!r}" for parameter in self.values())
        return f"{self._prefix}{' ' if self._prefix else ''}(\n{lines}\n)"

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def items(self) -> ItemsView[str, Parameter]:
        """The full names, each with its parameter."""
        return self._params.items()

    def keys(self) -> KeysView[str]:
        """The full names."""
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        """The parameters."""
        return self._params.values()

    @property
    def prefix(self) -> str:
        """What `get` puts before a name."""
        return self._prefix

    def _get_impl(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """Finds or makes the parameter called `prefix + name`.

        The keyword arguments are `Parameter`'s. One that exists already must agree with them, and
        takes from them what it does not know yet.
        """
        name = self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None:
            parameter = self._params[name] = Parameter(name, **kwargs)
            if _api.LAYERS_ARE_ALWAYS_NUMPY:
                parameter._is_always_numpy = True
            if _api.NAMES_PARAMETERS_BY_PATH:
                parameter._scope_prefix, parameter.name = self._prefix, name[len(self._prefix) :]
            return parameter
        for attribute, wanted in kwargs.items():
            if wanted is None:
                continue
            stored = getattr(parameter, attribute, None)
            if stored is None or attribute == "shape":
                setattr(parameter, attribute, wanted)
            elif not _agree(attribute, stored, wanted):
                raise AssertionError(
                    f"Parameter {name!r} exists with {attribute}={stored!r}, "
                    f"but {wanted!r} was asked for"
                )
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """Finds the constant called `prefix + name`, or makes it from `value`."""
        name = self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r}, and no value to make it from")
            parameter = self._params[name] = Constant(name, value)
        elif value is not None:
            if not isinstance(parameter, Constant):
                raise AssertionError(f"Parameter {name!r} exists, and is not a constant")
            if parameter.init != Constant(name, value).init:
                raise AssertionError(f"Constant {name!r} exists with another value")
        return parameter

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Adds the parameters of `other`. A name cannot stand for two different ones."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise AssertionError(
                    f"two different parameters are called {name!r}: give their blocks different "
                    "prefixes, or make them inside the parent's name_scope()"
                )
        self._params.update(other.items())

    @takes_device
    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initializes every parameter, with `init` for those that have none of their own."""
        if verbose and not isinstance(init, initializer.Mixed | initializer.Load):
            shared_default = init is DEFAULT_INITIALIZER
            init = initializer.create("uniform" if shared_default else init).set_verbosity(True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Sets every gradient to 0."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Moves every parameter to other contexts."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """Every context that some parameter is on."""
        return list(dict.fromkeys(ctx for p in self.values() for ctx in p.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Sets an attribute of every parameter, as in `setattr("grad_req", "null")`."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Saves the values under the parameters' names, less `strip_prefix`."""
        named = self._by_saved_name()
        for name in named:
            if not name.startswith(strip_prefix):
                raise ValueError(
                    f"Parameter {name!r} does not start with {strip_prefix!r}, which was "
                    "to be stripped: make child blocks inside their parent's name_scope()"
                )
        write_parameters(filename, {key.removeprefix(strip_prefix): p for key, p in named.items()})

    def _by_saved_name(self) -> Mapping[str, Parameter]:
        return {each._scope_prefix + each.name: each for each in self.values()}

    @takes_device
    def load(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Loads a file written by `save`, `HybridBlock.export` or a checkpoint: see `load_dict`."""
        self.load_dict(
            read_arrays(filename),
            ctx,
            allow_missing,
            ignore_extra,
            restore_prefix,
            filename,
            cast_dtype,
            dtype_source,
        )

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Path | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Loads arrays by name, with `restore_prefix` in place of any `arg:` or `aux:`.

        With `cast_dtype`, types may differ, and `dtype_source` says which wins: the "current" one
        or the "saved" one. `filename` is only for messages.
        """
        arrays = {
            restore_prefix + (key[4:] if key.startswith(("arg:", "aux:")) else key): array
            for key, array in param_dict.items()
        }
        source = "the dict of arrays" if filename is None else f"the file '{filename}'"
        assign_arrays(
            self._params, arrays, source, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source
        )


class ParametersByPath(dict[str, Parameter], ParameterDict):  # type: ignore[misc]
    """A plain dict by attribute paths, which also has the methods that act on all parameters."""

    _prefix = ""

    @property
    def _params(self) -> Any:  # type: ignore[override]
        return self

    def _by_saved_name(self) -> Mapping[str, Parameter]:
        return self
