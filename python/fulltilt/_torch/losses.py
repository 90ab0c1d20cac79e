"""The cross-entropies, whose decompositions in PyTorch lose digits or have other gradients."""

import operator

from fulltilt import ops
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Call, is_within, rule
from fulltilt._torch.values import Value, elementwise

_NONE, _MEAN = 0, 1


def _reduced(losses: Value, reduction: int, count: Tensor | None = None) -> Value:
    if reduction == _NONE:
        return losses
    if reduction != _MEAN:
        return Value.of(ops.sum(losses.stored))
    return Value.of(ops.mean(losses.stored) if count is None else ops.sum(losses.stored) / count)


@rule("cross_entropy_loss")
def _cross_entropy(
    own: Call, logits: Value, targets: Value, weights: Value | None, reduction: int, ignored: int, smoothing: float
) -> Value:
    axis = min(1, logits.rank - 1)
    classes = logits.shape[axis]
    scores = logits.moved(axis, -1).plain

    def weighted(shares: Tensor) -> Tensor:
        return shares if weights is None else shares * weights.plain

    def losses_for(shares: Tensor) -> Tensor:
        smoothed = shares * (1 - smoothing) + smoothing / classes if smoothing else shares
        return own.builder.apply("cross_entropy", scores, weighted(smoothed))

    if targets.dtype == "float32":
        return _reduced(Value.of(losses_for(targets.moved(axis, -1).plain)), reduction)
    labels = targets.cast("int32").plain
    counts = labels != ignored
    hot = ops.one_hot(labels, classes)
    is_valid = Value.of(is_within(Value.of(labels), 0, classes).stored | ~counts)
    losses = own.only_if(
        is_valid, Value.of(ops.where(counts, losses_for(hot), 0.0)), f"classes from 0 to {classes - 1}"
    )
    own_weights = ops.cast(counts, "float32") * (1 if weights is None else ops.sum(weighted(hot), -1))
    return _reduced(losses, reduction, ops.sum(own_weights))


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
