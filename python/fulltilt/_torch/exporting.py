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
from fulltilt._torch.gradient_flow import require_no_hooks, with_true_gradients
from fulltilt._torch.importer import decompositions
from fulltilt._torch.objective import ObjectiveError
from fulltilt._torch.programs import Program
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
        with with_true_gradients():
            return tuple(self._function(*leaves))


def _parts_kept_in_evaluation(module: Any) -> Iterator[Any]:
    """`from_pretrained` leaves a model of transformers in evaluation mode, which is no choice of the user's."""
    is_as_loaded = hasattr(module, "from_pretrained") and hasattr(module, "config") and not module.training
    if is_as_loaded and any(each.requires_grad for each in module.parameters()):
        return
    if not module.training:
        yield module
    for child in module.children():
        yield from _parts_kept_in_evaluation(child)


@contextmanager
def _in_mode(module: Any, is_training: bool) -> Iterator[None]:
    """Within a module that is in training mode already, whatever was put into evaluation mode stays so."""
    before = {part: part.training for part in module.modules()}
    kept = list(_parts_kept_in_evaluation(module)) if module.training else []
    try:
        module.train(is_training)
        for part in kept:
            part.training = False
        yield
    finally:
        for part, was_training in before.items():
            part.training = was_training


def _explained(error: Exception) -> str:
    line, message = blame(error)
    # Without a line of the user's, the model is a library's. "<string>" is a function that PyTorch has generated.
    line = "" if line.startswith("<string>") else line
    frames = reversed(traceback.extract_tb(error.__traceback__))
    outside = (each for each in frames if not re.search("/torch/|/fulltilt/|contextlib|^<", each.filename))
    line = line or next((f"{each.filename}, line {each.lineno}" for each in outside), "")
    if "DataDependent" in type(error).__name__:
        message = "Python branches on a tensor's values or takes them out, which a compiled step cannot do"
    return f"the module cannot be exported{line and f', at {line}'}: {message}"


def _exported(wrapper: _Wrapper, examples: Sequence[Any], is_training: bool, decomposes: bool) -> Any:
    try:
        # A failure prints the whole graph so far, which would bury the error.
        with (
            _lock,
            _in_mode(wrapper.module, is_training),
            torch.enable_grad(),
            redirect_stderr(io.StringIO()) as printed,
        ):
            with nullcontext() if is_training else torch.no_grad():
                program = torch.export.export(wrapper, tuple(examples), strict=False)
            program = program.run_decompositions(decompositions()) if decomposes else program
    except ObjectiveError as error:
        raise TraceError(str(error)) from None
    except Exception as error:
        raise TraceError(_explained(error)) from error
    print(printed.getvalue(), end="", file=sys.stderr)
    return program


def export(
    module: Any, others: Sequence[Any], function: Callable[..., list[Any]], examples: Sequence[Any], is_training: bool
) -> Program:
    """`others` are modules that `function` uses beside the model."""
    wrapper = _Wrapper(module, others, function)
    if is_training:
        require_no_hooks(module)
    return Program(_exported(wrapper, examples, is_training, decomposes=True), wrapper)


def try_export(module: Any, function: Callable[..., list[Any]], examples: Sequence[Any]) -> None:
    """Runs `function` on tensors without values, in evaluation mode."""
    _exported(_Wrapper(module, [], function), examples, is_training=False, decomposes=False)
