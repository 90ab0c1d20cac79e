"""Tiny models with random weights, saved as Hugging Face's hub has them, and data for them."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import timm
import tokenizers
import torch
import transformers
from command import BUILD

WORDS = ["card", "lost", "rate", "cash", "fee", "top", "up", "pin", "naïve", "wait", "why", "my"]
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 130,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}


def without_dropout(config):
    for name, value in config.to_dict().items():
        if ("dropout" in name or "pdrop" in name) and isinstance(value, float):
            setattr(config, name, 0.0)
    return config


def shaken(module):
    """Every weight is random, the biases and the normalisations too."""
    for weight in module.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return module


def texts(count, seed=0):
    """The first word tells the label."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    return [" ".join([WORDS[y], *rng.choice(WORDS[3:], rng.integers(1, 6))]) for y in labels], [
        WORDS[y] for y in labels
    ]


def write_table(path, **columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def save_tokenizer(folder, is_decoder, **options):
    """Byte-level BPE, which the engine has no tokenizer of its own for."""
    own = tokenizers.Tokenizer(tokenizers.models.BPE())
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    own.train_from_iterator(texts(30)[0], trainer)
    if not is_decoder:
        own.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        options = {"pad_token": "<pad>", "sep_token": "</s>"} | options
    transformers.PreTrainedTokenizerFast(tokenizer_object=own, eos_token="</s>", **options).save_pretrained(folder)
    return own.get_vocab_size()


def save_text_model(folder, kind, auto=transformers.AutoModel, tokenizer=(), **options):
    is_decoder = auto is transformers.AutoModelForCausalLM
    sizes = TEXT | {"vocab_size": save_tokenizer(folder, is_decoder, **dict(tokenizer))} | options
    torch.manual_seed(0)
    module = shaken(auto.from_config(without_dropout(transformers.AutoConfig.for_model(kind, **sizes))))
    module.save_pretrained(folder)
    return module.eval()


def save_timm_model(folder, name, size=32, **arguments):
    torch.manual_seed(0)
    overlay = {"input_size": (3, size, size)}
    module = shaken(timm.create_model(name, num_classes=7, pretrained_cfg_overlay=overlay, **arguments))
    timm.models._hub.save_for_hf(module, folder, model_args=arguments, safe_serialization=True)
    return module.eval()


def edit_json(path, **members):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | members))


def classifier_in(folder, auto=transformers.AutoModelForSequenceClassification):
    """It must have every weight, and no other."""
    module, report = auto.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return module.eval()


def logits_of(module, folder, *columns):
    """One text at a time, so with no padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return np.concatenate(
            [module(**tokenizer(*row, return_tensors="pt")).logits for row in zip(*columns, strict=True)]
        )


def package_result(*words):
    """The JSON of the command as the wheel installs it."""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-m", "fulltilt", *words, "--json"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False).stdout)
