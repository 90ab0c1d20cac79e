"""--resize against timm's transforms."""

import numpy as np
import pytest
import timm
import torch
from command import run, save_pictures
from oracles import folder_of
from PIL import Image

NAME = "timm/resnet18.a1_in1k"


def assert_predicts_as_timm(model, folder, paths, flags="", **settings):
    oracle = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(oracle) | settings)
    with torch.no_grad():
        expected = oracle(torch.stack([transform(Image.open(f"photos/{path}")) for path in paths]))
    run(f"predict {model} --data photos --out out.npy {flags}")
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-4)
    return oracle.pretrained_cfg


@pytest.fixture
def paths():
    rng = np.random.default_rng(0)
    sizes = [(50, 71), (93, 80), (48, 48), (11, 39), (25, 96), (17, 300)]
    return save_pictures("photos", [rng.integers(0, 256, (*size, 3), "uint8") for size in sizes], "aaabbb")


@pytest.mark.parametrize(("mode", "crop_mode"), [("crop", "center"), ("pad", "border"), ("stretch", "squash")])
def test_timm_resizes_as_the_run_did(paths, mode, crop_mode):
    run(f"train {NAME} --data photos --image-size 48 --resize {mode} --freeze --steps 2 --out run")
    for model in ("run", "run/model"):
        assert assert_predicts_as_timm(model, "run/model", paths)["crop_mode"] == crop_mode


def test_a_published_model_takes_another_way(paths):
    assert_predicts_as_timm(NAME, folder_of(NAME), paths, "--resize pad", crop_mode="border", crop_pct=1)
