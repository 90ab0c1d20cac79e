"""A module as one of the engine's models: building its steps, whenever the engine asks for one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from fulltilt import _native, ops
from fulltilt._arguments import warn
from fulltilt._hardware import Hardware
from fulltilt._keras_objects import Task
from fulltilt._lender import spans_hosts
from fulltilt._native import Error
from fulltilt._tensor import Tensor, tracing, value_of
from fulltilt._torch.batches import Batches
from fulltilt._torch.calls import Builder
from fulltilt._torch.exporting import export
from fulltilt._torch.objective import Objective, called, only_tensors
from fulltilt._torch.optimizers import Optimizer
from fulltilt._torch.programs import Program
from fulltilt._torch.schedule import Schedule
from fulltilt._torch.values import Value, engine_dtype
from fulltilt._torch.variables import Variable, Variables
from fulltilt._trace_error import with_index_limits

# The engine's names. The first value is that of PyTorch's GradScaler.
LOSS_SCALE = {
    "optimizer/loss_scale": np.array(2**16, np.float32),
    "optimizer/loss_scale_counter": np.array(0, np.int32),
}


@dataclass
class Update:
    optimizer: Optimizer
    schedule: Schedule
    clip_grad_norm: float | None


class Steps:
    def __init__(
        self, module: Any, objective: Objective, variables: Variables, sources: Mapping[Task, Batches]
    ) -> None:
        self._module, self._objective, self._sources = module, objective, sources
        self.variables = variables
        self.update: Update | None = None
        self.scales_loss = False
        # Those that the module's own code changes, such as running statistics.
        self.mutated: set[Variable] = set()
        # How a prediction's outputs are nested, and their element types.
        self.nesting: Any = None
        self.output_dtypes: list[Any] = []
        self._programs: dict[Any, Program] = {}
        self._limits: list[str] = []
        # Each tensor that has become a constant of a step, and a copy of its value then.
        self._constants: list[tuple[Any, Any]] = []
        self.native: _native.Model

    @contextmanager
    def trainer(self, hardware: Hardware) -> Iterator[_native.Trainer]:
        """Hands the variables to the engine. Whatever the steps change is the caller's to fetch."""
        if spans_hosts(hardware.device, hardware.replicas):
            raise Error("a PyTorch module cannot run on several hosts; pass replicas=1, or use one host")
        self.native = _native.built_model(self._build)
        try:
            trainer = _native.Trainer.open(self.native, hardware.native(), hardware.seed, None, None, warn)
            self.variables.to_engine(self.native, trainer.device()[3])
            self.scales_loss = self.update is not None and trainer.device()[3] == "float16"
            if self.scales_loss:
                _native.set_exported_variables(self.native, LOSS_SCALE)
            yield trainer
        except Error as error:
            if "NaN" not in str(error) or not self._limits:
                raise
            raise Error(with_index_limits(str(error), list(self._limits))) from None
        finally:
            # The model holds this object by a function that Python's collector cannot see.
            del self.native
            _native.return_borrowed()

    def require_same_tensors(self) -> None:
        self.variables.require_same()
        if not all(torch.allclose(now, then, 0, 0, equal_nan=True) for now, then in self._constants):
            raise Error("a callback changed a tensor that the step has as a constant; make it a buffer of the module")

    def range_hint(self) -> str:
        return f"An index out of range gives NaN: {'; '.join(self._limits)}." if self._limits else ""

    def _build(
        self, native: _native.StepBuilder, task: Task, inputs: list[Any], targets: list[Any], rate_scale: float
    ) -> list[_native.Value]:
        builder, batch = Builder(native, self._limits), [Tensor(each) for each in (*inputs, *targets)]
        key = task, tuple(each.shape for each in batch)
        if key not in self._programs:
            self._programs[key] = self._export(*key)
        with tracing("the module"):
            weights = {each: builder.read(each.name) for each in self.variables if each.name.startswith("weights/")}
            read, write = partial(self._read, builder), partial(self._write, builder)
            outputs = self._programs[key].add_to(builder, batch, read, write)
            if task == "predict":
                return [value_of(each) for each in outputs]
            builder.enter("loss", keeps_float32=True)
            for name, score in zip(["loss", *self._objective.metrics], outputs, strict=True):
                native.log(name, value_of(score))
            if task == "train":
                self._apply_update(builder, ops.reshape(outputs[0], ()), weights, rate_scale)
        return []

    def _export(self, task: Task, shapes: Sequence[Sequence[int]]) -> Program:
        source = self._sources[task]

        def function(*leaves: Any) -> list[Any]:
            x, y = source.packed(leaves)
            if task != "predict":
                return self._objective.scores(x, y)
            outputs, self.nesting = pytree.tree_flatten(only_tensors(called(self._module, x)))
            self.output_dtypes = [each.dtype for each in outputs]
            return list(outputs)

        first = next((each for each in self._module.parameters() if each.is_floating_point()), torch.zeros(()))
        examples = source.examples(shapes, first.dtype, first.device)
        return export(self._module, self._objective.modules(), function, examples, task == "train")

    def _read(self, builder: Builder, tensor: Any) -> Value | None:
        if (variable := self.variables.of(tensor)) is None:
            self._constants.append((tensor, tensor.detach().clone()))
            return None
        return Value(builder.read(variable.name), variable.order).cast(engine_dtype(tensor.dtype))

    def _write(self, builder: Builder, name: str, tensor: Any, value: Value) -> None:
        if (variable := self.variables.of(tensor)) is None or variable in self.variables.fixed:
            raise Error(f"the module changes '{name}', which must then be a buffer; see register_buffer")
        builder.write(variable.name, self._new_state(builder, variable, value))
        self.mutated.add(variable)

    def _new_state(self, builder: Builder, variable: Variable, value: Value) -> Tensor:
        stored = value.cast(engine_dtype(variable.tensor.dtype)).laid_out(variable.order)
        # A batch that overflows float16 must not spoil the running statistics for good.
        may_overflow = self.scales_loss and stored.dtype == "float32"
        return ops.where(ops.isfinite(stored), stored, builder.read(variable.name)) if may_overflow else stored

    def _apply_update(
        self, builder: Builder, loss: Tensor, weights: Mapping[Variable, Tensor], rate_scale: float
    ) -> None:
        assert self.update is not None
        members = self.update.optimizer.members
        scale = builder.read("optimizer/loss_scale") if self.scales_loss else 1.0
        found = builder.results("vjp", loss, scale, *(weights[member.variable] for member in members))
        gradients = {member: gradient for member, gradient in zip(members, found, strict=True) if gradient is not None}
        if not gradients:
            raise Error("the loss does not depend on any of the optimizer's parameters; is it this module's optimizer?")
        builder.enter("optimizer", keeps_float32=True, is_update=True)
        condition = None
        if self.scales_loss:
            gradients = {member: gradient / scale for member, gradient in gradients.items()}
            condition = builder.apply("adjust_loss_scale", *gradients.values())
        if self.update.clip_grad_norm is not None:
            norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients.values()))
            factor = ops.minimum(self.update.clip_grad_norm / (norm + 1e-6), 1.0)
            gradients = {member: gradient * factor for member, gradient in gradients.items()}
        self.update.optimizer.apply(builder, gradients, self.update.schedule.read(builder, rate_scale), condition)
