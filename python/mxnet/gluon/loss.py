"""Losses. Each gives one value per sample: the mean over the axes other than `batch_axis`.

The number `weight` scales the whole loss. The array `sample_weight`, given with the inputs, is
broadcast against the loss of each element, before the mean. A label may have any shape with as
many elements as the prediction.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from .. import _api
from .. import ndarray as nd
from ..ndarray import NDArray
from ..util import is_np_array
from .block import HybridBlock
from .block.front_ends import for_both_front_ends

__all__ = [
    "Loss",
    "L2Loss",
    "L1Loss",
    "HuberLoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SigmoidBCELoss",
    "SoftmaxCrossEntropyLoss",
    "SoftmaxCELoss",
    "KLDivLoss",
    "CTCLoss",
    "HingeLoss",
    "SquaredHingeLoss",
    "LogisticLoss",
    "TripletLoss",
    "PoissonNLLLoss",
    "CosineEmbeddingLoss",
    "SDMLLoss",
]

_TINY = 1e-12  # keeps logarithms and quotients finite


def _typed_like(x: Any, y: Any) -> Any:
    """NumPy mode lets integer labels and masks meet float predictions."""
    return x.astype(y.dtype, copy=False) if is_np_array() and isinstance(x, NDArray) else x


@for_both_front_ends
def _apply_weighting(
    F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None
) -> Any:
    if sample_weight is not None:
        loss = F.broadcast_mul(loss, _typed_like(sample_weight, loss))
    if weight is None:
        return loss
    if not isinstance(weight, Real):
        raise AssertionError(f"weight must be a number, got {weight!r}; see sample_weight")
    return loss * weight


@for_both_front_ends
def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    x = _typed_like(x, y)
    return x if F is nd and x.shape == y.shape else F.reshape_like(x, y)


def _softplus(F: Any, x: Any) -> Any:
    return F.Activation(x, act_type="softrelu")


def _logistic_loss(F: Any, logit: Any, target: Any) -> Any:
    """The cross-entropy of `sigmoid(logit)`, in a form that stays exact where it is tiny."""
    # Written with `abs`, it would have the wrong gradient at a logit of 0.
    positive = F.relu(logit)
    return positive - logit * target + _softplus(F, logit - 2 * positive)


def _finite_log(F: Any, x: Any, epsilon: float = _TINY) -> Any:
    """`log(x + epsilon)`. float16 rounds `epsilon` away, so there 0 counts as the least value."""
    x = x + epsilon
    return F.log(x + (x == 0) * 2.0**-24 if epsilon else x)


class Loss(HybridBlock):
    """The base of losses."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight = weight
        self._batch_axis = batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def _weighted(self, F: Any, loss: Any, sample_weight: Any) -> Any:
        if self._weight is None and sample_weight is None:
            return loss
        return _apply_weighting(F, loss, self._weight, sample_weight)

    def _sample_means(self, F: Any, loss: Any, sample_weight: Any) -> Any:
        return F.mean(self._weighted(F, loss, sample_weight), axis=self._batch_axis, exclude=True)


class L2Loss(Loss):
    """`(label - pred)**2 / 2`."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        half = (1 if self._weight is None else self._weight) / 2
        loss = _apply_weighting(
            F, F.square(_reshape_like(F, label, pred) - pred), half, sample_weight
        )
        return F.mean(loss, axis=self._batch_axis, exclude=True)


class L1Loss(Loss):
    """`abs(label - pred)`."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._sample_means(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(Loss):
    """With `d = abs(label - pred)`: `d**2 / (2 * rho)` up to `rho`, and `d - rho / 2` beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        rho, distance = self._rho, F.abs(_reshape_like(F, label, pred) - pred)
        near = F.minimum(distance, rho)
        loss = F.square(near) * (0.5 / rho) + (distance - near)
        return self._sample_means(F, loss, sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """`-(pos_weight * label * log(p) + (1 - label) * log(1 - p))`.

    `p` is `sigmoid(pred)`, or with `from_sigmoid`, `pred` itself.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
        label = _reshape_like(F, label, pred)
        if not self._from_sigmoid and pos_weight is None:
            return self._sample_means(F, _logistic_loss(F, pred, label), sample_weight)
        if self._from_sigmoid:
            if_true, if_false = -_finite_log(F, pred), -_finite_log(F, 1 - pred)
        else:
            if_true, if_false = _softplus(F, -pred), _softplus(F, pred)
        positive = label if pos_weight is None else F.broadcast_mul(label, pos_weight)
        return self._sample_means(F, positive * if_true + (1 - label) * if_false, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy between a label and the softmax of `pred` along `axis`.

    The label is a class's index, or without `sparse_label`, a distribution shaped like `pred`.
    With `from_logits`, `pred` holds log-probabilities already.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis = axis
        self._sparse_label = sparse_label
        self._from_logits = from_logits

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        axis = self._axis
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=axis)
        if not self._sparse_label:
            likelihood = F.sum(log_p * _reshape_like(F, label, log_p), axis=axis, keepdims=True)
        elif F is nd and sample_weight is None and pred.ndim == 2 and (axis - self._batch_axis) % 2:
            # Each sample has one value, so there is no mean to take.
            return self._weighted(F, -F.pick(log_p, label, axis=axis), None)
        else:
            likelihood = F.pick(log_p, label, axis=axis, keepdims=True)
        return self._sample_means(F, -likelihood, sample_weight)


SoftmaxCELoss = SoftmaxCrossEntropyLoss


def _divergence(F: Any, log_p: Any, target: Any) -> Any:
    return target * (_finite_log(F, target) - log_p)


class KLDivLoss(Loss):
    """`label * (log(label) - pred)`, summed (not averaged) for each sample.

    `pred` holds log-probabilities, or without `from_logits`, scores for a softmax along `axis`.
    """

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits = from_logits
        self._axis = axis

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_p = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        loss = self._weighted(F, _divergence(F, log_p, label), sample_weight)
        return getattr(F, _api.DIVERGENCE_REDUCTION)(loss, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification, with the blank as the last class.

    `pred` holds scores before the softmax. Labels are padded with -1, unless `label_lengths` says
    how long they are.
    """

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        if layout not in ("NTC", "TNC") or label_layout not in ("NT", "TN"):
            raise AssertionError(
                "CTCLoss: layout must be 'NTC' or 'TNC' and label_layout 'NT' or 'TN', "
                f"got {layout!r} and {label_layout!r}"
            )
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout = layout
        self._label_layout = label_layout

    @for_both_front_ends
    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        loss = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return self._weighted(F, loss, sample_weight)


class _MarginLoss(Loss):
    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))


class HingeLoss(_MarginLoss):
    """`max(0, margin - pred * label)`, for labels of -1 and 1."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._sample_means(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """`max(0, margin - pred * label)**2`, for labels of -1 and 1."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._sample_means(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """`max(0, margin + |pred - positive|**2 - |pred - negative|**2)` for each sample."""

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None
    ) -> Any:
        near, far = (F.square(_reshape_like(F, x, pred) - pred) for x in (positive, negative))
        gap = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return self._weighted(F, F.relu(gap + self._margin), sample_weight)


class LogisticLoss(Loss):
    """`log(1 + exp(-pred * label))`. Labels are -1 and 1 if "signed", or 0 and 1 if "binary"."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', got {label_format!r}")
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    @for_both_front_ends
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        target = (label + 1) / 2 if self._label_format == "signed" else label
        return self._sample_means(F, _logistic_loss(F, pred, target), sample_weight)


class PoissonNLLLoss(Loss):
    """`rate - target * log(rate)`, averaged over the whole batch into one value.

    `pred` is the rate's logarithm, or without `from_logits`, the rate. `compute_full` adds
    Stirling's estimate of `log(target!)` where the target is above 1.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits = from_logits
        self._compute_full = compute_full

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8
    ) -> Any:
        target = _reshape_like(F, target, pred)
        if self._from_logits:
            loss = F.exp(pred) - target * pred
        else:
            loss = pred - target * _finite_log(F, pred, epsilon)
        if self._compute_full:
            count = F.maximum(target, 1)  # a target of 0 would make the unused estimate NaN
            estimate = (count + 0.5) * F.log(count) - count + math.log(2 * math.pi) / 2
            loss = loss + estimate * (target > 1)
        if _api.ALL_LOSSES_ARE_VECTORS:
            return self._sample_means(F, loss, sample_weight)
        return F.mean(self._weighted(F, loss, sample_weight))


def _direction(F: Any, x: Any) -> Any:
    """Unit vectors along the last axis. A zero vector stays zero, and gets no gradient."""
    length = F.norm(x, axis=-1, keepdims=True)
    is_zero = length == 0
    return F.broadcast_mul(F.broadcast_div(x, length + is_zero), 1 - is_zero)


class CosineEmbeddingLoss(Loss):
    """For a pair of vectors, `1 - cos` if the label is 1, and `max(0, cos - margin)` if it is -1.

    The result is a column, with one row for each pair. A zero vector gives `cos = 0`.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None
    ) -> Any:
        cosine = F.sum(
            _direction(F, _reshape_like(F, input1, input2)) * _direction(F, input2), axis=-1
        )
        cosine = F.reshape(cosine, shape=(-1, 1))
        label = _reshape_like(F, label, cosine)
        loss = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        if _api.ALL_LOSSES_ARE_VECTORS:
            return self._sample_means(F, loss, sample_weight)
        return self._weighted(F, loss, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row `i` of `x1` should be nearest to row `i` of `x2`.

    The loss is the divergence of the softmax of the negated squared distances from a target that
    spreads `smoothing_parameter` evenly over the other rows.
    """

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        if self._batch_axis != 0:
            x1, x2 = F.transpose(x1), F.transpose(x2)
        differences = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        log_p = F.log_softmax(-F.sum(F.square(differences), axis=2), axis=1)
        own = F.diag(F.ones_like(F.diag(log_p)))
        others = F.broadcast_div(1 - own, F.sum(1 - own, axis=1, keepdims=True))
        target = own * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        reduce = getattr(F, _api.DIVERGENCE_REDUCTION)
        return self._weighted(F, reduce(_divergence(F, log_p, target), axis=1), None)
