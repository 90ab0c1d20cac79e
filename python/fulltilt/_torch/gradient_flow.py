"""Keeping all that decides a gradient in the graph of `torch.export`, which has only the forward pass.

That graph keeps `detach`, and drops every other way of stopping or changing a gradient. So those are rewritten with
`detach` while the module is traced, or else refused.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
import torch.utils.checkpoint
from torch.utils import _pytree as pytree

from fulltilt._native import Error

_IN_PLACE_OPERATORS = {"__setitem__", *(f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "pow"))}
_PROPERTIES_WITH_VALUES = ("T", "mT", "H", "mH", "real")


def _refuse(what: str) -> NoReturn:
    raise Error(f"{what}, which torch.export does not trace; write it with detach()")


def _name_of(function: Any) -> str:
    """That of a property's setter ends in "="."""
    name: str = getattr(function, "__name__", "")
    return function.__self__.__name__ + "=" * (name == "__set__") if name in ("__get__", "__set__") else name


def _storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Detaching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # By its id, each tensor that was detached from one that has a gradient, and that one.
        self._aliases: dict[int, tuple[Any, Any]] = {}

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(function), kwargs or {}
        first = args[0] if args and isinstance(args[0], torch.Tensor) else None
        if function in (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward):
            _refuse("the module takes a gradient itself")
        if first is not None:
            turns_off = name in ("requires_grad_", "requires_grad=") and False in (*args[1:], *kwargs.values())
            if name == "data=" or (first.requires_grad and (turns_off or name in ("detach_", "register_hook"))):
                _refuse(f"the module uses {name}")
            if name in ("data", "detach"):
                return self._detached(first)
            is_property = function.__name__ in ("__get__", "__set__")
            if name == "requires_grad_" or (is_property and name not in _PROPERTIES_WITH_VALUES):
                return function(*args, **kwargs)
        is_in_place = (name.endswith("_") and not name.endswith("__")) or name in _IN_PLACE_OPERATORS
        rest, kwargs = pytree.tree_map_only(torch.Tensor, self._operand, (args[is_in_place:], kwargs))
        if not is_in_place:
            return function(*rest, **kwargs)
        return self._write(args[0], lambda target: function(target, *rest, **kwargs))

    def _detached(self, tensor: Any) -> Any:
        alias = tensor.detach()
        if tensor.requires_grad or id(tensor) in self._aliases:
            self._aliases[id(alias)] = alias, self._aliases.get(id(tensor), (None, tensor))[1]
        return alias

    def _operand(self, tensor: Any) -> Any:
        # A tensor from outside the module is a real one, and may be a detached view of a parameter.
        is_outside = type(tensor) is torch.Tensor and not tensor.requires_grad and tensor.is_floating_point()
        return (
            self._detached(tensor) if is_outside or (tensor.requires_grad and not torch.is_grad_enabled()) else tensor
        )

    def _write(self, target: Any, change: Callable[[Any], Any]) -> Any:
        """A write that autograd does not see changes a tensor's value, and lets its gradient pass as before."""
        if not isinstance(target, torch.Tensor) or (target.requires_grad and torch.is_grad_enabled()):
            return change(target)
        owner = self._aliases.get(id(target), (None, target))[1]
        if not owner.requires_grad:
            if any(_storage_of(target) == _storage_of(alias) for alias, _ in self._aliases.values()):
                _refuse("the module writes to a part of a tensor behind autograd's back")
            return change(target)
        with torch.no_grad():
            changed = owner.detach().clone()
            change(changed)
            owner.copy_(changed.detach() + (owner - owner.detach()))
        return target


def require_no_hooks(module: Any) -> None:
    for name, part in module.named_modules():
        has_hooks = any(each._backward_hooks or each._post_accumulate_grad_hooks for each in part.parameters(False))
        if has_hooks or part._backward_hooks or part._backward_pre_hooks:
            raise Error(
                f"'{name or type(part).__name__}' has a hook on its gradient, which a compiled step cannot call"
            )


def _has_gradient(operands: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in operands)


@contextmanager
def with_true_gradients() -> Iterator[None]:
    """Surrounds the user's code, within the export."""
    thread, function = threading.get_ident(), torch.autograd.Function
    apply = vars(function)["apply"]

    def checked_apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            # The planner decides what is computed again.
            if kind is torch.utils.checkpoint.CheckpointFunction:
                return args[0](*args[2:])
            if _has_gradient([*args, *kwargs.values()]):
                _refuse(f"{kind.__name__} has a gradient of its own")
        return apply.__get__(None, kind)(*args, **kwargs)

    function.apply = classmethod(checked_apply)
    try:
        with _Detaching():
            yield
    finally:
        function.apply = apply
