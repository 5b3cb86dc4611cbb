"""Measures of how well predictions match labels, gathered over batches."""

from .. import ndarray
from .base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    from_numpy_function,
    register,
)
from .classification import (
    F1,
    MCC,
    PCC,
    Accuracy,
    CrossEntropy,
    NegativeLogLikelihood,
    Perplexity,
    TopKAccuracy,
)
from .regression import MAE, MSE, RMSE, Caffe, Loss, PearsonCorrelation, Torch

np = from_numpy_function

__all__ = [
    "EvalMetric",
    "CompositeEvalMetric",
    "CustomMetric",
    "create",
    "register",
    "alias",
    "np",
    "check_label_shapes",
    "Accuracy",
    "TopKAccuracy",
    "F1",
    "MCC",
    "PCC",
    "CrossEntropy",
    "NegativeLogLikelihood",
    "Perplexity",
    "MAE",
    "MSE",
    "RMSE",
    "PearsonCorrelation",
    "Loss",
    "Torch",
    "Caffe",
    "ndarray",
]
