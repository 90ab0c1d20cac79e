"""What a run says about its model: the score beside a constant's, the advice, and the mistakes in its report."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import FULLTILT, ROOT, blobs, mpirun, result_of, run, save_pictures
from report_page import Report
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

pytestmark = pytest.mark.usefixtures("default_length")

MARKUP = "<script>a()</script>"
ABOUT_THE_MODEL = {"still-improving", "overfitting", "no-better-than-constant"}
TABLES = "mlp --data train.csv --validation valid.csv --out run"


def save_tables(target_of, count=300):
    """`target_of` takes a noisy copy of the input. Returns the training and the validation table."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=count).round(5)
    table = pd.DataFrame({"id": [f"row{i}" for i in range(count)], "x": x, "town": rng.choice(["Oslo", MARKUP], count)})
    table = table.assign(**target_of(x + 0.5 * rng.normal(size=count)))
    parts = table[: 2 * count // 3], table[2 * count // 3 :].reset_index(drop=True)
    for part, name in zip(parts, ("train.csv", "valid.csv"), strict=True):
        part.to_csv(name, index=False)
    return parts


def three_classes(z):
    return {"label": np.array([MARKUP, "b", "c"])[np.digitize(z, [-0.8, 0.6])]}


def predictions(flags=""):
    run(f"predict run --data valid.csv --out p.npy {flags}")
    return np.load("p.npy").astype("float64")


def assessment():
    return json.loads(Path("run/assessment.json").read_text())


def expect_scores(expected):
    """`expected` has the model's score and the constant's, by name."""
    scores = {score["name"]: (score["model"], score["constant"]) for score in assessment()["scores"]}
    assert list(scores) == list(expected)
    for name, pair in expected.items():
        assert scores[name] == pytest.approx(pair, rel=1e-4, abs=1e-6), name


def advice_of(arguments):
    process = run(f"train {arguments} --json")
    codes = {item["code"] for item in json.loads(process.stdout)["advice"]} & ABOUT_THE_MODEL
    assert codes == {code for code in ABOUT_THE_MODEL if f"advice   {code}: " in process.stderr}
    if "--out" in arguments:
        assert codes == set(Report("run").texts) & ABOUT_THE_MODEL
    return codes


def test_a_classifiers_report_agrees_with_scikit_learn(device):
    train, valid = save_tables(three_classes)
    process = run(f"train {TABLES} --epochs 5 --metrics mcc,average_precision,accuracy --device {device}")
    y, p = valid.label, predictions()
    constant = DummyClassifier().fit(train[["x"]], train.label)
    names = constant.classes_
    answers, shares = (names[p.argmax(1)], constant.predict(valid[["x"]])), (p, constant.predict_proba(valid[["x"]]))
    expect_scores(
        {
            "mcc": [metrics.matthews_corrcoef(y, each) for each in answers],
            "average_precision": [metrics.average_precision_score(y, each) for each in shares],
            "accuracy": [metrics.accuracy_score(y, each) for each in answers],
            "macro_f1": [metrics.f1_score(y, each, average="macro") for each in answers],
            "log_loss": [metrics.log_loss(y, each / each.sum(1, keepdims=True)) for each in shares],
        }
    )
    assert f"mcc {metrics.matthews_corrcoef(y, answers[0]):#.4g} on 100 validation examples" in process.stderr

    report = Report("run")
    matrix = [[int(cell or 0) for cell in row[1:]] for row in report.rows_under(["", *names], 3)]
    assert matrix == metrics.confusion_matrix(y, answers[0]).tolist()
    by_class = zip(names, *metrics.precision_recall_fscore_support(y, answers[0], zero_division=np.nan), strict=True)
    assert [row[:5] for row in report.rows_under(["class"], 3)] == [
        [name, str(count), *(f"{value:.3f}".replace("nan", "\N{EN DASH}") for value in values)]
        for name, *values, count in by_class
    ]
    wrong = valid.assign(answer=answers[0], p=p[np.arange(100), names.searchsorted(y)]).query("answer != label")
    worst = wrong.sort_values("p")[["id", "label", "answer", "x", "town"]][:12].astype(str).to_numpy().tolist()
    assert report.rows_under(["id", "label", "predicted", "x", "town"], 12) == worst

    first = Path("run/report.html").read_bytes()
    run("report run")
    assert Path("run/report.html").read_bytes() == first


def test_a_regressions_report_is_in_the_original_units_and_says_which_figures_are_not():
    train, valid = save_tables(lambda z: {"target": (1000 * np.exp(z)).round(2)})
    run(f"train {TABLES} --epochs 5 --metrics rmsle,mae")
    y, p = valid.target, predictions()[:, 0]
    mean, median = (DummyRegressor(strategy=s).fit(train.x, train.target).predict(y) for s in ("mean", "median"))
    of_logs = np.full(100, np.expm1(np.log1p(train.target).mean()))
    expect_scores(
        {
            "rmsle": [metrics.root_mean_squared_log_error(y, each) for each in (p.clip(0), of_logs)],
            "mae": [metrics.mean_absolute_error(y, each) for each in (p, median)],
            "rmse": [metrics.root_mean_squared_error(y, each) for each in (p, mean)],
            "r2_score": [metrics.r2_score(y, each) for each in (p, mean)],
        }
    )
    (drawn,) = assessment()["quantities"]
    np.testing.assert_allclose(
        sorted(zip(drawn["truths"], drawn["predictions"], strict=True)),
        sorted(zip(y, p, strict=True)),
        rtol=1e-4,
        atol=0.01,
    )
    report = Report("run")
    assert [row[0] for row in report.rows_under(["id"], 12)] == list(valid.id[np.argsort(-abs(y - p))[:12]])
    assert report.texts[report.texts.index("loss") + 1] == "standardised units"
    assert report.texts.count("standardised units") == 1


def test_several_labels_are_scored_each_by_itself():
    train, valid = save_tables(lambda z: {"a": 1 * (z > -0.5), "b": 1 * (z > 0.5)})
    run(f"train {TABLES} --label a,b --epochs 3")
    y = valid[["a", "b"]].to_numpy()
    both = predictions("--probabilities"), np.tile(train[["a", "b"]].mean(), (100, 1))
    expect_scores(
        {
            "accuracy": [metrics.accuracy_score(y.ravel(), each.ravel() > 0.5) for each in both],
            "macro_f1": [metrics.f1_score(y, each > 0.5, average="macro") for each in both],
            "log_loss": [metrics.log_loss(y.ravel(), each.ravel()) for each in both],
        }
    )
    assert "Scores by label" in Report("run").texts


def test_folds_are_assessed_out_of_fold_with_a_constant_for_each():
    save_tables(lambda z: {"target": z.round(3)})
    run("train mlp --data train.csv --folds 3 --epochs 2 --out run")
    rows = pd.read_csv("run/oof.csv")
    medians = rows.fold.map(lambda fold: rows.target[rows.fold != fold].median())
    score = assessment()["scores"][0]
    expected = [metrics.mean_absolute_error(rows.target, each) for each in (rows.prediction, medians)]
    assert [score["model"], score["constant"]] == pytest.approx(expected)
    assert "on 200 out-of-fold examples" in Report("run").texts


def test_many_classes_are_shown_by_their_most_confused_pairs():
    _, valid = save_tables(
        lambda z: {"label": [f"c{int(8 * np.tanh(v / 2) * 1.4 + 12):02}" for v in z.clip(-2, 2)]}, 900
    )
    run(f"train {TABLES} --epochs 2")
    run("predict run --data valid.csv --out p.csv")
    counts = valid.assign(answer=pd.read_csv("p.csv").label).query("answer != label").value_counts(["label", "answer"])
    pairs = Report("run").rows_under(["true", "predicted"], 15)
    assert [int(row[2]) for row in pairs] == list(counts[:15]) == [counts[row[0], row[1]] for row in pairs]


@pytest.mark.parametrize("as_files", [True, False])
def test_the_worst_pictures_are_in_the_report(as_files):
    y = np.arange(60) // 20
    x = (np.random.default_rng(0).integers(0, 90, (60, 12, 12, 1)) + 150 * np.eye(3)[y, None, None]).astype("uint8")
    labels = np.where(np.arange(60) == 3, 2, y)
    if as_files:
        save_pictures("data/train", x[::2], y[::2])
        save_pictures("data/val", x[1::2], labels[1::2])
    else:
        np.savez("data.npz", x_train=x[::2], y_train=y[::2], x_val=x[1::2], y_val=labels[1::2])
    run(f"train mlp --data {'data' if as_files else 'data.npz'} --epochs 30 --out run")
    worst = assessment()["worst"][0]
    assert (worst["label"], worst["prediction"]) == ("2", "0")
    shown = np.asarray(Report("run").pictures[0].resize((12, 12), 0), "float64")
    assert abs(shown - x[3]).mean() < 4


def save_noise():
    rng = np.random.default_rng(0)
    np.savez("data.npz", x=rng.normal(size=(400, 20)).astype("float32"), y=rng.integers(0, 2, 400))


def test_a_model_that_memorises_noise_is_overfitting_and_no_better_than_a_constant():
    save_noise()
    train = "mlp --data data.npz --validation 0.4 --epochs 30 --out run"
    assert advice_of(train) == {"overfitting", "no-better-than-constant"}

    # As in the folder of an older run, or of Python's fit.
    Path("run/assessment.json").unlink()
    run("report run")
    assert set(Report("run").texts) & ABOUT_THE_MODEL == {"overfitting"}


def test_advice_on_length_is_given_only_for_curves_that_show_it():
    save_noise()
    run("train mlp --data data.npz --epochs 1 --out run")
    cases = [
        ([1, 0.8, 0.7, 0.65], 0.7, {"still-improving"}),
        ([1, 0.8, 0.7, 0.65], 1, set()),
        ([1, 0.6, 0.5, 0.5], 0.7, set()),
        ([1, 0.004, 0.002, 0.001], 0.7, set()),
        ([1, 0.5, 0.6, 0.7], 0.7, {"overfitting"}),
        ([1, 0.5, 0.6, 0.7], 0.9, set()),
        ([1, 0.5, 0.51, 0.7], 0.7, set()),
        ([1, 0.5, 0.52, 0.53], 0.7, set()),
        ([1, np.nan, 0.6, 0.7], 0.7, set()),
        ([1], 0.7, set()),
    ]
    for losses, last_accuracy, expected in cases:
        epochs = np.arange(1, len(losses) + 1)
        accuracies = [0.8] * (len(losses) - 1) + [last_accuracy]
        history = pd.DataFrame({"epoch": epochs, "loss": 1 / epochs, "val_loss": losses, "val_accuracy": accuracies})
        history.to_csv("run/history.csv", index=False, na_rep="nan")
        run("report run")
        assert set(Report("run").texts) & ABOUT_THE_MODEL == expected, (losses, last_accuracy)


def test_a_run_that_keeps_its_best_epoch_is_not_told_of_its_length():
    save_noise()
    assert advice_of("mlp --data data.npz --validation 0.4") == {"no-better-than-constant"}
    assert advice_of("mlp --data data.npz --validation 0.4 --epochs 30 --early-stop 30") == {"no-better-than-constant"}


def test_the_last_epochs_scores_are_not_shown_as_those_of_a_fitted_head_that_was_kept():
    fixtures = ROOT / "tests/fixtures/format-1"
    shutil.copytree(fixtures / "tiny_bert", "encoder")
    config = json.loads(Path("encoder/config.json").read_text()) | {"architectures": ["BertModel"]}
    Path("encoder/config.json").write_text(json.dumps(config))
    shutil.copy(fixtures / "texts.csv", "a.csv")
    run("train encoder --data a.csv --validation 0.3 --lr 3 --out run")
    assert json.loads(Path("run/run.json").read_text())["kept_epoch"] == 0
    texts = Report("run").texts
    assert any(text.startswith("No epoch beat") for text in texts)
    assert not any(text.endswith("in training") for text in texts)


@pytest.mark.parametrize("split", ["--validation 0.3", "--folds 2"])
def test_a_short_run_is_still_improving(split):
    x, y = blobs(400)
    np.savez("data.npz", x=x + 1.5 * np.random.default_rng(0).normal(size=x.shape).astype("float32"), y=y)
    assert advice_of(f"mlp --data data.npz {split} --epochs 3 --lr 3e-4 --out run") == {"still-improving"}


def test_a_model_that_makes_no_mistakes_gets_no_advice():
    x, y = blobs()
    np.savez("data.npz", x=x, y=y)
    assert advice_of("mlp --data data.npz --validation 0.3 --epochs 5 --out run") == set()
    assert "Worst examples" not in Report("run").texts


def test_a_rare_class_that_is_ranked_well_but_never_chosen_is_better_than_a_constant():
    save_tables(lambda z: {"label": 1 * (z * np.random.default_rng(1).integers(0, 2, len(z)) > 1)}, 1500)
    assert "no-better-than-constant" not in advice_of(f"{TABLES} --epochs 4")


def test_an_assessment_never_outlives_its_weights_and_a_damaged_one_costs_only_its_part():
    save_tables(three_classes)
    run(f"train {TABLES} --epochs 1")
    stored = assessment()
    stored["confusion"][0]["truth"] = 3
    Path("run/assessment.json").write_text(json.dumps(stored))
    assert "assessment.json: its confusion matrix" in run("report run").stderr
    assert "Learning curves" in Report("run").texts
    run("train mlp --data train.csv --validation none --epochs 1 --out run --overwrite")
    assert not Path("run/assessment.json").exists()


def test_a_failure_to_keep_the_assessment_leaves_the_model():
    save_tables(three_classes)
    Path("run/assessment.json/in the way").mkdir(parents=True)
    assert "the model is trained, but could not be assessed" in run(f"train {TABLES} --epochs 1 --overwrite").stderr
    assert predictions().shape == (100, 3)


@pytest.mark.slow
def test_a_run_that_the_time_limit_stops_is_assessed():
    _, valid = save_tables(three_classes)
    assert result_of(f"train {TABLES} --epochs 1000000 --time-limit 30s")["ran_out_of_time"]
    names = np.unique(valid.label)
    assert assessment()["scores"][0]["model"] == pytest.approx((names[predictions().argmax(1)] == valid.label).mean())


@pytest.mark.slow
def test_ranks_assess_the_model_together():
    _, valid = save_tables(three_classes)
    command = [*mpirun(2), FULLTILT, "train", *TABLES.split(), "--epochs", "2", "--metrics", "mcc"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert process.stderr.count("on 100 validation examples, against") == 1
    answers = np.unique(valid.label)[predictions().argmax(1)]
    scores = {score["name"]: score["model"] for score in assessment()["scores"]}
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(valid.label, answers))
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(valid.label, answers))
