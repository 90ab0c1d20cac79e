"""Trains Keras and PyTorch models with the device kept busy, by `fulltilt.fit(model, x, y)`."""

from fulltilt import _native, ops
from fulltilt._enable import disable, enable, load_ipython_extension, unload_ipython_extension
from fulltilt._fine_tune import download, fine_tune, train
from fulltilt._fit import fit
from fulltilt._gpu_sharing import ask_frameworks_to_share as _ask_frameworks_to_share
from fulltilt._native import Error
from fulltilt._passes import evaluate, predict
from fulltilt._redirect import FallbackWarning
from fulltilt._run import Advice, Run
from fulltilt._step import Batch, Step
from fulltilt._tensor import Tensor, grad

__version__: str = _native.version
__all__ = [
    "Advice",
    "Batch",
    "Error",
    "FallbackWarning",
    "Run",
    "Step",
    "Tensor",
    "disable",
    "download",
    "enable",
    "evaluate",
    "fine_tune",
    "fit",
    "grad",
    "load_ipython_extension",
    "ops",
    "predict",
    "train",
    "unload_ipython_extension",
]

_ask_frameworks_to_share()
