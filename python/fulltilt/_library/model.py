"""A module of transformers or timm, as the engine's `LibraryModel`."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fulltilt._arrays import Array
from fulltilt._library import blaming_input, lora
from fulltilt._library.body import Body
from fulltilt._library.family import ADAPTER_CONFIGURATION, WEIGHTS_FILE, Family, has_weights, is_within
from fulltilt._library.skeleton import skeleton
from fulltilt._native import Error
from fulltilt._torch.exporting import try_export
from fulltilt._torch.imported_code import Weight
from fulltilt._torch.values import engine_array
from fulltilt._torch.variables import kernel_ids
from fulltilt._torch.windows import kernel_order

# The engine's name for the module whose path is empty.
_ROOT = "model"
_LORA_RATES = 2e-4, 5e-4


def _tensors_of(module: Any) -> dict[str, Any]:
    """The parameters and the running statistics. Any other buffer follows from the configuration."""
    stored = module.state_dict(keep_vars=True)
    buffers = {path: each for path, each in module.named_buffers() if path in stored and each.is_floating_point()}
    return dict(module.named_parameters()) | buffers


def _last_linear_layer(family: Family, module: Any) -> str:
    """The path of the layer that gives the model's result, if it is linear, has a bias and is called only once."""
    calls: list[tuple[str, Any]] = []
    last = [""]

    def function(x: Any) -> list[Any]:
        result = family.call(module, x)
        last[:] = [path for path, output in calls if output is result and len(dict(calls)) == len(calls)] or [""]
        return [result]

    head = family.head_modules(module)
    hooks = [
        layer.register_forward_hook(lambda _, __, output, path=path: calls.append((path, output)))
        for path, layer in module.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer.bias is not None and is_within(path, head)
    ]
    try_export(module, function, [family.example(module)])
    for hook in hooks:
        hook.remove()
    return last[0]


class Model:
    def __init__(self, family: Family) -> None:
        self._family, self._lora = family, family.own.get("lora", {})
        module = self._module = skeleton(family.build)
        self._head = family.head_modules(module)
        self._last_layer = _last_linear_layer(family, module)
        blocks = family.block_numbers(module)
        self._adapted = lora.adapted_layers(module, self._head) if self._lora else {}
        if self._lora:
            lora.add_adapters(self._adapted, self._lora["rank"])
        kernels = kernel_ids([module])
        # By their paths in PyTorch.
        self._weights = {
            path: self._weight(path, each, id(each) in kernels) for path, each in _tensors_of(module).items()
        }
        in_body = [
            each for path, each in self._weights.items() if path.rpartition(".")[0] != (self._last_layer or None)
        ]
        self.body = Body(family, module, in_body, self._last_layer)
        own = family.describe(module)
        if self._lora:
            own["learning_rate"] = round(float(np.clip(10 * own["learning_rate"], *_LORA_RATES)), 8)
        sized = [_name_of(each) for path, each in self._weights.items() if self._is_sized_by_outputs(path)]
        self.description = json.dumps(
            own | {"blocks": self._blocks(blocks), "head": sized, "last_layer": self._last_layer}
        )

    def read_weights(self, folder: bytes) -> Iterator[tuple[str, Array]]:
        """If the folder has no adapters, they are left to start afresh."""
        own = Path(os.fsdecode(folder))
        with blaming_input("its weights cannot be read"):
            base = lora.base_folder(self._lora) if self._lora and not has_weights(own) else own
            tensors = _tensors_of(
                self._load(base, getattr(torch, self._lora["fixed_type"]) if self._lora else torch.float32)
            )
            if base != own and (own / ADAPTER_CONFIGURATION).exists():
                tensors |= lora.read_adapters(own, [*self._trained()])
        for path, weight in self._weights.items():
            is_unused = path.rpartition(".")[0] == (self._last_layer or None) and not self._family.has_head
            if is_unused or (path not in tensors and weight.name in lora.NAMES):
                continue
            tensor = tensors.pop(path)
            values = tensor.detach().permute(weight.order).to(getattr(torch, weight.dtype))
            if not values.isfinite().all() and isinstance(weight.tensor, torch.nn.Parameter):
                raise Error(f"its weight '{path}' holds a NaN or an infinity in {weight.dtype}")
            yield _name_of(weight), engine_array(values, weight.dtype)
            # The engine has its own copy now.
            tensor.data = tensor.new_empty(0)

    def write_weights(self, folder: bytes, get: Callable[[str], Array]) -> None:
        def value_of(path: str) -> Any:
            weight = self._weights[path]
            return torch.tensor(get(_name_of(weight))).permute(tuple(np.argsort(weight.order))).contiguous()

        own, settings = Path(os.fsdecode(folder)), self._lora
        keeps_adapters = settings and not settings["merges"]
        path = own / (lora.ADAPTER_FILE if keeps_adapters else WEIGHTS_FILE)
        partial = path.with_name(f"{path.name}.partial")
        try:
            with blaming_input("the weights cannot be saved"):
                # safetensors makes files that only their owner can read.
                partial.touch()
                mode = partial.stat().st_mode
                if keeps_adapters:
                    lora.write_adapters(partial, {each: value_of(each) for each in self._trained()})
                    text = lora.configuration(settings, self._family.task_type, self._adapted, self._head)
                    (own / ADAPTER_CONFIGURATION).write_text(text)
                else:
                    self._family.save(self._whole_module(value_of), partial)
                partial.chmod(mode)
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _load(self, folder: Path, dtype: Any) -> Any:
        """What the files lack is drawn at random, and must be the same whenever a run resumes."""
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return self._family.load(folder, dtype)

    def _whole_module(self, value_of: Callable[[str], Any]) -> Any:
        """Adapters are added to the base as its files have it, and not to what was rounded for training."""
        module = self._load(lora.base_folder(self._lora), None) if self._lora else skeleton(self._family.build)
        trained = set(self._trained())
        for path, tensor in _tensors_of(module).items():
            if path in trained or not self._lora:
                tensor.data = value_of(path).to(tensor.dtype)
        for path in self._adapted:
            lora.merge(module.get_submodule(path), *(value_of(f"{path}.{name}") for name in lora.NAMES))
        return module

    def _trained(self) -> Iterator[str]:
        return (path for path, weight in self._weights.items() if weight.role != "fixed")

    def _is_sized_by_outputs(self, path: str) -> bool:
        return is_within(path, self._head) and self._weights[path].tensor.shape[:1] == (self._family.outputs,)

    def _weight(self, path: str, tensor: Any, is_kernel: bool) -> Weight:
        layer, _, name = path.rpartition(".")
        order = kernel_order(tensor.ndim) if is_kernel else tuple(range(tensor.ndim))
        # The engine's initializers, and its Dense layer, take the inputs to be along the first axis.
        if name == "lora_A" or (name == "weight" and tensor.ndim == 2 and is_within(path, self._head)):
            order = (1, 0)
        if name == "weight" and layer == (self._last_layer or None):
            name = "kernel"
        role: Any = "trained" if tensor.requires_grad else "statistic"
        if self._lora and name not in lora.NAMES and not is_within(path, self._head):
            role = "fixed"
        dtype = self._lora["fixed_type"] if role == "fixed" and tensor.ndim > 1 else "float32"
        start: Any = "zeros" if name in ("bias", "lora_B") else "random" if tensor.ndim > 1 else "ones"
        return Weight(layer or _ROOT, name, tensor, order, role, dtype, start)

    def _blocks(self, numbers: dict[str, int]) -> list[list[str]]:
        """A layer with only running statistics goes with the layer before it."""
        of_layers = {self._weights[path].layer: number for path, number in reversed(numbers.items())}
        blocks: list[list[str]] = [[] for _ in range(max(numbers.values()) + 1)]
        number, layers = 0, {weight.layer for weight in self._weights.values()}
        for path, _ in self._module.named_modules():
            number = of_layers.get(path or _ROOT, number)
            if (path or _ROOT) in layers and not is_within(path, self._head):
                blocks[number].append(path or _ROOT)
        return [blocks[0], *filter(None, blocks[1:-1]), blocks[-1] if len(blocks) > 1 else []]


def _name_of(weight: Weight) -> str:
    return f"{weight.layer}/{weight.name}"
