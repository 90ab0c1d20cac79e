"""The errors of a model whose step its framework traces."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

from fulltilt._native import Error

# The Keras layers that PyTorch has failed to export. Their errors pass through the engine, and lose their type there.
untraceable_layers: WeakSet[Any] = WeakSet()


def with_index_limits(message: str, limits: Sequence[str]) -> str:
    """Adds what the indices may be to the error that a NaN loss causes, ahead of its advice."""
    symptom, _, advice = message.partition(": ")
    if not limits or not advice:
        return message
    return f"{symptom}: the data may hold a number that is out of range ({'; '.join(limits)}). If not: {advice}"


class TraceError(Error):
    """The step cannot be traced or compiled.

    To try again would take as long as the trace did, and unless the model has changed would fail again.
    """
