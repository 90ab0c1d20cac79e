"""Telling Keras's own objects from the user's."""

import json
import os
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

from fulltilt._strategies import strategy_scope

Task = Literal["train", "test", "predict"]


def keras_of(model: Any) -> Any:
    """The Keras that made `model`, which has therefore been imported already."""
    keras = sys.modules.get("keras")
    if keras is None or not isinstance(model, keras.Model) or not keras.__version__.startswith("3."):
        kind = type(model)
        is_old = any("keras" in base.__module__ and base.__name__ == "Model" for base in kind.__mro__)
        advice = "; save it as .h5, and load that in Keras 3" if is_old else ""
        if isinstance(model, str | os.PathLike):
            advice = "; for a built-in model, a run folder or a model's file, use fulltilt.train"
        raise TypeError(
            f"the model must be a Keras 3 model or a PyTorch module, not a {kind.__module__}.{kind.__name__}{advice}"
        )
    return keras


def is_built_in(thing: Any) -> bool:
    """For a class, a function or an object."""
    return (getattr(thing, "__module__", None) or "").startswith("keras.src.")


def overrides(thing: Any, method: str) -> bool:
    owner = next((base for base in type(thing).__mro__ if method in vars(base)), None)
    return method in vars(thing) or (owner is not None and not is_built_in(owner))


def is_lookup(layer: Any) -> bool:
    """Whether it is one of Keras's layers that need TensorFlow's tables or hashes, which no compiler takes."""
    keras = sys.modules["keras"]
    names = ("TextVectorization", "StringLookup", "IntegerLookup", "Hashing", "HashedCrossing")
    return isinstance(layer, (keras.utils.FeatureSpace, *(getattr(keras.layers, name) for name in names)))


def has_preprocessor(model: Any) -> bool:
    """Whether it is a KerasHub task whose `fit` would first put each batch through a preprocessor."""
    return hasattr(model, "preprocess_samples") and getattr(model, "preprocessor", True) is not None


@contextmanager
def named_only(things: list[Any]) -> Iterator[None]:
    """Keeps Keras from asking the user's layers and schedules for a configuration, which they may not have."""
    for thing in things:
        vars(thing)["get_config"] = partial(dict, name=getattr(thing, "name", ""))
    try:
        yield
    finally:
        for thing in things:
            vars(thing).pop("get_config", None)


_configs: "weakref.WeakKeyDictionary[Any, tuple[dict[str, Any], dict[str, Any]]]" = weakref.WeakKeyDictionary()


def _is_simple(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def remembered(thing: Any, describe: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Keras takes as long to describe a loss or an optimizer as a small model takes for ten steps.

    A description is kept if its options are all numbers, names and flags, and for as long as none of those changes.
    """
    options = {name: value for name, value in vars(thing).items() if _is_simple(value)}
    options |= {f"fn/{name}": value for name, value in getattr(thing, "_fn_kwargs", {}).items() if _is_simple(value)}
    known = _configs.get(thing)
    if known is not None and known[0] == options:
        return known[1]
    entry = describe()
    if all(map(_is_simple, entry.get("config", entry).values())):
        _configs[thing] = options, entry
    return entry


def _plain(value: Any) -> Any:
    """NumPy's numbers find their way into layers' options."""
    return value.tolist() if hasattr(value, "tolist") else {"class_name": type(value).__name__}


def json_of(config: Any) -> str:
    return json.dumps(config, default=_plain)


_drawn_seeds: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def remembers_seed() -> bool:
    return hasattr(sys.modules["keras.src.utils.rng_utils"], "get_random_seed")


def seed_of_keras(model: Any) -> int:
    """That of `keras.utils.set_random_seed`, or 0."""
    if remembers_seed():
        return int(sys.modules["keras.src.utils.rng_utils"].get_random_seed() or 0) % 2**64
    # Older versions of Keras keep it only in Python's generator, whose next number is read here without using it up.
    generator = random.Random()
    generator.setstate(random.getstate())
    return _drawn_seeds.setdefault(model, generator.getrandbits(32))


def scales_loss(model: Any) -> bool:
    return type(model.optimizer) is keras_of(model).optimizers.LossScaleOptimizer


def optimizer_of(model: Any) -> Any:
    """Without the wrapper that scales the loss."""
    return model.optimizer.inner_optimizer if scales_loss(model) else model.optimizer


def build_optimizer(model: Any) -> None:
    if not model.optimizer.built:
        with strategy_scope(model):
            model.optimizer.build(model.trainable_variables)
