"""The commands, as a user runs them."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from command import DEVICES, FULLTILT, blobs, error_of, read_csv, result_of, run
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file


@pytest.fixture(autouse=True)
def data():
    (x, y), (x_test, y_test) = blobs(200), blobs(50)
    np.savez("data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)


def test_train_reports_and_keeps_the_run(device):
    result = result_of(f"train mlp --data data.npz --epochs 3 --steps-per-execution 4 --out run --device {device}")
    expected = {"replicas": 1, "batch_size": 32, "steps_per_execution": 4, "steps": 21, "executions": 9}
    assert result | expected | {"examples": 600, "remedies": []} == result
    # Which advice there is depends on the clock.
    assert all(item.keys() == {"code", "message", "gain"} for item in result["advice"])
    assert device.startswith(result["device"])
    assert result["validation"]["examples"] == 50
    assert result["validation"]["metrics"]["accuracy"] > 0.95
    assert min(result["compile_seconds"], result["seconds_per_step"]) > 0
    assert 0 <= result["idle_fraction"] < 1

    files = {path.name for path in Path("run").iterdir()}
    reports = {"report.html", "trace.json", "profile.json", "assessment.json", "tensorboard"}
    assert files == {"run.json", "architecture", "checkpoints", "history.csv", "steps.csv", "model.keras"} | reports
    assert json.loads(Path("run/run.json").read_text())["format_version"] == 2
    assert_array_equal(read_csv("run/steps.csv")["step"], np.arange(1, 22))
    last_epoch = read_csv("run/history.csv")[-1]
    assert last_epoch["loss"] == pytest.approx(result["loss"])
    assert last_epoch["accuracy"] == pytest.approx(result["metrics"]["accuracy"])
    assert load_file("run/checkpoints/step-000000000021.safetensors")["weights/dense/kernel"].shape == (4, 256)
    evaluation = result_of(f"evaluate run --data data.npz --device {device}")
    assert evaluation == {"device": result["device"], **result["validation"]}


def test_predict_writes_outputs_labels_and_probabilities():
    run("train mlp --data data.npz --out run")
    for flags in ("outputs.npy", "labels.csv", "probabilities.csv --probabilities"):
        run(f"predict run --data data.npz --out {flags}")
    outputs = np.load("outputs.npy")
    assert outputs.shape == (50, 3)
    assert_array_equal(read_csv("labels.csv")["id"], np.arange(50))
    assert_array_equal(read_csv("labels.csv")["label"], outputs.argmax(1))
    assert_allclose(read_csv("probabilities.csv")["probability_2"], outputs[:, 2], rtol=1e-6)


def test_a_regression_predicts_values():
    x, _ = blobs()
    np.savez("data.npz", x=x, y=x[:, 0] - x[:, 1])
    assert result_of("train mlp --data data.npz --epochs 20 --out run")["metrics"]["mae"] < 0.1
    run("predict run --data data.npz --out values.csv")
    assert_allclose(read_csv("values.csv")["prediction"], x[:, 0] - x[:, 1], atol=0.5)
    assert "no probabilities" in error_of("predict run --data data.npz --out values.csv --probabilities")


@pytest.mark.parametrize(
    ("flags", "trained", "validated"), [("0.25", 150, 50), ("other.npz", 200, 30), ("none", 200, 0)]
)
def test_validation_comes_from_where_it_is_asked(flags, trained, validated):
    x, y = blobs(30)
    np.savez("other.npz", x=x, y=y)
    result = result_of(f"train mlp --data data.npz --validation {flags}")
    assert (result["examples"], (result["validation"] or {}).get("examples", 0)) == (trained, validated)


def test_flags_reach_the_run():
    flags = "--optimizer sgd,momentum=0.5 --lr 0.25 --schedule constant --metrics none --seed 3 --steps 10"
    result = result_of(f"train mlp --data data.npz {flags} --class-weight balanced --batch-size 50 --out run")
    assert (result["steps"], result["metrics"]) == (10, {})
    assert_array_equal(read_csv("run/history.csv")["learning_rate"], [0.25] * 3)
    settings = json.loads(Path("run/run.json").read_text())["settings"]
    assert (settings["optimizer"], settings["seed"]) == ("sgd,learning_rate=0.25,momentum=0.5", "3")
    report = run("train mlp --data data.npz --epochs 50 --lr 0 --early-stop 2").stderr
    assert "stopped early after epoch 3, as val_loss no longer improves\nkeeping the weights of epoch 1" in report


def test_the_metrics_after_early_stopping_are_those_of_the_saved_model():
    x, y = blobs()
    np.savez("wrong.npz", x=x, y=(y + 1) % 3)
    result = result_of("train mlp --data data.npz --validation wrong.npz --epochs 9 --early-stop 2 --out run")
    loss = result_of("evaluate run --data wrong.npz")["loss"]
    assert (result["kept_epoch"], result["validation"]["loss"]) == (1, pytest.approx(loss))
    assert result["loss"] == pytest.approx(read_csv("run/history.csv")["loss"][0])
    shown = re.search(r"val_loss</span><p><b>(.+?)</b></p><small>in epoch 1,", Path("run/report.html").read_text())
    assert float(shown[1]) == pytest.approx(loss, rel=1e-3)


def test_a_run_folder_needs_resume_or_overwrite():
    command = "train mlp --data data.npz --out run --schedule constant"
    run(f"{command} --resume")
    assert "pass --resume" in error_of(command)
    assert "seed was 0, and is now 1" in error_of(f"{command} --resume --seed 1")
    assert "is now adam,learning_rate=0.1\n" in error_of(f"{command} --resume --lr 0.1")
    assert result_of(f"{command} --resume --epochs 3")["steps"] == 21
    assert result_of(f"{command} --overwrite")["steps"] == 7
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-000000000007.safetensors"]


def test_training_on_from_a_finished_decay_is_not_silently_idle():
    run("train mlp --data data.npz --out run")
    assert "which it starts from" in error_of("train run --data data.npz --out run --overwrite")
    assert "schedule has ended" in error_of("train run --data data.npz --out more")
    assert result_of("train run --data data.npz --out more --schedule cosine")["steps"] == 7


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_loses_nothing(number, status, device):
    command = f"train mlp --data data.npz --batch-size 2 --schedule constant --device {device} --resume --out"
    with subprocess.Popen([FULLTILT, *command.split(), "broken", "--epochs", "9999"], stderr=subprocess.PIPE) as child:
        while child.poll() is None and not list(Path("broken").glob("checkpoints/*.safetensors")):
            time.sleep(0.005)
        child.send_signal(number)
        child.communicate()
    assert child.returncode == status
    epochs = len(read_csv("broken/history.csv")) + 2
    for folder in ("broken", "whole"):
        run(f"{command} {folder} --epochs {epochs}")
    for name in ("history.csv", "steps.csv", "model.keras"):
        assert Path("broken", name).read_bytes() == Path("whole", name).read_bytes()


def test_progress_is_a_live_bar_on_a_terminal_and_lines_elsewhere():
    command = "train mlp --data data.npz --epochs 2"
    plain = run(command).stderr
    assert "\r" not in plain
    assert plain.count("7/7  loss") == 2

    ours, theirs = pty.openpty()
    subprocess.run([FULLTILT, *command.split()], stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert "\repoch 1/2  █░░░░░░░░░  1/7  loss" in shown.decode()


def test_a_result_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("w") as full:
        command = [FULLTILT, *shlex.split("train mlp --data data.npz --json")]
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert process.returncode == 1
    assert "cannot write the result" in process.stderr


def test_each_stage_can_be_dumped(monkeypatch):
    monkeypatch.setenv("FULLTILT_DUMP", "stages")
    for device in DEVICES:
        run(f"train mlp --data data.npz --steps 1 --validation none --device {device}")
    names = " ".join(path.name for path in Path("stages").iterdir())
    assert all(
        stage in names for stage in ("trace.txt", "simplify.txt", "lowered.txt", "fusion.txt", ".ll", "stablehlo.mlir")
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fly", "fly"),
        ("train mlp", "--data is required"),
        ("train --data data.npz mlp --epochs 2", "MODEL is required; put it first"),
        ("train mlp --data data.npz --epoch 3", "train has no option --epoch; did you mean --epochs?"),
        ("train mlp --data data.npz --batch_size=3", "did you mean --batch-size or"),
        ("train mlp --data data.npz --epochs 3 --epochs 4", "--epochs is given more than once"),
        ("train mlp --data data.npz --epochs 0", "--epochs: '0' is not a whole number from 1"),
        ("train mlp --data data.npz --batch-size large", "--batch-size"),
        ("train mlp --data data.npz --optimizer muon", "choose from sgd, adam"),
        ("train mlp --data data.npz --loss tversky", "no loss 'tversky'"),
        ("train mlp --data data.npz --resume", "--resume requires --out"),
        ("train mlp --data data.npz --monitor loss", "--monitor requires"),
        ("predict run --data data.npz --out labels.txt", "must end in .npy or .csv"),
    ],
)
def test_bad_usage_is_status_2(arguments, cause):
    assert cause in error_of(arguments, 2)
