"""Eight of JAX's devices, in one process or as two hosts on the loopback interface, against Keras on one device."""

import json
import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import keras
import numpy as np
import pytest
from command import ROOT, blobs, read_csv, run
from jax_models import MODELS, data_for
from numpy.testing import assert_array_equal
from twins import expect_close

import fulltilt

pytestmark = [pytest.mark.slow, pytest.mark.skipif(keras.backend.backend() != "jax", reason="they use Keras on JAX")]
SCRIPT = Path(__file__).with_name("on_jax_devices.py")
IN_ORDER = {"shuffle": False, "epochs": 2}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def run_together(commands, devices):
    """Returns each process's exit status and standard error."""
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(Path(fulltilt.__file__).parents[1])}
    logs = [Path(f"host-{host}.log") for host in range(len(commands))]
    processes = []
    try:
        for command, log in zip(commands, logs, strict=True):
            with log.open("w") as file:
                processes.append(subprocess.Popen(command, env=environment, stdout=file, stderr=file))
        return [(process.wait(600), log.read_text()) for process, log in zip(processes, logs, strict=True)]
    finally:
        for process in processes:
            process.kill()


def attempt(name, hosts=1, devices=8, **settings):
    common = {"device": "jax"} if hosts == 1 else {"hosts": hosts, "address": free_address()}
    words = [json.dumps(common | settings | {"host": host}) for host in range(hosts)]
    return run_together([[sys.executable, SCRIPT, name, each] for each in words], devices // hosts)


def train(name, hosts=1, **settings):
    """Every host must end with the same outcome, which is returned."""
    for status, errors in attempt(name, hosts, **settings):
        assert status == 0, errors
    first, *others = (dict(np.load(f"{name}-{host}.npz")) for host in range(hosts))
    for other in others:
        expect_identical(other, first)
    return first


def results_of(outcome):
    return {name: value for name, value in outcome.items() if name.startswith(("arr_", "losses", "predictions"))}


def expect_identical(ours, theirs):
    for name, value in results_of(theirs).items():
        assert_array_equal(ours[name], value, name)


@cache
def outcome_in_keras(kind):
    model = MODELS[kind](seed=0)
    x, y = data_for(model)
    history = model.fit(x, y, batch_size=16, validation_data=(x, y), verbose=0, **IN_ORDER).history
    values = {f"arr_{i}": each.numpy() for i, each in enumerate(model.weights + model.optimizer.variables)}
    return values | {"losses": history["loss"] + history["val_loss"], "predictions": model.predict(x, verbose=0)}


def expect_as_in_keras(outcome, kind):
    assert results_of(outcome).keys() == outcome_in_keras(kind).keys()
    for name, value in outcome_in_keras(kind).items():
        expect_close(outcome[name], value, name)


def third_of_state(kind):
    """Adam has two slots for each weight."""
    return 4 * MODELS[kind](seed=0).count_params()


@pytest.mark.parametrize("kind", ["normalized", "wide"])
def test_two_hosts_train_the_first_ones_model_as_one_device_would(kind):
    """Also after a run that diverged, and with a callback on one host alone."""
    limit = third_of_state(kind) if kind == "wide" else None
    outcome = train("both", hosts=2, model=kind, memory_limit=limit, diverges_first=True, **IN_ORDER)
    assert outcome["device"] == "jax"
    expect_as_in_keras(outcome, kind)


@pytest.mark.parametrize(("victim", "how"), [(0, "kill"), (1, "kill"), (1, "exit")])
def test_a_host_that_ends_ends_the_job_which_resumes_exactly(victim, how):
    job = {"hosts": 2, "model": "normalized", "epochs": 4}
    kept = job | {"out": "run", "resume": True}
    status, errors = attempt("cut", end=[victim, 2, how], **kept)[1 - victim]
    assert status != 0
    assert how == "kill" or "host 1 has ended before the others" in errors
    assert list(Path("run/checkpoints").glob("*.safetensors"))
    expect_identical(train("resumed", **kept), train("unbroken", **job))
    assert len(read_csv("run/history.csv")) == 4


@pytest.mark.parametrize(("kind", "hosts"), [("wide", 1), ("wide_exported", 1), ("wide", 2), ("wide_exported", 2)])
def test_three_times_a_devices_memory_trains_in_shards_and_resumes_on_other_devices(kind, hosts):
    limit = third_of_state(kind)
    job = IN_ORDER | {"model": kind, "memory_limit": limit, "out": "run", "resume": True}
    first = train("first", hosts, **job | {"epochs": 1})
    assert any(remedy.startswith("sharded weights") for remedy in first["remedies"])
    assert first["planned_bytes"] <= limit
    assert first["largest_share"] < 256 * 256 * 4 / 2
    expect_as_in_keras(train("second", hosts, **job), kind)
    # The finished run is only loaded, here by two devices that have room for it all.
    expect_as_in_keras(train("third", devices=2, **job | {"memory_limit": None}), kind)


def test_the_packages_command_trains_on_two_hosts():
    x, y = blobs(70)
    np.savez("data.npz", x=x, y=y)
    job, address = "train mlp --data data.npz --validation 0.3 --epochs 2 --batch-size 16", free_address()
    command = [sys.executable, "-m", "fulltilt", *job.split(), "--out", "both"]
    (status, printed), other = run_together([[*command, f"--hosts={host}/2@{address}"] for host in range(2)], 4)
    assert (status, other[0]) == (0, 0), printed
    assert "8 devices on 2 hosts" in printed
    assert "epoch" not in other[1]
    run(f"{job} --device cpu --out alone")
    expect_close(read_csv("both/steps.csv")["loss"], read_csv("alone/steps.csv")["loss"])
    scores = (json.loads(Path(folder, "assessment.json").read_text())["scores"] for folder in ("both", "alone"))
    expect_close(*([score["model"] for score in each] for each in scores))


TRAIN_FROM_PYTHON = """
import sys, jax, fulltilt
host, address, limit = sys.argv[1:]
local = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
jax.distributed.initialize(address, 2, int(host), **local)
fulltilt.train("wide.keras", "data.npz", batch_size=16, shuffle=False, memory_limit=limit, out="run")
"""


@pytest.mark.parametrize("caller", ["command", "python"])
def test_a_keras_file_is_sharded_over_two_hosts_by_way_of_the_disk_and_saved_whole(caller, monkeypatch):
    model, limit = MODELS["wide"](seed=0), str(third_of_state("wide"))
    x, y = data_for(model)
    # The optimizer's variables are in the file too.
    model.fit(x, y, batch_size=16, verbose=0, shuffle=False)
    model.save("wide.keras")
    np.savez("data.npz", x=x, y=y)

    def train_on_both():
        job = f"-m fulltilt train wide.keras --data data.npz --batch-size 16 --no-shuffle --memory-limit {limit}"
        address = free_address()
        words = [
            [*job.split(), "--out=run", f"--hosts={host}/2@{address}"]
            if caller == "command"
            else ["-c", TRAIN_FROM_PYTHON, str(host), address, limit]
            for host in range(2)
        ]
        return run_together([[sys.executable, *each] for each in words], 4)

    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", "absent")
        assert "model.weights.h5: what does not fit in memory goes to a temporary file" in train_on_both()[0][1]
    (status, printed), other = train_on_both()
    assert (status, other[0]) == (0, 0), printed
    assert "sharded weights" in printed
    saved = keras.saving.load_model("run/model.keras")
    for i, variable in enumerate(saved.weights + saved.optimizer.variables):
        expect_close(variable.numpy(), outcome_in_keras("wide")[f"arr_{i}"], variable.path)


def start_from(kind):
    """Returns the model's name, its data, and a limit that needs sharding."""
    if kind in ("built-in", "hub"):
        texts = ROOT / "tests/fixtures/format-1/texts.csv"
        if kind == "hub":
            run(f"train bert --data {texts} --steps 1 --out first")
        return "first/model" if kind == "hub" else "bert", texts, "12MiB"
    model = MODELS["wide"](seed=0)
    np.savez("data.npz", **dict(zip("xy", data_for(model), strict=True)))
    model.save("wide.h5")
    if kind == "checkpoint":
        run("train wide.h5 --data data.npz --steps 1 --out first")
    return max(Path().glob("first/checkpoints/*.safetensors"), default="wide.h5"), "data.npz", third_of_state("wide")


@pytest.mark.parametrize("kind", ["built-in", "hub", "keras 2", "checkpoint"])
def test_any_other_model_starts_by_way_of_the_disk_too(kind, monkeypatch):
    model, data, limit = start_from(kind)
    job = f"train {model} --data {data} --steps 2 --batch-size 8 --validation none --lr 0.001"

    def train_on_both():
        command = [
            sys.executable,
            "-m",
            "fulltilt",
            *job.split(),
            f"--memory-limit={limit}",
            "--out=both",
            "--overwrite",
        ]
        address = free_address()
        return run_together([[*command, f"--hosts={host}/2@{address}"] for host in range(2)], 4)

    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", "absent")
        assert "what does not fit in memory goes to a temporary file" in train_on_both()[0][1]
    (status, printed), other = train_on_both()
    assert (status, other[0]) == (0, 0), printed
    assert "sharded weights" in printed
    run(f"{job} --device cpu --out alone")
    for folder in ("both", "alone"):
        run(f"predict {folder} --data {data} --out {folder}.npy")
    np.testing.assert_allclose(np.load("both.npy"), np.load("alone.npy"), atol=1e-4)
