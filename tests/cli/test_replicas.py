"""Replicas and ranks give one device's results."""

import json
import os
import signal
import subprocess
import time
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from command import (
    BUILD,
    DEVICES,
    FULLTILT,
    blobs,
    brief,
    error_of,
    mpirun,
    pictures,
    read_csv,
    result_of,
    run,
    save_pictures,
)

CPU, PJRT = DEVICES
LONG_RUN = "train mlp --data data.npz --batch-size 8 --epochs 100000 --out run"


@cache
def trained(device, replicas, step, ranks=0):
    command = [*(mpirun(ranks) if ranks else []), BUILD / "bin/train_replicas", device, str(replicas), step]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def on_ranks(ranks, arguments, status=0, binding="none"):
    command = [*mpirun(ranks, binding), FULLTILT, *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert process.returncode == status, process.stderr
    return process


@pytest.fixture
def data():
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)


@pytest.fixture
def job(data):
    """A run on two ranks that has taken some steps, and the ranks' process ids."""
    process = subprocess.Popen([*mpirun(2), FULLTILT, *LONG_RUN.split()], stderr=subprocess.PIPE, text=True)
    while not (line := process.stderr.readline()).startswith("epoch"):
        assert line
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    yield process, sorted(map(int, children.split()))
    process.terminate()
    process.communicate(timeout=60)


@pytest.mark.parametrize("step", ["default", "custom"])
@pytest.mark.parametrize(
    ("device", "replicas", "ranks"),
    [(CPU, 1, 0), (CPU, 2, 0), (CPU, 8, 0), (PJRT, 1, 0), (PJRT, 2, 0), (PJRT, 8, 0), (CPU, 0, 2), (CPU, 0, 3)],
    ids=lambda value: str(value).partition(":")[0],
)
def test_losses_and_weights_are_those_of_one_device(device, replicas, ranks, step):
    got, expected = trained(device, replicas, step, ranks), trained("reference", 1, step)
    assert got["replicas"] == (replicas or ranks)
    for metric in ("losses", "weights", "accuracy"):
        np.testing.assert_allclose(got[metric], expected[metric], atol=1e-5)


def test_a_callback_on_one_rank_stops_them_all():
    assert len(trained(CPU, 0, "stopping", 3)["losses"]) == 2


def test_after_a_nan_every_rank_waits_until_the_last_good_model_is_written():
    command = [*mpirun(2), BUILD / "bin/train_replicas", CPU, "0", "diverging"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert process.stderr.count("run holds the model of step 3") == 2


def test_a_run_says_both_batch_sizes_and_scales_the_rate_on_request(data):
    train = "train mlp --data data.npz --device cpu --replicas 4 --lr 0.01 --schedule constant"
    process = run(f"{train} --batch-size-per-replica 10 --scale-lr --json --out run")
    assert "4 replicas, float32" in process.stderr
    assert "batch 40 (10 on each of 4 replicas)" in process.stderr
    assert "the learning rate by 4, to 0.04" in process.stderr
    result = json.loads(process.stdout)
    assert (result["replicas"], result["batch_size"], result["steps"]) == (4, 40, 5)
    assert read_csv("run/history.csv")["learning_rate"] == pytest.approx(0.04)
    assert "batch 10 (up to 3 on each of 4 replicas)" in run(f"{train} --batch-size 10").stderr
    assert "excludes" in error_of(f"{train} --batch-size 8 --batch-size-per-replica 2", 2)


def test_ranks_train_evaluate_and_predict_as_one_process_does_and_speak_once():
    x, y = pictures()
    save_pictures("images", x, np.array(["a", "b", "c"])[y])
    train = "train mlp --data images --batch-size 7 --epochs 2 --validation 0.25 --optimizer sgd --json"
    process = on_ranks(3, f"{train} --out ranks")
    assert process.stderr.count("epoch 2/2") == 1
    assert f"cpu, {max(len(os.sched_getaffinity(0)) // 3, 1)} thread" in process.stderr
    got, expected = json.loads(process.stdout), json.loads(run(f"{train} --out alone").stdout)
    assert got["replicas"] == 3
    assert got["validation"]["loss"] == pytest.approx(expected["validation"]["loss"], abs=1e-5)
    np.testing.assert_allclose(read_csv("ranks/steps.csv")["loss"], read_csv("alone/steps.csv")["loss"], atol=1e-5)
    evaluated = json.loads(on_ranks(2, "evaluate ranks --data images --json").stdout)
    assert evaluated["loss"] == pytest.approx(result_of("evaluate alone --data images")["loss"], abs=1e-5)
    on_ranks(2, "predict ranks --data images --out ranks.npy")
    run("predict alone --data images --out alone.npy")
    np.testing.assert_allclose(np.load("ranks.npy"), np.load("alone.npy"), atol=1e-5)


def test_a_run_resumes_on_other_devices_replicas_and_ranks(data):
    train = "train mlp --data data.npz --optimizer sgd,momentum=0.9 --schedule constant --resume"
    run(f"{train} --steps 20 --out unbroken --lr 0.008")
    train += " --lr 0.001 --scale-lr"
    run(f"{train} --steps 4 --out run --replicas 8 --device cpu")
    on_ranks(2, f"{train} --steps 9 --out run")
    run(f"{train} --steps 15 --out run --device {PJRT} --replicas 2")
    messages = run(f"{train} --steps 20 --out run").stderr
    assert "stays multiplied by 8" in messages
    assert "the learning rate by 1" not in messages
    assert "precision was float32, and is now bfloat16" in error_of(f"{train} --out run --precision bfloat16")
    assert "monitor was loss, and is now accuracy" in error_of(f"{train} --out run --monitor accuracy")
    for name in ("steps.csv", "history.csv"):
        np.testing.assert_allclose(read_csv(f"run/{name}")["loss"], read_csv(f"unbroken/{name}")["loss"], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"--device {PJRT}", "cannot be used under mpirun: accelerators across several hosts"),
        ("--replicas 3", "each of mpirun's 2 ranks is one"),
        ("--folds 2 --out run", "train one on each host"),
        ("--out taken", "a run would replace taken/steps.csv"),
    ],
    ids=["accelerator", "replicas", "folds", "folder"],
)
def test_what_ranks_cannot_do_is_refused_once(data, arguments, message):
    Path("taken").mkdir()
    Path("taken/steps.csv").touch()
    assert on_ranks(2, f"train mlp --data data.npz {arguments}", 1).stderr.count(message) == 1


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("other.npz", "the ranks differ in their data"),
        ("absent.npz", "on rank 1: "),
        ("data.npz --epochs 2 --lr 0.1 --no-shuffle", "the ranks differ in their length, optimizer, shuffle"),
        ("data.npz --replicas 2 --validation 0.2", "the ranks differ in their data"),
        ("data.npz --metrics auc", "the ranks differ in their metrics"),
    ],
)
def test_a_rank_with_other_files_or_settings_ends_the_job(data, second, message):
    x, y = blobs()
    np.savez("other.npz", x=x + 1, y=y)
    first, other = ([FULLTILT, *brief(f"train mlp --data {own}".split())] for own in ("data.npz", second))
    command = [*mpirun(1), *first, ":", "-n", "1", *other]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert process.returncode == 1
    assert message in process.stderr


@pytest.mark.parametrize(
    ("verb", "change", "message"),
    [
        ("train", {"activation": "tanh"}, "their model"),
        ("evaluate", {"activation": "tanh"}, "their model"),
        ("train", {"trainable": False}, "their frozen layers"),
    ],
)
def test_a_rank_with_the_same_weights_in_another_model_ends_the_job(data, verb, change, message):
    run("train mlp --data data.npz --schedule constant --out run")
    with zipfile.ZipFile("run/model.keras") as first, zipfile.ZipFile("stale.keras", "w") as second:
        config = json.loads(first.read("config.json"))
        config["config"]["layers"][-2]["config"] |= change
        for name in first.namelist():
            second.writestr(name, json.dumps(config) if name == "config.json" else first.read(name))
    start = [FULLTILT, verb, "--data", "data.npz"]
    command = [*mpirun(1), *start, "run/model.keras", ":", "-n", "1", *start, "stale.keras"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert process.returncode == 1
    assert f"the ranks differ in {message}" in process.stderr


def test_a_rank_that_dies_ends_the_job(job):
    process, ranks = job
    os.kill(ranks[1], signal.SIGKILL)
    assert "signal 9" in process.communicate(timeout=60)[1]
    assert process.returncode != 0


@pytest.mark.parametrize("is_for_mpirun", [False, True])
def test_a_signal_to_any_rank_or_through_mpirun_saves_the_run(job, is_for_mpirun):
    process, ranks = job
    time.sleep(0.1)
    process.send_signal(signal.SIGUSR1) if is_for_mpirun else os.kill(ranks[1], signal.SIGTERM)
    assert "add --resume to go on" in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + (signal.SIGUSR1 if is_for_mpirun else signal.SIGTERM)
    step = int(read_csv("run/steps.csv")["step"][-1])
    assert Path(f"run/checkpoints/step-{step:012}.safetensors").exists()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="no core can be idle")
@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_that_are_pinned_beside_idle_cores_say_so(data, ranks):
    script = f"{FULLTILT} train mlp --data data.npz; true"
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "sh", "-c", script]
    process = subprocess.run([*mpirun(ranks), *pinned], capture_output=True, text=True, timeout=60, check=True)
    assert "pinned rank 0 to 1 core(s)" in process.stderr
    assert "--bind-to none" in process.stderr
    assert "pinned" not in on_ranks(ranks, "train mlp --data data.npz").stderr


def test_ranks_that_work_alone_divide_the_cores_too(data):
    threads = max(len(os.sched_getaffinity(0)) // 2, 1)
    assert on_ranks(2, "train mlp --data data.npz --replicas 1").stderr.count(f"cpu, {threads} thread") == 2


@pytest.mark.parametrize("variable", ["PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_another_launcher_is_refused_unless_each_rank_is_to_work_alone(data, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    assert "not by Open MPI's mpirun" in error_of("train mlp --data data.npz")
    assert result_of("train mlp --data data.npz --replicas 1")["replicas"] == 1
