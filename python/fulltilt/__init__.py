"""Trains neural networks with the device kept busy."""

from fulltilt._native import train_builtin, version  # type: ignore[import-not-found]

__version__: str = version
__all__ = ["train_builtin"]
