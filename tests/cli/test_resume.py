"""No kill and no full disk loses a run."""

import json
import os
import random
import re
import shlex
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from command import FULLTILT, blobs, error_of, pictures, read_csv, result_of, run

KILLS = 20


def checkpoints(folder):
    return {path.name: path.read_bytes() for path in Path(folder, "checkpoints").iterdir()}


def steps_logged(folder):
    path = Path(folder, "steps.csv")
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one():
    x, y = pictures(203, (8, 8, 1))
    np.savez("data.npz", x=x, y=y)
    train = (
        "train convnet --data data.npz --validation 0.2 --batch-size 8 --epochs 30 --augment flip,mixup --threads 1 "
        "--device cpu --metrics accuracy,auc --reduce-lr 1 --early-stop 100 --checkpoint-every 4 --resume --out"
    )
    steps = result_of(f"{train} unbroken")["steps"]
    rng = random.Random(0)
    for kill in range(KILLS):
        process = subprocess.Popen([FULLTILT, *train.split(), "broken"], stderr=subprocess.DEVNULL)
        # Some die as they start, and the others at a random moment after a random step.
        wanted = 0 if kill % 4 == 0 else int(0.7 * steps * (kill + rng.random()) / KILLS)
        while steps_logged("broken") < wanted and process.poll() is None:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.005 if wanted else 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert "resume" in run(f"{train} broken").stderr
    for name in ("steps.csv", "history.csv", "run.json"):
        assert Path("broken", name).read_text() == Path("unbroken", name).read_text()
    broken, unbroken = (zipfile.ZipFile(f"{folder}/model.keras") for folder in ("broken", "unbroken"))
    assert broken.read("model.weights.h5") == unbroken.read("model.weights.h5")
    assert not list(Path("broken").rglob("*.partial"))


@pytest.mark.parametrize(("model", "columns"), [("mlp", "--ignore text"), ("bert", "--ignore size,colour")])
def test_the_checkpoint_of_a_killed_run_predicts_as_a_run_that_ended_there(model, columns):
    rng = random.Random(0)
    rows = [(rng.randrange(9), rng.choice(["red", "blue"])) for _ in range(40)]
    lines = [f"{size},{colour},a {colour} thing of size {size},{100.5 + 7 * size}" for size, colour in rows]
    Path("data.csv").write_text("\n".join(["size,colour,text,price", *lines]))
    train = f"train {model} --data data.csv --label price {columns} --schedule constant"
    process = subprocess.Popen([FULLTILT, *f"{train} --epochs 100000 --out killed".split()], stderr=subprocess.DEVNULL)
    while not list(Path("killed").glob("checkpoints/*.safetensors")):
        assert process.poll() is None
        time.sleep(0.001)
    process.kill()
    process.wait()
    newest = max(Path("killed").glob("checkpoints/*.safetensors"))
    assert f"name its newest checkpoint, {newest}" in error_of("predict killed --data data.csv --out a.npy")
    run(f"predict {newest} --data data.csv --out a.npy")
    run(f"{train} --steps {int(newest.stem.removeprefix('step-'))} --out ended")
    run("predict ended --data data.csv --out b.npy")
    np.testing.assert_allclose(np.load("a.npy"), np.load("b.npy"), rtol=1e-5)
    run(f"train {newest} --data data.csv --label price {columns} --steps 1")


def test_the_checkpoints_of_a_lengthened_run_have_its_first_rate_and_its_last_schedule():
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    train = "train mlp --data data.npz --lr 0.5 --schedule cosine --out run"
    run(f"{train} --steps 4")
    run(f"{train} --steps 9 --resume")
    stored = json.loads(Path("run/architecture/keras.json").read_text())["config"]["compile_config"]
    with zipfile.ZipFile("run/model.keras") as model:
        assert stored == json.loads(model.read("config.json"))["compile_config"]
    assert stored["optimizer"]["config"]["learning_rate"]["config"]["decay_steps"] == 9


@pytest.mark.parametrize("name", ["architecture", "checkpoints"])
def test_a_file_in_place_of_a_runs_folder_is_refused_before_anything_is_removed(name):
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    run("train mlp --data data.npz --steps 1 --out run")
    Path("run", name).rename("moved")
    Path("run", name).write_text("mine")
    assert "is a file" in error_of("train mlp --data data.npz --steps 1 --out run --overwrite")
    assert Path("run/model.keras").exists()


@pytest.mark.parametrize(("delay", "status"), [(0, 128 + signal.SIGTERM), (0.6, -signal.SIGTERM)])
def test_a_signals_echo_lets_the_run_save_and_a_later_signal_does_not(delay, status):
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    # The run cannot end before its messages are read, as their pipe is full.
    reader, writer = os.pipe()
    command = [FULLTILT, *shlex.split("train mlp --data data.npz --epochs 1000000 --out run")]
    process = subprocess.Popen(command, stderr=writer)
    while steps_logged("run") == 0:
        assert process.poll() is None
        time.sleep(0.01)
    with Path(f"/proc/self/fd/{writer}").open("wb", buffering=0) as filler:
        os.set_blocking(filler.fileno(), False)
        while filler.write(b" "):
            pass
    os.close(writer)
    process.terminate()
    # Two that are pending together arrive as one.
    while re.search(r"ShdPnd:\s0*[1-9a-f]", Path(f"/proc/{process.pid}/status").read_text()):
        pass
    time.sleep(delay)
    process.terminate()
    if delay:
        process.wait(timeout=60)
    with os.fdopen(reader, "rb") as messages:
        assert (b"add --resume to go on" in messages.read()) == (delay == 0)
    assert process.wait() == status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGPIPE])
def test_a_run_whose_messages_lose_their_reader_is_saved(number):
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    command = [FULLTILT, *shlex.split("train mlp --data data.npz --epochs 1000000 --early-stop 1000000 --out run")]
    # The tests may be running under nohup.
    with subprocess.Popen(["env", "--default-signal", *command], stderr=subprocess.PIPE) as process:
        while not (line := process.stderr.readline()).startswith(b"epoch"):
            assert line
        if number != signal.SIGPIPE:
            process.send_signal(number)
        process.stderr.close()
    assert process.returncode == 128 + number
    assert f"step-{steps_logged('run'):012}.safetensors" in checkpoints("run")
    assert result_of("evaluate run --data data.npz")["examples"] == len(x)


def test_a_full_disk_is_an_error_that_loses_no_checkpoint():
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    train = "train mlp --data data.npz --schedule constant --checkpoint-every 2 --resume"
    run(f"{train} --epochs 1 --out run")
    before = checkpoints("run")
    # No file may grow beyond half of a checkpoint, in blocks of 512 bytes.
    blocks = min(map(len, before.values())) // 1024
    script = f"trap '' XFSZ; ulimit -f {blocks}; {FULLTILT} {train} --epochs 3 --out run"
    process = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert "cannot write run/checkpoints/step-" in process.stderr
    assert checkpoints("run") == before
    for folder in ("run", "unbroken"):
        run(f"{train} --epochs 3 --out {folder}")
    assert Path("run/steps.csv").read_text() == Path("unbroken/steps.csv").read_text()


def test_a_disk_that_fills_while_the_model_is_saved_is_an_error():
    x, y = blobs()
    train = "train convnet --data data.npz --epochs 1 --resume --out run"
    np.savez("data.npz", x=np.resize(x, (16, 8, 8, 1)), y=y[:16])
    run(train)
    # The run is finished, so that resuming it saves only the model.
    before = Path("run/model.keras").read_bytes()
    script = f"trap '' XFSZ; ulimit -f {len(before) // 1024}; {FULLTILT} {train}"
    process = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert process.stderr.endswith("cannot write run/model.keras: File too large\n")
    assert Path("run/model.keras").read_bytes() == before
    assert not list(Path("run").rglob("*.partial*"))


@pytest.mark.parametrize(("flags", "metric"), [("", "val_loss"), ("--monitor val_accuracy", "val_accuracy")])
def test_the_best_epochs_checkpoint_is_kept_and_is_a_model(flags, metric):
    # The labels of validation are wrong, so it only gets worse.
    x, y = blobs()
    np.savez("data.npz", x_train=x, y_train=y, x_val=x, y_val=(y + 1) % 3)
    run(f"train mlp --data data.npz --epochs 8 --out run {flags}")
    history = read_csv("run/history.csv")
    epoch = (history[metric] * (1 if metric == "val_loss" else -1)).argmin()
    assert epoch < 5
    best = json.loads(Path("run/run.json").read_text())["best_checkpoint"]
    assert best == f"checkpoints/step-{7 * (epoch + 1):012}.safetensors"
    assert len(checkpoints("run")) == 4
    assert result_of(f"evaluate run/{best} --data data.npz")["loss"] == pytest.approx(history["val_loss"][epoch])
    assert "which it starts from" in error_of(f"train run/{best} --data data.npz --out run --overwrite")


def test_checkpoints_do_not_grow_with_the_history_and_a_resumed_run_has_all_of_it():
    x, y = blobs(8)
    np.savez("data.npz", x=x, y=y)
    train = "train mlp --data data.npz --schedule constant --resume"
    assert "compile  the training step" in run(f"{train} --epochs 50 --out run").stderr
    short = len(max(checkpoints("run").items())[1])
    for folder in ("run", "unbroken"):
        run(f"{train} --epochs 200 --out {folder}")
    assert len(max(checkpoints("run").items())[1]) < short + 500
    assert Path("run/history.csv").read_text() == Path("unbroken/history.csv").read_text()
    Path("run/history.csv").unlink()
    assert "has lost epochs 1 to 168" in run(f"{train} --epochs 201 --out run").stderr
    assert np.isfinite(read_csv("run/history.csv")["loss"]).sum() == 33
