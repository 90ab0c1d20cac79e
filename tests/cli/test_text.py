"""Text, through the built-in bert and the Hugging Face folder that it leaves. tests/pretrained has the oracles."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import DEVICES, error_of, read_csv, result_of, rows_of, run, steps_of
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score

WORDS = ["the", "article", "edit", "página", "статья", "条目", "was", '"fine"', "and,", "then\n", "talk", "source"]


def comments(count, seed=0):
    """Most are short. Those that are toxic have a rude word among their first."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        words = list(rng.choice(WORDS, 20 if number % 5 == 0 else rng.integers(1, 4)))
        words.insert(rng.integers(2), "idiot" if number % 3 == 0 else "friend")
        rows.append((f"{seed}x{number}", " ".join(words), int(number % 3 == 0)))
    return rows


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def write_comments(path="train.csv", count=150):
    write_rows(path, [("id", "comment_text", "toxic"), *comments(count)])


def weights_of(run_folder):
    return Path(run_folder, "model/model.safetensors").read_bytes()


def losses_of(run_folder):
    return read_csv(f"{run_folder}/steps.csv")["loss"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    write_comments(folder / "train.csv")
    run(f"train bert --data {folder}/train.csv --epochs 4 --batch-size 8 --out {folder}/run")
    return folder / "run"


def test_jigsaw_goes_to_a_submission_in_two_commands(trained):
    held_out = comments(140, seed=1)
    write_rows("test.csv", [("id", "content", "lang"), *((id_, text, "es") for id_, text, _ in held_out)])
    write_rows("sample.csv", [("id", "toxic"), *((id_, 0.5) for id_, _, _ in reversed(held_out))])
    run(f"predict {trained} --data test.csv --like sample.csv --out submission.csv")
    rows = rows_of("submission.csv")[::-1]
    assert [row["id"] for row in rows] == [id_ for id_, _, _ in held_out]
    scores = [float(row["toxic"]) for row in rows]
    assert 0 < min(scores) < 0.5 < max(scores) < 1
    assert roc_auc_score([toxic for _, _, toxic in held_out], scores) > 0.99


def test_a_text_gets_the_same_answer_whatever_it_is_batched_with(trained):
    rows = [("id", "comment_text"), *(row[:2] for row in comments(140, seed=1))]
    write_rows("all.csv", rows)
    write_rows("some.csv", rows[:1] + rows[2:5])
    assert "padded to 8, " in run(f"plan bert --data {trained}/../train.csv").stderr
    for name in ("all", "some"):
        run(f"predict {trained} --data {name}.csv --out {name}.npy")
    np.testing.assert_allclose(np.load("some.npy"), np.load("all.npy")[1:4], atol=1e-5)


def test_speed_settings_and_resuming_change_nothing():
    write_comments()
    command = "train bert --data train.csv --batch-size 8 --epochs 2 --schedule constant --validation 0.1"
    single = result_of(f"{command} --out single --steps-per-execution 1 --input-threads 1")
    many = result_of(f"{command} --out many --steps-per-execution 16")
    # Each epoch has 16 full batches, of both lengths, and a short one.
    assert (single["executions"], many["executions"]) == (34, 4)
    run(f"{command} --out resumed --steps 7")
    run(f"{command} --out resumed --resume")
    assert steps_of("single") == steps_of("many") == steps_of("resumed")
    assert weights_of("single") == weights_of("many") == weights_of("resumed")


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        (f"--device {DEVICES[1]}", 1e-4),
        ("--replicas 3", 1e-4),
        ("--accumulate 2", 1e-4),
        ("--precision bfloat16", 0.05),
    ],
    ids=["pjrt", "replicas", "accumulate", "bfloat16"],
)
def test_other_hardware_agrees_dropout_included(trained, options, tolerance):
    write_rows("train.csv", [("id", "comment_text", "toxic"), *((id_, text, 1 - y) for id_, text, y in comments(130))])
    command = f"train {trained}/model --data train.csv --batch-size 13 --optimizer sgd --lr 0.0005"
    assert "padded to 8, " in run(f"{command} --out plain").stderr
    run(f"{command} --out other {options}")
    np.testing.assert_allclose(losses_of("other"), losses_of("plain"), rtol=tolerance)


def test_the_cpu_trims_the_padding_of_many_texts_and_still_agrees_dropout_included(trained):
    rng = np.random.default_rng(0)
    rows = [(" ".join(rng.choice(["the", "talk", "idiot"], 5 if n % 8 == 0 else 2)), n % 2) for n in range(1024)]
    write_rows("train.csv", [("comment_text", "toxic"), *rows])
    command = f"{trained}/model --data train.csv --batch-size 16 --optimizer sgd"
    trimmed, padded = (result_of(f"plan {command} --device {device}")["flops_per_step"] for device in DEVICES)
    assert trimmed < 0.7 * padded
    run(f"train {command} --lr 0.0005 --steps 12 --out padded --device {DEVICES[1]}")
    for name, options in {"trimmed": "", "shared": "--replicas 2 --accumulate 2"}.items():
        run(f"train {command} --lr 0.0005 --steps 12 --out {name} {options}")
        np.testing.assert_allclose(losses_of(name), losses_of("padded"), rtol=1e-4)


def test_the_plan_is_for_the_longest_texts_and_remedies_keep_the_result():
    rows = [(" ".join(["talk"] * (120 if number == 0 else 3)), number % 2) for number in range(128)]
    write_rows("a.csv", [("text", "label"), *rows])
    long, short = (result_of(f"plan bert --data a.csv --max-length {n}") for n in (128, 8))
    assert long["parts"]["activations"] > 4 * short["parts"]["activations"]
    command = "train bert --data a.csv --optimizer sgd --lr 0.01"
    limit = result_of("plan bert --data a.csv --optimizer sgd")["peak_bytes"] - long["parts"]["activations"] // 2
    assert result_of(f"{command} --out tight --memory-limit {limit}")["remedies"]
    run(f"{command} --out plain")
    np.testing.assert_allclose(losses_of("tight"), losses_of("plain"), rtol=1e-4)
    assert result_of("plan bert --target tpu-v5e-8")["fits"]


def test_the_run_says_how_many_texts_were_cut():
    write_comments()
    assert (
        "30 of 150 texts were cut to 16 tokens" in run("train bert --data train.csv --max-length 16 --steps 1").stderr
    )


def test_predict_averages_the_folds():
    write_comments(count=60)
    result = result_of(
        "train bert --data train.csv --folds 2 --epochs 12 --batch-size 10 --out run --metrics accuracy,auc"
    )
    assert result["validation"]["metrics"]["auc"] > 0.95
    for model in ("run", "run/fold-0", "run/fold-1"):
        run(f"predict {model} --data train.csv --probabilities --out {Path(model).name}.npy")
    np.testing.assert_allclose(np.load("run.npy"), (np.load("fold-0.npy") + np.load("fold-1.npy")) / 2, atol=1e-6)


def test_several_labels_are_scored_by_their_probabilities():
    write_rows("a.csv", [("text", "rude", "long"), *((text, y, int(len(text) > 50)) for _, text, y in comments(40))])
    run("train bert --data a.csv --label rude,long --metrics accuracy,recall --steps 3 --out run")
    run("predict run --data a.csv --out out.npy")
    said = np.load("out.npy") > 0
    truth = np.array([[row["rude"] == "1", row["long"] == "1"] for row in rows_of("a.csv")])
    for flag in ("", "--metrics accuracy,recall"):
        metrics = result_of(f"evaluate run --data a.csv {flag}")["metrics"]
        assert metrics == pytest.approx({"accuracy": (said == truth).mean(), "recall": said[truth].mean()})


def test_a_run_goes_on_with_its_head_its_loss_and_its_length():
    write_comments(count=30)
    run("train bert --data train.csv --loss binary_crossentropy --max-length 12 --out first")
    output = run("train first --data train.csv --optimizer adamw,clipnorm=1 --lr 0 --out second").stderr
    assert "binary_crossentropy" in output
    assert "weight_decay=0.01" in output
    assert weights_of("first") == weights_of("second")
    for model in ("second", "second/model"):
        assert "cut to 12 tokens" in run(f"predict {model} --data train.csv --out out.csv").stderr


def test_a_head_is_kept_for_its_labels_in_any_order_and_case(trained):
    shutil.copytree(trained / "model", "model")
    change_config(id2label={"0": "POLITE", "1": "NASTY"})
    write_rows("a.csv", [("text", "label"), *((text, ["polite", "nasty"][y]) for _, text, y in comments(30))])
    assert result_of("train model --data a.csv --validation a.csv --lr 0")["validation"]["metrics"]["accuracy"] == 1


def test_numbered_intents_are_classes():
    write_rows("a.csv", [("text", "intent"), *((text, i % 25) for i, (_, text, _) in enumerate(comments(30)))])
    assert "25 classes" in run("plan bert --data a.csv").stderr


def test_no_file_of_the_user_is_replaced_by_the_model():
    write_comments(count=6)
    Path("model").mkdir()
    Path("model/tokenizer.json").write_text("mine")
    assert "would replace" in error_of("train bert --data train.csv --out .")
    assert Path("model/tokenizer.json").read_text() == "mine"


def test_token_ids_train_too_and_a_head_follows_the_data(trained):
    rng = np.random.default_rng(0)
    np.savez("a.npz", x=rng.integers(0, 9, (20, 6)), y=np.arange(20) % 4)
    assert result_of("train bert --data a.npz")["examples"] == 20
    assert "new, with 4 outputs" in run(f"train {trained}/model --data a.npz --freeze --out run").stderr
    before, after = (load_file(f"{folder}/model/model.safetensors") for folder in (trained, "run"))
    assert {name for name in before if not np.array_equal(before[name], after[name])} == {
        "classifier.weight",
        "classifier.bias",
    }
    np.savez("wrong.npz", x=np.full((2, 6), 5000))
    assert "example 0 has the id 5000" in error_of("predict run/model --data wrong.npz --out out.npy")
    np.savez("long.npz", x=rng.integers(0, 9, (2, 129)))
    assert "has positions for 128" in error_of("predict run/model --data long.npz --out out.npy")


def test_a_name_is_looked_up_in_the_cache(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path.parent))
    monkeypatch.setenv("HF_HOME", f"~/{tmp_path.name}")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    write_comments(count=6)
    assert "hf download someone/small" in error_of("evaluate someone/small --data train.csv")
    shutil.copytree(trained / "model", "hub/models--someone--small/snapshots/abc123")
    Path("hub/models--someone--small/refs").mkdir()
    Path("hub/models--someone--small/refs/main").write_text("abc123")
    assert result_of("evaluate someone/small --data train.csv") == result_of(f"evaluate {trained} --data train.csv")


def change_config(**changes):
    path = Path("model/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_weight():
    weights = load_file("model/model.safetensors")
    del weights["bert.embeddings.LayerNorm.bias"]
    save_file(weights, "model/model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: change_config(model_type="gpt2"), "'gpt2'; choose from bert, distilbert, xlm-roberta"),
        (lambda: change_config(hidden_size=128), "but config.json calls for"),
        (lambda: change_config(vocab_size=2**31 - 1), "but config.json calls for"),
        (lambda: change_config(num_attention_heads=0), "no multiple of its 0 heads"),
        (lambda: change_config(position_embedding_type="relative_key"), "relative positions"),
        (lambda: change_config(hidden_size="wide"), "not as expected"),
        (drop_weight, "no 'bert.embeddings.LayerNorm.bias'"),
        (lambda: Path("model/model.safetensors").rename("model/pytorch_model.bin"), "is a pickle"),
        (lambda: Path("model/model.safetensors").write_text("version https://git-lfs"), "as a safetensors file does"),
        (lambda: Path("model/vocab.txt").unlink(), "has no tokenizer.json, vocab.txt"),
        (lambda: Path("model/vocab.txt").write_text("a\nb\n"), "has no '[UNK]'"),
    ],
)
def test_a_faulty_folder_is_refused_with_the_cause(trained, damage, message):
    shutil.copytree(trained / "model", "model")
    write_comments(count=6)
    damage()
    assert message in error_of("train model --data train.csv")


def test_options_that_do_not_apply_are_refused(trained):
    write_comments(count=30)
    write_rows("two.csv", [("title", "body", "label"), *((f"q {i}", f"a {i}", i % 2) for i in range(30))])
    for arguments, message in {
        "train bert --data two.csv": "the text could be any of 'title', 'body'",
        "train bert --data train.csv --text body": "no column 'body' for --text",
        "train mlp --data train.csv --text comment_text": "are for models of text",
        "train bert --data train.csv --freeze": "bert has random weights",
        "train bert --data train.csv --augment flip": "images",
        f"train {trained}/model --data train.csv --freeze 3": "has 2 blocks before its head",
        f"train {trained}/model --data train.csv --max-length 129": "from 3 to 128",
        f"plan {trained} --max-length 129": "has positions for 128",
        f"train {trained}/model --data train.csv --out {trained} --overwrite": "which it starts from",
    }.items():
        assert message in error_of(arguments)
