"""What was stored in each released format still opens. The fixtures are never made anew; see their README."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from command import ROOT, read_csv, result_of, rows_of, run

TRAIN = (
    "train start.keras --data table.csv --label kind --validation 0.25 --batch-size 8 --metrics accuracy "
    "--reduce-lr 1 --early-stop 9"
)
CHECKPOINT = "run/checkpoints/step-000000000006.safetensors"


@pytest.fixture(autouse=True, params=sorted(ROOT.glob("tests/fixtures/format-*")), ids=lambda path: path.name)
def stored(request, in_scratch_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("model", "unneeded"),
    [("run", "architecture/keras.json"), (CHECKPOINT, "architecture/keras.json"), (CHECKPOINT, "model.keras")],
)
def test_a_run_predicts_what_it_did(model, unneeded, device):
    Path("run", unneeded).unlink()
    run(f"predict {model} --data table.csv --probabilities --out now.csv --device {device}")
    for now, then in zip(rows_of("now.csv"), rows_of("predictions.csv"), strict=True):
        assert now.pop("id") == then.pop("id")
        assert {key: float(now[key]) for key in now} == pytest.approx({key: float(then[key]) for key in then}, abs=1e-5)


def test_a_run_resumes_to_what_an_unbroken_one_gives(device):
    kept = Path("run/history.csv").read_text()
    assert "resum" in run(f"{TRAIN} --epochs 4 --device {device} --out run --resume").stderr
    run(f"{TRAIN} --epochs 4 --device {device} --out unbroken")
    assert Path("run/history.csv").read_text().startswith(kept)
    for name, figure in (("steps", "loss"), ("history", "val_loss")):
        resumed, unbroken = (read_csv(f"{folder}/{name}.csv")[figure] for folder in ("run", "unbroken"))
        np.testing.assert_allclose(resumed, unbroken, rtol=1e-5)


def test_a_run_gets_a_report():
    assert "<svg" in Path(result_of("report run")["report"]).read_text()


def test_prepared_data_keeps_its_folds_and_its_copies():
    folds = result_of("train mlp --data prepared --folds 2 --out folds")["folds"]
    assert [(fold["examples_per_epoch"], fold["validation"]["examples"]) for fold in folds] == [(8, 4), (8, 4)]
    assert {row["target"] for row in rows_of("folds/oof.csv")} == {"dark", "light"}
