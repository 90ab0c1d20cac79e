"""The fulltilt command, which is a program inside this package."""

import os
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin/fulltilt"


def program_environment() -> dict[str, str]:
    # The command looks for PJRT plugins on PYTHONPATH, and knows of an environment only if it is activated. The first
    # entry of sys.path may be the working folder, from which nothing should be loaded.
    folders = [os.environ.get("PYTHONPATH", ""), *sys.path[1:]]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
