"""The metrics of competitions are scikit-learn's, over the whole data set."""

import keras
import numpy as np
import pandas as pd
import pytest
from command import blobs, error_of, read_csv, result_of, run
from sklearn.metrics import (
    average_precision_score,
    cohen_kappa_score,
    f1_score,
    log_loss,
    matthews_corrcoef,
    roc_auc_score,
    root_mean_squared_error,
    root_mean_squared_log_error,
)

COUNT = 203
METRICS = "--metrics roc_auc,macro_f1"


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def tied_logits(columns):
    """Each row comes several times, and the labels follow the logits loosely."""
    rng = np.random.default_rng(columns)
    logits = rng.normal(size=(40, columns)).astype("float32")[rng.integers(0, 40, COUNT)]
    return logits, logits + rng.normal(size=logits.shape)


def kappa(y, predicted):
    return cohen_kappa_score(y, predicted, weights="quadratic")


def expect_metrics(outputs, y, activation, loss, flags, expected):
    model = keras.Sequential([keras.Input(outputs.shape[1:]), keras.layers.Activation(activation)])
    model.compile("sgd", loss)
    model.save("model.keras")
    np.savez("data.npz", x=outputs, y=y)
    measured = result_of(f"evaluate model.keras --data data.npz --metrics {','.join(expected)} {flags}")["metrics"]
    # Counts and ranks are exact, and a batch's errors are summed in float32.
    summed = ("log_loss", "rmse", "rmsle")
    assert measured == {
        name: pytest.approx(value, abs=2e-6 if name in summed else 1e-12) for name, value in expected.items()
    }


def scores_of_labels(y, logits):
    p, predicted = 1 / (1 + np.exp(-logits.astype("float64"))), (logits > 0).astype("int32")
    scores = {
        "roc_auc": roc_auc_score(y, logits),
        "macro_f1": f1_score(y, predicted, average="macro"),
        "average_precision": average_precision_score(y, logits),
        "log_loss": log_loss(y.ravel(), p.ravel()),
    }
    if y.shape[1] == 1:
        scores |= {"mcc": matthews_corrcoef(y, predicted), "qwk": kappa(y, predicted)}
    return scores


def scores_of_classes(y, p):
    ranked = p[:, 1] if p.shape[1] == 2 else p
    return {
        "roc_auc": roc_auc_score(y, ranked, multi_class="ovr"),
        "macro_f1": f1_score(y, p.argmax(1), average="macro"),
        "average_precision": average_precision_score(y, ranked),
        "log_loss": log_loss(y, p),
        "mcc": matthews_corrcoef(y, p.argmax(1)),
        "quadratic_weighted_kappa": kappa(y, p.argmax(1)),
    }


@pytest.mark.parametrize("labels", [1, 4])
def test_labels_match_scikit_learn(labels, device):
    logits, noisy = tied_logits(labels)
    y = (noisy > 0.5).astype("int32")
    expect_metrics(logits, y, "sigmoid", "binary_crossentropy", f"--device {device}", scores_of_labels(y, logits))


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
def test_classes_match_scikit_learn(classes, one_hot, device):
    logits, noisy = tied_logits(classes)
    y, p = noisy.argmax(1), softmax(logits.astype("float64"))
    loss = "categorical_crossentropy" if one_hot else "sparse_categorical_crossentropy"
    targets = np.eye(classes)[y] if one_hot else y
    expect_metrics(logits, targets, "softmax", loss, f"--device {device}", scores_of_classes(y, p))


@pytest.mark.parametrize("one_hot", [False, True])
def test_logits_of_classes_match_scikit_learn_on_replicas(one_hot):
    logits, noisy = tied_logits(4)
    y, p = noisy.argmax(1), softmax(logits.astype("float64"))
    kind = keras.losses.CategoricalCrossentropy if one_hot else keras.losses.SparseCategoricalCrossentropy
    targets = np.eye(4)[y] if one_hot else y
    expect_metrics(logits, targets, "linear", kind(from_logits=True), "--replicas 2", scores_of_classes(y, p))


def test_probabilities_that_no_activation_made_are_not_taken_for_logits():
    logits, noisy = tied_logits(4)
    y, p = noisy.argmax(1), softmax(logits)
    expect_metrics(p, y, "linear", "sparse_categorical_crossentropy", "", {"log_loss": log_loss(y, p)})


def test_kappa_skips_a_grade_that_never_occurs_as_scikit_learn_does():
    logits, noisy = tied_logits(5)
    logits[:, 2] = noisy[:, 2] = -9
    y = noisy.argmax(1)
    expect_metrics(logits, y, "softmax", "sparse_categorical_crossentropy", "", {"qwk": kappa(y, logits.argmax(1))})


@pytest.mark.parametrize("columns", [1, 3])
def test_quantities_match_scikit_learn(columns, device):
    outputs, noisy = tied_logits(columns)
    outputs, y = outputs * np.arange(2, 2 + columns, dtype="float32") + 1, np.clip(np.round(noisy + 1), 0, 4)
    expected = {
        "rmse": root_mean_squared_error(y, outputs),
        "rmsle": root_mean_squared_log_error(y, outputs.clip(0)),
    }
    if columns == 1:
        expected["qwk"] = kappa(y, outputs.round().clip(0, 4))
    expect_metrics(outputs, y, "linear", "mse", f"--device {device}", expected)


def test_a_run_keeps_the_epoch_with_the_highest_f1_in_a_file_that_keras_loads():
    x, y = blobs()
    x += 2 * np.random.default_rng(0).normal(size=x.shape).astype("float32")
    np.savez("data.npz", x_train=x[:128], y_train=y[:128], x_val=x[128:], y_val=y[128:])
    run(f"train mlp --data data.npz --epochs 3 {METRICS} --early-stop 5 --monitor val_macro_f1 --out run")
    history = read_csv("run/history.csv")
    best = history[history["val_macro_f1"].argmax()]
    p = np.asarray(keras.saving.load_model("run/model.keras")(x[128:]), "float64")
    assert best["val_roc_auc"] == pytest.approx(roc_auc_score(y[128:], p, multi_class="ovr"), abs=1e-7)
    assert best["val_macro_f1"] == pytest.approx(f1_score(y[128:], p.argmax(1), average="macro"), abs=1e-7)
    assert np.isfinite(history["roc_auc"]).all()


def test_logits_under_a_binary_loss_stand_alone_even_with_one_label_to_a_row():
    logits, noisy = tied_logits(3)
    y = np.eye(3, dtype="float32")[noisy.argmax(1)]
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    expect_metrics(logits, y, "linear", loss, "", scores_of_labels(y, logits))


def save_grades(names=range(5), count=150):
    """A table whose grades follow its one input loosely. Returns their places in `names`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    places = np.clip(np.round(2 + 1.5 * x + 0.5 * rng.normal(size=count)), 0, len(names) - 1).astype(int)
    pd.DataFrame({"id": range(count), "x": x, "target": np.array(names)[places]}).to_csv("t.csv", index=False)
    return places


def test_folds_of_a_regression_are_scored_in_the_original_units_and_submit_whole_grades():
    save_grades(range(10, 15))
    flags = "--task numeric --folds 2 --epochs 4 --metrics qwk,rmse,rmsle --out run"
    process = run(f"train mlp --data t.csv {flags}")
    assert "the loss is in standardised units" in process.stderr
    scores = pd.read_csv("run/folds.csv")
    for fold, rows in pd.read_csv("run/oof.csv").groupby("fold"):
        y, p = rows.target, rows.prediction
        assert scores.qwk[fold] == pytest.approx(kappa(y, p.round().clip(10, 14)), abs=1e-6)
        assert scores.rmse[fold] == pytest.approx(root_mean_squared_error(y, p), rel=1e-4)
        assert scores.rmsle[fold] == pytest.approx(root_mean_squared_log_error(y, p), rel=1e-4)

    pd.DataFrame({"id": range(150), "target": 10}).to_csv("sample.csv", index=False)
    run("predict run --data t.csv --out p.csv")
    run("predict run --data t.csv --like sample.csv --out s.csv")
    submitted = pd.read_csv("s.csv").target
    assert submitted.dtype == "int64"
    assert list(submitted) == list(pd.read_csv("p.csv").prediction.round().clip(10, 14))


@pytest.mark.parametrize(
    "names", [["grade 1", "grade 2", "grade-9", "grade 10", "grade 11"], ["-3_awful", "grade -2", "0_fair", "1_good"]]
)
def test_kappa_orders_classes_by_the_numbers_in_their_names(names):
    places = save_grades(names)
    result = result_of("train mlp --data t.csv --folds 2 --epochs 3 --metrics qwk --out run")
    predicted = pd.read_csv("run/oof.csv").assign(place=places)
    for fold, rows in predicted.groupby("fold"):
        expected = kappa(rows.place, rows.label.str.removeprefix("'").map(names.index))
        assert result["folds"][fold]["validation"]["metrics"]["qwk"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("metric", "best"), [("mcc", np.argmax), ("qwk", np.argmax), ("log_loss", np.argmin)])
def test_a_monitored_metric_has_its_direction(metric, best):
    save_grades()
    flags = f"--task classes --epochs 5 --early-stop 9 --metrics {metric} --monitor val_{metric} --out run"
    kept = result_of(f"train mlp --data t.csv {flags}")["kept_epoch"]
    values = read_csv("run/history.csv")[f"val_{metric}"]
    assert values.min() < values.max()
    assert kept == best(values) + 1


@pytest.mark.parametrize(
    ("names", "flags", "message"),
    [
        (["low", "medium", "high"], "--metrics qwk", "needs the order of the classes"),
        (["L", "M", "H"], "--metrics qwk", "needs the order of the classes"),
        ([0, 0.5, 1], "--task numeric --metrics qwk", "whole numbers, and t.csv has the target 0.5"),
        ([-2, 0, 1], "--task numeric --metrics rmsle", "targets of 0 or more, and t.csv has -2"),
        ([0, 1, 2], "--task numeric --metrics mcc", "mcc is for classes"),
        ([0, 1, 2], "--task classes --metrics rmse", "--task numeric"),
        (["a b", "b", "c"], "--task multi-label --metrics mcc", "3 labels that each stand alone"),
    ],
)
def test_a_metric_is_refused_where_it_means_nothing(names, flags, message):
    save_grades(names)
    assert message in error_of(f"train mlp --data t.csv --epochs 1 {flags}")
