"""Checking the arguments that `fit`, `evaluate` and `predict` share, and speaking to the user."""

import contextlib
import operator
import shutil
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any, Literal

import numpy as np

from fulltilt._native import Error

Verbose = Literal["auto", 0, 1, 2]

# A notebook's cell has no width to ask for, but is about this wide.
_NOTEBOOK_COLUMNS = 120


def count(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    value = value.item() if isinstance(value, np.generic) else value
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number <= most:
        raise Error(f"{name} must be from {least} to {most}, not {number}")
    return number


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count(name, value)


def optional_steps(name: str, value: Any) -> int | None:
    """As in Keras, 0 sets no limit."""
    return None if value is None else count(name, value, 0) or None


def require_no_keywords(function: str, keywords: Mapping[str, Any]) -> None:
    if keywords:
        raise TypeError(f"{function}() got an unexpected keyword argument {next(iter(keywords))!r}")


def verbosity(verbose: Verbose) -> int:
    return 1 if verbose == "auto" else count("verbose", verbose, 0, 2)


def live_columns(verbose: int) -> int:
    """The width of a line that can be drawn over, or 0."""
    if verbose != 1:
        return 0
    if type(sys.stdout).__module__.partition(".")[0] in ("ipykernel", "google"):
        return _NOTEBOOK_COLUMNS
    return shutil.get_terminal_size().columns if getattr(sys.stdout, "isatty", bool)() else 0


def write(text: str) -> None:
    print(text, end="", flush=True)


def _is_between(file: Path) -> bool:
    return file.is_relative_to(Path(__file__).parent) or file == Path(contextlib.__file__)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Blames the line that called into the package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_between(Path(frame.f_code.co_filename)):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
