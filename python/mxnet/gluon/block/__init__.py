"""Blocks: the parts that networks are made of.

A `Block` runs its `forward`. A `HybridBlock` is written once for arrays and symbols, so that it
can be traced into a graph and compiled. A `SymbolBlock` starts from such a graph.
"""

from .base import Block
from .formats import _flatten, _regroup
from .hybrid import HybridBlock
from .naming import _BlockScope
from .symbolic import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_BlockScope", "_flatten", "_regroup"]
