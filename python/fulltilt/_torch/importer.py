"""Walks the graph that `torch.export` gives, with one rule for each operation."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from fulltilt._export.user_code import users_line
from fulltilt._native import Error

# Importing these adds their rules.
from fulltilt._torch import (  # noqa: F401
    draws,
    elementwise,
    indexing,
    losses,
    movement,
    normalizations,
    products,
    reductions,
    windows,
)
from fulltilt._torch.calls import RULES, Builder, Call
from fulltilt._torch.chunked_loss import chunked_cross_entropy, large_head
from fulltilt._torch.values import Value, engine_dtype

# These take nothing from their first argument but its type.
_OF_TYPE_ALONE = re.compile(r"aten::(new_\w+|(full|zeros|ones|empty)_like)")


def decompositions() -> Any:
    """PyTorch's own rewriting of each operation that has no rule here."""
    table = torch.export.default_decompositions()
    aten = torch.ops.aten
    more = [
        aten.reflection_pad1d,
        aten.reflection_pad2d,
        aten.replication_pad1d,
        aten.replication_pad2d,
        aten.fill.Scalar,
    ]
    table.update(torch._decomp.get_decompositions(more))
    for operation in RULES:
        if operation in table:
            del table[operation]
    return table


def _arguments(node: Any) -> list[Any]:
    """Every one in the operation's schema, in its order."""
    named = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in named)]


def _layer_of(node: Any) -> tuple[str, bool]:
    """The path of the innermost module, and whether it is within the model. See `_Wrapper` for their names."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    within = [path.removeprefix("module").lstrip(".") for path in paths if path.partition(".")[0] == "module"]
    return (within[-1], True) if within else ("loss", False)


def _place_of(node: Any) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    stack = [(file, int(line)) for file, line in reversed(frames)]
    line = users_line(stack) or next((f"{file}, line {number}" for file, number in stack if "/torch/" not in file), "")
    layer, _ = _layer_of(node)
    return "".join([f" in '{layer}'" if layer else "", f", at {line}" if line else ""])


def _on_host(argument: Any) -> Any:
    return torch.device("cpu") if isinstance(argument, torch.device) else argument


class _Walk:
    """A node's result is a `Value`; or a tensor of PyTorch's if it is a constant, which PyTorch then computes."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.results: dict[Any, Any] = {}

    def visit(self, node: Any) -> None:
        example = node.meta.get("val")
        examples = [each for each in (example if isinstance(example, list | tuple) else [example]) if each is not None]
        if node.target is operator.getitem:
            parts, position = self.results[node.args[0]], node.args[1]
            self.results[node] = (
                self._empty(example) if example is not None and example.numel() == 0 else parts[position]
            )
            if self.results[node] is None:
                raise Error(f"result {position} of {node.args[0].target} is not supported")
        elif not examples:
            # It is an assertion.
            return
        elif not all(
            isinstance(each, torch.Tensor) and all(isinstance(n, int) for n in each.shape) for each in examples
        ):
            raise Error(
                "its result has a shape or is a number that depends on the data, which a compiled step cannot have"
            )
        elif isinstance(example, torch.Tensor) and example.numel() == 0:
            self.results[node] = self._empty(example)
        elif (folded := self._folded(node)) is not None:
            self.results[node] = folded
        else:
            self.results[node] = self._by_rule(node, example)

    @staticmethod
    def _empty(example: Any) -> Any:
        return torch.zeros((), dtype=example.dtype).expand(example.shape)

    def _folded(self, node: Any) -> Any:
        operation = node.target
        if not isinstance(operation, torch._ops.OpOverload) or torch.Tag.nondeterministic_seeded in operation.tags:
            return None
        args, kwargs = map_aggregate(map_arg((node.args, node.kwargs), self.results.__getitem__), _on_host)
        if operation.name().startswith("aten::") and "empty" in operation.name():
            return self._empty(node.meta["val"])
        if _OF_TYPE_ALONE.fullmatch(operation.name()):
            return operation(self._empty(node.args[0].meta["val"]), *args[1:], **kwargs)
        is_constant = not any(isinstance(self.results[each], Value) for each in node.all_input_nodes)
        return operation(*args, **kwargs) if is_constant else None

    def _by_rule(self, node: Any, example: Any) -> Any:
        if node.target not in RULES:
            raise Error("Fulltilt does not have this operation")
        layer, is_in_model = _layer_of(node)
        self._builder.enter(layer, keeps_float32=not is_in_model)
        given = list(map_arg(_arguments(node), self.results.__getitem__))
        is_list = isinstance(example, list | tuple)
        call = Call(self._builder, node.target, example[0] if is_list else example, layer, given)
        arguments = map_aggregate(given, as_value)
        if node.target is torch.ops.aten.cross_entropy_loss.default and (head := large_head(node, arguments[3])):
            operands = {each: as_value(self.results[each]) for each in head.linear.all_input_nodes}
            return chunked_cross_entropy(call, head, _layer_of(head.linear)[0], operands, *arguments[1:])
        result = RULES[node.target](call, *arguments)
        if not is_list:
            return _checked(result, example)
        padded = [*result, *[None] * (len(example) - len(result))]
        return [None if each is None else _checked(each, own) for each, own in zip(padded, example, strict=True)]


def as_value(result: Any) -> Any:
    """The engine has no empty tensors, so such a one is None."""
    if not isinstance(result, torch.Tensor):
        return result
    return Value.constant(result) if result.numel() else None


def _checked(result: Value, example: Any) -> Value:
    if result.shape != tuple(example.shape):
        raise Error(
            f"Fulltilt's rule gives the shape {result.shape}, and PyTorch {tuple(example.shape)}; this is a fault"
        )
    return result.cast(engine_dtype(example.dtype))


def import_graph(builder: Builder, graph: Any, inputs: Sequence[Any]) -> list[Any]:
    """Each input is a `Value` or a constant tensor. Each output is a `Value`."""
    walk, rest = _Walk(builder), iter(inputs)
    *nodes, output = graph.nodes
    for node in nodes:
        if node.op == "placeholder":
            walk.results[node] = next(rest)
        elif node.op == "call_function":
            try:
                walk.visit(node)
            except Error as error:
                raise Error(
                    f"the module's operation {node.target} cannot be compiled{_place_of(node)}: {error}"
                ) from None
    return [as_value(walk.results[each]) for each in output.args[0]]
