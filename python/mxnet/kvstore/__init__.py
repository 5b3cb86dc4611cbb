"""Stores of arrays by key, which sum gradients from several devices and hand back the results."""

from .base import KVStoreBase, TestStore, create
from .kvstore import KVStore

__all__ = ["KVStoreBase", "KVStore", "TestStore", "create"]
