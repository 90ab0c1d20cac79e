"""Models on pairs of texts against transformers."""

import shutil

import numpy as np
import pytest
import torch
from command import result_of, run
from oracles import MINILM, classifier_in, folder_of, small_encoder, write_rows
from transformers import AutoTokenizer

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
PAIRS = [
    ("How many people live in Berlin?", "Berlin had 3,520,031 registered inhabitants in an area of 891.82 km²."),
    ("How many people live in Berlin?", "Berlin is well known for its museums."),
    ("a text [SEP] with </s> the separator", "and [SEP] another"),
    ("", "no first text"),
    ("no second text", ""),
    ("long " * 40, "longer " * 50),
]


def batch_of(folder, pairs=PAIRS, **options):
    firsts, seconds = map(list, zip(*pairs, strict=True))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer(firsts, seconds, padding=True, truncation=True, return_tensors="pt", **options)


def logits_of(folder, batch):
    with torch.no_grad():
        return classifier_in(folder)(**batch).logits.numpy()


def write_pairs():
    write_rows("a.csv", [("query", "passage", "label"), *((*pair, row % 3) for row, pair in enumerate(PAIRS))])


@pytest.mark.parametrize("length", [16, 512])
def test_a_published_reranker_scores_a_table_of_pairs(length, device):
    folder = folder_of(RERANKER)
    write_pairs()
    run(f"predict {RERANKER} --data a.csv --max-length {length} --out out.npy --device {device}")
    np.testing.assert_allclose(np.load("out.npy"), logits_of(folder, batch_of(folder, max_length=length)), atol=1e-4)


def test_a_single_text_has_one_type_whatever_it_holds():
    folder = folder_of(RERANKER)
    write_pairs()
    run(f"predict {RERANKER} --data a.csv --text query --out out.npy")
    batch = AutoTokenizer.from_pretrained(folder)([first for first, _ in PAIRS], padding=True, return_tensors="pt")
    np.testing.assert_allclose(np.load("out.npy"), logits_of(folder, batch), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "xlm-roberta"])
def test_gradients_match(family, device):
    tokenizer = AutoTokenizer.from_pretrained(
        folder_of("FacebookAI/xlm-roberta-base" if family == "xlm-roberta" else MINILM)
    )
    model = small_encoder(family, vocab_size=len(tokenizer), max_position_embeddings=40)
    model.save_pretrained("small")
    tokenizer.save_pretrained("small")
    write_pairs()
    flags = f"--max-length 31 --optimizer sgd --lr 1 --steps 1 --device {device}"
    result = result_of(f"train small --data a.csv {flags} --out run")
    batch = batch_of("small", max_length=31, return_token_type_ids=family != "distilbert")
    loss = model(**batch, labels=torch.arange(6) % 3).loss
    loss.backward()
    assert result["loss"] == pytest.approx(loss.item(), rel=1e-5)
    for (name, before), after in zip(model.named_parameters(), classifier_in("run/model").parameters(), strict=True):
        np.testing.assert_allclose((before - after).detach(), before.grad, rtol=1e-4, atol=2e-6, err_msg=name)
    shutil.rmtree("run")


def test_transformers_loads_the_built_in_with_both_types():
    write_pairs()
    run("train bert --data a.csv --epochs 3 --out run")
    run("predict run --data a.csv --out out.npy")
    np.testing.assert_allclose(np.load("out.npy"), logits_of("run/model", batch_of("run/model")), atol=1e-4)
