"""Running the built programs."""

import csv
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FULLTILT_BUILD", ROOT / "build/release")).resolve()
FULLTILT = BUILD / "bin/fulltilt"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# OpenXLA's PJRT plugin for CPUs.
PLUGIN = Path(sysconfig.get_path("purelib"), "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so")
DEVICES = ["cpu", f"pjrt:{PLUGIN}"]
# make test-jax runs the same tests on JAX's client, with this many devices, in place of the plugin.
JAX_DEVICES = int(os.environ.get("FULLTILT_TEST_JAX_DEVICES", "0"))
if JAX_DEVICES:
    DEVICES[1] = "jax"
    FULLTILT = ROOT / "tests/cli/package_command"
    os.environ |= {"JAX_NUM_CPU_DEVICES": str(JAX_DEVICES), "PYTHON": sys.executable, "FULLTILT_BUILD": str(BUILD)}


# Few tests are about how long a run lasts, so `train` gets this unless it is given a length. See `default_length`.
BRIEF = ["--epochs", "1"]


def brief(words):
    has_length = any(word.partition("=")[0] in ("--epochs", "--steps") for word in words)
    return [*words[:2], *BRIEF, *words[2:]] if words[:1] == ["train"] and not has_length else words


def run(arguments, status=0):
    process = subprocess.run(
        [FULLTILT, *brief(shlex.split(arguments))], capture_output=True, errors="replace", check=False
    )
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


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def steps_of(run_folder):
    return Path(run_folder, "steps.csv").read_text()


def peak_mib_of(arguments):
    """A child starts as large as its parent, so GNU time stands between the two."""
    command = ["time", "-f", "%M", FULLTILT, *brief(shlex.split(arguments))]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return int(process.stderr.split()[-1]) / 1024


def pictures(count=24, shape=(12, 12, 3), classes=3):
    """Noise that is brighter for each class, sorted by class."""
    rng = np.random.default_rng(count)
    y = np.arange(count) * classes // count
    return (rng.integers(0, 90, (count, *shape)).T + 70 * y).T.astype("uint8"), y


def save_pictures(folder, x, names):
    """Each goes to the folder of its name. Returns their paths below `folder`."""
    paths = [f"{name}/{number:03}.png".lstrip("/") for number, name in enumerate(names)]
    for path, pixels in zip(paths, x, strict=True):
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path(folder, path))
    return paths


def mpirun(ranks, binding="none"):
    """The start of a command line. The ranks talk through shared memory, and to their launcher over loopback."""
    local = "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1"
    return f"mpirun --allow-run-as-root --oversubscribe {local} --bind-to {binding} -n {ranks}".split()
