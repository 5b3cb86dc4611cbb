"""Export to ONNX. It needs the `onnx` package, which is imported only when a model is exported."""

from .export import export_model

__all__ = ["export_model"]
