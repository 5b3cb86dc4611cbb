"""Writes a model as PyTorch source. docs/pytorch.md says what carries over."""
