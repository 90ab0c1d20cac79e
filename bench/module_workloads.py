"""The benchmark's PyTorch modules, from timm, transformers and peft, with random weights and data.

Each trains with AdamW, and has its library's default dropout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

CLASSES = 10
# The configuration of microsoft/deberta-v3-small.
DEBERTA = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "pooler_hidden_size": 768,
}


@dataclass(frozen=True)
class Size:
    batch: int
    # An image's side, or a text's tokens.
    extent: int
    # In an epoch.
    steps: int


@dataclass(frozen=True)
class ModuleWorkload:
    make: Callable[[], Any]
    on_cpu: Size
    on_accelerator: Size
    # It is 0 where the examples are images.
    vocabulary: int = 0
    is_language_model: bool = False


def image_classifier(name: str) -> Any:
    import timm
    import torch

    class OfBytes(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.body = timm.create_model(name, num_classes=CLASSES)

        def forward(self, pixels: Any, labels: Any) -> Any:
            images = pixels.permute(0, 3, 1, 2) / 127.5 - 1
            return {"loss": torch.nn.functional.cross_entropy(self.body(images), labels)}

    return OfBytes()


def text_classifier(kind: str, **settings: Any) -> Any:
    import transformers

    problem = {"num_labels": CLASSES, "problem_type": "single_label_classification"}
    config = transformers.AutoConfig.for_model(kind, **settings, **problem)
    return transformers.AutoModelForSequenceClassification.from_config(config)


def gpt2_with_lora() -> Any:
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_config(transformers.GPT2Config(use_cache=False))
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=8, fan_in_fan_out=True))


MODULES = {
    "resnet50": ModuleWorkload(partial(image_classifier, "resnet50"), Size(32, 64, 4), Size(64, 224, 32)),
    "convnext": ModuleWorkload(partial(image_classifier, "convnext_nano"), Size(8, 224, 3), Size(64, 224, 32)),
    "efficientnet": ModuleWorkload(partial(image_classifier, "efficientnet_b0"), Size(16, 224, 3), Size(64, 224, 32)),
    "vit": ModuleWorkload(partial(image_classifier, "vit_small_patch16_224"), Size(8, 224, 3), Size(64, 224, 32)),
    "deberta": ModuleWorkload(
        partial(text_classifier, "deberta-v2", **DEBERTA), Size(8, 64, 3), Size(16, 256, 32), vocabulary=128_100
    ),
    "lora": ModuleWorkload(gpt2_with_lora, Size(4, 128, 3), Size(8, 512, 32), 50_257, is_language_model=True),
}


def random_examples(workload: ModuleWorkload, size: Size) -> dict[str, Any]:
    """The module's keyword arguments for an epoch, among them its labels. Texts are up to a quarter padding."""
    import torch

    count, generator = size.batch * size.steps, torch.Generator().manual_seed(0)
    labels = torch.randint(CLASSES, (count,), generator=generator)
    if not workload.vocabulary:
        shape = count, size.extent, size.extent, 3
        return {"pixels": torch.randint(256, shape, dtype=torch.uint8, generator=generator), "labels": labels}
    lengths = torch.randint(3 * size.extent // 4, size.extent + 1, (count, 1), generator=generator)
    mask = (torch.arange(size.extent) < lengths).long()
    ids = torch.randint(workload.vocabulary, mask.shape, generator=generator) * mask
    labels = ids.masked_fill(mask == 0, -100) if workload.is_language_model else labels
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}
