"""Low-rank adapters (Hu et al., 2021), and their files as peft has them."""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fulltilt import _native
from fulltilt._library.family import has_weights, is_within
from fulltilt._native import Error

ADAPTER_FILE = "adapter_model.safetensors"
# An adapter's product is multiplied by this, which is lora_alpha over the rank.
SCALE = 2
NAMES = ("lora_A", "lora_B")
_PREFIX = "base_model.model."


def _is_transposed(layer: Any) -> bool:
    """GPT-2's linear layers have their weights as [inputs, outputs]."""
    return type(layer).__name__ == "Conv1D"


def _add_adapter(layer: Any, arguments: Sequence[Any], output: Any) -> Any:
    linear = torch.nn.functional.linear
    return output + linear(linear(arguments[0], layer.lora_A) * SCALE, layer.lora_B)


def adapted_layers(module: Any, head: Sequence[str]) -> dict[str, Any]:
    """Every linear layer but those of the head, and that which predicts a language model's tokens."""
    last = getattr(module, "get_output_embeddings", lambda: None)()
    linear = (
        (path, part)
        for path, part in module.named_modules()
        if isinstance(part, torch.nn.Linear) or _is_transposed(part)
    )
    return {path: layer for path, layer in linear if layer is not last and not is_within(path, head)}


def add_adapters(layers: Mapping[str, Any], rank: int) -> None:
    if not layers:
        raise Error("it has no linear layers before its head, which are what --lora adapts")
    for layer in layers.values():
        outputs, inputs = layer.weight.shape[:: -1 if _is_transposed(layer) else 1]
        layer.lora_A = torch.nn.Parameter(torch.empty(rank, inputs))
        layer.lora_B = torch.nn.Parameter(torch.empty(outputs, rank))
        layer.register_forward_hook(_add_adapter)


def merge(layer: Any, first: Any, second: Any) -> None:
    change = SCALE * second @ first
    layer.weight.data = (layer.weight.float() + (change.T if _is_transposed(layer) else change)).to(layer.weight.dtype)


def base_folder(settings: Mapping[str, Any]) -> Path:
    name = settings["base"]
    found = name if has_weights(Path(name)) else _native.find_pretrained(name)
    if found is None:
        raise Error(f"its adapters are for {name}, which is neither a folder here nor in Hugging Face's cache")
    base, checksum = Path(os.fsdecode(found)), 0
    for path in sorted(base.glob("model*.safetensors")):
        with path.open("rb") as file:
            while block := file.read(2**24):
                checksum = zlib.crc32(block, checksum)
    if checksum != settings["base_checksum"]:
        raise Error(f"the weights in {base} are not those that its adapters were trained beside")
    return base


def _key_of(path: str) -> str:
    return _PREFIX + path + ".weight" * path.endswith(NAMES)


def read_adapters(folder: Path, paths: Sequence[str]) -> dict[str, Any]:
    with safetensors.safe_open(folder / ADAPTER_FILE, "pt") as file:
        return {path: file.get_tensor(_key_of(path)) for path in paths}


def write_adapters(path: Path, tensors: Mapping[str, Any]) -> None:
    stored = {_key_of(name): tensor.contiguous() for name, tensor in tensors.items()}
    safetensors.torch.save_file(stored, path, {"format": "pt"})


def configuration(
    settings: Mapping[str, Any], task_type: str | None, layers: Mapping[str, Any], head: Sequence[str]
) -> str:
    """The text of adapter_config.json."""
    members = {
        "peft_type": "LORA",
        "task_type": task_type,
        "base_model_name_or_path": settings["base"],
        "r": settings["rank"],
        "lora_alpha": SCALE * settings["rank"],
        "target_modules": list(layers),
        "fan_in_fan_out": all(map(_is_transposed, layers.values())),
        "modules_to_save": list(head) or None,
        "inference_mode": True,
    }
    return json.dumps(members, indent=2) + "\n"
