"""The fulltilt command, which is a program inside this package, and where it and the engine look for PJRT plugins."""

import os
import sys
from pathlib import Path

from fulltilt._gpu_sharing import engine_environment

PROGRAM = Path(__file__).parent / "bin/fulltilt"


def package_folders() -> list[str]:
    """The first entry of sys.path is left out: it may be the working folder, from which no plugin should be loaded."""
    return [folder for folder in sys.path[1:] if isinstance(folder, str)]


def program_environment() -> dict[str, str]:
    # The command looks for PJRT plugins on PYTHONPATH, and knows of an environment only if it is activated.
    folders = [os.environ.get("PYTHONPATH", ""), *package_folders()]
    return engine_environment() | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
