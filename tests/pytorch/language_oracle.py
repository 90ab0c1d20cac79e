"""A language model's loss and adapters, as transformers and peft have them."""

import json
from pathlib import Path

import peft
import torch
import torch.nn.functional as F
import transformers
from command import read_csv

CAUSAL = transformers.AutoModelForCausalLM


def mean_loss(module, examples):
    """Of each text by itself. An example is its ids, and how many of them are given."""
    total = sum(
        F.cross_entropy(
            module(input_ids=torch.tensor([ids])).logits[0, given - 1 : -1], torch.tensor(ids[given:]), reduction="sum"
        )
        for ids, given in examples
    )
    return total / sum(len(ids) - given for ids, given in examples)


def whole_texts(folder, column):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [([*tokenizer(text).input_ids, tokenizer.eos_token_id], 1) for text in column]


def with_adapters(folder, auto=CAUSAL, **options):
    base = auto.from_pretrained(
        json.loads(Path(folder, "adapter_config.json").read_text())["base_model_name_or_path"], **options
    )
    return peft.PeftModel.from_pretrained(base, folder, is_trainable=True).eval()


def losses_of(run):
    return read_csv(f"{run}/steps.csv")["loss"]
