"""The configuration of a Keras model's layers, which takes long enough to make that it is kept."""

import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from fulltilt._keras_objects import is_built_in, json_of, keras_of, named_only
from fulltilt._native import Error
from fulltilt._structure import Structure


def _wrapped(layer: Any) -> dict[str, Any]:
    """The layers within a Bidirectional or a TimeDistributed, by their keys in its configuration."""
    inner = {"layer": getattr(layer, "forward_layer", getattr(layer, "layer", None))}
    inner["backward_layer"] = getattr(layer, "backward_layer", None)
    return {key: each for key, each in inner.items() if each is not None}


def _layers_within(model: Any) -> Iterator[Any]:
    cell = [model.cell] if hasattr(model, "cell") else []
    for layer in getattr(model, "layers", None) or [*_wrapped(model).values(), *cell]:
        yield layer
        if is_built_in(layer):
            yield from _layers_within(layer)


def _follow_weights(layer: Any, config: dict[str, Any]) -> None:
    """Once a layer is built, Keras goes by each weight's own regularizer and constraint, and not by the layer's."""
    for weight in layer.weights:
        role = "depthwise" if type(layer).__name__.startswith("Depthwise") and weight.name == "kernel" else weight.name
        for kind in ("regularizer", "constraint"):
            key = f"{role.removesuffix('_kernel')}_{kind}"
            if key in config:
                config[key] = sys.modules["keras"].saving.serialize_keras_object(getattr(weight, kind))


def _annotate(model: Any, config: dict[str, Any]) -> None:
    """Among other things, tells a layer that several nested models share from two that are alike."""
    layers = {layer.name: layer for layer in model.layers}
    for entry in config["layers"]:
        entry.pop("compile_config", None)
        layer = layers.get(entry["config"].get("name"))
        if layer is not None and entry["class_name"] != "InputLayer":
            entry["shared_object_id"] = id(layer)
            _annotate_layer(layer, entry["config"])


def _annotate_layer(layer: Any, config: dict[str, Any]) -> None:
    if not is_built_in(layer):
        return
    if not hasattr(layer, "layers"):
        _follow_weights(layer, config)
        for key, inner in _wrapped(layer).items():
            if config.get(key):
                _annotate_layer(inner, config[key]["config"])
    elif "layers" in config:
        _annotate(layer, config)


def _attributes_within(model: Any) -> list[Any]:
    layers = list(_layers_within(model))
    layers += [
        inner for layer in layers if not is_built_in(layer) for inner in layer._flatten_layers(include_self=False)
    ]
    of_layers = [value for layer in layers for value in (layer, *vars(layer).values())]
    return of_layers + [
        value for weight in model.weights for value in (weight.regularizer, weight.constraint, weight.trainable)
    ]


class Architecture:
    def __init__(self, model: Any) -> None:
        keras = keras_of(model)
        is_sequential = isinstance(model, keras.Sequential)
        # A subclass's own constructor keeps Keras from describing its wiring.
        plain = (
            model if is_sequential or is_built_in(model) else keras.Model(model.input, model.output, name=model.name)
        )
        layers = _layers_within(model)
        wrappers = keras.layers.Lambda | keras.layers.TorchModuleWrapper
        own = [layer for layer in layers if not is_built_in(layer) or isinstance(layer, wrappers)]
        # Keras's warnings here are about saving, and whatever it cannot describe has the user's code within.
        with named_only(own), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                config = plain.get_config()
                _annotate(plain, config)
            except (NotImplementedError, TypeError, ValueError) as error:
                raise Error(f"the model: Keras cannot describe its layers: {error}") from error
        # On the other back ends, a model with such layers is exported whole.
        self.imported: Sequence[object] = ()
        if own and keras.backend.backend() == "torch":
            from fulltilt._torch.keras_layers import import_layers

            self.imported = tuple(import_layers(plain, config, own))
        if is_sequential:
            self.inputs, self.outputs = (Structure([config["layers"][i]["config"]["name"], 0, 0]) for i in (0, -1))
        else:
            self.inputs, self.outputs = (Structure(config[key]) for key in ("input_layers", "output_layers"))
        # Keras needs the module in order to open the model that a run saves.
        module, kind = ("keras", "Sequential") if is_sequential else ("keras.src.models.functional", "Functional")
        self._members = f'"module": "{module}", "class_name": "{kind}", "config": {json_of(config)}'
        if is_sequential and model.built and self.imported and not hasattr(model, "input_shape"):
            raise Error(
                "Keras does not know the shapes of the model's layers; give a TorchModuleWrapper its output_shape"
            )
        if is_sequential and model.built:
            # Without it, Keras would load the model unbuilt, and drop the optimizer's state.
            self._members += f', "build_config": {json_of({"input_shape": model.input_shape})}'
        self._attributes = _attributes_within(model)

    def is_of(self, model: Any) -> bool:
        """Whether no layer has been added, removed, or given another option since."""
        attributes = _attributes_within(model)
        return len(attributes) == len(self._attributes) and all(map(operator.is_, attributes, self._attributes))

    def json_with(self, compile_config: Any) -> str:
        return f'{{{self._members}, "compile_config": {json_of(compile_config)}}}'
