"""What an image processor of transformers does, in the terms of timm's `pretrained_cfg`, which the engine follows."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from fulltilt._native import Error

_FILTERS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
# From this size on, ConvNeXt's processor stretches the whole image.
_SMALLEST_UNCROPPED = 384


@dataclass(frozen=True)
class Processor:
    settings: dict[str, Any]
    # A pixel of 0 to 255 becomes its product with the matrix, plus the offset.
    matrix: Any
    offset: Any

    def standardized(self, pixels: Any) -> Any:
        return (pixels[..., None] * torch.tensor(self.matrix)).sum(-2) + torch.tensor(self.offset)


def _framing(processor: Any, side: int) -> dict[str, Any]:
    size = dict(processor.size)
    shorter = size.get("shortest_edge")
    if getattr(processor, "crop_pct", None) and shorter:
        is_cropped = shorter < _SMALLEST_UNCROPPED
        return (
            {"crop_mode": "center", "crop_pct": processor.crop_pct}
            if is_cropped
            else {"crop_mode": "squash", "crop_pct": 1}
        )
    return {"crop_mode": "center" if shorter else "squash", "crop_pct": side / (shorter or size["height"])}


def read_processor(settings: dict[str, Any], model_type: str) -> Processor:
    with tempfile.TemporaryDirectory() as folder:
        safe = {key: value for key, value in settings.items() if key != "auto_map"}
        Path(folder, "preprocessor_config.json").write_text(json.dumps(safe))
        Path(folder, "config.json").write_text(json.dumps({"model_type": model_type}))
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    # Processors have many options for scaling and reordering the channels, so they are tried on plain colours.
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
    images = [Image.new("RGB", (96, 64) if i else (64, 96), colour) for i, colour in enumerate(colours)]
    results = [processor(image, return_tensors="pt")["pixel_values"][0].numpy() for image in images]
    if results[0].shape != results[1].shape or processor.resample not in _FILTERS:
        raise Error("its image processor must give every image one size, with a bilinear or bicubic filter")
    channels, height, width = results[0].shape
    black, *pure = (result[:, height // 2, width // 2] for result in results)
    own = {
        "input_size": [channels, height, width],
        "fixed_input_size": True,
        "interpolation": _FILTERS[processor.resample],
    }
    return Processor(own | _framing(processor, height), ((np.array(pure) - black) / 255).tolist(), black.tolist())
