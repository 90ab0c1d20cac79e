"""Putting an exported program into a step: where its inputs come from, and where its results go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.export.graph_signature import InputKind, OutputKind

from fulltilt import ops
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Builder
from fulltilt._torch.importer import import_graph
from fulltilt._torch.values import Value


@dataclass(frozen=True)
class Program:
    exported: Any
    # The module in which the program's names are paths.
    root: Any

    def add_to(
        self,
        builder: Builder,
        arguments: Sequence[Tensor],
        read: Callable[[Any], Value | None],
        write: Callable[[str, Any, Value], None],
    ) -> list[Tensor]:
        """`read` gives a variable's value, or None for a constant. `write` gets a changed tensor, after its name."""
        signature, inputs, rest = self.exported.graph_signature, [], iter(arguments)
        for spec in signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                leaf = next(rest)
                inputs.append(Value.of(ops.cast(leaf, "int32") if leaf.dtype == "uint32" else leaf))
                continue
            is_constant = spec.kind == InputKind.CONSTANT_TENSOR
            tensor = self.exported.constants[spec.target] if is_constant else self._tensor_at(spec.target)
            inputs.append(read(tensor) or tensor.detach().cpu())
        outputs = []
        for spec, value in zip(signature.output_specs, import_graph(builder, self.exported.graph, inputs), strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(builder.checked(value.plain))
            elif spec.kind != OutputKind.USER_INPUT_MUTATION:
                write(spec.target, self._tensor_at(spec.target), value)
        return outputs

    def _tensor_at(self, path: str) -> Any:
        owner, _, name = path.rpartition(".")
        return getattr(self.root.get_submodule(owner), name)
