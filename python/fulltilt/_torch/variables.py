"""The parameters and buffers of a module as the engine's variables, and their crossing to it and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._native import Error
from fulltilt._torch.values import Shape, engine_array
from fulltilt._torch.windows import kernel_order


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    tensor: Any
    # See `Value.order`. A convolution's weight is stored as the engine multiplies by it.
    order: Shape

    @property
    def path(self) -> str:
        return self.name.partition("/")[2]

    def stored(self, tensor: Any, floats: str | None = None) -> Array:
        """Of the variable's own tensor, or of an optimizer's for it."""
        try:
            return engine_array(tensor.permute(self.order), floats)
        except Error as error:
            raise Error(f"'{self.path}': {error}") from None

    def load(self, tensor: Any, stored: Array) -> None:
        with torch.no_grad():
            tensor.permute(self.order).copy_(torch.from_numpy(stored))

    def like_own(self, stored: Array) -> Any:
        """A tensor of the variable's kind, which takes over the array's memory where it can."""
        given, own = torch.from_numpy(stored), self.tensor
        if self.order == tuple(range(own.ndim)) and own.is_contiguous():
            return given.to(own.device, own.dtype)
        self.load(result := torch.empty_like(own), stored)
        return result


def kernel_ids(modules: Sequence[Any]) -> set[int]:
    """The ids of the weights of convolutions."""
    convolutions = torch.nn.Conv1d | torch.nn.Conv2d | torch.nn.Conv3d
    parts = (part for module in modules for part in module.modules() if isinstance(part, convolutions))
    return {id(part._parameters.get("weight")) for part in parts}


def _is_frozen_matrix(tensor: Any) -> bool:
    is_frozen = isinstance(tensor, torch.nn.Parameter) and not tensor.requires_grad
    return is_frozen and tensor.ndim > 1 and tensor.is_floating_point()


def _named_tensors(modules: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for number, module in enumerate(modules):
        prefix = f"score_{number}" if number else ""
        yield from module.named_parameters(prefix)
        yield from module.named_buffers(prefix)


class Variables:
    def __init__(self, modules: Sequence[Any], trained: Sequence[Any], has_callbacks: bool = False) -> None:
        """The first module is the model, and any others are its loss and metrics. `trained` may have more tensors."""
        kernels = kernel_ids(modules)
        self._has_callbacks = has_callbacks
        self._modules, self._owned = modules, list(_named_tensors(modules))
        trained_ids = set(map(id, trained))
        self._by_id: dict[int, Variable] = {}
        for path, tensor in (*self._owned, *((f"outside_{i}", each) for i, each in enumerate(trained))):
            if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise Error(f"'{path}' has no values yet; load its weights, or call a lazy module once")
            if tensor.dtype == torch.float64 and id(tensor) in trained_ids:
                raise Error(f"'{path}' is float64, and Fulltilt computes in float32; call the module's float()")
            name = ("weights/" if id(tensor) in trained_ids else "state/") + "/".join(path.rsplit(".", 1))
            order = kernel_order(tensor.ndim) if id(tensor) in kernels else tuple(range(tensor.ndim))
            if tensor.numel():
                self._by_id.setdefault(id(tensor), Variable(name, tensor, order))
        # The frozen matrices, which nothing can change. They are held in the run's precision, and in no checkpoint.
        self.fixed = {each for each in self if _is_frozen_matrix(each.tensor) and not has_callbacks}

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._by_id.values())

    def of(self, tensor: Any) -> Variable | None:
        """The export gives a tensor that a function closes over as another one, in the same memory."""
        same = (each for each in self if each.tensor.device == tensor.device and each.tensor.is_set_to(tensor))
        return self._by_id.get(id(tensor)) or next(same, None)

    def require_same(self) -> None:
        present = dict(_named_tensors(self._modules))
        if replaced := [path for path, tensor in self._owned if present.get(path) is not tensor]:
            raise Error(f"a callback replaced '{replaced[0]}'; change it in place, as with copy_ or fill_")

    def to_engine(self, native: _native.Model, precision: str = "float32") -> None:
        """The engine reads PyTorch's own memory until a step changes it, unless a callback might write there."""
        for each in self:
            value = each.stored(each.tensor, precision if each in self.fixed else None)
            if self._has_callbacks:
                _native.set_exported_variables(native, {each.name: value})
            else:
                _native.lend_exported_variable(native, each.name, value)

    @staticmethod
    def to_torch(native: _native.Model, variables: Iterable[Variable]) -> None:
        for each in variables:
            each.load(each.tensor, _native.exported_variable(native, each.name))
