"""Hands over to the fulltilt command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).parent / "bin/fulltilt"
    # The command looks for PJRT plugins on PYTHONPATH, and knows of an environment only if it is activated. The first
    # entry of sys.path may be the working folder, from which nothing should be loaded.
    folders = [os.environ.get("PYTHONPATH", ""), *sys.path[1:]]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
