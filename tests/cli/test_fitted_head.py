"""A new head is fitted to the frozen features before the rest is tuned. scikit-learn is the oracle."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from command import DEVICES, FULLTILT, ROOT, mpirun, result_of, rows_of, run
from keras import layers
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression, Ridge

pytestmark = pytest.mark.usefixtures("default_length")

# One step that changes nothing, so the run's model has the head as it was fitted.
ONLY_FIT = "train body.keras --new-head --steps 1 --lr 1e-12 --out run"


@pytest.fixture(autouse=True)
def body(in_scratch_folder):
    """Its statistics are not those of the data, so a batch's own would give other features."""
    keras.utils.set_random_seed(0)
    stack = [layers.Dense(9, name="first"), layers.BatchNormalization(name="norm"), layers.Dense(7, name="second")]
    model = keras.Sequential([keras.Input((5,)), *stack, layers.Dropout(0.5), layers.ReLU()])
    model.save("body.keras")
    return model


def examples(count=120):
    """Inputs, and three noisy scores of each."""
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, 5)).astype("float32")
    return 2 * x + 1, (x[:, :3] + 0.5 * rng.normal(size=(count, 3))).astype("float32")


def strengths_in(output):
    return [float(found) for found in re.findall(r"with C = (\S+)", output)]


def standardized(body, x, weights=None):
    features = np.asarray(body(x), float)
    features = features - np.average(features, 0, weights)
    return features / np.sqrt(np.average((features**2).sum(1), 0, weights))


def outputs_of(path, x):
    return np.asarray(keras.saving.load_model(path)(x))


def logistic(features, y, strength, weights=None):
    return LogisticRegression(C=strength, tol=1e-8, max_iter=1000).fit(features, y, weights)


def test_classes_with_weights_get_logistic_regression(body, device):
    x, scores = examples()
    y, given = scores.argmax(1), np.random.default_rng(0).integers(0, 3, len(x)).astype("float32")
    np.savez("a.npz", x=x, y=y, sample_weight=given)
    output = run(f"{ONLY_FIT} --data a.npz --class-weight 0=1,1=4,2=1 --device {device}").stderr
    weights = given * np.where(y == 1, 4, 1)
    weights /= weights[weights > 0].mean()
    features = standardized(body, x, weights)
    expected = logistic(features, y, *strengths_in(output), weights).predict_proba(features)
    np.testing.assert_allclose(outputs_of("run/model.keras", x), expected, atol=3e-3)


def test_each_of_several_labels_gets_its_own(body):
    x, scores = examples()
    np.savez("a.npz", x=x, y=(scores > 0.3).astype("float32"))
    (strength,) = strengths_in(run(f"{ONLY_FIT} --data a.npz").stderr)
    features = standardized(body, x)
    expected = [logistic(features, y, strength).predict_proba(features)[:, 1] for y in (scores > 0.3).T]
    np.testing.assert_allclose(outputs_of("run/model.keras", x).T, expected, atol=3e-3)


def test_a_soft_label_counts_as_its_classes_by_their_shares(body):
    x, scores = examples()
    y = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    np.savez("a.npz", x=x, y=y)
    (strength,) = strengths_in(run(f"{ONLY_FIT} --data a.npz").stderr)
    features = standardized(body, x)
    expected = logistic(features.repeat(3, 0), [0, 1, 2] * len(x), strength, y.ravel()).predict_proba(features)
    np.testing.assert_allclose(outputs_of("run/model.keras", x), expected, atol=3e-3)


def test_a_regression_gets_ridge_with_more_penalty_for_noise(body):
    x, scores = examples()
    features, strengths = standardized(body, x), []
    for y in (scores, np.random.default_rng(0).permutation(scores)):
        np.savez("a.npz", x=x, y=30 * y + 500)
        strengths += strengths_in(run(f"{ONLY_FIT} --data a.npz --overwrite").stderr)
        run("predict run --data a.npz --out out.npy")
        expected = Ridge(1 / strengths[-1]).fit(features, 30 * y + 500).predict(features)
        np.testing.assert_allclose(np.load("out.npy"), expected, atol=0.2)
    assert strengths[1] < strengths[0] / 20


def test_a_sample_of_much_data_keeps_a_rare_class_and_its_share():
    x, scores = examples(20_000)
    y = (scores[:, 0] > 2.8).astype(int)
    np.savez("a.npz", x=x, y=y)
    assert "features of 4096 examples" in run(f"{ONLY_FIT} --data a.npz --freeze").stderr
    assert outputs_of("run/model.keras", x)[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)


def test_each_fold_fits_a_head_to_its_own_training_part(body):
    x, scores = examples()
    y = scores.argmax(1)
    np.savez("a.npz", x=x, y=y)
    strengths = strengths_in(run(f"{ONLY_FIT} --data a.npz --folds 2").stderr)
    folds = np.array([int(row["fold"]) for row in rows_of("run/oof.csv")])
    for fold in range(2):
        own = folds != fold
        features = standardized(body, x[own])
        expected = logistic(features, y[own], strengths[fold]).predict_proba(features)
        np.testing.assert_allclose(outputs_of(f"run/fold-{fold}/model.keras", x[own]), expected, atol=3e-3)


def test_tuning_keeps_the_statistics_and_moves_early_layers_least(body):
    x, scores = examples()
    np.savez("a.npz", x=x, y=scores.argmax(1))
    run("train body.keras --data a.npz --new-head --steps 1 --schedule constant --lr 0.01 --out run")
    tuned = keras.saving.load_model("run/model.keras").layers[0]

    def change(layer, weight):
        return np.abs(getattr(tuned.get_layer(layer), weight) - getattr(body.get_layer(layer), weight)).max()

    # Adam's first step is as long as the rate.
    assert [change(name, "bias") for name in ("first", "second")] == pytest.approx([0.002, 0.01], rel=0.01)
    assert change("norm", "moving_mean") == 0 < change("norm", "gamma")


def test_a_run_resumes_exactly_or_elsewhere_and_does_not_fit_again():
    x, scores = examples()
    np.savez("a.npz", x=x, y=scores.argmax(1))
    train = "train body.keras --data a.npz --new-head --schedule constant"
    run(f"{train} --epochs 2 --threads 1 --out whole")
    run(f"{train} --epochs 1 --threads 1 --out same")
    shutil.copytree("same", "other")
    assert not strengths_in(run(f"{train} --epochs 2 --threads 1 --out same --resume").stderr)
    assert not strengths_in(run(f"{train} --epochs 2 --device {DEVICES[1]} --out other --resume").stderr)
    whole, same, other = (outputs_of(f"{name}/model.keras", x) for name in ("whole", "same", "other"))
    np.testing.assert_array_equal(same, whole)
    np.testing.assert_allclose(other, whole, atol=1e-3)


@pytest.mark.slow
def test_replicas_and_ranks_fit_the_same_head():
    x, scores = examples(121)
    np.savez("a.npz", x=x, y=scores.argmax(1))
    train = f"{ONLY_FIT} --data a.npz --overwrite"
    run(train)
    expected = outputs_of("run/model.keras", x)
    run(f"{train} --replicas 2")
    np.testing.assert_allclose(outputs_of("run/model.keras", x), expected, atol=2e-3)
    subprocess.run([*mpirun(2), FULLTILT, *train.split()], check=True)
    np.testing.assert_allclose(outputs_of("run/model.keras", x), expected, atol=2e-3)


@pytest.mark.parametrize("flags", ["--group visit", "--time visit --ignore visit"])
def test_the_penalty_is_not_chosen_by_examples_of_one_group_or_time(flags):
    """Each visit's rows are alike, and their label is random. Only recognising the visit could predict it."""
    rng = np.random.default_rng(0)
    keras.Sequential([keras.Input((90,)), layers.Dense(200), layers.ReLU()]).save("body.keras")
    visit = np.arange(400) // 5
    x = rng.normal(size=(80, 90))[visit] + 0.05 * rng.normal(size=(400, 90))
    pd.DataFrame(x).add_prefix("x").assign(visit=visit, label=rng.normal(size=80)[visit]).to_csv("a.csv", index=False)
    job = f"{ONLY_FIT} --overwrite --data a.csv"
    (blind,), (tied,) = (strengths_in(run(f"{job} {each}").stderr) for each in ("--ignore visit", flags))
    assert tied < blind / 10


def test_a_class_of_one_group_is_not_held_out():
    x, _ = examples(200)
    group = np.arange(200) // 10
    pd.DataFrame(x).add_prefix("x").assign(visit=group, label=[f"c{i}" for i in group]).to_csv("a.csv", index=False)
    assert strengths_in(run(f"{ONLY_FIT} --data a.csv --group visit").stderr) == [30]


def test_a_loss_that_no_linear_model_stands_in_for_says_so():
    x, scores = examples()
    np.savez("a.npz", x=x, y=np.exp(scores[:, 0]))
    output = run(f"{ONLY_FIT} --data a.npz --loss poisson").stderr
    assert "cannot be fitted first for poisson" in output
    assert not strengths_in(output)


def test_an_encoder_gains_a_block_unless_it_pools_by_its_first_token():
    fixtures = ROOT / "tests/fixtures/format-1"
    shutil.copytree(fixtures / "tiny_bert", "encoder")
    config = json.loads(Path("encoder/config.json").read_text()) | {"architectures": ["BertModel"]}
    Path("encoder/config.json").write_text(json.dumps(config))
    shutil.copy(fixtures / "texts.csv", "a.csv")

    def added_blocks():
        run("train encoder --data a.csv --steps 1 --out run --overwrite")
        return json.loads(Path("run/model/config.json").read_text())["num_hidden_layers"] - config["num_hidden_layers"]

    assert added_blocks() == 1
    # It stays as it is in further training, while the blocks before it learn.
    run("train run --data a.csv --steps 3 --lr 0.01 --schedule constant --freeze 0 --out more")
    before, after = (load_file(f"{folder}/model/model.safetensors") for folder in ("run", "more"))
    changed = {name.split(".")[3] for name in before if ".layer." in name and (before[name] != after[name]).any()}
    assert changed == {str(i) for i in range(config["num_hidden_layers"])}
    Path("encoder/pool").mkdir()
    Path("encoder/pool/config.json").write_text('{"pooling_mode_cls_token": true}')
    Path("encoder/modules.json").write_text('[{"type": "sentence_transformers.models.Pooling", "path": "pool"}]')
    assert added_blocks() == 0


def test_little_data_is_not_held_out_and_gets_three_epochs():
    x, scores = examples()
    np.savez("a.npz", x=x, y=scores.argmax(1))
    assert result_of("train body.keras --data a.npz --new-head --out usual")["validation"] is None
    run("train body.keras --data a.npz --new-head --epochs 3 --out three")
    np.testing.assert_array_equal(outputs_of("usual/model.keras", x), outputs_of("three/model.keras", x))


def test_the_fitted_head_is_kept_if_tuning_only_harms():
    x, scores = examples()
    np.savez("a.npz", x=x, y=scores.argmax(1))
    data = "--data a.npz --validation 0.3"
    expected = result_of(f"{ONLY_FIT} {data}")["validation"]
    for flag in ("", "--resume", "--early-stop 2 --overwrite"):
        result = result_of(f"train body.keras --new-head {data} --lr 30 --out harmed {flag}")
        assert result["kept_epoch"] == 0
        assert result["validation"]["loss"] == pytest.approx(expected["loss"], rel=1e-5)
        np.testing.assert_allclose(outputs_of("harmed/model.keras", x), outputs_of("run/model.keras", x), atol=1e-6)
