"""What differs between the kinds of model in a library: how one is built, called, loaded and saved."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from fulltilt._native import Error

WEIGHTS_FILE, ADAPTER_CONFIGURATION = "model.safetensors", "adapter_config.json"
_INDEX_FILE = f"{WEIGHTS_FILE}.index.json"
# The number of outputs that a model without a head is built with. Few other axes have it.
PLACEHOLDER_OUTPUTS = 3


def has_weights(folder: Path) -> bool:
    return (folder / WEIGHTS_FILE).exists() or (folder / _INDEX_FILE).exists()


def require_weights(folder: Path) -> None:
    if not has_weights(folder):
        pickle = (
            "pytorch_model.bin is a pickle, which can run code, so load it in Python and save it again as safetensors"
        )
        raise Error(
            f"it has no {WEIGHTS_FILE}; {pickle if (folder / 'pytorch_model.bin').exists() else 'download that too'}"
        )

    if (folder / ADAPTER_CONFIGURATION).exists():
        raise Error(
            f"it has both whole weights and an {ADAPTER_CONFIGURATION}; merge those adapters, or move them away"
        )
    shards = json.loads((folder / _INDEX_FILE).read_bytes())["weight_map"] if (folder / _INDEX_FILE).exists() else {}
    if others := [name for name in shards.values() if not name.endswith(".safetensors")]:
        raise Error(f"its {_INDEX_FILE} names '{others[0]}', and only safetensors are read")


def is_within(path: str, modules: Iterable[str]) -> bool:
    return any(path == module or path.startswith(f"{module}.") for module in modules)


def image_learning_rate(module: Any) -> float:
    """Batch normalisation makes a weight's scale all but irrelevant, and such networks take larger steps."""
    return 1e-3 if any(isinstance(part, torch.nn.BatchNorm2d) for part in module.modules()) else 1e-4


class Family(ABC):
    # The value of `task_type` in peft.
    task_type: str | None = None
    is_language = False

    def __init__(self, config: dict[str, Any], outputs: int) -> None:
        self.config = dict(config)
        # See src/models/hub/library.h.
        self.own: dict[str, Any] = self.config.pop("fulltilt")
        self.has_head, self.outputs = outputs > 0, outputs or PLACEHOLDER_OUTPUTS

    @abstractmethod
    def build(self) -> Any:
        """With any values for its parameters."""

    @abstractmethod
    def load(self, folder: Path, dtype: Any) -> Any:
        """`dtype` is None for that of the files."""

    @abstractmethod
    def save(self, module: Any, path: Path) -> None: ...

    @abstractmethod
    def example(self, module: Any) -> Any:
        """A small batch, as the engine would give it."""

    @abstractmethod
    def call(self, module: Any, x: Any) -> Any: ...

    @abstractmethod
    def head_modules(self, module: Any) -> list[str]:
        """The paths of what is trained for the labels, even beside adapters."""

    @abstractmethod
    def block_numbers(self, module: Any) -> dict[str, int]:
        """By the paths of parameters: 0 for the stem, then each block's number, and then one more for what follows."""

    @abstractmethod
    def describe(self, module: Any) -> dict[str, Any]:
        """The family's own members of the description in src/models/hub/library.cpp."""
