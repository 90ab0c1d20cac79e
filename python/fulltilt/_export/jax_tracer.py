"""Exporting a step of Keras on JAX."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import keras
from jax.experimental.xla_metadata import set_xla_metadata

from fulltilt._export.patches import patched
from fulltilt._export.tracer import CompileError, Program, Spec
from fulltilt._export.user_code import users_line
from fulltilt._keras_objects import Task
from fulltilt._native import Error

_stateless = sys.modules["keras.src.backend.common.stateless_scope"]


class JaxTracer:
    """Keras gives a step on JAX the model's variables only, and any other would be a constant.

    Here every variable that is used outside a stateless scope of its own is an argument.
    """

    def __init__(self) -> None:
        # These are by id. The first has the arguments, and the second those that a trace has found missing.
        self._variables: dict[int, Any] = {}
        self._missing: dict[int, Any] = {}
        self._values: dict[int, Any] = {}

    def build(self, model: Any, task: Task, data: Any) -> None:
        if task != "predict":
            model._symbolic_build(data_batch=data)
        elif not all(layer.built for layer in model._flatten_layers()):
            keras.src.backend.compute_output_spec(model, keras.utils.unpack_x_y_sample_weight(data)[0])

    def export(self, model: Any, function: Callable[..., list[Any]], specs: Sequence[Spec]) -> Program:
        optimizer = getattr(model, "optimizer", None)
        known = [*model.variables, *model.metrics_variables, *getattr(optimizer, "variables", ())]
        self._missing = {id(variable): variable for variable in known if all(variable.shape)}
        arguments = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for dtype, shape in specs]
        written: list[Any] = []

        def whole(arrays: list[Any], values: list[Any]) -> list[Any]:
            self._values = dict(zip(self._variables, values, strict=True))
            try:
                with self._lifting():
                    results = function(*arrays)
                pairs = zip(self._variables.items(), values, strict=True)
                written[:] = [variable for (key, variable), value in pairs if self._values[key] is not value]
                return results + [self._values[id(variable)] for variable in written]
            finally:
                self._values = {}

        # The mark is a part of the key of JAX's caches, so Keras never meets a trace that has the engine's calls.
        with set_xla_metadata(fulltilt=""):
            traced = None
            while traced is None or self._missing:
                self._variables, self._missing = self._variables | self._missing, {}
                values = [jax.ShapeDtypeStruct(each.shape, each.value.dtype) for each in self._variables.values()]
                traced = jax.jit(lambda *given: whole(*given), keep_unused=True).trace(arguments, values)
            _require_no_callback(traced.jaxpr.jaxpr)
            # For the other platforms, JAX leaves more to routines of its own.
            module = traced.lower(lowering_platforms=("tpu",)).compiler_ir("hlo")
        return Program(module.as_serialized_hlo_module_proto(), list(self._variables.values()), written, {})

    def step(self, model: Any, task: Task, data: Any) -> Any:
        groups = [model.trainable_variables, model.non_trainable_variables]
        groups += [model.optimizer.variables] if task == "train" else []
        groups += [model.metrics_variables] if task != "predict" else []
        before = tuple([variable.value for variable in group] for group in groups)
        with _without_shardings(model):
            result, after = getattr(model, f"{task}_step")(before, data)
        for group, values in zip(groups, (before[0], after) if task == "predict" else after, strict=True):
            for variable, value in zip(group, values, strict=True):
                self._assign(variable, value)
        return result

    def when(self, condition: Any, action: Callable[[], object]) -> None:
        before = dict(self._values)
        action()
        for key, value in before.items():
            if self._values[key] is not value:
                self._values[key] = jax.numpy.where(condition, self._values[key], value)

    def name_scope(self, name: str) -> AbstractContextManager[Any]:
        scope: AbstractContextManager[Any] = jax.named_scope(name)
        return scope

    def can_call_native(self) -> bool:
        return True

    def native_call(
        self, options: dict[str, Any], floats: list[Any], others: list[Any], shapes: list[tuple[int, ...]]
    ) -> list[Any]:
        def call(floats: list[Any], others: list[Any]) -> list[Any]:
            types = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]
            routine = jax.ffi.ffi_call(
                "fulltilt", types, custom_call_api_version=2, legacy_backend_config=json.dumps(options)
            )
            return list(routine(*floats, *others))

        def backward(operands: tuple[list[Any], list[Any]], gradients: list[Any]) -> tuple[list[Any], None]:
            floats, others = operands
            higher = options | {"derivative": options["derivative"] + 1}
            return self.native_call(higher, floats + gradients, others, [each.shape for each in floats]), None

        function = jax.custom_vjp(call)
        function.defvjp(lambda *operands: (function(*operands), operands), backward)
        results: list[Any] = function(floats, others)
        return results

    def _assign(self, variable: Any, value: Any) -> None:
        if id(variable) in self._values:
            self._values[id(variable)] = value
        elif all(variable.shape):
            self._missing[id(variable)] = variable

    @contextmanager
    def _lifting(self) -> Iterator[None]:
        def read(original: Callable[[Any], Any], variable: Any) -> Any:
            scope = _stateless.get_stateless_scope()
            if scope is None or scope.get_current_value(variable) is None:
                if id(variable) in self._values:
                    return variable._maybe_autocast(self._values[id(variable)])
                if variable._value is None or isinstance(variable._value, jax.core.Tracer):
                    raise Error(f"the variable '{variable.path}' is made within the step; make it in `build`")
                if all(variable.shape):
                    self._missing[id(variable)] = variable
            return original(variable)

        variable_class = keras.src.backend.Variable
        with (
            patched(variable_class, "value", read),
            patched(variable_class, "_direct_assign", lambda _, variable, value: self._assign(variable, value)),
        ):
            yield


def _without_shardings(model: Any) -> AbstractContextManager[None]:
    """Up to Keras 3.11, a step ends by laying its state out as Keras's own loop has recorded."""

    def as_it_is(original: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        given = inspect.signature(original).bind(*args, **kwargs)
        given.apply_defaults()
        return given.args[1:]

    name = "_enforce_jax_state_sharding"
    return patched(keras.Model, name, as_it_is) if hasattr(model, name) else nullcontext()


def _require_no_callback(jaxpr: Any) -> None:
    """For a TPU, JAX would lower a call into Python to operations that no longer say what it was."""
    for equation in jaxpr.eqns:
        if "callback" in equation.primitive.name or equation.primitive.name == "debug_print":
            frames = equation.source_info.traceback.frames
            line = users_line((frame.file_name, frame.line_num) for frame in frames)
            reason = f"{equation.primitive.name} calls back into Python, which a compiled step cannot do"
            raise CompileError(str(equation.source_info.name_stack), line, reason)
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                _require_no_callback(inner)
