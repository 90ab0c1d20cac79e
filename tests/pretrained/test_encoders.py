"""BERT, DistilBERT and XLM-RoBERTa against transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command import error_of, result_of, rows_of, run
from oracles import MINILM, SAMPLES, classifier_in, folder_of, logits_of, small_encoder, write_rows
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification

import fulltilt

FAMILIES = ["bert", "distilbert", "xlm-roberta"]
TEXTS = ["My card has not come.", "Why was I charged a fee for taking out cash abroad last week?", "", *SAMPLES[2:6]]
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def padded_ids(config, count=6, length=9):
    rng = np.random.default_rng(0)
    ids = rng.integers(2, config.vocab_size, (count, length))
    is_token = np.arange(length) < rng.integers(1, length + 1, (count, 1))
    return np.where(is_token, ids, config.pad_token_id), is_token


def with_tokenizer(folder, **options):
    small_encoder("bert", **{"vocab_size": 30_522, "max_position_embeddings": 64} | options).save_pretrained(folder)
    shutil.copy(folder_of(MINILM) / "vocab.txt", folder)


@pytest.fixture(
    scope="module", params=[MINILM, "google-bert/bert-base-uncased", SENTIMENT, "FacebookAI/xlm-roberta-base"]
)
def real_run(request, tmp_path_factory):
    """A head that is trained on the model as it was published."""
    folder = tmp_path_factory.mktemp("real")
    original = folder_of(request.param)
    write_rows(folder / "a.csv", [("text", "label"), *zip(TEXTS, "abcabca", strict=True)])
    run(f"train {request.param} --data {folder}/a.csv --freeze --steps 2 --out {folder}/run")
    yield original, folder, logits_of(folder / "run/model", TEXTS)
    shutil.rmtree(folder)


def test_outputs_match_on_real_weights(real_run, device):
    _, folder, expected = real_run
    run(f"predict {folder}/run --data {folder}/a.csv --out out.npy --device {device}")
    difference = np.abs(np.load("out.npy") - expected).max()
    print(f"largest difference {difference:.1e}")
    assert difference < 1e-4


def test_a_frozen_backbone_comes_back_as_it_was_published(real_run):
    original, folder, _ = real_run
    ours = classifier_in(folder / "run/model")
    theirs = AutoModelForSequenceClassification.from_pretrained(original).base_model.state_dict()
    kept = ours.base_model.state_dict()
    # A new head has its own pooler.
    assert all(torch.equal(value, kept[name]) for name, value in theirs.items() if not name.startswith("pooler"))
    assert ours.config.id2label == {0: "a", 1: "b", 2: "c"}


def test_a_published_classifier_predicts_and_is_evaluated_as_it_is():
    folder = folder_of(SENTIMENT)
    texts = ["A wonderful, moving film.", "Dull, and far too long.", "I loved it."]
    write_rows("a.csv", [("sentence", "label"), *zip(texts, [1, 0, 0], strict=True)])
    run(f"predict {SENTIMENT} --data a.csv --out out.csv")
    assert [row["label"] for row in rows_of("out.csv")] == ["POSITIVE", "NEGATIVE", "POSITIVE"]
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits_of(folder, texts)), torch.tensor([1, 0, 0]))
    assert result_of(f"evaluate {SENTIMENT} --data a.csv")["loss"] == pytest.approx(float(loss), abs=1e-4)
    assert "has no trained head" in error_of(f"predict {folder_of(MINILM)} --data a.csv --out out.csv")


@pytest.mark.parametrize(("family", "task"), [*zip(FAMILIES, ["classes", "labels", "regression"], strict=True)])
def test_gradients_match(family, task, device):
    model = small_encoder(family, problem_type="regression" if task == "regression" else None)
    model.save_pretrained("small")
    ids, is_token = padded_ids(model.config)
    values = np.random.default_rng(1).normal(size=(6, 3)).astype("float32")
    y = {"classes": np.arange(6) % 3, "labels": (values > 0).astype("float32"), "regression": values}[task]
    np.savez("a.npz", x=ids, y=y)
    result = result_of(f"train small --data a.npz --optimizer sgd --lr 1 --steps 1 --out run --device {device}")
    loss = model(torch.tensor(ids), attention_mask=torch.tensor(is_token), labels=torch.tensor(y)).loss
    loss.backward()
    assert result["loss"] == pytest.approx(loss.item(), rel=1e-5)
    trained = classifier_in("run/model")
    assert trained.config.problem_type == model.config.problem_type
    for (name, before), after in zip(model.named_parameters(), trained.parameters(), strict=True):
        np.testing.assert_allclose((before - after).detach(), before.grad, rtol=1e-4, atol=2e-6, err_msg=name)


def test_the_default_recipe_is_adamw_with_warm_up_and_cosine_decay():
    """Rows of the embeddings that no batch has decay too."""
    model = small_encoder("bert")
    model.save_pretrained("small")
    ids, is_token = padded_ids(model.config)
    y = np.arange(6) % 3
    np.savez("a.npz", x=ids, y=y)
    assert "adamw" in run("train small --data a.npz --lr 0.01 --steps 20 --out run").stderr
    groups = [
        {
            "params": [weight for weight in model.parameters() if (weight.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, 0.01, eps=1e-7)
    losses = []
    for step in range(20):
        for group in optimizer.param_groups:
            group["lr"] = 0.01 * (step / 2 if step < 2 else (1 + np.cos(np.pi * (step - 2) / 18)) / 2)
            # Keras adds its epsilon before it corrects the bias.
            group["eps"] = 1e-7 / np.sqrt(1 - 0.999 ** (step + 1))
        optimizer.zero_grad()
        loss = model(torch.tensor(ids), attention_mask=torch.tensor(is_token), labels=torch.tensor(y)).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    np.testing.assert_allclose([float(row["loss"]) for row in rows_of("run/steps.csv")], losses, rtol=1e-3)
    ours = classifier_in("run/model").get_input_embeddings().weight
    np.testing.assert_allclose(ours.detach(), model.get_input_embeddings().weight.detach(), atol=2e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_first_blocks_stay_frozen_and_cost_no_gradients(family):
    model = small_encoder(family)
    model.save_pretrained("small")
    np.savez("a.npz", x=padded_ids(model.config)[0], y=np.arange(6) % 3)
    run("train small --data a.npz --freeze 1 --steps 3 --out run")
    before, after = (load_file(f"{folder}/model.safetensors") for folder in ("small", "run/model"))
    frozen = {name for name in before if "embeddings" in name or "layer.0." in name}
    # A bias of the keys changes no softmax.
    changed = {name for name in before if not torch.equal(before[name], after[name]) or "1.attention" in name}
    assert changed == before.keys() - frozen
    whole, head = (result_of(f"plan small --data a.npz {flag}")["flops_per_step"] for flag in ("", "--freeze"))
    assert head < 0.36 * whole


def test_a_regression_is_exported_in_its_own_units():
    with_tokenizer("small")
    write_rows("a.csv", [("text", "target"), *((text, 5000.5 + 100 * i) for i, text in enumerate(TEXTS))])
    run("train small --data a.csv --epochs 5 --out run")
    expected = logits_of("run/model", TEXTS, max_length=64)
    assert 4000 < expected.min() < expected.max() < 7000
    for model in ("run", "run/model"):
        run(f"predict {model} --data a.csv --out out.csv")
        np.testing.assert_allclose([float(row["prediction"]) for row in rows_of("out.csv")], expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_may_be_narrow_and_in_shards(dtype):
    model = small_encoder("bert").to(dtype)
    model.save_pretrained("small", max_shard_size="8KB")
    assert Path("small/model.safetensors.index.json").exists()
    ids, is_token = padded_ids(model.config)
    np.savez("a.npz", x=ids)
    run("predict small --data a.npz --out out.npy")
    expected = model.float().eval()(torch.tensor(ids), attention_mask=torch.tensor(is_token)).logits
    np.testing.assert_allclose(np.load("out.npy"), expected.detach(), atol=1e-5)


def test_transformers_loads_the_built_in():
    write_rows("a.csv", [("text", "label"), *zip(TEXTS, "abcabca", strict=True)])
    run("train bert --data a.csv --epochs 3 --out run")
    run("predict run --data a.csv --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), logits_of("run/model", TEXTS, max_length=128), atol=1e-4)


def test_python_downloads_by_name_and_takes_a_data_frame(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    assert f"hf download {MINILM}" in error_of(f"plan {MINILM}")
    frame = pd.DataFrame({"text": TEXTS, "a": [0, 1] * 3 + [1], "b": [1] * 4 + [0] * 3})
    options = {"shuffle": False, "metrics": ["accuracy", "auc"], "resume": False}
    result = fulltilt.fine_tune(MINILM, frame, label=["a", "b"], freeze=True, epochs=2, out="run", **options)
    assert (result["steps"], set(result["metrics"])) == (2, {"accuracy", "auc"})
    assert json.loads(Path("run/run.json").read_text())["settings"]["shuffle"] == "false"
    assert json.loads(Path("run/model/config.json").read_text())["problem_type"] == "multi_label_classification"
    with pytest.raises(fulltilt.Error, match=r"^run already holds a run"):
        fulltilt.fine_tune(MINILM, frame, label="a", out="run")
