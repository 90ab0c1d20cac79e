"""Asking JAX and TensorFlow to take a GPU's memory as they need it. By default each reserves most of it at once."""

import os
import sys

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_JAX_CHOICES = (
    _PREALLOCATE,
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
)

# The variables that are in `os.environ` for JAX's sake, and that the engine must not see.
_for_jax_alone: set[str] = set()


def ask_frameworks_to_share() -> None:
    """It has no effect on a framework that has opened its GPU already, and leaves any choice of the user's alone."""
    if not any(map(os.environ.get, _JAX_CHOICES)):
        # The engine obeys this variable too, and must go on reserving the memory that its plans count on. JAX reads
        # `os.environ`, and the engine the C library's environment. `unsetenv` changes only the second.
        os.environ[_PREALLOCATE] = "false"
        os.unsetenv(_PREALLOCATE)
        _for_jax_alone.add(_PREALLOCATE)
    if not _is_tensorflow_configured():
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def _is_tensorflow_configured() -> bool:
    """Whether `tf.config` has been told how to allocate, which the variable would override.

    TensorFlow's public functions for this would first start CUDA.
    """
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    growths = getattr(context, "_memory_growth_map", None) or {}
    limited = getattr(context, "_virtual_device_map", None) or {}
    return any(growth is not None for growth in growths.values()) or any(each.device_type == "GPU" for each in limited)


def engine_environment() -> dict[str, str]:
    """`os.environ` for a process that runs the engine."""
    return {name: value for name, value in os.environ.items() if name not in _for_jax_alone}
