"""`fulltilt.fine_tune` trains in this process, and gives what the command gives."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import error_of, pictures, result_of, run, steps_of
from PIL import Image

import fulltilt


def points(count=60):
    x = np.random.default_rng(0).normal(size=count)
    return pd.DataFrame({"x": x, "label": np.where(x > 0, "up", "down")})


def checkpoint_of(folder):
    return max(Path(folder, "checkpoints").iterdir())


class Stderr:
    """Calls `action` when a line starts with `start`."""

    def __init__(self, start, action):
        self.start, self.action = start, action

    def write(self, text):
        if text.startswith(self.start):
            self.action()

    def flush(self):
        pass


def test_a_data_frame_trains_like_its_csv_file_whatever_its_dtypes():
    i = np.arange(60)
    frame = points().assign(
        single=(i / 7).astype("float32"),
        half=(i / 3).astype("float16"),
        holes=np.where(i % 9 == 0, np.nan, i / 11),
        small=(i % 50).astype("int8"),
        nullable=pd.array([None if k % 8 == 0 else k for k in i], dtype="Int64"),
        flag=i % 2 == 0,
        maybe=pd.array([None if k % 7 == 0 else k % 3 == 0 for k in i], dtype="boolean"),
        kind=pd.Categorical(np.array(["a, b", 'say "hi"', "é\nü"])[i % 3]),
        word=pd.array([None if k % 10 == 0 else "xyz"[k % 3] for k in i], dtype="string"),
        day=pd.date_range("2020-01-01", periods=60),
    )
    frame.index = i[::-1]
    frame.to_csv("train.csv", index=False)
    frame.assign(x=frame.x + 1).to_csv("other.csv", index=False)
    expected = result_of("train mlp --data train.csv --validation other.csv --epochs 2 --out files")
    result = fulltilt.fine_tune("mlp", frame, frame.assign(x=frame.x + 1), epochs=2, out="frames")
    assert list(result) == list(expected)
    assert all(result[key] == expected[key] for key in ("steps", "loss", "metrics", "validation"))
    for folder in ("files", "frames"):
        run(f"predict {folder} --data train.csv --out {folder}.npy")
    np.testing.assert_array_equal(np.load("frames.npy"), np.load("files.npy"))


def test_it_starts_no_process_and_writes_no_temporary_file(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    seen = []

    def look():
        children = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
        seen.append((children, sorted(Path().rglob("*"))))

    look()
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(sys, "stderr", Stderr("epoch", look))
    fulltilt.fine_tune("mlp", points(), epochs=1)
    assert seen == [(seen[0][0], [Path("scratch")])] * 2


def test_keywords_are_the_flags_of_the_command():
    points().rename(columns={"label": "up, or down"}).assign(a=1.5, b=2.5).to_csv("a.csv", index=False)
    flags = r"--label 'up\, or down' --ignore a,b --class-weight up=2,down=1 --metrics auc,accuracy --no-shuffle"
    run(f"train mlp --data a.csv {flags} --validation 0.2 --batch-size 16 --optimizer sgd,momentum=0.9 --out command")
    options = {"label": "up, or down", "ignore": ("a", "b"), "class_weight": {"up": 2, "down": 1}, "shuffle": False}
    options |= {"metrics": ["auc", "accuracy"], "batch_size": 16, "optimizer": "sgd,momentum=0.9", "epochs": 1}
    fulltilt.fine_tune("mlp", [Path("a.csv")], 0.2, out=Path("python"), resume=True, profile=False, lr=None, **options)
    assert steps_of("python") == steps_of("command")


@pytest.mark.parametrize(
    ("options", "flags", "status"),
    [({"epoch": 2}, "--epoch=2", 2), ({"epochs": True}, "--epochs=True", 2), ({"label": "nil"}, "--label nil", 1)],
)
def test_errors_are_those_of_the_command(options, flags, status):
    points().to_csv("train.csv", index=False)
    with pytest.raises(fulltilt.Error) as raised:
        fulltilt.fine_tune("mlp", points(), **options)
    assert f"error: {raised.value}\n" == error_of(f"train mlp --data train.csv {flags}", status)


def test_a_message_about_a_name_that_is_not_utf8_is_still_an_error():
    with pytest.raises(fulltilt.Error, match="caf\ufffd"):
        fulltilt.fine_tune("mlp", os.fsdecode(b"caf\xe9.csv"))


def test_without_verbose_only_warnings_are_shown(capfd):
    frame = points()
    frame.loc[5] = [np.nan, None]
    fulltilt.fine_tune("mlp", frame, verbose=False, epochs=4, lr=0, early_stop=1)
    output, errors = capfd.readouterr()
    assert output == ""
    assert errors.startswith("warning: train.csv: left out 1 row(s)")
    assert all(line.startswith("warning: ") for line in errors.splitlines())


def test_a_data_frame_names_images_by_absolute_paths_or_in_a_given_folder():
    x, y = pictures()
    names = [f"{i}.png" for i in range(len(x))]
    for name, image in zip(names, x, strict=True):
        Image.fromarray(image).save(name)
    frame = pd.DataFrame({"image": names, "label": y})
    with pytest.raises(fulltilt.Error, match="pass --images"):
        fulltilt.fine_tune("mlp", frame)
    absolute = frame.assign(image=[str(Path(name).resolve()) for name in names])
    assert (
        fulltilt.fine_tune("mlp", absolute, epochs=1)["loss"]
        == fulltilt.fine_tune("mlp", frame, images=".", epochs=1)["loss"]
    )


def test_an_interrupt_saves_a_checkpoint_that_the_run_resumes_from(monkeypatch):
    fulltilt.fine_tune("mlp", points(), epochs=6, out="whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "stderr", Stderr("epoch 2/", lambda: signal.raise_signal(signal.SIGINT)))
        fulltilt.fine_tune("mlp", points(), epochs=6, out="run")
    assert checkpoint_of("run").name < checkpoint_of("whole").name
    fulltilt.fine_tune("mlp", points(), epochs=6, out="run", resume=True)
    assert steps_of("run") == steps_of("whole")


def test_an_interrupt_before_training_leaves_no_run(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Stderr("device", lambda: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        fulltilt.fine_tune("mlp", points(), out="run")
    assert not Path("run").exists()


def test_other_threads_run_while_it_trains_and_can_interrupt_it():
    has_ended = threading.Event()

    def interrupt_once_saved():
        while not has_ended.wait(0.01):
            if any(Path().glob("run/checkpoints/step-*")):
                os.kill(os.getpid(), signal.SIGINT)
                return

    thread = threading.Thread(target=interrupt_once_saved)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fulltilt.fine_tune("mlp", points(), epochs=10**6, out="run", verbose=False)
    finally:
        has_ended.set()
        thread.join()


def test_the_interpreter_ends_cleanly_while_a_daemon_thread_trains():
    points().to_csv("a.csv", index=False)
    code = """
import pathlib, threading, time, fulltilt
options = {"epochs": 10**6, "out": "run", "verbose": False}
thread = threading.Thread(target=fulltilt.fine_tune, args=("mlp", "a.csv"), kwargs=options, daemon=True)
thread.start()
while thread.is_alive() and not any(pathlib.Path().glob("run/checkpoints/step-*")):
    time.sleep(0.01)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=60, check=True)
    assert process.stderr == b""
