"""Training as the command does: a built-in model, a stored one, or a pretrained one that is downloaded first."""

import json
import os
import time
from pathlib import Path
from typing import Any

from fulltilt import _native
from fulltilt._arguments import warn
from fulltilt._jobs import run_job
from fulltilt._native import Error
from fulltilt._time_limit import TimeLimit, limit_in_seconds, stop_notice


def download(name: str) -> Path:
    """Fetches a model from Hugging Face into the standard cache, unless it is there, and returns its folder."""
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise Error(f"downloading '{name}' needs huggingface_hub: pip install huggingface_hub") from None
    try:
        return Path(snapshot_download(name, allow_patterns=_native.pretrained_file_patterns()))
    except (OSError, ValueError) as error:
        raise Error(f"'{name}' is no folder here, and could not be downloaded: {error}") from error


def train(
    model: str | os.PathLike[str],
    data: Any,
    validation: Any = None,
    *,
    verbose: bool = True,
    time_limit: TimeLimit = None,
    **options: Any,
) -> dict[str, Any]:
    """Does what `fulltilt train` does, after downloading the model if need be, and returns what its `--json` prints.

    Args:
        model: A built-in model such as "mlp", a `.keras` file, a run folder, or a Hugging Face name or folder.
        data: One or several paths, a pandas DataFrame, or arrays as `(x, y)` or `(x, y, sample_weight)`.
        validation: The same, or a fraction of `data` to hold out.
        verbose: Whether to show progress. Warnings are shown anyway.
        time_limit: As for `fit`. It covers all folds.
        options: The command's flags, with underscores: `out="run", epochs=3, folds=5, label=["a", "b"], freeze=True`.
    """
    start, seconds = time.monotonic(), limit_in_seconds(time_limit)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"the model must be a name or a path, not a {type(model).__name__}; "
            "train a Keras model with fulltilt.fit, or save it and pass its .keras file"
        )
    if isinstance(model, str) and model not in _native.builtin_model_names() and not Path(model).exists():
        download(model)
    if seconds is not None:
        options["time_limit"] = f"{max(seconds, 1e-9):.9f}s"
    result: dict[str, Any] = json.loads(
        run_job("train", model, {"data": data, "validation": validation}, options, verbose, start)
    )
    if result["ran_out_of_time"] and not verbose:
        warn(f"training stopped {stop_notice(result['steps'], options.get('out') is not None)}")
    return result


fine_tune = train
