"""ResNet-18 and ResNet-50 against timm."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from command import error_of, pictures, result_of, run, save_pictures
from oracles import DATA, folder_of, needs_data
from PIL import Image
from safetensors.torch import load_file
from timm.models._hub import save_for_hf

NAMES = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"]


def model_in(folder):
    return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()


def logits_of(model, paths):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        return model(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])).numpy()


@needs_data
@pytest.mark.parametrize("name", NAMES)
def test_outputs_match_on_real_weights_and_photographs(name, device):
    Path("photos").mkdir()
    for path in sorted((DATA / "clothing").glob("*/*.jpg"))[::60]:
        shutil.copy(path, "photos")
    expected = logits_of(model_in(folder_of(name)), sorted(Path("photos").iterdir()))
    run(f"predict {name} --data photos --out out.npy --device {device}")
    difference = np.abs(np.load("out.npy") - expected).max()
    print(f"largest difference {difference:.1e}")
    assert difference < 1e-4


def test_gradients_match(device):
    """Every channel is far to one side of the ReLUs' kink, across which rounding would move a gradient by a percent."""
    torch.manual_seed(0)
    model = timm.create_model("resnet18", num_classes=3, zero_init_last=False).train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.bias.data = torch.tensor([7.0, -7.0]).repeat(module.num_features // 2)
    model.fc.weight.data *= 0.1
    save_for_hf(model, "start", safe_serialization=True)
    x, y = pictures(4, (40, 40, 3))
    np.savez("a.npz", x=x, y=y)
    result = result_of(f"train start --data a.npz --optimizer sgd --lr 1000 --steps 1 --out run --device {device}")
    model.double()
    mean, deviation = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
    images = torch.tensor((x / 255 - mean) / deviation).permute(0, 3, 1, 2)
    loss = torch.nn.functional.cross_entropy(model(images), torch.tensor(y))
    loss.backward()
    assert result["loss"] == pytest.approx(loss.item(), rel=1e-4)
    for (name, before), after in zip(model.named_parameters(), model_in("run/model").parameters(), strict=True):
        # A shift that the next normalisation takes away again has no gradient.
        assert ((before - after) / 1000 - before.grad).norm() < 1e-3 * before.grad.norm() + 1e-6, name


def test_timm_loads_the_result_with_its_labels_and_its_size():
    x, y = pictures(12, (50, 70, 3))
    paths = save_pictures("photos", x, [["cat", "dog", "eel"][label] for label in y])
    original = folder_of(NAMES[0])
    run(f"train {NAMES[0]} --data photos --image-size 48 --freeze 6 --epochs 2 --augment flip --out run")
    model = model_in("run/model")
    assert model.pretrained_cfg["label_names"] == ["cat", "dog", "eel"]
    run("predict run --data photos --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), logits_of(model, [f"photos/{path}" for path in paths]), atol=1e-4)
    before, after = (load_file(Path(folder, "model.safetensors")) for folder in (original, "run/model"))
    changed = {name for name in after if not torch.equal(before[name], after[name])}
    # With so few examples, batch normalisation keeps the statistics that the head was fitted to.
    assert changed == {name for name in after if name.startswith(("layer4", "fc")) and ".running_" not in name}


def test_arrays_that_were_standardised_already_are_refused():
    np.savez("a.npz", x=np.random.default_rng(0).normal(size=(2, 32, 32, 3)))
    assert "the model takes 0 to 255" in error_of(f"predict {folder_of(NAMES[0])} --data a.npz --out out.npy")
