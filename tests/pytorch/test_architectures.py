"""Small configurations of timm's and transformers' models, with random weights, against PyTorch."""

import math
import re
from contextlib import suppress

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers
from small_hub import without_dropout
from torch_loop import QUIET, batches_of, loop, normal, twins

import fulltilt

PATCHES = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2}
TIMM = {
    "resnet10t": {"channels": (8, 16, 16, 32), "stem_width": 8},
    "resnext26ts": {},
    "regnety_002": {},
    "densenet121": {"block_config": (2, 2), "growth_rate": 8},
    "test_efficientnet": {},
    "mobilenetv3_small_050": {},
    "test_nfnet": {},
    "convnextv2_atto": {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)},
    "vit_tiny_patch16_224": PATCHES,
    "beit_base_patch16_224": PATCHES,
    "eva02_tiny_patch14_224": PATCHES,
    "resmlp_12_224": {"img_size": 32},
    "swin_tiny_patch4_window7_224": {
        "img_size": 32,
        "window_size": 4,
        "embed_dim": 16,
        "depths": (2, 2),
        "num_heads": (2, 4),
    },
    "efficientvit_b0": {},
}
TEXT = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "num_labels": 3,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
CLASSIFIERS = {
    "bert": {},
    "roberta": {},
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 8,
        "pos_att_type": ["p2c", "c2p"],
        "pooler_hidden_size": 32,
    },
    "modernbert": {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "qwen3": GROUPED,
}
LANGUAGE_MODELS = {"gpt2": {}, "llama": GROUPED, "gemma2": GROUPED | {"sliding_window": 4}}


def expect_near(ours, theirs, tolerance):
    """Relative to the size of the whole, as some gradients are nothing but rounding."""
    ours, theirs = (torch.cat([torch.as_tensor(each).flatten().float() for each in part]) for part in (ours, theirs))
    assert (ours - theirs).norm() <= tolerance * theirs.norm()


def expect_three_steps_alike(make, x, y, call, loss, device):
    """`call` takes the module, a batch's inputs and its targets, and returns its logits and its loss."""
    ours, theirs = twins(make)
    before = [each.clone() for each in theirs.state_dict().values()]
    batches = batches_of(len(y) // 3, *(x.values() if isinstance(x, dict) else [x]), y)
    own, other = (torch.optim.AdamW(each.parameters(), 1e-4, eps=1e-3) for each in (ours, theirs))
    losses = loop(theirs.train(), batches, lambda *given: call(*given)[1], other)
    history = fulltilt.fit(ours, x, y, len(y) // 3, loss=loss, optimizer=own, device=device, **QUIET)
    expect_near(history.run.step_losses, losses, 1e-4)
    names = [name for name, _ in theirs.named_parameters()]
    start = dict(zip(theirs.state_dict(), before, strict=True))
    expect_near(*([each.state_dict()[name] - start[name] for name in names] for each in (ours, theirs)), 5e-3)
    expect_near(*([torch.ones(1), *each.buffers()] for each in (ours, theirs)), 1e-4)
    predicted = fulltilt.predict(ours, x, len(y), verbose=0, device=device)
    with torch.no_grad():
        expected = torch.cat([call(ours.eval(), *batch)[0] for batch in batches])
    expect_near([predicted["logits"] if isinstance(predicted, dict) else predicted], [expected], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMM)
def test_timm(name, device):
    def call(module, x, y):
        return (logits := module(x)), F.cross_entropy(logits, y)

    size = TIMM[name].get("img_size", 64)
    x, y = normal(12, 3, size, size), torch.arange(12) % 5
    options = {"num_classes": 5, "drop_path_rate": 0} | TIMM[name]
    if name.startswith(("densenet", "efficientvit")):
        del options["drop_path_rate"]
    expect_three_steps_alike(lambda: timm.create_model(name, **options), x, y, call, F.cross_entropy, device)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS | LANGUAGE_MODELS)
def test_transformers(name, device):
    def call(module, ids, mask, y):
        outputs = module(input_ids=ids, attention_mask=mask, labels=y)
        return outputs.logits, outputs.loss

    generator = torch.Generator().manual_seed(0)
    mask = (torch.arange(12) < torch.randint(5, 13, (9, 1), generator=generator)).long()
    ids = torch.randint(3, 50, mask.shape, generator=generator) * mask
    config = without_dropout(transformers.AutoConfig.for_model(name, **TEXT | (CLASSIFIERS | LANGUAGE_MODELS)[name]))
    kind = transformers.AutoModelForSequenceClassification if name in CLASSIFIERS else transformers.AutoModelForCausalLM
    y = torch.arange(9) % 3 if name in CLASSIFIERS else ids.masked_fill(mask == 0, -100)
    x = {"input_ids": ids, "attention_mask": mask}
    expect_three_steps_alike(lambda: kind.from_config(config), x, y, call, None, device)


def further_families():
    """Every second of timm's modules, in alphabetical order, that has no model above."""
    known = {timm.models._registry._model_to_module[name] for name in TIMM}
    return [module for module in sorted(timm.list_modules()) if module not in known][::2][:40]


def small_model_of(family):
    def parameters(name):
        with suppress(NotImplementedError, RuntimeError), torch.device("meta"):
            return sum(each.numel() for each in timm.create_model(name).parameters())
        return math.inf

    names = timm.list_models(module=family)
    return min(
        ([name for name in names if re.search("tiny|nano|xxs|atto|_t$|_s$|small", name)] or names)[:2], key=parameters
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", further_families())
def test_the_outputs_of_further_families(family):
    torch.manual_seed(0)
    module = timm.create_model(small_model_of(family)).eval()
    x = normal(1, *module.pretrained_cfg["input_size"])
    with torch.no_grad():
        expected = module(x)
    if expected.norm() < 1e-20:
        pytest.skip("with random weights, its outputs underflow")
    expect_near([fulltilt.predict(module, x, verbose=0, device="cpu")], [expected], 1e-4)
