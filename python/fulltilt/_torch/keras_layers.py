"""The user's own layers, with Keras on PyTorch: `torch.export` traces each, and the engine runs it among its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import keras
import torch
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.torch import random as keras_random

from fulltilt._native import Error
from fulltilt._torch.exporting import export
from fulltilt._torch.imported_code import ImportedCode, LayerCall, Results, Spec, Weight, example_of
from fulltilt._torch.programs import Program
from fulltilt._torch.values import Value, engine_dtype
from fulltilt._trace_error import TraceError, untraceable_layers


def _is_tensor(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.get("class_name") == "__keras_tensor__"


def _without_tensors(entry: Any, found: list[Any]) -> Any:
    """Moves the tensors of a call's configuration to `found`, and leaves a mark for each."""
    if _is_tensor(entry):
        found.append(entry)
        return f"__tensor_{len(found) - 1}__"
    if isinstance(entry, dict):
        return {key: _without_tensors(each, found) for key, each in entry.items()}
    return type(entry)(_without_tensors(each, found) for each in entry) if isinstance(entry, list | tuple) else entry


@dataclass(frozen=True)
class _Traced:
    program: Program
    # After the outputs, the program gives the masks of these, then the new values of these weights, then the penalties.
    masked: list[int]
    updated: list[int]


class KerasLayerCode(ImportedCode):
    def __init__(self, layer: Any, arguments: Any) -> None:
        """`arguments` is the configuration of a call, with marks for its tensors. In a Sequential model, it is None."""
        self.layer, self.arguments = layer, arguments
        self.results = len(layer._inbound_nodes[-1].output_tensors) if layer._inbound_nodes else 1
        self._masks = [get_keras_mask(x) for node in layer._inbound_nodes[-1:] for x in node.input_tensors]
        self._variables = list(layer.weights)
        trained = set(map(id, layer.trainable_weights))
        self.weights = []
        for number, variable in enumerate(self._variables):
            if variable.constraint is not None or variable.dtype != "float32":
                raise Error(
                    f"the weight '{variable.path}' of a layer with its own code must be float32, with no constraint"
                )
            role: Any = "trained" if id(variable) in trained else "statistic"
            self.weights.append(
                Weight("", f"{number}_{variable.name}", variable.value, tuple(range(variable.ndim)), role)
            )
        self._traced: dict[Any, _Traced] = {}

    def result_types(self, inputs: Sequence[Spec]) -> list[Spec]:
        symbols = [keras.KerasTensor(tuple(shape), dtype) for dtype, shape in inputs]
        for x, mask in zip(symbols, self._masks, strict=False):
            set_keras_mask(x, None if mask is None else keras.KerasTensor(x.shape[: mask.ndim], "bool"))
        args, kwargs = self._arguments_for(symbols)
        # Only a call hands the masks on, and it leaves a node behind.
        with mock.patch.object(self.layer, "_inbound_nodes", []):
            results = keras.tree.flatten(self.layer(*args, **kwargs))
        if any(None in each.shape[1:] for each in results):
            raise Error("the shape of its result is not known, and a compiled step needs it")
        batch = symbols[0].shape[0]
        return [
            (engine_dtype(getattr(torch, each.dtype)), [extent or batch for extent in each.shape]) for each in results
        ]

    def apply(self, call: LayerCall) -> Results:
        arguments = [*call.inputs, *call.weights, *(mask for mask in call.masks if mask is not None)]
        key = (call.is_training, *(each is None for each in call.masks), *((x.shape, x.dtype) for x in arguments))
        if key not in self._traced:
            try:
                self._traced[key] = self._export(call, [example_of(each) for each in arguments])
            except TraceError:
                untraceable_layers.add(self.layer)
                raise
        traced = self._traced[key]

        def read(tensor: Any) -> Value | None:
            """A PyTorch module within the layer uses its parameters, and not Keras's variables."""
            pairs = zip(self.weights, call.weights, strict=True)
            return next((Value.of(value) for weight, value in pairs if weight.tensor is tensor), None)

        def write(name: str, _: Any, __: Value) -> None:
            raise Error(f"it changes '{name}', which is none of its Keras weights")

        call.builder.keeps_scope = True
        rest = iter(traced.program.add_to(call.builder, arguments, read, write))
        outputs = [next(rest) for _ in range(self.results)]
        masks = [next(rest) if i in traced.masked else None for i in range(self.results)]
        return Results(
            outputs, masks, [next(rest) if i in traced.updated else None for i in range(len(self.weights))], [*rest]
        )

    def _arguments_for(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        if self.arguments is None:
            return [inputs[0] if len(inputs) == 1 else list(inputs)], {}
        by_mark = {f"__tensor_{i}__": each for i, each in enumerate(inputs)}
        given = keras.saving.deserialize_keras_object(self.arguments)
        given = keras.tree.map_structure(lambda each: by_mark.get(each, each) if isinstance(each, str) else each, given)
        return given["args"], given["kwargs"]

    def _export(self, call: LayerCall, examples: Sequence[Any]) -> _Traced:
        masked: list[int] = []
        updated: list[int] = []

        def function(*leaves: Any) -> list[Any]:
            rest = iter(leaves)
            inputs, values = [next(rest) for _ in call.inputs], [next(rest) for _ in self._variables]
            for x, mask in zip(inputs, call.masks, strict=True):
                set_keras_mask(x, None if mask is None else next(rest))
            args, kwargs = self._arguments_for(inputs)
            with keras.StatelessScope(list(zip(self._variables, values, strict=True)), collect_losses=True) as scope:
                before = [scope.get_current_value(variable) for variable in self._variables]
                outputs = keras.tree.flatten(self.layer(*args, **kwargs, training=call.is_training))
                penalties = [keras.ops.sum(each) for each in self.layer.losses]
            masks, after = [get_keras_mask(x) for x in outputs], [*map(scope.get_current_value, self._variables)]
            masked[:] = [i for i, mask in enumerate(masks) if mask is not None]
            updated[:] = [i for i, value in enumerate(after) if value is not before[i]]
            return [*outputs, *(masks[i].bool() for i in masked), *(after[i].detach() for i in updated), *penalties]

        examples = [each.requires_grad_(each.is_floating_point()) for each in examples]
        # Keras would seed a generator from a tensor's value. The numbers are the engine's anyway.
        with mock.patch.object(keras_random, "torch_seed_generator", lambda _: None), keras.device("cpu"):
            return _Traced(export(self.layer, [], function, examples, call.is_training), masked, updated)


def _entries(model: Any, config: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each layer with its entry, in nested models too."""
    layers = {layer.name: layer for layer in model.layers}
    for entry in config["layers"]:
        if (layer := layers.get(entry["config"].get("name"))) is not None:
            yield layer, entry
            if "layers" in entry["config"]:
                yield from _entries(layer, entry["config"])


def import_layers(model: Any, config: dict[str, Any], own: Sequence[Any]) -> list[KerasLayerCode]:
    """Replaces the entries of the layers in `own` by references to the code that is returned."""
    codes: dict[int, KerasLayerCode] = {}
    calls: dict[int, int] = {}
    for layer, entry in [pair for pair in _entries(model, config) if any(pair[0] is each for each in own)]:
        forms = []
        for node in entry.get("inbound_nodes", ()):
            tensors: list[Any] = []
            training = {key: node["kwargs"].pop(key) for key in ["training"] if key in node["kwargs"]}
            forms.append(_without_tensors(node, tensors))
            node.update(args=[tensors], kwargs=training)
        code = codes.get(id(layer)) or codes.setdefault(id(layer), KerasLayerCode(layer, forms[0] if forms else None))
        calls[id(layer)] = calls.get(id(layer), 0) + max(len(forms), 1)
        has_regularizer = any(weight.regularizer is not None for weight in layer.weights)
        if any(form != code.arguments for form in forms or [None]) or (has_regularizer and calls[id(layer)] > 1):
            raise Error(
                f"the shared layer '{layer.name}' must get the same kinds of arguments in each call, "
                "and have no regularizer"
            )
        settings = {"index": list(codes).index(id(layer)), "name": layer.name, "dtype": layer.dtype_policy.name}
        entry.update(class_name="__imported__", config=settings)
    return list(codes.values())
