"""The error of a model whose step its framework cannot trace or compile."""

from typing import Any
from weakref import WeakSet

from fulltilt._native import Error

# The Keras layers that PyTorch has failed to export. Their errors pass through the engine, and lose their type there.
untraceable_layers: WeakSet[Any] = WeakSet()


class TraceError(Error):
    """To try again would take as long as the trace did, and unless the model has changed would fail again."""
