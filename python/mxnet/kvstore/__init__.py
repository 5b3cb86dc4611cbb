"""Stores of arrays by key, which sum gradients from several devices and hand back the results."""

from .base import KVStoreBase, TestStore
from .kvstore import KVStore, create

__all__ = ["KVStoreBase", "KVStore", "TestStore", "create"]
