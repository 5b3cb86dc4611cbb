"""The tree of blocks: children, parameters, hooks and files."""

from __future__ import annotations

import inspect
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ... import _api
from ... import ndarray as nd
from ...context import takes_device
from ..parameter import Parameter, ParameterDict
from ..parameter.dictionary import (
    ParametersByPath,
    Path,
    assign_arrays,
    read_arrays,
    write_parameters,
)
from ..parameter.parameter import DEFAULT_INITIALIZER, Contexts
from ..utils import HookHandle
from . import snapshot
from .naming import _BlockScope
from .summary import summarize

_Self = TypeVar("_Self", bound="Block")


def describe_tree(name: str, children: dict[str, Block], indent: str = "  ") -> str:
    """The repr of a block that shows its children."""
    lines = (
        f"{indent}({key}): " + repr(child).replace("\n", "\n  ") for key, child in children.items()
    )
    return name + "(\n" + "\n".join(lines) + "\n)"


def _blocks_within(container: Any) -> Iterator[Block]:
    for item in container.values() if isinstance(container, dict) else container:
        if isinstance(item, Block):
            yield item
        elif isinstance(item, list | tuple | dict):
            yield from _blocks_within(item)


class Block:
    """The base of layers and networks. A subclass defines `forward`.

    Blocks and parameters that are assigned to attributes belong to this block. Those made inside
    `with self.name_scope()` have names that start with its `prefix`. `params` is another block's
    `ParameterDict`, whose parameters this block then uses in place of new ones.
    """

    _has_summary_row = True

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _BlockScope.create(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = _BlockScope(self._prefix, self._params, self._empty_prefix)
        self._children: OrderedDict[str, Block] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: dict[int, Callable[..., Any]] = {}
        self._forward_pre_hooks: dict[int, Callable[..., Any]] = {}

    def __repr__(self) -> str:
        attributes = {key: value for key, value in vars(self).items() if isinstance(value, Block)}
        return describe_tree(type(self).__name__, attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        existing = self.__dict__.get(name)
        if isinstance(existing, _MEMBERS) or isinstance(value, _MEMBERS):
            self._set_member(name, existing, value)
        object.__setattr__(self, name, value)

    def _set_member(self, name: str, existing: Any, value: Any) -> None:
        if "_children" not in vars(self):
            raise AttributeError(
                f"{type(self).__name__} must call super().__init__() before it sets {name!r}"
            )
        for kind in _MEMBERS:
            if isinstance(existing, kind) and not isinstance(value, kind):
                raise TypeError(
                    f"{name!r} of {self.name} is a {kind.__name__}, and cannot become "
                    f"{type(value).__name__}"
                )
        if isinstance(value, Block):
            self.register_child(value, name)
        elif _api.NAMES_PARAMETERS_BY_PATH:
            self._reg_params[name] = value
        elif self._reg_params.setdefault(name, value) is not value:
            raise AssertionError(
                f"{name!r} of {self.name} is already a parameter: change its value with set_data, "
                "or share it by passing params= when the block is made"
            )

    def _alias(self) -> str:
        """The word that automatic prefixes are made from."""
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        """What the names of this block's parameters and children start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its final underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters. `collect_params` includes its children's."""
        return self._params

    def name_scope(self) -> _BlockScope:
        """For a `with` statement around the making of children, which then take this prefix."""
        self._scope._prefix, self._scope._params = self._prefix, self.params
        return self._scope

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Makes `block` a child, under `name` or its position."""
        if not isinstance(block, Block):
            raise TypeError(f"a child of {self.name} must be a Block, got {block!r}")
        self._children[str(len(self._children)) if name is None else name] = block

    def _warn_of_unregistered_blocks(self) -> None:
        children = {id(child) for child in self._children.values()}
        for name, value in vars(self).items():
            if name.startswith("__") or not isinstance(value, list | tuple | dict):
                continue
            if any(id(block) not in children for block in _blocks_within(value)):
                warnings.warn(
                    f"{type(self).__name__}.{name} holds blocks that are not its children, so they "
                    "will not be initialized, trained or saved: use nn.Sequential, "
                    "nn.HybridSequential or register_child",
                    stacklevel=3,
                )

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and all below it.

        `select` is a regular expression that the start of a name has to match.
        """
        self._warn_of_unregistered_blocks()
        if _api.NAMES_PARAMETERS_BY_PATH:
            by_path = self._collect_params_with_prefix().items()
            return ParametersByPath(item for item in by_path if re.match(select or "", item[0]))
        collected = ParameterDict(self._params.prefix)
        collected.update(
            {name: p for name, p in self.params.items() if not select or re.match(select, name)}
        )
        for child in self._children.values():
            collected.update(child.collect_params(select=select))
        return collected

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attribute names, such as "features.0.weight"."""
        start = f"{prefix}." if prefix else ""
        collected = {start + name: parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            collected.update(child._collect_params_with_prefix(start + name))
        return collected

    def apply(self: _Self, fn: Callable[[Block], Any]) -> _Self:
        """Calls `fn` on every block of the tree, children before their parent."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    @takes_device
    def initialize(
        self,
        init: Any = DEFAULT_INITIALIZER,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initializes all parameters on `ctx`, with `init` for those without their own."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridizes the `HybridBlock`s below this block."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Converts all parameters to another type."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self.params.values():
            parameter.cast(dtype)

    def share_parameters(self: _Self, shared: Any) -> _Self:
        """Uses the parameters in a dict by attribute paths in place of its own."""
        own = self._collect_params_with_prefix()
        replacements = {own[path]: p for path, p in (shared or {}).items() if path in own}
        if unknown := [path for path in shared or () if path not in own]:
            warnings.warn(f"{self.name} has no parameters at the paths {unknown}", stacklevel=2)
        return self.apply(lambda block: block._replace_parameters(replacements))

    def _replace_parameters(self, replacements: dict[Parameter, Parameter]) -> None:
        for name, old in list(self._reg_params.items()):
            if new := replacements.get(old):
                self._reg_params[name] = new
                self.__setattr__(name, new)
                if self._params._params.pop(old._scope_prefix + old.name, None) is not None:
                    self._params._params[new._scope_prefix + new.name] = new

    def zero_grad(self) -> None:
        """Sets the gradients of all parameters to 0."""
        self.collect_params().zero_grad()

    def setattr(self, name: str, value: Any) -> None:
        """Sets an attribute, such as "grad_req", of all parameters."""
        self.collect_params().setattr(name, value)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Moves all parameters to other contexts."""
        self.collect_params().reset_ctx(ctx)

    def reset_device(self, device: Contexts) -> None:
        """`reset_ctx`."""
        self.reset_ctx(device)

    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Saves the parameters under their attribute paths, which do not depend on prefixes.

        With `deduplicate`, a shared parameter is written under only one of its paths.
        """
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            last_paths = {parameter: path for path, parameter in parameters.items()}
            parameters = {path: parameter for parameter, path in last_paths.items()}
        write_parameters(filename, parameters)

    @takes_device
    def load_parameters(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Loads a file written by `save_parameters`, `save_params` or `export`.

        With `cast_dtype`, types may differ, and `dtype_source` says which wins: the "current" one
        or the "saved" one. If the file does not fit, no parameter changes.
        """
        arrays = read_arrays(filename)
        self._adapt_saved(arrays, "")
        by_path = self._collect_params_with_prefix()
        has_paths = (
            _api.NAMES_PARAMETERS_BY_PATH
            or any("." in key for key in arrays)
            or by_path.keys() == arrays.keys()
        )
        if has_paths:
            arrays = {re.sub("^(arg|aux):", "", key): array for key, array in arrays.items()}
            source = f"the file '{filename}'"
            assign_arrays(
                by_path, arrays, source, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source
            )
            return
        by_name = self.collect_params()
        is_whole = any(key.split(":")[-1] in by_name for key in arrays)
        is_stripped = any(self.prefix + key.split(":")[-1] in by_name for key in arrays)
        prefix = "" if is_whole and not is_stripped else self.prefix
        by_name.load_dict(
            arrays, ctx, allow_missing, ignore_extra, prefix, filename, cast_dtype, dtype_source
        )

    @takes_device
    def load_dict(
        self,
        param_dict: dict[str, Any],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """`load_parameters`, from MXNet's or NumPy's arrays by their attribute paths."""
        arrays = {
            re.sub("^(arg|aux):", "", key): (
                array if isinstance(array, nd.NDArray) else nd.array(array, dtype=array.dtype)
            )
            for key, array in param_dict.items()
        }
        self._adapt_saved(arrays, "")
        by_path = self._collect_params_with_prefix()
        assign_arrays(
            by_path, arrays, "the dict", ctx, allow_missing, ignore_extra, cast_dtype, dtype_source
        )

    def _adapt_saved(self, arrays: dict[str, Any], prefix: str) -> None:
        """Rearranges what the other API saves otherwise, for the block at this attribute path."""
        for name, child in self._children.items():
            child._adapt_saved(arrays, f"{prefix}.{name}" if prefix else name)

    def save_params(self, filename: Path) -> None:
        """Saves the parameters under their names less this block's prefix: the older format."""
        warnings.warn("save_params is deprecated: use save_parameters or export", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self,
        filename: Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """The older name of `load_parameters`."""
        warnings.warn("load_params is deprecated: use load_parameters", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: str) -> None:
        """Writes the structure to `prefix-model.json` and the values to `prefix-model.params`."""
        snapshot.save(self, prefix)

    def load(self, prefix: str) -> None:
        """Reads what `save` wrote into a network of the same structure, whatever its names."""
        snapshot.load(self, prefix)

    def _saved_form(self) -> dict[str, Any]:
        """What `save` records of this block, besides its name and children."""
        return {}

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(block, inputs)` before each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(block, inputs, output)` after each forward pass."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """Calls `callback(name, operator, array)` for each result inside hybridized blocks.

        The two names are bytes. With `monitor_all` it also gets the inputs of each operator.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def summary(self, *inputs: Any) -> None:
        """Runs the network, not hybridized, and prints each block's output shape and size."""
        print(summarize(self, inputs))

    def _is_dereferenced(self) -> bool:
        """Whether a call without arguments asks for the block, since `forward` would need some."""
        if not _api.CHILDREN_ARE_REFERENCES:
            return False
        parameters = inspect.signature(self.forward).parameters.values()
        needs_some = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
        return needs_some or type(self).forward is Block.forward

    def __call__(self, *args: Any) -> Any:
        if not args and self._is_dereferenced():
            return self
        if not (self._forward_hooks or self._forward_pre_hooks):
            return self.forward(*args)
        for hook in list(self._forward_pre_hooks.values()):
            hook(self, args)
        output = self.forward(*args)
        for hook in list(self._forward_hooks.values()):
            hook(self, args, output)
        return output

    def forward(self, *args: Any) -> Any:
        """Computes the block's output. Call the block itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")


_MEMBERS = (Block, Parameter)
