"""Running the built programs."""

import json
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FULLTILT_BUILD", ROOT / "build/release")).resolve()
FULLTILT = BUILD / "bin/fulltilt"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# OpenXLA's PJRT plugin for CPUs.
PLUGIN = Path(sysconfig.get_path("purelib"), "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so")
DEVICES = ["cpu", f"pjrt:{PLUGIN}"]


def run(arguments, status=0):
    process = subprocess.run([FULLTILT, *shlex.split(arguments)], capture_output=True, errors="replace", check=False)
    assert status in (None, process.returncode), process.stderr
    return process


def result_of(arguments):
    return json.loads(run(arguments + " --json").stdout)


def error_of(arguments, status=1):
    process = run(arguments, status)
    assert process.stdout == ""
    return process.stderr[process.stderr.index("error: ") :]


def read_csv(path):
    return np.genfromtxt(path, delimiter=",", names=True, ndmin=1)


def blobs(count=200, classes=3):
    """Points around one corner for each class, which any model can learn."""
    rng = np.random.default_rng(count)
    y = rng.integers(0, classes, count)
    return (3 * np.eye(4)[y] + 0.3 * rng.normal(size=(count, 4))).astype("float32"), y
