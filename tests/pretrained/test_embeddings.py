"""predict --features, and the heads that are fitted to such features, against transformers and timm."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from command import error_of, pictures, run, save_pictures
from oracles import MINILM, SAMPLES, classifier_in, folder_of, small_encoder, write_rows
from PIL import Image
from transformers import AutoModel, AutoTokenizer

FAMILIES = ["bert", "distilbert", "xlm-roberta"]


def mean_of_tokens(states, is_token):
    return ((states * is_token[..., None]).sum(1) / is_token.sum(1, keepdim=True)).detach().numpy()


def saved_encoder(family):
    """Saves an encoder without a head, and ids for it. Returns them, their mask and the encoder's last states."""
    encoder = small_encoder(family).base_model.eval()
    encoder.save_pretrained("small")
    rng = np.random.default_rng(0)
    is_token = np.arange(9) < rng.integers(2, 10, (60, 1))
    ids = np.where(is_token, rng.integers(2, 50, (60, 9)), encoder.config.pad_token_id)
    np.savez("a.npz", x=ids, y=ids[:, 1] % 3)
    ids, is_token = torch.tensor(ids), torch.tensor(is_token)
    return ids, is_token, encoder(ids, attention_mask=is_token).last_hidden_state


def features_of(model, data="a.npz", flags=""):
    run(f"predict {model} --data {data} --features --out out.npy {flags}")
    return np.load("out.npy")


def test_a_sentence_transformer_gives_the_normalised_mean_of_its_first_256_tokens(device):
    texts = [*SAMPLES[2:6], "My card has not come.", "fee " * 250 + "cash " * 100]
    write_rows("a.csv", [("text",), *zip(texts, strict=True)])
    folder = folder_of(MINILM)
    batch = AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    mean = mean_of_tokens(AutoModel.from_pretrained(folder)(**batch).last_hidden_state, batch.attention_mask)
    expected = mean / np.linalg.norm(mean, axis=1, keepdims=True)
    np.testing.assert_allclose(features_of(MINILM, "a.csv", f"--device {device}"), expected, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_encoder_gives_the_mean_unless_its_modules_say_otherwise(family):
    _, is_token, states = saved_encoder(family)
    np.testing.assert_allclose(features_of("small"), mean_of_tokens(states, is_token), atol=1e-5)
    Path("small/pool").mkdir()
    Path("small/modules.json").write_text(
        json.dumps([{"type": "sentence_transformers.models.Pooling", "path": "pool"}])
    )
    Path("small/pool/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    np.testing.assert_allclose(features_of("small"), states[:, 0].detach(), atol=1e-5)
    Path("small/pool/config.json").write_text('{"pooling_mode_max_tokens": true}')
    assert "pools by 'max_tokens'" in error_of("predict small --data a.npz --features --out out.npy")


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_loads_a_new_head_and_gives_it_the_mean(family):
    ids, is_token, states = saved_encoder(family)
    run("train small --data a.npz --freeze --steps 1 --lr 1e-12 --out run")
    model, seen = classifier_in("run/model"), []
    last = model.classifier.out_proj if family == "xlm-roberta" else model.classifier
    last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    outputs = model(ids, attention_mask=is_token, output_hidden_states=True)
    mean = torch.nn.functional.layer_norm(torch.tensor(mean_of_tokens(states, is_token)), [24])
    np.testing.assert_allclose(outputs.hidden_states[-1][:, 0].detach(), mean, atol=0.03)
    np.testing.assert_allclose(features_of("run"), seen[0], atol=1e-5)
    run("predict run --data a.npz --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), outputs.logits.detach(), atol=1e-4)


def test_a_resnet_gives_timms_pooled_features():
    x, _ = pictures(3, (50, 70, 3))
    paths = save_pictures("photos", x, [""] * 3)
    folder = folder_of("timm/resnet18.a1_in1k")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(torch.stack([transform(Image.open(f"photos/{path}")) for path in paths])).detach()
    np.testing.assert_allclose(features_of(folder, "photos"), expected, atol=1e-4)
