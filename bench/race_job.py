"""The jobs of race.py: processes with a time limit, and a record of each that names no user, host or folder."""

import contextlib
import getpass
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from turns import WAITING

MOST_MESSAGE_LINES, MOST_LINE_LENGTH = 30, 400


def anonymous(value: Any) -> Any:
    """Of a path, only the last name stays: "/home/ada/lib/plugin.so" becomes ".../plugin.so"."""
    if isinstance(value, dict):
        return {key: anonymous(item) for key, item in value.items()}
    if isinstance(value, list):
        return [anonymous(item) for item in value]
    if not isinstance(value, str):
        return value
    # These folders are replaced first, because the pattern for other paths stops at a space.
    folders = {str(Path(__file__).resolve().parent), str(Path.cwd()), str(Path.home()), sys.prefix} - {"/"}
    for folder in sorted(folders, key=len, reverse=True):
        value = value.replace(folder, "/folder")
    value = re.sub(r"(?<![\w.])/(?:[^\s/'\"]+/)+", ".../", value)
    host = socket.gethostname()
    names = [host, host.partition(".")[0]]
    # A container's user may have no name.
    with contextlib.suppress(KeyError, OSError):
        names.append(getpass.getuser())
    return re.sub(rf"(?<![^\W_])({'|'.join(map(re.escape, names))})(?![^\W_])", "NAME", value)


class Job:
    """Python with some arguments. Its last JSON line becomes "measurements", and its stderr "messages"."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], messages: IO[str]) -> None:
        self._messages, self._started = messages, time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=messages,
            errors="replace",
            start_new_session=True,
        )
        self._measurements: Any = {}
        self._has_timed_out = False

    def run_until_it_waits(self) -> bool:
        """Returns whether it waits for a turn. Otherwise it has given its measurements, or ended."""
        for line in self._process.stdout or ():
            if line.rstrip() == WAITING:
                return True
            with contextlib.suppress(json.JSONDecodeError):
                if line.startswith("{"):
                    self._measurements = json.loads(line)
                    break
        return False

    def take_turn(self) -> bool:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"\n")
        return self.run_until_it_waits()

    def release(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def time_out(self) -> None:
        self._has_timed_out = not self._measurements and self._process.poll() is None
        self.kill()

    def kill(self) -> None:
        """Its children are killed too, such as the workers of PyTorch's compiler, which would slow the next job."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def result(self) -> dict[str, Any]:
        code = self._process.wait()
        self._messages.seek(0)
        lines = anonymous([line.rstrip() for line in self._messages if line.strip()][-MOST_MESSAGE_LINES:])
        return {
            "status": "timed out" if self._has_timed_out else f"failed with status {code}" if code else "ok",
            "seconds": round(time.monotonic() - self._started, 1),
            "measurements": anonymous(self._measurements),
            "messages": [line[:MOST_LINE_LENGTH] for line in lines],
        }


def run_jobs(commands: Sequence[Sequence[str]], environment: Mapping[str, str], seconds: float) -> list[dict[str, Any]]:
    """Starts all the jobs at once. When all are ready, those that wait for turns get them in order; see turns.py."""
    with contextlib.ExitStack() as stack:
        jobs = []
        for arguments in commands:
            job = Job(arguments, environment, stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")))
            timer = threading.Timer(seconds, job.time_out)
            stack.callback(job.kill)
            stack.callback(timer.cancel)
            timer.start()
            jobs.append(job)
        waiting = [job for job in jobs if job.run_until_it_waits()]
        while waiting:
            waiting = [job for job in waiting if job.take_turn()]
        for job in jobs:
            job.release()
        return [job.result() for job in jobs]


def run_job(arguments: Sequence[str], environment: Mapping[str, str], seconds: float) -> dict[str, Any]:
    return run_jobs([arguments], environment, seconds)[0]
