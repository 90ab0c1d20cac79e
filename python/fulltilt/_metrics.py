"""Keeping Keras's own metric objects current, from the sums that the engine has counted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fulltilt._arrays import Array
from fulltilt._bridge import Bridge
from fulltilt._keras_objects import keras_of
from fulltilt._layer_bridge import LayerBridge
from fulltilt._strategies import strategy_scope

Tallies = Mapping[str, Sequence[float]]

_CONFUSION = ("true_positives", "false_positives", "true_negatives", "false_negatives")
_COUNTERS = ("TruePositives", "FalsePositives", "TrueNegatives", "FalseNegatives")


def _confusion_matrix(hits: Array, totals: Array) -> Array:
    """One with these hits, in which each class's row and column sum to its total. That is all that IoU depends on."""
    ends = np.cumsum(totals - 2 * hits)
    starts, half = ends - (totals - 2 * hits), ends[-1] / 2
    # The misses are laid end to end, and each in the first half is paired with the one half the way on.
    overlaps = np.minimum.outer(np.minimum(ends, half), ends - half) - np.maximum.outer(starts, starts - half)
    matrix: Array = np.maximum(overlaps, 0) + np.diag(hits)
    return matrix


def _state_of(metric: Any, tally: Array) -> dict[str, Any]:
    """By the names of the metric's variables. Some are built only once the number of outputs is known."""
    kind = type(metric).__name__
    if kind == "AUC":
        positives, negatives = np.cumsum(tally.reshape(2, -1)[:, ::-1], axis=1)[:, ::-1]
        return dict(
            zip(_CONFUSION, (positives, negatives, negatives[0] - negatives, positives[0] - positives), strict=True)
        )
    if kind in ("Precision", "Recall"):
        return {name: count for name, count in zip(_CONFUSION, tally, strict=True) if hasattr(metric, name)}
    if kind in _COUNTERS:
        return {"accumulator": tally[_COUNTERS.index(kind)]}
    if kind.endswith("IoU"):
        return {"total_cm": _confusion_matrix(*tally.reshape(2, -1))}
    if kind in ("F1Score", "R2Score"):
        rows = tally.reshape(3 if kind == "F1Score" else 4, -1)
        if not metric._built:
            metric._build((None, rows.shape[1]), (None, rows.shape[1]))
        if kind == "R2Score":
            return dict(
                zip(("count", "sum", "squared_sum", "total_mse", "num_samples"), (*rows, rows[0, 0]), strict=True)
            )
        hits, predicted, wanted = rows.sum(axis=1) if metric.average == "micro" else rows
        return {
            "true_positives": hits,
            "false_positives": predicted - hits,
            "false_negatives": wanted - hits,
            "intermediate_weights": wanted,
        }
    return {"total": tally[0], "count": tally[1]}


def _by_log_name(model: Any) -> Iterator[tuple[str, Any]]:
    for tracker in (model._loss_tracker, *(model._compile_loss.metrics if model._compile_loss else ())):
        yield tracker.name, tracker
    compiled = model._compile_metrics
    if compiled is None or not compiled.built:
        return
    taken: set[str] = set()
    for is_weighted, lists in enumerate((compiled._flat_metrics, compiled._flat_weighted_metrics)):
        for each in filter(None, lists):
            prefix = f"{each.output_name}_" if each.output_name else ""
            for metric in each.metrics:
                stem = prefix + "weighted_" * (is_weighted and prefix + metric.name in taken) + metric.name
                name = next(n for i in range(len(taken) + 1) if (n := f"{stem}_{i}" if i else stem) not in taken)
                taken.add(name)
                yield name, metric


class MetricObjects:
    def __init__(self, model: Any, bridge: Bridge) -> None:
        self._model = model
        self._bridge = bridge
        # The latest sums, until they have been written.
        self.tallies: Tallies | None = None

    def write(self, target_shapes: Sequence[tuple[int, ...]]) -> None:
        tallies, self.tallies = self.tallies, None
        # An exported step updates the metrics' own variables.
        if tallies is None or not self._model.compiled or not isinstance(self._bridge, LayerBridge):
            return
        self._build(self._bridge, target_shapes)
        variables, values = [], []
        for name, metric in _by_log_name(self._model):
            for own, value in _state_of(metric, np.asarray(tallies[name])).items() if name in tallies else ():
                variables.append(variable := getattr(metric, own))
                values.append(np.asarray(value, variable.dtype).reshape(variable.shape))
        self._bridge.variables.assign(variables, values)

    def _build(self, bridge: LayerBridge, target_shapes: Sequence[tuple[int, ...]]) -> None:
        """Keras builds them at its own first step, when "accuracy" is told apart by the targets' shape."""
        model = self._model
        targets = list(model.outputs)
        is_for_all = len(target_shapes) == len(targets)
        places = range(len(targets)) if is_for_all else bridge.outputs_with_loss
        for place, shape in zip(places, target_shapes, strict=False):
            targets[place] = keras_of(model).KerasTensor(shape)
        # The loss has trackers of its own only if there are several.
        for part in (model._compile_metrics, model._compile_loss if len(targets) > 1 and is_for_all else None):
            if part is not None and not part.built:
                with strategy_scope(model):
                    part.build(bridge.outputs.pack(targets), bridge.outputs.pack(model.outputs))
