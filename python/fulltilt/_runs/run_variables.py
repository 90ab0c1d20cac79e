"""The variables that a run's checkpoints hold, in an order that no automatic name affects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from fulltilt import _native
from fulltilt._bridge import Bridge
from fulltilt._data import Source
from fulltilt._export.bridge import ExportedBridge
from fulltilt._export.elements import dtype_name, from_engine
from fulltilt._keras_objects import Task, optimizer_of
from fulltilt._layer_bridge import LayerBridge
from fulltilt._runs.settings import optimizers_of


@dataclass(frozen=True)
class RunVariables:
    # By the engine's names.
    in_engine: dict[str, Any]
    # The model's variables that no step reads. Only a callback can change these.
    in_keras: list[Any]
    # The names of the outputs and the metrics.
    logged: list[str]


def _metrics_within(metrics: Sequence[Any]) -> Iterator[Any]:
    for metric in metrics:
        inner = getattr(metric, "metrics", None) if type(metric).__name__ == "CompileMetrics" else None
        yield from [metric] if inner is None else inner


def _owned_variables(model: Any) -> list[Any]:
    of_optimizers = [variable for optimizer in optimizers_of(model) for variable in optimizer.variables]
    return list({id(each): each for each in (*model.variables, *model.metrics_variables, *of_optimizers)}.values())


def parts_of(model: Any) -> list[Any]:
    """What a callback may refer to, without that being its own state."""
    return [*model._flatten_layers(), *optimizers_of(model), *model.weights]


def run_variables(model: Any, bridge: Bridge, sources: Mapping[Task, Source]) -> RunVariables:
    if isinstance(bridge, LayerBridge):
        names = [info.name for info in bridge.native.weights()]
        logged = [*bridge.outputs.names, *bridge.native.metric_names()]
        return RunVariables(dict(zip(names, model.weights, strict=True)), [], logged)
    assert isinstance(bridge, ExportedBridge)
    read = bridge.variables_read(model, sources)
    names_by_id = {id(variable): name for name, variable in read.items()}
    in_engine, in_keras = {}, []
    for variable in _owned_variables(model):
        # On TensorFlow, a step reads the variable within Keras's.
        if name := names_by_id.get(id(variable)) or names_by_id.get(id(variable._value)):
            in_engine[name] = read[name]
        else:
            in_keras.append(variable)
    metrics = [metric.name for metric in _metrics_within(model.metrics)]
    return RunVariables(in_engine | read, in_keras, [*(getattr(model, "output_names", None) or ()), *metrics])


def fetch_restored(model: Any, bridge: Bridge, variables: RunVariables, training: _native.Training) -> None:
    """Gives Keras all that the engine has loaded from a checkpoint, with the variables that no step changes."""
    if isinstance(bridge, LayerBridge):
        for position, info in enumerate(bridge.native.weights()):
            if not info.trainable:
                bridge.variables.assign([variables.in_engine[info.name]], bridge.native.get_weights([position]))
        if isinstance(rate := optimizer_of(model)._learning_rate, keras.Variable):
            rate.assign(training.learning_rate())
        bridge.variables.to_keras()
        return
    for name, variable in variables.in_engine.items():
        value = from_engine(_native.exported_variable(bridge.native, name), dtype_name(variable.dtype))
        bridge.variables.assign([variable], [value])
