"""Replacing what Keras on TensorFlow would run, but XLA cannot compile or would compile to something else.

Each function takes the one that it replaces first.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import tensorflow as tf

from fulltilt._export.patches import backend_module, patched
from fulltilt._export.tensorflow_images import projective_transform, resize


def _bincount(original: Callable[..., Any], arr: Any, weights: Any = None, **options: Any) -> Any:
    """The original finds its length from the values, even when the bounds leave it no choice."""
    length = options.get("minlength")
    if not isinstance(length, int) or length != options.get("maxlength") or not isinstance(arr, tf.Tensor):
        return original(arr, weights, **options)
    dtype = options.get("dtype", tf.int32) if weights is None else weights.dtype
    hits = tf.one_hot(tf.cast(arr, tf.int32), length, dtype=dtype) * (1 if weights is None else weights[..., None])
    axes = -2 if options.get("axis") == -1 else list(range(len(arr.shape)))
    return (tf.reduce_max if options.get("binary_output") else tf.reduce_sum)(hits, axes)


def _divide(original: Callable[..., Any], x1: Any, x2: Any) -> Any:
    """For a sparse gradient, Keras would also look for the divisor's zeros, and their number depends on values."""
    if not isinstance(x1, tf.IndexedSlices) or not isinstance(x2, tf.Tensor) or not x2.shape.rank:
        return original(x1, x2)
    return tf.IndexedSlices(x1.values / tf.gather(x2, x1.indices), x1.indices, x1.dense_shape)


def _gamma(
    _: Callable[..., Any],
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = tf.float32,
    name: Any = None,
) -> Any:
    """Marsaglia and Tsang's method (2000), for alpha + 1. A try fails under 5% of the time, so eight are enough."""
    alpha = tf.cast(alpha, tf.float32)
    seeds = tf.unstack(tf.random.split(seed, 3))
    tries = tf.concat([tf.cast(shape, tf.int32), [8]], 0)
    normal = tf.random.stateless_normal(tries, seeds[0])
    d = alpha[..., None] + 2 / 3
    v = (1 + normal * tf.math.rsqrt(9 * d)) ** 3
    bound = normal**2 / 2 + d * (1 - v + tf.math.log(tf.abs(v)))
    is_accepted = (v > 0) & (tf.math.log(tf.random.stateless_uniform(tries, seeds[1])) < bound)
    larger = tf.ones(shape)
    for candidate, is_taken in zip(tf.unstack(d * v, 8, -1), tf.unstack(is_accepted, 8, -1), strict=True):
        larger = tf.where(is_taken, candidate, larger)
    draws = tf.maximum(larger * (1 - tf.random.stateless_uniform(shape, seeds[2])) ** (1 / alpha), 1e-37)
    return tf.cast(draws if beta is None else draws / beta, dtype)


@contextmanager
def _bounded(trips: Any) -> Iterator[None]:
    """XLA can differentiate a loop only if it is told how many trips to keep values for. This tells the next loop."""
    pending = [trips] if isinstance(trips, int) else []

    def while_loop(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return original(*args, **options, **({"maximum_iterations": pending.pop()} if pending else {}))

    with patched(tf, "while_loop", while_loop):
        yield


def _fori_loop(original: Callable[..., Any], lower: Any, upper: Any, body_fun: Any, init_val: Any) -> Any:
    first, end = (tf.get_static_value(bound) for bound in (lower, upper))
    with _bounded(None if first is None or end is None else max(int(end - first), 0)):
        return original(lower, upper, body_fun, init_val)


def _scan(
    original: Callable[..., Any], f: Any, init: Any, xs: Any = None, length: Any = None, *args: Any, **kwargs: Any
) -> Any:
    with _bounded(length if xs is None else keras.tree.flatten(xs)[0].shape[0]):
        return original(f, init, xs, length, *args, **kwargs)


@contextmanager
def compilable() -> Iterator[None]:
    core, numpy = backend_module("core"), backend_module("numpy")
    replacements: list[tuple[Any, str, Callable[..., Any]]] = [
        (tf.math, "bincount", _bincount),
        (numpy, "divide", _divide),
        (numpy, "true_divide", _divide),
        (core, "fori_loop", _fori_loop),
        (core, "scan", _scan),
        (tf.random, "stateless_gamma", _gamma),
        (tf.image, "resize", resize),
        (tf.raw_ops, "ImageProjectiveTransformV3", projective_transform),
    ]
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(patched(*replacement))
        yield
