"""Pretrained models as transformers and timm have them."""

import csv
import os
from pathlib import Path

import pytest
import torch
import transformers

import fulltilt

DATA = Path(os.environ.get("FULLTILT_TEST_DATA", "/nonexistent"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="FULLTILT_TEST_DATA names no folder of public data sets")

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SAMPLES = [
    "",
    " \t\n",
    "Crème brûlée, s'il vous plaît! ÅNGSTRÖM İstanbul ΟΔΟΣ straße ǅ e\u0301\u0323",
    "我的卡还没到,怎么办?𠀀豈 カードがまだ届きません。ｶﾞ 카드가 아직",
    "لم تصل بطاقتي بعد؟ مَرْحَبًا ﷺ שָׁלוֹם मेरा कार्ड ที่ไหน",
    "ok 😀👍🏽 👨\u200d👩\u200d👧 🇩🇪 ❤\ufe0f 1\ufe0f\u20e3",
    "a\x00b\x07c\x1b[0m\x7f\x85d\u200b\u200e\ufeff\ufffd\ue000\xad\r\ne\xa0f\u2028g\u3000h\x0b\x0c",
    "[CLS] a[SEP]b [MASK] [mask] <s> x</s>y <mask> <unk>z ▁ ▁▁a a▁b ##ing",
    "ﬁne ½ ™ ① x² $5.00 <b>&amp;</b> a_b--c… “quoted”",
    "x" * 100 + " " + "x" * 101 + " " + "é" * 101,
]


def folder_of(name):
    return fulltilt.download(name)


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def classifier_in(folder):
    """It must have every weight, and no other."""
    model, report = transformers.AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


def logits_of(folder, texts, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt", **options)
    with torch.no_grad():
        return classifier_in(folder)(input_ids=batch.input_ids, attention_mask=batch.attention_mask).logits.numpy()


def small_encoder(family, labels=3, **options):
    """With no dropout, and with every weight random, the biases and the normalisations too."""
    sizes = {"vocab_size": 50, "max_position_embeddings": 20, "num_labels": labels} | options
    if family == "distilbert":
        sizes |= {"dim": 24, "hidden_dim": 40, "n_heads": 3, "n_layers": 2}
        sizes |= {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
    else:
        sizes |= {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 3, "num_hidden_layers": 2}
        sizes |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(
        transformers.AutoConfig.for_model(family, **sizes)
    )
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model
