"""Checkpoints of symbolic models. `mx.model` is where programs find them."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from . import ndarray as nd
from . import symbol as sym
from ._files import saved_together
from .base import MXNetError

Params = dict[str, Any]


def write_params(fname: str, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any]) -> None:
    """Saves both sets in one file, with "arg:" or "aux:" before each name."""
    groups = (("arg", arg_params), ("aux", aux_params))
    nd.save(fname, {f"{kind}:{k}": array for kind, group in groups for k, array in group.items()})


def read_params(fname: str) -> tuple[Params, Params]:
    """The reverse of `write_params`."""
    stored = nd.load(fname)
    if stored and not isinstance(stored, dict):
        raise MXNetError(f"Cannot load '{fname}': its arrays have no names")
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    for key in stored:
        kind, _, name = key.partition(":")
        if kind not in groups:
            raise MXNetError(
                f"Cannot load '{fname}': {key!r} does not start with 'arg:' or 'aux:'. "
                "Gluon's `export` writes a checkpoint, but `save_parameters` does not"
            )
        groups[kind][name] = stored[key]
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: str,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    remove_amp_cast: bool = True,
) -> None:
    """Writes `PREFIX-symbol.json`, unless `symbol` is None, and `PREFIX-EPOCH.params`."""
    fname = f"{prefix}-{epoch:04d}.params"
    with saved_together():
        if symbol is not None:
            symbol.save(f"{prefix}-symbol.json", remove_amp_cast=remove_amp_cast)
        write_params(fname, arg_params, aux_params)
    logging.info('Saved checkpoint to "%s"', fname)


def load_params(prefix: str, epoch: int) -> tuple[Params, Params]:
    """The arguments and auxiliary states of a checkpoint."""
    return read_params(f"{prefix}-{epoch:04d}.params")


def load_checkpoint(prefix: str, epoch: int) -> tuple[sym.Symbol, Params, Params]:
    """The symbol, arguments and auxiliary states of a checkpoint."""
    return sym.load(f"{prefix}-symbol.json"), *load_params(prefix, epoch)
