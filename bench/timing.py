"""Timing Fulltilt or a rival on a workload, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, keras_model, random_data

BENCH = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("FULLTILT_BUILD", BENCH.parent / "build/release"))
FILES = BUILD / "workloads"
# A rival that is this many times slower than the fastest in the first round sits out the others.
OUT_OF_THE_RACE = 1.5


def export(workload: str) -> None:
    """Saves the very model and data that the rivals train, for Fulltilt to read."""
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras

    FILES.mkdir(exist_ok=True)
    model = keras_model(workload)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save(FILES / f"{workload}.keras")
    x, y = random_data(workload)
    np.savez(FILES / f"{workload}.npz", x=x, y=y)


def last_line_of(command: Sequence[str | Path], **environment: str) -> dict[str, float]:
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    metrics: dict[str, float] = json.loads(process.stdout.splitlines()[-1])
    return metrics


def with_peak_memory(command: Sequence[str | Path], **environment: str) -> dict[str, float]:
    """Adds "peak_mib". A child starts as large as its parent, so GNU time stands between the two."""
    with tempfile.NamedTemporaryFile("r") as kibibytes:
        metrics = last_line_of(["time", "-f", "%M", "-o", kibibytes.name, *command], **environment)
        return metrics | {"peak_mib": int(kibibytes.read()) / 1024}


def time_fulltilt(workload: str, *flags: str, launcher: Sequence[str] = ()) -> dict[str, float]:
    """Runs time_fulltilt with the kernel cache off, so that the compile time is a cold one."""
    files = [FILES / f"{workload}.keras", FILES / f"{workload}.npz"]
    batch = f"--batch-size={WORKLOADS[workload].batch}"
    return with_peak_memory(
        [*launcher, BUILD / "bin/time_fulltilt", *files, batch, *flags], FULLTILT_CACHE="", VIRTUAL_ENV=sys.prefix
    )


def time_peer(peer: str, workload: str, *flags: str) -> dict[str, float]:
    return with_peak_memory([sys.executable, BENCH / "time_peer.py", peer, workload, *flags])
