"""Exporting a step of Keras on TensorFlow."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from fulltilt._export.tensorflow_replacements import compilable
from fulltilt._export.tensorflow_strategies import whole_variable, without_strategy
from fulltilt._export.tracer import CompileError, Program, Spec
from fulltilt._export.user_code import users_line
from fulltilt._keras_objects import Task, overrides
from fulltilt._native import Error
from fulltilt._strategies import strategy_of, strategy_scope

_CALLS_PYTHON = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_SHAPED_BY_VALUES = ("Where", "Unique", "UniqueV2", "UniqueWithCounts", "DynamicPartition", "Range")


def _operations(graph: Any) -> Iterator[Any]:
    """With those in its loops, its branches and the functions that it calls."""
    yield from graph.get_operations()
    for function in graph._functions.values():
        inner = getattr(function, "_cached_graph", None)
        yield from () if inner is None else inner.get_operations()


def _line_of(operation: Any) -> str:
    return users_line((frame.filename, frame.lineno) for frame in reversed(operation.traceback or ()))


def _compile_error(message: str, graph: Any) -> CompileError:
    operations = {operation.name: operation for operation in _operations(graph)}
    names = re.findall(r"{{node ([^}]+)}}", message)
    operation = next((operations[name] for name in names if name in operations), None)
    reason = message.partition("\n")[0]
    if operation is None:
        return CompileError("", "", reason)
    if operation.type in _CALLS_PYTHON:
        reason = "py_function and numpy_function call back into Python, which a compiled step cannot do"
    elif "compile-time constant" in message:
        reason = f"the shape of {operation.type} depends on values, and a compiled step needs fixed shapes"
    elif "unsupported operations" in message:
        reason = f"TensorFlow cannot compile its operation {operation.type} with XLA"
    return CompileError(operation.name, _line_of(operation), reason)


class TensorFlowTracer:
    def __init__(self) -> None:
        self._graph: Any = None

    def build(self, model: Any, task: Task, data: Any) -> None:
        """As in Keras, the first trace makes them. But a strategy's variables cannot be made there."""
        if strategy_of(model) is None:
            return
        is_built = all(layer.built for layer in model._flatten_layers())
        # A step of the user's may use neither the model's `call` nor its optimizer.
        if overrides(model, f"{task}_step") and (is_built or type(model).call is keras.Model.call):
            return
        with strategy_scope(model):
            if task != "predict":
                model._symbolic_build(data_batch=data)
            elif not is_built:
                keras.src.backend.compute_output_spec(model, keras.utils.unpack_x_y_sample_weight(data)[0])

    def export(self, model: Any, function: Callable[..., list[Any]], specs: Sequence[Spec]) -> Program:
        with without_strategy(model):
            return self._export(model, function, specs)

    def _export(self, model: Any, function: Callable[..., list[Any]], specs: Sequence[Spec]) -> Program:
        metrics_variables: list[int] = []

        def traced(*arrays: Any) -> list[Any]:
            self._graph = tf.compat.v1.get_default_graph()
            metrics_variables[:] = map(id, model.metrics_variables)
            return function(*arrays)

        def trace() -> Any:
            # Keras does not convert Python's control flow either.
            plain = tf.autograph.experimental.do_not_convert(traced)
            return tf.function(plain, jit_compile=True, autograph=False).get_concrete_function(*arguments)

        arguments = [tf.TensorSpec(shape, dtype) for dtype, shape in specs]
        with compilable():
            concrete = trace()
            # Metrics are built within the first step, too late for that trace to have reset them.
            if metrics_variables != list(map(id, model.metrics_variables)):
                concrete = trace()
        if any(each.dtype == tf.string for each in concrete.outputs):
            raise CompileError("", "", "it gives strings, which a device cannot hold")
        written = list({id(each.handle): each for each in map(whole_variable, concrete.variables)}.values())

        # XLA would give the new values too, but in an order that only its own runtime is told.
        def whole(*arrays: Any) -> list[Any]:
            return [*concrete(*arrays), *(variable.read_value() for variable in written)]

        compiled = tf.function(whole, jit_compile=True, autograph=False)
        by_handle = {id(variable.handle): variable for variable in written}
        read = [by_handle.get(id(each), each) for each in compiled.get_concrete_function(*arguments).captured_inputs]
        try:
            module = compiled.experimental_get_compiler_ir(*arguments)(stage="hlo_serialized")
        except (ValueError, tf.errors.OpError) as error:
            raise _compile_error(str(error), concrete.graph) from None
        if any(each.dtype in (tf.resource, tf.string) for each in read):
            raise Error("it uses a table or a variable of strings, which only a layer without weights may do")
        lines = {each.name: _line_of(each) for each in _operations(concrete.graph) if each.type in _SHAPED_BY_VALUES}
        return Program(module, read, written, lines)

    def step(self, model: Any, task: Task, data: Any) -> Any:
        return getattr(model, f"{task}_step")(data)

    def when(self, condition: Any, action: Callable[[], object]) -> None:
        def act() -> None:
            action()

        tf.cond(condition, act, lambda: None)

    def name_scope(self, name: str) -> AbstractContextManager[Any]:
        scope: AbstractContextManager[Any] = tf.name_scope(name)
        return scope

    def can_call_native(self) -> bool:
        return tf.compat.v1.get_default_graph() is self._graph

    def native_call(
        self, options: dict[str, Any], floats: list[Any], others: list[Any], shapes: list[tuple[int, ...]]
    ) -> list[Any]:
        def call(*operands: Any) -> tuple[list[Any], Callable[..., list[Any]]]:
            def backward(*gradients: Any) -> list[Any]:
                higher = options | {"derivative": options["derivative"] + 1}
                dense = [tf.convert_to_tensor(each) for each in gradients]
                return self.native_call(higher, [*operands, *dense], others, [each.shape for each in operands])

            types = [tf.TensorSpec(shape, tf.float32) for shape in shapes]
            config = json.dumps(options)
            results = xla.custom_call_v2("fulltilt", [*operands, *others], types, backend_config=config)
            return list(results), backward

        return list(tf.custom_gradient(call)(*floats))
