"""Evaluating and predicting as the command does, with a run folder or any other model that is stored."""

import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fulltilt._arguments import Verbose, verbosity
from fulltilt._arrays import Array
from fulltilt._jobs import run_job
from fulltilt._native import Error

StoredModel = str | os.PathLike[str]
_DEFAULTS = {"device": "auto", "replicas": "auto", "matmul_precision": "default"}


def _was_trained_on_arrays(model: StoredModel) -> bool:
    """Such a run has no encoding for a table's columns, and takes them as they are, as `fit` does."""
    path = Path(model)
    run = path.parent.parent if path.suffix == ".safetensors" else path.parent if path.name == "model.keras" else path
    for file in (*run.glob("fold-*/run.json"), run / "run.json"):
        try:
            return "preprocessing" not in json.loads(file.read_bytes())
        except (OSError, ValueError, TypeError):
            # It is no run, or the engine will say what is wrong with it.
            continue
    return False


def _is_sentence(name: Any) -> bool:
    """As opposed to a path, or a pattern of paths."""
    return " " in str(name) and not re.search(r"[/*]|\.\w+$", str(name)) and not os.access(name, os.F_OK)


def _run(command: Any, model: StoredModel, data: Any, verbose: Verbose, options: Mapping[str, Any]) -> Any:
    given = {name: value for name, value in options.items() if value is not None}
    if for_keras := [name for name in ("steps", "callbacks", "test_step") if name in given]:
        raise Error(f"{for_keras[0]} is for a Keras model, and not for one that is named by its path")
    flags = {name: value for name, value in given.items() if name not in _DEFAULTS or value != _DEFAULTS[name]}
    return run_job(command, model, {"data": data}, flags, bool(verbosity(verbose)), time.monotonic())


def evaluate_stored(
    model: StoredModel, given: tuple[Any, Any, Any], verbose: Verbose, options: Mapping[str, Any]
) -> dict[str, float]:
    x, y, weights = given
    if x is None:
        raise Error("the data is missing: x is None")
    has_arrays = y is not None or weights is not None
    if has_arrays and (
        isinstance(x, str | os.PathLike) or (hasattr(x, "to_csv") and not _was_trained_on_arrays(model))
    ):
        raise Error("files and tables hold their own targets and weights; add those as columns, and leave out y")
    result = json.loads(_run("evaluate", model, given if has_arrays else x, verbose, options))
    logs = {"loss": result["loss"], **result["metrics"]}
    return {name: float("nan") if value is None else value for name, value in logs.items()}


def predict_stored(model: StoredModel, x: Any, verbose: Verbose, options: Mapping[str, Any]) -> Array:
    if x is None:
        raise Error("the data is missing: x is None")
    is_paths = all(isinstance(each, str | os.PathLike) for each in (x if isinstance(x, list | tuple) else [x]))
    if isinstance(x, list | tuple) and is_paths and x and _is_sentence(x[0]):
        raise Error(f"there is no file '{x[0]}'; to give texts, pass pandas.DataFrame({{'text': texts}})")
    is_as_given = is_paths or (hasattr(x, "to_csv") and not _was_trained_on_arrays(model))
    values, exact = _run("predict", model, x if is_as_given else (x,), verbose, options)
    predictions: Array = np.frombuffer(exact, np.float64).reshape(values.shape).copy() if exact else values
    return predictions
