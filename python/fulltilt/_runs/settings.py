"""The settings of a Keras model's run, as texts that are the same each time that a script builds the model."""

import re
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from fulltilt._keras_objects import is_built_in, named_only

# Keras tells its objects apart by a count, as in "dense_7", which depends on all that the process has built before.
_COUNT = re.compile(r"_\d+(?![^\W_])")
_INCIDENTAL = {"module", "registered_name", "shared_object_id", "build_config", "compile_config", "code"}
_OPTIONS_OF_CALLBACKS = {
    keras.callbacks.EarlyStopping: "monitor mode patience baseline restore_best_weights start_from_epoch",
    keras.callbacks.ReduceLROnPlateau: "monitor mode patience factor cooldown min_lr",
    keras.callbacks.SwapEMAWeights: "swap_on_epoch",
}
# These change no weight, so a run may resume with others.
_BYSTANDERS = (
    "CSVLogger",
    "History",
    "ModelCheckpoint",
    "ProgbarLogger",
    "RemoteMonitor",
    "TensorBoard",
    "TerminateOnNaN",
)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _config_of(thing: Any) -> dict[str, Any]:
    """The user's own classes need not have one. Keras's warnings here are about saving."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return dict(thing.get_config())
        except (NotImplementedError, TypeError, ValueError):
            return {}


def _call_text(thing: Any, options: Mapping[str, Any]) -> str:
    given = (f"{key}={_text(value)}" for key, value in options.items() if value is not None and key not in _INCIDENTAL)
    return f"{type(thing).__name__}({', '.join(given)})"


def _text(value: Any) -> str:
    if isinstance(value, str):
        return _COUNT.sub("", value)
    if value is None or isinstance(value, bool | int | float | np.generic):
        return str(value)
    if isinstance(value, np.ndarray):
        return f"an array with checksum {_checksum(str(value.tolist()))}"
    if isinstance(value, Mapping):
        items = (f"{_text(key)}: {_text(item)}" for key, item in value.items() if key not in _INCIDENTAL)
        return f"{{{', '.join(sorted(items))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, keras.Loss | keras.Metric):
        return _call_text(value, _config_of(value))
    if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
        return _call_text(value, _config_of(value) or vars(value))
    return str(getattr(value, "__name__", type(value).__name__))


def _wiring_of(function: Any) -> Iterator[str]:
    """Each call in a Functional model, with its arguments. A tensor is told by the call that made it."""
    positions = {id(operation): position for position, operation in enumerate(function.operations)}

    def argument(value: Any) -> Any:
        if not isinstance(value, keras.KerasTensor):
            return value
        operation, _, result = value._keras_history
        return f"{positions.get(id(operation))}:{result}"

    for nodes in function._nodes_by_depth.values():
        for node in nodes:
            arguments = keras.tree.map_structure(argument, (node.arguments.args, node.arguments.kwargs))
            is_layer = isinstance(node.operation, keras.Layer)
            own = "" if is_layer else _call_text(node.operation, _config_of(node.operation))
            yield f"{positions[id(node.operation)]}{own}{_text(arguments)}"


def _model_text(model: Any, variables: Sequence[Any], is_exported: bool) -> str:
    layers = list(model._flatten_layers())
    texts = [f"{tuple(variable.shape)} {keras.backend.standardize_dtype(variable.dtype)}" for variable in variables]
    texts += [str(weight.trainable) for weight in model.weights]
    for layer in layers:
        if isinstance(layer, keras.Function):
            texts += _wiring_of(layer)
        elif not isinstance(layer, keras.Sequential):
            # Some layers draw a seed if given none. An exported step goes by their generators, which are restored.
            texts.append(_call_text(layer, _config_of(layer) | ({"seed": None} if is_exported else {})))
    size = sum(int(np.prod(weight.shape)) for weight in model.weights)
    return f"{len(layers) - 1} layers and {size} parameters with checksum {_checksum(' '.join(texts))}"


def optimizers_of(model: Any) -> list[Any]:
    """All that the model and its layers have as attributes, and those that these wrap."""
    found: dict[int, Any] = {}
    holders = list(model._flatten_layers())
    while holders:
        for value in vars(holders.pop(0)).values():
            members = (
                value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
            )
            for member in members:
                if isinstance(member, keras.Optimizer) and id(member) not in found:
                    holders.append(found.setdefault(id(member), member))
    return list(found.values())


def _is_wrapper(optimizer: Any) -> bool:
    return hasattr(optimizer, "inner_optimizer") or hasattr(optimizer, "optimizers")


def learning_rates(model: Any) -> str:
    """Callbacks change a rate, so it is a setting only as it is when the run begins."""
    rates = [each._learning_rate for each in optimizers_of(model) if not _is_wrapper(each)]
    return ", ".join(_text(np.float32(rate.numpy()) if isinstance(rate, keras.Variable) else rate) for rate in rates)


def _optimizer_text(optimizer: Any) -> str:
    if _is_wrapper(optimizer):
        return _call_text(
            optimizer, {key: vars(optimizer).get(key) for key in ("initial_scale", "dynamic_growth_steps")}
        )
    rate = optimizer._learning_rate
    with named_only([rate] if hasattr(rate, "get_config") and not is_built_in(rate) else []):
        config = _config_of(optimizer) | {"learning_rate": None, "name": None}
    if config.get("weight_decay") and optimizer.built:
        decayed = [optimizer._use_weight_decay(variable) for variable in optimizer._trainable_variables]
        config["undecayed"] = [position for position, is_decayed in enumerate(decayed) if not is_decayed] or None
    return _call_text(optimizer, config)


def _callback_text(callback: Any) -> str:
    names = next((names for kind, names in _OPTIONS_OF_CALLBACKS.items() if isinstance(callback, kind)), "")
    options = {name: getattr(callback, name, None) for name in names.split()}
    if "patience" in options:
        # Keras changes its sign once it knows the metric's direction.
        options["min_delta"] = abs(callback.min_delta)
    return _call_text(callback, options)


def settings_of(model: Any, variables: Sequence[Any], callbacks: Sequence[Any], is_exported: bool) -> dict[str, str]:
    """The model must have been built. `variables` are those that a checkpoint holds."""
    compiled = model._compile_config.config
    acting = [each for each in callbacks if not (is_built_in(each) and type(each).__name__ in _BYSTANDERS)]
    texts = {
        "model": _model_text(model, variables, is_exported),
        "optimizer": ", ".join(map(_optimizer_text, optimizers_of(model))),
        "callbacks": ", ".join(map(_callback_text, acting)),
    }
    for name in ("loss", "loss_weights", "metrics", "weighted_metrics"):
        texts[name] = "" if compiled.get(name) is None else _text(compiled[name])
    return {name: text or "none" for name, text in texts.items()}
