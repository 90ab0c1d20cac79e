"""Tracing a model that was built under a `tf.distribute` strategy as one for a single device.

Fulltilt makes its own replicas, so the strategy only holds the variables.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.saved_model import save_context

from fulltilt._export.patches import patched
from fulltilt._strategies import strategy_of


def whole_variable(variable: Any) -> Any:
    """The strategy's variable of which this is one device's copy, or else itself."""
    container = getattr(variable, "_distributed_container", None) or getattr(
        variable.handle, "_distributed_container", None
    )
    return variable if container is None else container()


def _apply(original: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    own, vars(optimizer)["_distribution_strategy"] = optimizer._distribution_strategy, tf.distribute.get_strategy()
    try:
        return original(optimizer, *args, **kwargs)
    finally:
        vars(optimizer)["_distribution_strategy"] = own


@contextmanager
def without_strategy(model: Any) -> Iterator[None]:
    if strategy_of(model) is None:
        yield
        return
    # While TensorFlow saves a model, each of a strategy's variables stands for its first copy.
    with (
        _outside_scope(),
        save_context.save_context(tf.saved_model.SaveOptions()),
        patched(keras.Optimizer, "apply", _apply),
        patched(keras.optimizers.LossScaleOptimizer, "apply", _apply),
    ):
        yield


@contextmanager
def _outside_scope() -> Iterator[None]:
    """A strategy's scope is two stacks of the default graph, which a trace would inherit."""
    graph = tf.compat.v1.get_default_graph()
    stacks = graph._distribution_strategy_stack, graph._variable_creator_stack
    graph._distribution_strategy_stack, graph._variable_creator_stack = [], []
    try:
        yield
    finally:
        graph._distribution_strategy_stack, graph._variable_creator_stack = stacks
