"""All of a library's module but its last linear layer, as one of the engine's layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from fulltilt._library.family import Family
from fulltilt._native import Error
from fulltilt._tensor import Tensor
from fulltilt._torch.exporting import export
from fulltilt._torch.imported_code import ImportedCode, LayerCall, Results, Spec, Weight, example_of
from fulltilt._torch.programs import Program
from fulltilt._torch.values import Value


class Body(ImportedCode):
    def __init__(self, family: Family, module: Any, weights: list[Weight], last_layer: str) -> None:
        self._family, self._module, self._last_layer = family, module, last_layer
        self.weights = weights
        self._positions = {id(weight.tensor): i for i, weight in enumerate(weights)}
        self._programs: dict[Any, Program] = {}

    def result_types(self, inputs: Sequence[Spec]) -> list[Spec]:
        width = self._module.get_submodule(self._last_layer).in_features if self._last_layer else self._family.outputs
        return [("float32", (inputs[0][1][0], width))]

    def apply(self, call: LayerCall) -> Results:
        key = call.inputs[0].shape, call.is_training and (call.are_frozen, call.keeps_statistics)
        updates: list[Tensor | None] = [None] * len(self.weights)

        def read(tensor: Any) -> Value | None:
            position = self._positions.get(id(tensor))
            return None if position is None else Value(call.weights[position], self.weights[position].order)

        def write(name: str, tensor: Any, value: Value) -> None:
            position = self._positions.get(id(tensor))
            if position is not None and self.weights[position].role == "statistic":
                updates[position] = value.laid_out(self.weights[position].order)
            # Batch normalisation counts its batches, and makes no use of the count.
            elif not name.endswith("num_batches_tracked"):
                raise Error(f"the model changes '{name}' as it runs, which it cannot do here")

        with self._without_last_layer():
            if key not in self._programs:
                self._programs[key] = self._export(call)
            return Results(self._programs[key].add_to(call.builder, call.inputs, read, write), updates=updates)

    def _export(self, call: LayerCall) -> Program:
        module = self._module.train()
        pairs = zip(self.weights, call.are_frozen, strict=True)
        still = {
            id(weight.tensor)
            for weight, is_frozen in pairs
            if is_frozen or call.keeps_statistics or weight.role == "fixed"
        }
        for part in module.modules():
            if id(getattr(part, "running_var", None)) in still:
                part.training = False
        examples = [example_of(call.inputs[0])]
        return export(module, [], lambda x: [self._family.call(module, x)], examples, call.is_training)

    @contextmanager
    def _without_last_layer(self) -> Iterator[None]:
        if not self._last_layer:
            yield
            return
        last = self._module.get_submodule(self._last_layer)
        self._module.set_submodule(self._last_layer, torch.nn.Identity())
        try:
            yield
        finally:
            self._module.set_submodule(self._last_layer, last)
