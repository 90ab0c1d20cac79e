"""Runs that are given neither --epochs nor --steps."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import blobs, error_of, result_of, run, steps_of

pytestmark = pytest.mark.usefixtures("default_length")


@pytest.fixture(autouse=True)
def noisy_table(in_scratch_folder):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)).round(3)
    pd.DataFrame(x, columns=list("abc")).assign(label=x[:, 0] + rng.normal(size=300) > 0).to_csv("t.csv", index=False)


def test_a_built_in_model_stops_by_a_hold_out_and_keeps_its_best_weights(device):
    table = pd.read_csv("t.csv")
    table[:200].to_csv("first.csv", index=False)
    table[200:].to_csv("rest.csv", index=False)
    result = result_of(f"train mlp --data first.csv --validation rest.csv --out run --device {device}")
    losses = pd.read_csv("run/history.csv").val_loss
    assert 1 < result["kept_epoch"] == losses.argmin() + 1 < len(losses)
    assert result_of("evaluate run --data rest.csv")["loss"] == pytest.approx(losses.min(), rel=1e-5)
    assert result["validation"]["loss"] == pytest.approx(losses.min(), rel=1e-5)


def test_the_hold_out_comes_from_the_training_data_and_never_from_the_test_split():
    Path("data").mkdir()
    table = pd.read_csv("t.csv")
    table[:200].to_csv("data/train.csv", index=False)
    for name, labels in {"same": table.label, "flipped": ~table.label}.items():
        table.assign(label=labels)[200:].to_csv("data/test.csv", index=False)
        assert result_of(f"train mlp --data data --out {name}")["validation"]["examples"] == 40
    assert steps_of("same") == steps_of("flipped")


def test_it_resumes_exactly_and_epochs_then_only_bound_it():
    run("train mlp --data t.csv --out whole")
    assert result_of("train mlp --data t.csv --out parts --time-limit 0.001s")["ran_out_of_time"]
    assert result_of("train mlp --data t.csv --out parts --resume --epochs 3")["steps"] == 3 * 8
    run("train mlp --data t.csv --out parts --resume")
    assert steps_of("parts") == steps_of("whole")
    for name in ("whole", "parts"):
        run(f"predict {name} --data t.csv --out {name}.npy")
    np.testing.assert_array_equal(np.load("parts.npy"), np.load("whole.npy"))


@pytest.mark.parametrize("data", ["t.csv", "data.npz"])
def test_epochs_also_only_bound_a_resumed_run_that_stops_early(data):
    x, y = blobs(300)
    np.savez("data.npz", x=x, y=y)
    job = f"train mlp --data {data} --early-stop 5 --out run"
    assert result_of(f"{job} --time-limit 0.001s")["ran_out_of_time"]
    assert result_of(f"{job} --resume --epochs 3")["steps"] == 3 * 8


def test_a_fold_stops_by_a_hold_out_of_its_own_training_rows():
    result = result_of("train mlp --data t.csv --folds 2")
    assert [(fold["examples_per_epoch"], fold["validation"]["examples"]) for fold in result["folds"]] == [
        (120, 150)
    ] * 2


def test_folds_with_too_few_groups_for_a_hold_out_last_the_usual_time():
    pd.read_csv("t.csv")[:90].assign(site=np.arange(90) % 3).to_csv("sites.csv", index=False)
    result = result_of("train mlp --data sites.csv --group site --folds 3 --out run")
    assert [fold["examples_per_epoch"] for fold in result["folds"]] == [60] * 3
    assert len(pd.read_csv("run/fold-0/history.csv")) == 30


@pytest.mark.parametrize("flags", ["--validation none", "--schedule cosine", "--data few.csv"])
def test_with_nothing_to_stop_by_it_trains_for_the_usual_time_on_all_rows(flags):
    pd.read_csv("t.csv")[:20].to_csv("few.csv", index=False)
    process = run(f"train mlp {flags} {'--data t.csv' * ('--data' not in flags)} --out run")
    assert "length   30 epochs" in process.stderr
    assert "no validation examples" in process.stderr
    assert ("--folds 5 gives a score" in process.stderr) == (flags != "--validation none")
    assert len(pd.read_csv("run/history.csv")) == 30


def test_early_stopping_and_a_monitor_take_the_place_of_the_defaults():
    result = result_of("train mlp --data t.csv --early-stop 2 --monitor val_accuracy --out run")
    accuracies = pd.read_csv("run/history.csv").val_accuracy
    assert result["kept_epoch"] == accuracies.argmax() + 1 == len(accuracies) - 2


def test_the_rate_of_a_model_with_no_averaging_drops_at_a_plateau():
    x, y = blobs(100)
    np.savez("data.npz", x=x + np.random.default_rng(0).normal(size=x.shape).astype("float32"), y=y)
    run("train mlp --data data.npz --out run")
    np.testing.assert_allclose(pd.read_csv("run/history.csv").learning_rate.unique(), [1e-3, 2.5e-4], rtol=1e-5)


def test_the_plan_is_that_of_the_run_with_or_without_a_length():
    peaks = [
        [
            result_of(f"{job} --data t.csv {length}")["peak_bytes"]
            for job in ("plan mlp", "train mlp --out r --overwrite")
        ]
        for length in ("", "--epochs 1")
    ]
    assert peaks[0][0] == peaks[0][1] > peaks[1][0] == peaks[1][1]


def test_a_keras_model_keeps_its_one_epoch():
    x, y = blobs(64)
    np.savez("data.npz", x=x, y=y)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.save("model.keras")
    result = result_of("train model.keras --data data.npz")
    assert (result["steps"], result["validation"]) == (2, None)
    assert "nothing would watch --monitor" in error_of("train model.keras --data data.npz --monitor loss")


def test_a_score_on_the_training_data_does_not_end_a_run_unasked():
    np.savez("data.npz", **dict(zip("xy", blobs(80), strict=True)))
    assert "monitor val_accuracy" in error_of("train mlp --data data.npz --monitor accuracy")
    assert result_of("train mlp --data data.npz --monitor accuracy --validation none")["validation"] is None


def test_further_training_warns_unless_it_holds_out_what_the_run_did():
    np.savez("data.npz", **dict(zip("xy", blobs(80), strict=True)))
    run("train mlp --data data.npz --validation 0.25 --epochs 1 --schedule constant --out run")
    for flags, warns in {"--validation 0.25": False, "--validation 0.5": True, "--folds 2": True, "": False}.items():
        assert ("their scores flatter it" in run(f"train run --data data.npz --epochs 1 {flags}").stderr) == warns
