"""The arithmetic of `torch.optim`'s SGD, Adam and AdamW, and their state's crossing to the engine and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fulltilt import _native, ops
from fulltilt._arrays import Array
from fulltilt._native import Error
from fulltilt._tensor import Tensor
from fulltilt._torch.calls import Builder
from fulltilt._torch.variables import Variable, Variables

# These shape the step, so unlike the numbers of a group they cannot change during a call.
_SWITCHES = ("nesterov", "amsgrad", "maximize", "decoupled_weight_decay")


def _logarithm(beta: float) -> float:
    return math.log(beta) if beta > 0 else -1e3


def numbers_of(group: Mapping[str, Any]) -> dict[str, float]:
    """What a step reads of a parameter group. In float32, 1 - beta and log(beta) would lose digits."""
    numbers = {"lr": float(group["lr"]), "weight_decay": float(group["weight_decay"])}
    if "betas" not in group or "eps" not in group:
        return numbers | {"momentum": float(group["momentum"]), "undamped": 1 - float(group["dampening"])}
    for number, beta in enumerate(map(float, group["betas"]), 1):
        numbers |= {f"pull_{number}": 1 - beta, f"log_beta_{number}": _logarithm(beta)}
    return numbers | {"eps": float(group["eps"])}


def trained_by(optimizer: Any) -> list[Any]:
    if type(optimizer) not in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
        raise Error(f"the optimizer must be torch.optim's SGD, Adam or AdamW, not {type(optimizer).__name__}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise Error("the optimizer has a hook on its step, which a compiled step cannot call")
    trained = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
    if not trained:
        raise Error("none of the optimizer's parameters requires a gradient")
    return trained


@dataclass(frozen=True, eq=False)
class Member:
    """A parameter that the optimizer trains."""

    variable: Variable
    group: int
    slots: tuple[str, ...]
    # The variable that counts its updates. It is shared by those of a group that have had as many.
    counter: str

    def slot_name(self, slot: str) -> str:
        return f"optimizer/{slot}/{self.variable.path}"


class Optimizer:
    def __init__(self, optimizer: Any, variables: Variables) -> None:
        self.own = optimizer
        self._is_sgd = isinstance(optimizer, torch.optim.SGD)
        self._structure = self._present_structure()
        self.members: list[Member] = []
        for number, group in enumerate(optimizer.param_groups):
            counters: dict[int, str] = {}
            for tensor in group["params"]:
                if tensor.requires_grad and (variable := variables.of(tensor)) is not None:
                    counter = counters.setdefault(self._updates_of(tensor), f"optimizer/step_{number}_{len(counters)}")
                    self.members.append(Member(variable, number, self._slots_of(group), counter))
        # The names of the parameters that the loss depends on. As in PyTorch, any other is left alone.
        self.updated: set[str] = set()

    def names(self) -> list[str]:
        slots = (member.slot_name(slot) for member in self.members for slot in member.slots)
        return [*dict.fromkeys(member.counter for member in self.members), *slots]

    def require_same_structure(self) -> None:
        if self._present_structure() != self._structure:
            raise Error(
                "a callback or a scheduler changed which parameters are trained, or turned momentum or weight decay on "
                "or off; do that between two calls of fit"
            )

    def to_engine(self, native: _native.Model) -> None:
        counts: dict[str, int] = {}
        for member in self.members:
            tensor = member.variable.tensor
            state = self.own.state.get(tensor, {})
            counts[member.counter] = max(counts.get(member.counter, 0), self._updates_of(tensor))
            for slot in member.slots:
                name, variable = member.slot_name(slot), member.variable
                if state.get(slot) is None:
                    # Zeros that nobody writes to take no memory.
                    zeros = np.zeros([tensor.shape[axis] for axis in variable.order], np.float32)
                    _native.lend_exported_variable(native, name, zeros)
                else:
                    _native.set_exported_variables(native, {name: variable.stored(state[slot])})
        _native.set_exported_variables(native, {name: np.array(count, np.int32) for name, count in counts.items()})

    def to_torch(self, read: Callable[[str], Array]) -> None:
        counts = {name: int(read(name)) for name in {member.counter for member in self.members}}
        for member in self.members:
            count, tensor = counts[member.counter], member.variable.tensor
            if member.variable.name not in self.updated or not member.slots or count == 0:
                continue
            state, group = self.own.state[tensor], self.own.param_groups[member.group]
            if not self._is_sgd:
                is_on_device = group["capturable"] or group["fused"]
                state["step"] = torch.tensor(float(count), device=tensor.device if is_on_device else "cpu")
            for slot in member.slots:
                stored = read(member.slot_name(slot))
                if state.get(slot) is None:
                    state[slot] = member.variable.like_own(stored)
                else:
                    member.variable.load(state[slot], stored)

    def apply(
        self,
        builder: Builder,
        gradients: Mapping[Member, Tensor],
        numbers: Sequence[Mapping[str, Tensor]],
        condition: Tensor | None,
    ) -> None:
        """`numbers` has those of each group. Unless `condition` holds, nothing changes."""

        def write(name: str, value: Tensor) -> None:
            builder.write(name, value if condition is None else ops.where(condition, value, builder.read(name)))

        counts = {member.counter: builder.read(member.counter) + 1 for member in gradients}
        for member, gradient in gradients.items():
            builder.enter(member.variable.path.rpartition("/")[0], keeps_float32=True, is_update=True)
            group, rule = self.own.param_groups[member.group], _sgd if self._is_sgd else _adam
            slots = {slot: builder.read(member.slot_name(slot)) for slot in member.slots}
            gradient = -gradient if group["maximize"] else gradient
            weight = builder.read(member.variable.name)
            write(
                member.variable.name,
                rule(weight, gradient, slots, counts[member.counter], numbers[member.group], group),
            )
            for slot, value in slots.items():
                write(member.slot_name(slot), value)
            self.updated.add(member.variable.name)
        for name, count in counts.items():
            write(name, count)

    def _present_structure(self) -> list[Any]:
        return [
            (
                [(id(each), each.requires_grad) for each in group["params"]],
                self._slots_of(group),
                bool(group["weight_decay"]),
                [group.get(key) for key in _SWITCHES],
            )
            for group in self.own.param_groups
        ]

    def _slots_of(self, group: Mapping[str, Any]) -> tuple[str, ...]:
        if self._is_sgd:
            return ("momentum_buffer",) if group["momentum"] else ()
        return ("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * group["amsgrad"])

    def _updates_of(self, tensor: Any) -> int:
        """SGD knows only whether there has been any."""
        state = self.own.state.get(tensor, {})
        return int(state.get("momentum_buffer") is not None if self._is_sgd else state.get("step", 0))


# Each rule returns the new weight, and puts the new slots into the dictionary that it is given.


def _sgd(
    weight: Tensor,
    gradient: Tensor,
    slots: dict[str, Tensor],
    count: Tensor,
    numbers: Mapping[str, Tensor],
    group: Mapping[str, Any],
) -> Tensor:
    if group["weight_decay"]:
        gradient = gradient + weight * numbers["weight_decay"]
    if slots:
        share = ops.where(count == 1, 1.0, numbers["undamped"])
        velocity = slots["momentum_buffer"] = slots["momentum_buffer"] * numbers["momentum"] + gradient * share
        gradient = gradient + velocity * numbers["momentum"] if group["nesterov"] else velocity
    return weight - gradient * numbers["lr"]


def _adam(
    weight: Tensor,
    gradient: Tensor,
    slots: dict[str, Tensor],
    count: Tensor,
    numbers: Mapping[str, Tensor],
    group: Mapping[str, Any],
) -> Tensor:
    if group["weight_decay"] and group["decoupled_weight_decay"]:
        weight = weight * (1 - numbers["lr"] * numbers["weight_decay"])
    elif group["weight_decay"]:
        gradient = gradient + weight * numbers["weight_decay"]
    slots["exp_avg"] += (gradient - slots["exp_avg"]) * numbers["pull_1"]
    squares = slots["exp_avg_sq"] = (
        slots["exp_avg_sq"] + (gradient * gradient - slots["exp_avg_sq"]) * numbers["pull_2"]
    )
    if group["amsgrad"]:
        squares = slots["max_exp_avg_sq"] = ops.maximum(slots["max_exp_avg_sq"], squares)
    first, second = (-ops.expm1(count * numbers[f"log_beta_{number}"]) for number in (1, 2))
    return weight - slots["exp_avg"] * (numbers["lr"] / first) / (
        ops.sqrt(squares) * ops.rsqrt(second) + numbers["eps"]
    )
