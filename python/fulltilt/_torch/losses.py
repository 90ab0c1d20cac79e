"""The cross-entropies, whose decompositions in PyTorch lose digits or have other gradients."""

import operator

from fulltilt import ops
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call, is_within, rule
from fulltilt._torch.values import Value, elementwise

NO_REDUCTION, MEAN = 0, 1


def _reduced(losses: Value, reduction: int, count: Tensor | None = None) -> Value:
    if reduction == NO_REDUCTION:
        return losses
    if reduction != MEAN:
        return Value.of(ops.sum(losses.stored))
    return Value.of(ops.mean(losses.stored) if count is None else ops.sum(losses.stored) / count)


def _of_shares(own: Call, scores: Tensor, shares: Tensor, weights: Value | None, smoothing: float) -> Tensor:
    smoothed = shares * (1 - smoothing) + smoothing / scores.shape[-1] if smoothing else shares
    return own.builder.apply("cross_entropy", scores, smoothed if weights is None else smoothed * weights.plain)


def class_losses(
    own: Call, scores: Tensor, labels: Tensor, weights: Value | None, ignored: int, smoothing: float
) -> Value:
    """The classes are along the last axis of `scores`."""
    classes, counts = scores.shape[-1], labels != ignored
    losses = _of_shares(own, scores, ops.one_hot(labels, classes), weights, smoothing)
    is_valid = Value.of(is_within(Value.of(labels), 0, classes).stored | ~counts)
    return own.only_if(is_valid, Value.of(ops.where(counts, losses, 0.0)), f"classes from 0 to {classes - 1}")


def total_weight(labels: Tensor, weights: Value | None, ignored: int) -> Tensor:
    """What a mean over these labels divides by."""
    counts = ops.cast(labels != ignored, "float32")
    if weights is not None:
        counts *= ops.sum(ops.one_hot(labels, weights.shape[0]) * weights.plain, -1)
    return ops.sum(counts)


@rule("cross_entropy_loss")
def _cross_entropy(
    own: Call, logits: Value, targets: Value, weights: Value | None, reduction: int, ignored: int, smoothing: float
) -> Value:
    axis = min(1, logits.rank - 1)
    scores = logits.moved(axis, -1).plain
    if targets.dtype == "float32":
        return _reduced(Value.of(_of_shares(own, scores, targets.moved(axis, -1).plain, weights, smoothing)), reduction)
    labels = targets.cast("int32").plain
    losses = class_losses(own, scores, labels, weights, ignored, smoothing)
    return _reduced(losses, reduction, total_weight(labels, weights, ignored))


@rule("binary_cross_entropy_with_logits")
def _binary_cross_entropy_of_logits(
    _: Call, logits: Value, targets: Value, weights: Value | None, positive_weights: Value | None, reduction: int
) -> Value:
    def loss(x: Tensor, y: Tensor, positive_weight: Tensor | None) -> Tensor:
        of_positive = ops.softplus(-x)
        return (1 - y) * x + (of_positive if positive_weight is None else of_positive * (1 + (positive_weight - 1) * y))

    losses = elementwise(loss, logits, targets.cast("float32"), positive_weights)
    return _reduced(losses if weights is None else elementwise(operator.mul, losses, weights), reduction)


@rule("binary_cross_entropy")
def _binary_cross_entropy(_: Call, chances: Value, targets: Value, weights: Value | None, reduction: int) -> Value:
    def loss(p: Tensor, y: Tensor) -> Tensor:
        """PyTorch bounds the logarithms at -100, and the gradient's divisor at 1e-12."""
        fixed = ops.stop_gradient(p)
        value = (y - 1) * ops.maximum(ops.log1p(-fixed), -100) - y * ops.maximum(ops.log(fixed), -100)
        slope = ops.stop_gradient((p - y) / ops.maximum(p * (1 - p), 1e-12))
        return value + (p - fixed) * slope

    losses = elementwise(loss, chances, targets)
    return _reduced(losses if weights is None else elementwise(operator.mul, losses, weights), reduction)
