"""Has the framework export a model's step whenever the engine asks for one."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np

from fulltilt._arguments import warn
from fulltilt._arrays import Array
from fulltilt._export.elements import dtype_name
from fulltilt._export.fingerprint import Fingerprint
from fulltilt._export.index_limits import IndexLimits
from fulltilt._export.keras_replacements import exportable
from fulltilt._export.layout import Layout
from fulltilt._export.logs import logged
from fulltilt._export.native_calls import NativeCalls
from fulltilt._export.scopes import Scope, Scopes
from fulltilt._export.tracer import CompileError, Spec, Tracer
from fulltilt._export.user_code import CallStack, blame, users_line
from fulltilt._export.variables import VariableNames, reseed
from fulltilt._keras_objects import Task
from fulltilt._native import Error
from fulltilt._trace_error import TraceError


@dataclass
class ExportedStep:
    """See the struct of this name in the C++ interface."""

    locate: Callable[[str, CallStack], str] = lambda *_: ""
    module: bytes = b""
    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    new_variables: dict[str, Array] = field(default_factory=dict)
    outputs: int = 1
    running_logs: list[str] = field(default_factory=list)
    final_logs: list[str] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)


@dataclass(frozen=True)
class _Request:
    task: Task
    layout: Layout
    # The engine's, for the inputs, the targets and the sample weights.
    specs: tuple[Sequence[Spec], ...]
    learning_rate_scale: float


def _new_tracer() -> Tracer:
    """Only the framework that Keras runs on is imported."""
    if keras.backend.backend() == "jax":
        from fulltilt._export.jax_tracer import JaxTracer

        return JaxTracer()
    from fulltilt._export.tensorflow_tracer import TensorFlowTracer

    return TensorFlowTracer()


class Exporter:
    """It keeps no model alive."""

    def __init__(self, model: Any) -> None:
        self._model = weakref.ref(model)
        self._scopes = Scopes()
        self._steps: dict[_Request, ExportedStep] = {}
        # Of the model as the latest trace left it. None once a trace has met another model than the one before.
        self._fingerprint: Fingerprint | None = Fingerprint(model)
        self._layouts: Mapping[Task, Layout] = {}
        self._seed: int | None = None
        self.names = VariableNames()
        self.limits = IndexLimits()
        # For each layout that has been predicted on, the outputs with the name of a dtype for each.
        self.outputs: dict[Layout, Any] = {}

    def is_current(self) -> bool:
        return self._fingerprint is not None and self._fingerprint.is_of(self._model())

    @contextmanager
    def building_optimizer(self) -> Iterator[None]:
        """If the optimizer is built within this block, that makes no step stale."""
        is_built = getattr(getattr(self._model(), "optimizer", None), "built", True)
        was_current = not is_built and self.is_current()
        yield
        if was_current:
            self._fingerprint = Fingerprint(self._model())

    @contextmanager
    def serving(self, layouts: Mapping[Task, Layout], seed: int | None) -> Iterator[None]:
        """For one call of `fit`, `evaluate` or `predict`, which a callback of another may make."""
        outer = self._layouts, self._seed
        self._layouts, self._seed = layouts, seed
        try:
            yield
        finally:
            self._layouts, self._seed = outer

    def export_step(self, task: Task, inputs: Any, targets: Any, weights: Any, scale: float) -> ExportedStep:
        request = _Request(task, self._layouts[task], (inputs, targets, weights), scale)
        if request in self._steps:
            return self._steps[request]
        model = self._model()
        was_current = self.is_current()
        if not was_current and task == "train" and any(each.task == task for each in self._steps):
            warn(
                "a Python value that the model can reach has changed during training, which only batches of a new "
                "shape will see. To change a value from a callback, make it a keras.Variable"
            )
        try:
            step = self._export(model, request)
        finally:
            self._fingerprint = Fingerprint(model) if was_current else None
        self._steps[request] = replace(step, new_variables={})
        return step

    def first_step(self, task: Task) -> ExportedStep | None:
        """Of those that have been exported for the current call's batches."""
        layout = self._layouts[task]
        return next((step for each, step in self._steps.items() if (each.task, each.layout) == (task, layout)), None)

    def _export(self, model: Any, request: _Request) -> ExportedStep:
        tracer = _new_tracer()
        calls = NativeCalls(tracer)
        try:
            try:
                with calls.replacing():
                    return self._trace(model, request, tracer)
            except Exception:
                # They have no rules for vmap or forward-mode derivatives.
                if not calls.is_used:
                    raise
            return self._trace(model, request, _new_tracer())
        except Exception as error:
            lacks_targets = request.task != "predict" and not request.specs[1] and "None" in str(error)
            hint = "\nThe data has no targets, so y is None." * lacks_targets
            raise TraceError(self._explain(error) + hint) from error

    def _explain(self, error: Exception) -> str:
        if isinstance(error, CompileError):
            place = self._scopes.place(self._scopes.layer_of(error.operation), error.line)
            return f"the model's step cannot be compiled: {place}: {error}"
        line, message = blame(error)
        return f"the model failed on a batch, {self._scopes.place(self._scopes.failed_in, line)}: {message}"

    def _trace(self, model: Any, request: _Request, tracer: Tracer) -> ExportedStep:
        task, layout, scopes = request.task, request.layout, self._scopes
        specs, counts = layout.specs(request.specs), [len(each) for each in request.specs]
        step = ExportedStep()

        def function(*arrays: Any) -> list[Any]:
            data, host_outputs = layout.packed(arrays[:-1], counts)
            with _replaying(host_outputs):
                if task == "predict":
                    outputs = tracer.step(model, task, data)
                    self.outputs[layout] = keras.tree.map_structure(_dtype_of, outputs)
                    results = [each for each in keras.tree.flatten(outputs) if each is not None]
                    step.outputs = len(results)
                    return results
                tracer.when(arrays[-1], model.reset_metrics)
                vector, step.running_logs, step.final_logs = logged(model, lambda: tracer.step(model, task, data))
                return [vector]

        symbolic = [keras.KerasTensor(shape, dtype) for dtype, shape in specs]
        with scopes.marking(model, tracer.name_scope), exportable(request.learning_rate_scale), self.limits.enforced():
            tracer.build(model, task, layout.packed(symbolic, counts)[0])
            program = tracer.export(model, function, [*specs, Spec("bool", ())])
        if any(dtype_name(weight.dtype) == "float64" for weight in model.trainable_weights):
            raise Error("its weights are float64, and Fulltilt computes in float32")
        if self._seed is not None:
            reseed(model, self._seed)

        optimizers = [each for each in (getattr(model, "optimizer", None), *scopes.optimizers.values()) if each]
        if not self.names.variables:
            # The engine's own count of steps, which unseeded random operations follow.
            updates = max((int(keras.ops.convert_to_numpy(each.iterations)) for each in optimizers), default=0)
            step.new_variables["steps"] = np.array(updates % 2**32, np.uint32)
        step.new_variables |= self.names.add(program.read, model, optimizers)
        step.read, step.written = ([self.names[each] for each in group] for group in (program.read, program.written))
        step.module, step.scopes, lines = program.module, scopes.all(), program.lines
        step.locate = lambda name, stack: scopes.place(
            scopes.layer_of(name), _line_of(name, lines) or users_line(stack)
        )
        return step


def _line_of(operation: str, lines: Mapping[str, str]) -> str:
    """In the module, an operation's name begins with those of the calls that it is in."""
    return next((line for name, line in lines.items() if f"/{operation}".endswith(f"/{name}")), "")


def _dtype_of(output: Any) -> str | None:
    return None if output is None else dtype_name(output.dtype)


def _replaying(host_outputs: Sequence[tuple[int, Any]]) -> Any:
    if not host_outputs:
        return nullcontext()
    from fulltilt._export.host_layers import replaying

    return replaying(host_outputs)
