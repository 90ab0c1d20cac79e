"""timm's image classifiers."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch

from fulltilt._library.family import Family, image_learning_rate, is_within, require_weights
from fulltilt._native import Error

_ARGUMENTS_THAT_READ_FILES = ("pretrained", "checkpoint_path", "cache_dir")


class TimmFamily(Family):
    def __init__(self, config: dict[str, Any], outputs: int) -> None:
        super().__init__(config, outputs)
        self._name = self.config["architecture"]
        if not timm.is_model(self._name) or ":" in self._name:
            raise Error(f"timm {timm.__version__} has no architecture '{self._name}'")
        self._arguments = dict(self.config.get("model_args") or {}) | {"num_classes": self.outputs}
        if refused := [key for key in self._arguments if key.startswith(_ARGUMENTS_THAT_READ_FILES)]:
            raise Error(f"its model_args have '{refused[0]}', which would make timm read another file")
        known = dataclasses.asdict(timm.get_pretrained_cfg(self._name) or timm.models.PretrainedCfg())
        stored = self.config.get("pretrained_cfg", self.config)
        self._settings = known | {key: value for key, value in stored.items() if key in known}

    def build(self) -> Any:
        return timm.create_model(self._name, pretrained_cfg=self._settings, **self._arguments)

    def load(self, folder: Path, dtype: Any) -> Any:
        require_weights(folder)
        # timm would fall back on a pickle, were the weights in shards.
        safetensors.safe_open(folder / "model.safetensors", "pt")
        return timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=self.outputs)

    def save(self, module: Any, path: Path) -> None:
        state = {name: tensor.contiguous().clone() for name, tensor in module.state_dict().items()}
        safetensors.torch.save_file(state, path, {"format": "pt"})

    def example(self, module: Any) -> Any:
        channels, height, width = self._settings["input_size"]
        return torch.zeros(2, height, width, channels)

    def call(self, module: Any, x: Any) -> Any:
        mean, deviation = (torch.tensor(self._settings[key]) for key in ("mean", "std"))
        return module((x * (1 / (255 * deviation)) - mean / deviation).permute(0, 3, 1, 2))

    def head_modules(self, module: Any) -> list[str]:
        names = self._settings["classifier"] or ()
        return [names] if isinstance(names, str) else list(names)

    def block_numbers(self, module: Any) -> dict[str, int]:
        groups = timm.models.group_parameters(module, module.group_matcher(coarse=False))
        numbers = {path: number for number, paths in groups.items() for path in paths}
        head = self.head_modules(module)
        last = max((number for path, number in numbers.items() if is_within(path, head)), default=len(groups))
        return {path: min(number, last) for path, number in numbers.items()}

    def describe(self, module: Any) -> dict[str, Any]:
        keys = ("input_size", "fixed_input_size", "interpolation", "crop_pct", "crop_mode", "mean")
        return {
            "classifier": "",
            "learning_rate": image_learning_rate(module),
            "pretrained_cfg": {key: self._settings[key] for key in keys if self._settings[key] is not None},
        }
