"""The error of a model whose step its framework cannot trace or compile."""

from fulltilt._native import Error


class TraceError(Error):
    """To try again would take as long as the trace did, and unless the model has changed would fail again."""
