"""Having `torch.export` trace a module with its loss, without losing anything that decides a gradient."""

import io
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from typing import Any

import torch

from fulltilt._export.user_code import blame
from fulltilt._native import Error
from fulltilt._torch.importer import decompositions
from fulltilt._trace_error import TraceError

# PyTorch keeps some of the state of an export in globals.
_lock = threading.RLock()


class _Wrapper(torch.nn.Module):  # type: ignore[misc]
    """Makes the module, and any loss or metric that is a module, parts of what is exported."""

    def __init__(self, module: Any, others: Sequence[Any], function: Callable[..., list[Any]]) -> None:
        super().__init__()
        self.module = module
        self.others = torch.nn.ModuleList(others)
        self._function = function

    def forward(self, *leaves: Any) -> tuple[Any, ...]:
        return tuple(self._function(*leaves))


def _stays_in_evaluation(part: Any) -> bool:
    is_leaf = next(part.children(), None) is None
    return not part.training and (is_leaf or not any(each.requires_grad for each in part.parameters()))


@contextmanager
def _in_mode(modules: Sequence[Any], is_training: bool) -> Iterator[None]:
    """Within a module that is training, a layer or a frozen part that was put into evaluation mode stays so."""
    before = {part: part.training for module in modules for part in module.modules()}
    kept = [part for parent in before if parent.training for part in parent.children() if _stays_in_evaluation(part)]
    try:
        for module in modules:
            module.train(is_training)
        for part in kept:
            part.eval()
        yield
    finally:
        for part, was_training in before.items():
            part.training = was_training


@contextmanager
def _refusing_custom_gradients(module: Any) -> Iterator[None]:
    """`torch.export` would drop them in silence."""
    for name, part in module.named_modules():
        has_hooks = any(each._backward_hooks or each._post_accumulate_grad_hooks for each in part.parameters(False))
        if has_hooks or part._backward_hooks or part._backward_pre_hooks:
            raise Error(
                f"'{name or type(part).__name__}' has a hook on its gradient, which a compiled step cannot call"
            )
    thread, function = threading.get_ident(), torch.autograd.Function
    apply, register_hook = vars(function)["apply"], torch.Tensor.register_hook

    def refuse(what: str, operands: Sequence[Any]) -> None:
        has_gradient = torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in operands)
        if has_gradient and threading.get_ident() == thread:
            raise Error(f"{what} has a gradient of its own, which torch.export does not trace; write it with detach()")

    def checked_apply(kind: type, *args: Any, **kwargs: Any) -> Any:
        # Recomputation changes no gradient.
        if kind.__module__ != "torch.utils.checkpoint":
            refuse(kind.__name__, [*args, *kwargs.values()])
        return apply.__func__(kind, *args, **kwargs)

    def checked_hook(tensor: Any, hook: Any) -> Any:
        refuse("a tensor with a hook", [tensor])
        return register_hook(tensor, hook)

    function.apply, torch.Tensor.register_hook = classmethod(checked_apply), checked_hook
    try:
        yield
    finally:
        function.apply, torch.Tensor.register_hook = apply, register_hook


def _detach_without_gradients(root: Any) -> None:
    """The decompositions inline a block under `no_grad` as if it were any other, so what it reads is detached first."""
    for module in root.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        for node in module.graph.find_nodes(
            op="call_function", target=torch.ops.higher_order.wrap_with_set_grad_enabled
        ):
            for position, operand in enumerate(node.args if not node.args[0] else ()):
                if isinstance(getattr(operand, "meta", {}).get("val"), torch.Tensor):
                    with module.graph.inserting_before(node):
                        detached = module.graph.call_function(torch.ops.aten.detach.default, (operand,))
                    detached.meta = operand.meta | {"nn_module_stack": node.meta.get("nn_module_stack", {})}
                    node.update_arg(position, detached)
        module.recompile()


def _explained(error: Exception) -> str:
    line, message = blame(error)
    if not line:
        frames = reversed(traceback.extract_tb(error.__traceback__))
        # The model is then a library's.
        last = next(
            each for each in frames if not re.search("/torch/|/fulltilt/|^<", each.filename) or each.name == "export"
        )
        line = f"{last.filename}, line {last.lineno}"
    if "DataDependent" in type(error).__name__:
        message = (
            "Python branches on a tensor's values or takes them out, which a compiled step cannot do; use torch.where"
        )
    return f"the module cannot be exported, at {line}: {message}"


def export(
    module: Any, others: Sequence[Any], function: Callable[..., list[Any]], examples: Sequence[Any], is_training: bool
) -> tuple[Any, Any]:
    """Returns the program of `function`, and the module in which the program's names are paths."""
    wrapper = _Wrapper(module, others, function)
    guard = _refusing_custom_gradients(module) if is_training else nullcontext()
    try:
        # A failure prints the whole graph so far, which would bury the error.
        with (
            _lock,
            _in_mode([module, *others], is_training),
            torch.enable_grad(),
            guard,
            redirect_stderr(io.StringIO()) as printed,
        ):
            program = torch.export.export(wrapper, tuple(examples), strict=False)
            _detach_without_gradients(program.graph_module)
            program = program.run_decompositions(decompositions())
    except Exception as error:
        raise TraceError(_explained(error)) from error
    print(printed.getvalue(), end="", file=sys.stderr)
    return program, wrapper
