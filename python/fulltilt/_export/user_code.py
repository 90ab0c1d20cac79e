"""Telling the user's code from the libraries', so that an error can point at the user's line."""

import functools
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from fulltilt._native import Error

# Files and lines, from the innermost call outwards.
CallStack = Iterable[tuple[str, int | None]]


@functools.cache
def is_library_file(file: str) -> bool:
    folders = [sysconfig.get_path("stdlib")]
    folders += [str(Path(__file__).parents[1]), *getattr(sys.modules.get("keras"), "__path__", ())]
    # Another environment's packages may be on the path too.
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return file.startswith("<frozen") or is_installed or any(map(Path(file).is_relative_to, folders))


def users_line(stack: CallStack) -> str:
    """The innermost line of the user's own, with its text. Empty if there is none before Fulltilt's own code."""
    for file, number in stack:
        if file and number and not is_library_file(file):
            text = linecache.getline(file, number).strip()
            return f"{file}, line {number}" + (f": `{text}`" if text else "")
        if Path(file).name in ("_fit.py", "_passes.py", "steps.py"):
            break
    return ""


def _stack_of(error: BaseException) -> CallStack:
    return [(frame.filename, frame.lineno) for frame in reversed(traceback.extract_tb(error.__traceback__))]


def blame(error: BaseException) -> tuple[str, str]:
    """The user's line and the message, from the first of a chain of exceptions that came through the user's code."""
    earlier = error.__cause__ or error.__context__
    if earlier is not None and (found := blame(earlier))[0]:
        return found
    # Keras puts a layer's message in bold, and lists the layer's arguments round it.
    bold = re.search(r"\x1b\[1m(.*?)\x1b\[0m", str(error), re.DOTALL)
    kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
    return users_line(_stack_of(error)), kind + (bold[1] if bold else str(error))
