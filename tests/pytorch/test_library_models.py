"""The command on classifiers that only transformers and timm have the code of."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from command import error_of, pictures, save_pictures, steps_of
from numpy.testing import assert_allclose
from PIL import Image
from small_hub import (
    GROUPED,
    classifier_in,
    edit_json,
    logits_of,
    package_result,
    save_text_model,
    save_timm_model,
    texts,
    write_table,
)

import fulltilt

PATCHES = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
ENCODERS = {
    "roberta": {},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 8,
        "pos_att_type": ["p2c", "c2p"],
        "pooler_hidden_size": 32,
    },
    "modernbert": {"local_attention": 4, "cls_token_id": 0, "sep_token_id": 2},
}
BRIEF = {"epochs": 1, "batch_size": 8, "verbose": False}
FIRST, LABELS = texts(24)


def slow_but(first, names):
    return [name if name == first else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture
def table():
    return write_table("train.csv", text=FIRST, label=LABELS)


@pytest.fixture
def photos():
    x, y = pictures(24, (40, 48, 3))
    return [Image.open(Path("photos", path)) for path in save_pictures("photos", x, [f"kind{each}" for each in y])]


def timm_logits(folder, images):
    module = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    with torch.no_grad():
        return module(torch.stack([*map(transform, images)])).numpy()


@pytest.mark.parametrize("kind", slow_but("roberta", ENCODERS))
def test_an_encoder_learns_with_no_flags_and_loads_in_transformers(kind, table, device):
    save_text_model("base", kind, **ENCODERS[kind])
    # From random weights, DeBERTa is only half way there at the default rate, in PyTorch too.
    fulltilt.fine_tune(
        "base", table, out="run", device=device, lr=2e-3 if kind == "deberta-v2" else None, verbose=False
    )
    tuned = classifier_in("run/model")
    expected = logits_of(tuned, "run/model", FIRST)
    assert [tuned.config.id2label[each] for each in expected.argmax(1)] == LABELS
    assert_allclose(fulltilt.predict("run", table, device=device, verbose=0), expected, atol=2e-4)


def test_training_a_published_classifier_follows_pytorch():
    """Its labels are in another order than the data's, and it reads pairs."""
    names = dict(enumerate(["rate", "card", "lost"]))
    module = save_text_model("base", "roberta", transformers.AutoModelForSequenceClassification, id2label=names)
    second = texts(24, 1)[0]
    table = write_table("train.csv", text=FIRST, text_pair=second, label=LABELS)
    assert_allclose(fulltilt.predict("base", table, verbose=0), logits_of(module, "base", FIRST, second), atol=1e-5)
    options = {"optimizer": "sgd", "lr": 0.5, "schedule": "constant", "no_shuffle": True, "steps": 2, "batch_size": 24}
    fulltilt.train("base", table, out="run", verbose=False, **options)
    batch = transformers.AutoTokenizer.from_pretrained("base")(FIRST, second, padding=True, return_tensors="pt")
    for _ in range(2):
        module.zero_grad()
        module(**batch, labels=torch.tensor([[*names.values()].index(each) for each in LABELS])).loss.backward()
        torch.optim.SGD(module.parameters(), 0.5).step()
    tuned = classifier_in("run/model")
    order = [tuned.config.label2id[each] for each in names.values()]
    assert_allclose(
        logits_of(tuned, "base", FIRST, second)[:, order], logits_of(module, "base", FIRST, second), atol=1e-4
    )


def test_labels_make_a_classifier_of_a_decoder(table):
    save_text_model("base", "llama", transformers.AutoModelForCausalLM, **GROUPED)
    with pytest.raises(fulltilt.Error, match="For a classifier pass --label label"):
        fulltilt.train("base", table, **BRIEF)
    fulltilt.train("base", table, label="label", out="run", **BRIEF)
    expected = logits_of(classifier_in("run/model"), "run/model", FIRST)
    assert_allclose(fulltilt.predict("run", table, verbose=0), expected, atol=1e-5)


def test_a_regression_is_saved_in_the_original_units_and_only_its_head_has_moved():
    base = save_text_model("base", "roberta")
    table = write_table("train.csv", text=FIRST, target=[1000 + 7.5 * len(each) for each in FIRST])
    fulltilt.train("base", table, out="run", freeze=True, **BRIEF)
    tuned = classifier_in("run/model")
    expected = logits_of(tuned, "run/model", FIRST)
    assert 1000 < expected.mean() < 1300
    assert_allclose(fulltilt.predict("run", table, verbose=0), expected, rtol=1e-4)
    assert all(torch.equal(value, base.state_dict()[name]) for name, value in tuned.roberta.state_dict().items())


TIMM = {
    "test_efficientnet": {},
    "vit_tiny_patch16_224": PATCHES,
    "convnext_atto": {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)},
    "deit_tiny_distilled_patch16_224": PATCHES,
    "mobilenetv3_small_050": {},
}


@pytest.mark.parametrize("name", slow_but("test_efficientnet", TIMM))
def test_a_timm_classifier_keeps_its_frozen_blocks_and_loads_in_timm(name, photos):
    base = save_timm_model("base", name, **TIMM[name])
    assert_allclose(fulltilt.predict("base", "photos", verbose=0), timm_logits("base", photos), atol=2e-2)
    fulltilt.train("base", "photos", out="run", freeze=1, augment="flip", **BRIEF)
    assert_allclose(
        fulltilt.predict("run", "photos", verbose=0), timm_logits("run/model", photos), atol=5e-2, rtol=1e-2
    )
    tuned = timm.create_model("local-dir:run/model", pretrained=True)
    assert tuned.pretrained_cfg["label_names"] == ["kind0", "kind1", "kind2"]
    pairs = zip(base.parameters(), tuned.parameters(), strict=True)
    are_kept = [before.shape == after.shape and torch.equal(before, after) for before, after in pairs]
    assert 4 < are_kept.index(False) < len(are_kept) - 4


def test_an_image_classifier_of_transformers(photos):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.ViTModel(transformers.ViTConfig(image_size=32, patch_size=8, **sizes)).save_pretrained("base")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.3, 0.5, 0.7]).save_pretrained("base")
    fulltilt.train("base", "photos", out="run", **BRIEF)
    pixels = transformers.AutoImageProcessor.from_pretrained("run/model")(photos, return_tensors="pt")
    expected = classifier_in("run/model", transformers.AutoModelForImageClassification)(**pixels).logits.detach()
    assert_allclose(fulltilt.predict("run", "photos", verbose=0), expected, atol=5e-2, rtol=1e-2)


def test_folds_replicas_and_resuming(table, device):
    save_text_model("base", "roberta")
    edit_json("base/config.json", hidden_dropout_prob=0.2)
    options = {"batch_size": 4, "verbose": False, "replicas": 2, "device": device, "schedule": "constant", "folds": 2}
    fulltilt.train("base", table, out="whole", epochs=2, **options)
    fulltilt.train("base", table, out="parts", epochs=1, **options)
    fulltilt.train("base", table, out="parts", epochs=2, resume=True, **options)
    assert steps_of("parts/fold-1") == steps_of("whole/fold-1")
    by_fold = [logits_of(classifier_in(f"whole/fold-{i}/model"), "base", FIRST) for i in range(2)]
    expected = torch.tensor(np.array(by_fold)).softmax(-1).mean(0)
    assert_allclose(fulltilt.predict("parts", table, verbose=0, probabilities=True), expected, atol=1e-5)


def test_no_code_of_a_repository_runs_and_no_pickle_is_read(table):
    module = save_text_model("base", "roberta")
    Path("base/own.py").write_text("open('ran', 'w').close()")
    edit_json("base/config.json", auto_map={"AutoConfig": "own.C", "AutoModelForSequenceClassification": "own.M"})
    edit_json("base/tokenizer_config.json", auto_map={"AutoTokenizer": ["own.T", "own.T"]})
    fulltilt.train("base", table, **BRIEF)
    Path("base/model.safetensors").unlink()
    torch.save(module.state_dict(), "base/pytorch_model.bin")
    with pytest.raises(fulltilt.Error, match=r"pytorch_model\.bin is a pickle"):
        fulltilt.train("base", table, **BRIEF)
    Path("base/model.safetensors.index.json").write_text('{"weight_map": {"a": "pytorch_model.bin"}}')
    with pytest.raises(fulltilt.Error, match="only safetensors are read"):
        fulltilt.train("base", table, **BRIEF)
    edit_json("base/config.json", model_type="own")
    with pytest.raises(fulltilt.Error, match="runs none of a repository's code"):
        fulltilt.train("base", table, **BRIEF)
    assert not Path("ran").exists()


def test_weights_that_do_not_match_the_configuration_are_refused(table):
    save_text_model("base", "roberta")
    edit_json("base/config.json", num_hidden_layers=3)
    with pytest.raises(fulltilt.Error, match=r"its weights have no 'roberta\.encoder\.layer\.2\."):
        fulltilt.train("base", table, **BRIEF)


def test_the_packages_command_lends_the_libraries_and_the_bare_one_says_so(table):
    save_text_model("base", "roberta")
    assert "pip install 'fulltilt[torch]'" in error_of(f"train base --data {table}")
    assert package_result("train", "base", "--data", table, "--steps", "1")["steps"] == 1
