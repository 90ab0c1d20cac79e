"""What `predict` writes is what was meant, and replaces nothing but earlier predictions."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import error_of, pictures, result_of, rows_of, run, save_pictures
from sklearn.metrics import mean_absolute_error

X = np.linspace(-1, 1, 60)
SUBMIT = "predict run --data t.csv --like s.csv --out p.csv"


def save(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def test_ids_and_labels_are_exact_and_formulas_are_refused():
    ids = ["007", "-5", "a,b", "+", *map(str, range(10, 66))]
    labels = np.array(["--", "+/-", "-1"])[np.arange(60) // 20]
    save(id=ids, x=X, label=labels)
    save("s.csv", id=ids, label="--")
    run("train mlp --data t.csv --epochs 100 --lr 0.01 --out run")
    run(SUBMIT)
    assert [row["id"] for row in rows_of("p.csv")] == ids
    assert {row["label"] for row in rows_of("p.csv")} == set(labels)
    ids[3] = "=HYPERLINK(A1)"
    save(id=ids, x=X)
    save("s.csv", id=ids, label="--")
    assert "--allow-formulas" in error_of(SUBMIT)
    run(f"{SUBMIT} --allow-formulas")
    assert rows_of("p.csv")[3]["id"] == ids[3]
    run("predict run --data t.csv --out p.csv")
    assert rows_of("p.csv")[3]["id"] == "'" + ids[3]


@pytest.mark.parametrize(
    ("training", "placeholder", "flags", "is_probability"),
    [
        ("--metrics auc", 0, "", True),
        ("--metrics auc --folds 2", 0, "", True),
        ("--metrics log_loss", 0, "", True),
        ("--metrics mcc,average_precision --monitor average_precision", 0, "", True),
        ("--metrics auc", 0, "--classes", False),
        ("--metrics auc,accuracy", 0.0, "", True),
        ("--metrics auc,accuracy --monitor accuracy", 0, "", False),
        ("--metrics auc,accuracy", 0, "", None),
        ("", 0.0, "", False),
    ],
)
def test_a_submission_is_what_the_run_was_scored_by(training, placeholder, flags, is_probability):
    save(id=range(60), x=X, target=1 * (X > 0))
    save("s.csv", id=range(60), target=placeholder)
    run(f"train mlp --data t.csv {training} --out run")
    if is_probability is None:
        assert "--probabilities or --classes" in error_of(SUBMIT)
        return
    run(f"{SUBMIT} {flags}")
    run("predict run --data t.csv --out p.npy")
    second = np.load("p.npy")[:, 1]
    np.testing.assert_allclose(pd.read_csv("p.csv").target, second if is_probability else second > 0.5, rtol=1e-6)


def test_a_column_that_is_named_after_a_class_gets_its_probability():
    save(id=range(60), x=X, label=np.where(X > 0, "fraud", "legit"))
    run("train mlp --data t.csv --out run")
    run("predict run --data t.csv --out p.npy")
    for heading, position in {"isFraud": 0, "Legit": 1}.items():
        save("s.csv", id=range(60), **{heading: 0.5})
        run(f"predict run --data t.csv --like s.csv --out {position}.csv")
        np.testing.assert_allclose(pd.read_csv(f"{position}.csv")[heading], np.load("p.npy")[:, position], rtol=1e-6)
    save("s.csv", id=range(60), target=0)
    assert "--probabilities or --classes" in error_of(SUBMIT)


def test_a_list_of_images_that_was_trained_on_is_not_replaced():
    x, y = pictures()
    save("list.csv", id=save_pictures(".", x, ["all"] * 24), label=y)
    run("train mlp --data list.csv --out run")
    assert "seems to hold data" in error_of("predict run --data all --out list.csv")


def test_large_targets_keep_their_digits(device):
    target = 1.7e9 + 30 * X
    save(x=X, target=target)
    result = result_of(f"train mlp --data t.csv --folds 2 --epochs 60 --device {device} --out run")
    table = pd.read_csv("run/oof.csv")
    np.testing.assert_allclose(np.load("run/oof.npy")[:, 0], table.prediction, rtol=0, atol=1e-4)
    error = mean_absolute_error(target, table.prediction)
    assert 0 < error < 3
    assert result["validation"]["metrics"]["mae"] == pytest.approx(error, rel=1e-3)
    run("predict run --data t.csv --out p.npy")
    assert mean_absolute_error(target, np.load("p.npy")) < 3


def test_only_predictions_are_replaced():
    Path("data").mkdir()
    save("data/train.csv", id=range(60), x=X, label=X > 0)
    save("data/test.csv", id=range(60), x=X)
    save("s.csv", id=range(60), label=False)
    shutil.copy("data/train.csv", "elsewhere.csv")
    shutil.copy("s.csv", "train_labels.csv")
    shutil.copy("s.csv", "answers.csv")
    save("other.csv", rooms=[1, 2], town=["a", "b"])
    np.save("x_test.npy", X)
    run("train mlp --data data --folds 2 --out run")
    assert "seems to hold data" in error_of("predict run --data data --out x_test.npy")
    Path("link.csv").symlink_to("run/oof.csv")
    for name in [
        "data/train.csv",
        "elsewhere.csv",
        "other.csv",
        "train_labels.csv",
        "answers.csv",
        "s.csv",
        "link.csv",
        "run/fold-0/history.csv",
    ]:
        before = Path(name).read_bytes()
        assert name in error_of(f"predict run --data data/test.csv --like s.csv --out {name}")
        assert Path(name).read_bytes() == before
    assert "belongs to the run" in error_of("predict run --data data --out run/oof.npy")
    for flags in ["--like s.csv", "--probabilities", ""]:
        run(f"predict run --data data {flags} --out data/test_submission.csv")
