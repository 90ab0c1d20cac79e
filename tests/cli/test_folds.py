"""Runs of folds, prepared data, and averaged predictions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import blobs, error_of, peak_mib_of, pictures, result_of, run, save_pictures, steps_of
from sklearn.metrics import f1_score, log_loss, roc_auc_score

FOLDS = "train mlp --data data.npz --folds 3 --batch-size 16"


@pytest.fixture
def data():
    x, y = blobs(96, 2)
    x += 2 * np.random.default_rng(0).normal(size=x.shape).astype("float32")
    np.savez("data.npz", x=x, y=y)
    return x, y


def test_scores_are_scikit_learns_of_the_out_of_fold_predictions(data, device):
    result = result_of(f"{FOLDS} --epochs 2 --metrics auc,macro_f1 --out run --device {device}")
    answers = pd.read_csv("run/oof.csv")
    assert list(answers.id) == list(range(96))
    assert list(answers.target) == list(data[1])
    np.testing.assert_allclose(np.load("run/oof.npy")[:, 1], answers.probability_1, rtol=1e-6)
    scores = [
        [
            log_loss(own.target, own.probability_1),
            roc_auc_score(own.target, own.probability_1),
            f1_score(own.target, own.label, average="macro"),
        ]
        for _, own in answers.groupby("fold")
    ]

    def metrics_of(part):
        return [part["loss"], part["metrics"]["auc"], part["metrics"]["macro_f1"]]

    assert [fold["examples_per_epoch"] for fold in result["folds"]] == [64] * 3
    np.testing.assert_allclose([metrics_of(fold["validation"]) for fold in result["folds"]], scores, atol=1e-5)
    summary = [metrics_of(result["validation"]), metrics_of(result["validation"]["spread"])]
    np.testing.assert_allclose(summary, [np.mean(scores, 0), np.std(scores, 0)], atol=1e-5)
    np.testing.assert_allclose(pd.read_csv("run/folds.csv")[["loss", "auc", "macro_f1"]], scores + summary, atol=1e-5)


def test_a_fold_is_a_run_on_the_other_folds_and_nothing_else(data):
    x, y = data
    run(f"{FOLDS} --epochs 2 --out run")
    others = pd.read_csv("run/oof.csv").fold != 2
    np.savez("others.npz", x=x[others], y=y[others])
    run("train mlp --data others.npz --batch-size 16 --epochs 2 --out alone")
    assert steps_of("run/fold-2") == steps_of("alone")


@pytest.mark.usefixtures("data")
def test_folds_can_be_run_one_by_one_resumed_and_replaced():
    command = f"{FOLDS} --schedule constant --epochs 2"
    run(f"{command} --out whole")
    assert [fold["fold"] for fold in result_of(f"{command} --fold 2 --out parts")["folds"]] == [2]
    assert "no model for fold 0, 1" in run("predict parts --data data.npz --out p.npy").stderr
    run(f"{command} --fold 0 --steps 3 --out parts")
    assert "already holds a run" in error_of(f"{command} --out parts")
    assert "already holds a run" in error_of(f"{command} --fold 2 --out parts")
    assert "folds was 3" in error_of(f"{command} --seed 1 --out parts --resume")
    assert "pass --folds 3" in error_of("train mlp --data data.npz --out parts --resume")
    assert "there is no fold 3" in error_of(f"{command} --fold 3")
    assert "name one, such as parts/fold-0" in error_of("train parts --data data.npz")
    run(f"{command} --out parts --resume")
    for name in ["oof.csv", "folds.csv"]:
        assert Path("parts", name).read_text() == Path("whole", name).read_text()
    assert "leaving out --fold" in error_of(f"{command} --seed 1 --fold 1 --out parts --overwrite")
    run("train mlp --data data.npz --folds 2 --out parts --overwrite")
    assert sorted(path.name for path in Path("parts").glob("fold-*")) == ["fold-0", "fold-1"]
    assert "which it starts from" in error_of("train parts/fold-0 --data data.npz --out parts --overwrite")
    run("train mlp --data data.npz --out parts --overwrite")
    assert [*Path("parts").glob("fold*"), *Path("parts").glob("oof*")] == []
    assert len(result_of(f"{command} --fold 0 --out parts --overwrite")["folds"]) == 1


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("damaged", ["", "{}", '{"format_version": 1, "folds": 3'])
def test_a_run_of_folds_whose_description_is_damaged_can_be_replaced(damaged):
    run(f"{FOLDS} --out run")
    Path("run/run.json").write_text(damaged)
    Path("run/fold-2/notes.txt").write_text("mine")
    shutil.copytree("run", "plain")
    assert "run.json" in error_of(f"{FOLDS} --out run --resume")
    assert "run.json cannot be read" in error_of(f"{FOLDS} --out run --fold 1 --overwrite")
    assert len(result_of("train mlp --data data.npz --folds 2 --out run --overwrite")["folds"]) == 2
    run("train mlp --data data.npz --out plain --overwrite")
    assert [path.name for path in Path("plain").iterdir() if path.name.startswith(("fold", "oof"))] == ["fold-2"]
    for folder in ("run", "plain"):
        assert [path.name for path in Path(folder, "fold-2").iterdir()] == ["notes.txt"]


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("command", [FOLDS, "train mlp --data data.npz"])
def test_folders_that_are_only_named_like_folds_are_not_replaced(command):
    run(f"{FOLDS} --out run")
    shutil.copytree("run/fold-0", "run/fold-10")
    Path("foreign/fold-7").mkdir(parents=True)
    for name in ("run.json", "fold-7/run.json", "fold-7/history.csv"):
        Path("foreign", name).write_text("{}")
    for folder, kept in (("run", "fold-10/model.keras"), ("foreign", "fold-7/history.csv")):
        run(f"{command} --out {folder} --overwrite")
        assert Path(folder, kept).exists()


@pytest.mark.usefixtures("data")
def test_a_fold_that_diverges_in_place_of_another_has_no_scores_but_is_not_removed():
    run(f"{FOLDS} --out run")
    assert "the loss became" in error_of(f"{FOLDS} --out run --fold 1 --overwrite --lr 1e30 --steps-per-execution 4")
    assert [fold["fold"] for fold in result_of(f"{FOLDS} --out run --fold 0 --resume")["folds"]] == [0, 2]
    shutil.rmtree("run/fold-2")
    assert "fold 1 in run was trained on other" in error_of(f"{FOLDS} --out run --fold 0 --seed 1 --overwrite")


@pytest.mark.usefixtures("data")
def test_a_run_does_not_replace_the_model_that_it_starts_from_through_a_link():
    run(f"{FOLDS} --schedule constant --out run")
    Path("run/fold-0").rename("elsewhere")
    Path("run/fold-0").symlink_to("../elsewhere")
    for model in ["run/fold-0", "elsewhere/model.keras"]:
        assert "which it starts from" in error_of(f"train {model} --data data.npz --out run --overwrite")
    shutil.copy("elsewhere/model.keras", "run/fold-best.keras")
    run("train run/fold-best.keras --data data.npz --out run --overwrite")
    assert Path("run/fold-best.keras").exists()


def test_the_fifth_fold_uses_no_more_memory_than_the_first():
    x, y = pictures(160, (64, 64, 3))
    np.savez("data.npz", x=x, y=y)
    command = "train mlp --data data.npz --folds 5 --device cpu --overwrite --out run"
    # The first run fills the kernel cache. The model's state is 36 MiB.
    peaks = [peak_mib_of(f"{command} {flags}") for flags in ["--fold 0", "--fold 0", ""]]
    assert peaks[2] < peaks[1] + 16


def test_predict_averages_probabilities_over_folds_and_views(device):
    x, y = pictures()
    np.savez("data.npz", x=x, y=y)
    np.save("mirrored.npy", x[:, :, ::-1])
    run("train mlp --data data.npz --folds 2 --augment flip,brightness --out run")

    def predict(arguments):
        run(f"predict {arguments} --out p.npy --device {device}")
        return np.load("p.npy")

    plain = predict("run --data data.npz")
    np.testing.assert_allclose(plain, np.mean([predict(f"run/fold-{k} --data data.npz") for k in (0, 1)], 0), atol=1e-6)
    mirrored = predict("run --data mirrored.npy")
    averaged = predict("run --data data.npz --tta 4")
    np.testing.assert_allclose(averaged, (plain + mirrored) / 2, atol=1e-6)
    np.testing.assert_allclose(predict("run --data data.npz --tta 4 --batch-size 7"), averaged, atol=1e-6)


@pytest.mark.parametrize("augment", ["brightness,fill=nearest", "crop=1"])
def test_views_differ_after_training_with_nothing_that_moves_pixels(augment):
    x, y = pictures()
    np.savez("data.npz", x=x, y=y)
    run(f"train mlp --data data.npz --augment {augment} --out run")
    for views in (1, 3):
        run(f"predict run --data data.npz --tta {views} --out {views}.npy")
    assert abs(np.load("1.npy") - np.load("3.npy")).max() > 1e-4


def test_prepared_data_keeps_names_and_counts_only_originals_outside_training():
    x, y = pictures()
    save_pictures("images", x, np.array(["a", "b", "c"])[y])
    prepare = "prepare images --out ready --folds 4 --copies 2 --augment flip,rotate"
    assert result_of(prepare)["folds"] == [6] * 4
    first = Path("ready/train-00000.tfrec").read_bytes()
    assert "pass --overwrite" in error_of(prepare)
    run(f"{prepare} --overwrite --input-threads 1")
    assert Path("ready/train-00000.tfrec").read_bytes() == first
    assert sorted(path.name for path in Path().iterdir()) == ["images", "ready"]

    (fold,) = result_of("train mlp --data ready --fold 1 --out run")["folds"]
    assert (fold["examples_per_epoch"], fold["validation"]["examples"]) == (54, 6)
    assert json.loads(Path("run/fold-1/run.json").read_text())["preprocessing"]["target"]["names"] == ["a", "b", "c"]
    on_files = result_of("evaluate run/fold-1 --data images")
    on_records = result_of("evaluate run/fold-1 --data ready")
    assert (on_records["examples"], on_records["loss"]) == (24, pytest.approx(on_files["loss"], rel=1e-5))
    validated = run("train mlp --data ready --validation images")
    assert "72 of the examples of ready/train-00000.tfrec are also in images" in validated.stderr

    assert "has 4 folds of its own" in error_of("train mlp --data ready --folds 5")
    assert "a mixed copy would be in two folds" in error_of("prepare images --out other --copies 1 --augment mixup")
    assert "which was not prepared there" in error_of("prepare images --out run --overwrite")
