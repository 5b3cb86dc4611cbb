"""The files of `Block.save`: the tree of blocks as JSON, beside a parameter file.

Each block is an entry called after its class and its position in a walk of the tree. The entry
holds the block's name, the keys of its children, their entries, and its graph if it was traced.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..._files import explain, open_binary, saved_together, write_file
from ...base import MXNetValueError
from ..parameter import Parameter
from ..parameter.dictionary import assign_arrays, read_arrays

if TYPE_CHECKING:
    from .base import Block


def _entry_name(block: Block, positions: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(positions)}"


def _describe(block: Block, positions: Iterator[int]) -> dict[str, Any]:
    name = _entry_name(block, positions)
    entry = {"orig_name": block.name} | block._saved_form()
    entry["children"] = {child.name: key for key, child in block._children.items()}
    for child in block._children.values():
        entry |= _describe(child, positions)
    return {name: entry}


def save(network: Block, prefix: str) -> None:
    """Writes both files."""
    tree = json.dumps(_describe(network, itertools.count()))
    with saved_together():
        network.save_parameters(f"{prefix}-model.params")
        write_file(f"{prefix}-model.json", tree.encode())


def _read_tree(path: str) -> Any:
    with open_binary(path) as file:
        contents = file.read()
    try:
        return json.loads(contents)
    except (ValueError, RecursionError) as error:
        cause = explain(contents, f"it is cut short, or is not JSON: {error}")
        raise MXNetValueError(f"Cannot load '{path}': {cause}") from error


def load(network: Block, prefix: str) -> None:
    """Loads the values, and hybridizes the blocks that had graphs, which are traced anew."""
    tree = _read_tree(f"{prefix}-model.json")
    positions = itertools.count()
    by_saved_path: dict[str, Parameter] = {}
    traced: list[Block] = []

    def take_entry(block: Block, parent: Any) -> dict[str, Any]:
        name = _entry_name(block, positions)
        entry = parent.get(name) if isinstance(parent, dict) else None
        if not isinstance(entry, dict) or not isinstance(entry.get("children"), dict):
            raise MXNetValueError(
                f"{prefix}-model.json describes another network: it has no {name}"
            )
        return entry

    def visit(block: Block, entry: dict[str, Any], path: str) -> None:
        for key, parameter in block._collect_params_with_prefix().items():
            if key.partition(".")[0] not in block._children:
                by_saved_path[path + key] = parameter
        if entry.get("hybridized"):
            traced.append(block)
        # Keys may be made from names, which differ from one build of a network to the next.
        saved_keys = list(entry["children"].values())
        if len(saved_keys) != len(block._children):
            saved_keys = list(block._children)
        for key, child in zip(saved_keys, block._children.values()):
            visit(child, take_entry(child, entry), f"{path}{key}.")

    visit(network, take_entry(network, tree), "")
    filename = f"{prefix}-model.params"
    assign_arrays(
        by_saved_path,
        read_arrays(filename),
        f"the file '{filename}'",
        ctx=None,
        allow_missing=False,
        ignore_extra=False,
        cast_dtype=False,
        dtype_source="current",
    )
    for block in traced:
        block.hybridize()
