"""The user's own losses, metrics and schedules, as functions that the engine can trace."""

from collections.abc import Callable
from typing import Any

from fulltilt._native import Value
from fulltilt._tensor import Tensor, call, tracing, value_of


def _of_one_rank(targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Keras's rule for a last axis of one position that only one of them has."""
    if targets.ndim == outputs.ndim + 1 and targets.shape[-1] == 1:
        return (targets, outputs[:, None]) if outputs.ndim == 1 else (targets[..., 0], outputs)
    if outputs.ndim == targets.ndim + 1 and outputs.shape[-1] == 1:
        return _of_one_rank(outputs, targets)[::-1]
    return targets, outputs


def traced_score(
    function: Callable[..., Any], what: str, as_floats: bool, of_one_rank: bool
) -> Callable[[Value, Value], Value]:
    def score(targets: Value, outputs: Value) -> Value:
        pair = call("cast", Tensor(targets), "float32") if as_floats else Tensor(targets), Tensor(outputs)
        with tracing(what):
            return value_of(function(*(_of_one_rank(*pair) if of_one_rank else pair)))

    return score


def traced_schedule(schedule: Callable[[Tensor], Any]) -> Callable[[Value], Value]:
    def learning_rate(step: Value) -> Value:
        with tracing(f"the schedule {type(schedule).__name__}"):
            return value_of(schedule(Tensor(step)))

    return learning_rate
