"""What a run leaves to look at: its report, its trace and its curves for TensorBoard."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import blobs, error_of, peak_mib_of, read_csv, result_of, rows_of, run
from report_page import Report

TRAIN = "train mlp --data data.npz --batch-size 16 --schedule constant --metrics accuracy --device cpu"


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)


def test_a_run_leaves_a_report_of_its_metrics():
    result = result_of(f"{TRAIN} --validation 0.2 --epochs 3 --out run")
    texts = Report("run").texts
    assert {"Learning curves", "loss per step", "Where the time went", "Memory by part", "Settings"} <= set(texts)
    for name in ("val_loss", "val_accuracy"):
        assert texts[texts.index(name) + 1] == f"{read_csv('run/history.csv')[name][-1]:#.4g}"
    assert {advice["code"] for advice in result["advice"]} <= set(texts)
    profile = json.loads(Path("run/profile.json").read_text())
    assert (profile["format_version"], profile["progress"]["steps"]) == (1, result["steps"])


def test_the_report_is_written_again_the_same():
    run(f"{TRAIN} --out run")
    first = Path("run/report.html").read_bytes()
    Path("run/report.html").unlink()
    assert Path(result_of("report run")["report"]).read_bytes() == first == Path("run/report.html").read_bytes()


def test_a_folder_that_is_no_run_has_no_report():
    assert "not a run" in error_of("report .")
    assert "nowhere is not a folder" in error_of("report nowhere")


def test_a_folders_name_stays_text():
    name = "<img src=x onerror=alert(1)> & é"
    run(f"{TRAIN} --out '{name}'")
    assert name in Report(name).texts


def test_a_run_of_folds_has_a_report_of_them_all():
    run(f"{TRAIN} --folds 3 --epochs 2 --out run")
    texts = set(Report("run").texts)
    assert {"Fold scores", "mean", "spread", "fold 0", "fold 1", "fold 2"} <= texts
    assert {f"{float(row['loss']):#.4g}" for row in rows_of("run/folds.csv")} <= texts
    assert not [text for text in texts if "has not ended" in text]


def test_millions_of_steps_take_no_more_memory_than_a_few():
    run(f"{TRAIN} --out run")
    few = peak_mib_of("report run")
    Path("run/steps.csv").write_text("step,loss\n" + "".join(f"{step},0.{step}\n" for step in range(1, 2_000_001)))
    assert peak_mib_of("report run") < few + 10
    assert "2M" in Report("run").texts
    assert Path("run/report.html").stat().st_size < 100_000


def test_the_trace_has_every_execution_on_the_devices_track():
    result = result_of(f"{TRAIN} --epochs 2 --steps-per-execution 4 --out run")
    events = json.loads(Path("run/trace.json").read_text())["traceEvents"]
    tracks = {event["args"]["name"]: event["tid"] for event in events if event["name"] == "thread_name"}
    device, host = ([e for e in events if e["ph"] == "X" and e["tid"] == tracks[name]] for name in ("device", "host"))
    assert len(device) == result["executions"]
    assert sum(event["args"]["steps"] for event in device) == result["steps"]
    assert "compile" in {event["name"] for event in host}


def scalars_of(folder):
    """By tag and step, once each start of a session has dropped the points from its step on, as in TensorBoard."""
    import tensorflow as tf

    scalars = {}
    for path in sorted(Path(folder, "tensorboard").iterdir()):
        version, *events = tf.compat.v1.train.summary_iterator(str(path))
        assert version.file_version == "brain.Event:2"
        for event in events:
            if event.session_log.status == tf.compat.v1.SessionLog.START:
                scalars = {key: value for key, value in scalars.items() if key[1] < event.step}
            for value in event.summary.value:
                assert (value.tag, event.step) not in scalars
                scalars[value.tag, event.step] = value.simple_value
    return scalars


@pytest.mark.peers
def test_tensorflow_reads_the_curves_of_a_run_that_was_resumed():
    train = f"{TRAIN} --validation 0.2 --out run --resume"
    run(f"{train} --epochs 1")
    shutil.copytree("run/checkpoints", "early")
    run(f"{train} --epochs 2")
    # As after a kill, the events now reach beyond the last checkpoint.
    shutil.rmtree("run/checkpoints")
    shutil.move("early", "run/checkpoints")
    steps = result_of(f"{train} --epochs 3")["steps"]
    scalars = scalars_of("run")
    for name in ("loss", "accuracy", "val_loss", "val_accuracy"):
        points = [scalars[f"epoch/{name}", epoch * steps // 3] for epoch in (1, 2, 3)]
        np.testing.assert_allclose(points, read_csv("run/history.csv")[name], rtol=1e-6)
    losses = [value for (tag, _), value in scalars.items() if tag == "step/loss"]
    assert losses
    every_loss = read_csv("run/steps.csv")["loss"]
    assert every_loss.min() * 0.999 <= min(losses) <= max(losses) <= every_loss.max() * 1.001


def test_overwriting_a_run_leaves_none_of_its_events():
    run(f"{TRAIN} --out run")
    (old,) = Path("run/tensorboard").iterdir()
    run(f"{TRAIN} --out run --overwrite")
    (new,) = Path("run/tensorboard").iterdir()
    assert new != old
    assert new.name.startswith("events.out.tfevents.")
