"""Token ids against Hugging Face's."""

import json
import random
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from command import BUILD, rows_of
from huggingface_hub import snapshot_download
from oracles import DATA, SAMPLES, needs_data
from transformers import AutoTokenizer

NAMES = ["google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"]


@pytest.fixture(params=NAMES, scope="module")
def pair(request):
    folder = snapshot_download(request.param, allow_patterns=["*.json", "vocab.txt", "*.model"])
    return Path(folder), AutoTokenizer.from_pretrained(folder)


def assert_same_ids(folder, oracle, texts, most=10_000):
    Path("texts.json").write_text(json.dumps(texts))
    lines = subprocess.check_output([BUILD / "bin/tokenize", folder, "texts.json", str(most)], text=True).splitlines()
    ours = [[int(word) for word in line.split()] for line in lines]
    theirs = oracle(texts, truncation=True, max_length=most).input_ids
    assert [(text, own, their) for text, own, their in zip(texts, ours, theirs, strict=True) if own != their][:5] == []


@needs_data
def test_all_of_banking77(pair):
    texts = [row["text"] for part in ("train", "test") for row in rows_of(DATA / f"text/banking77_{part}.csv")]
    assert len(texts) == 13_083
    assert_same_ids(*pair, texts)


@pytest.mark.parametrize("most", [3, 12, 10_000])
def test_hard_samples(pair, most):
    assert_same_ids(*pair, SAMPLES, most)


@pytest.mark.parametrize("most", [6, 7, 20, 33, 10_000])
def test_pairs_and_their_token_types(pair, most):
    """A token of type 1 has 2 ** 30 added to its id."""
    folder, oracle = pair
    texts = [*SAMPLES, *("a " * count for count in range(1, 20))]
    pairs = [(first, second) for first in texts for second in texts]
    Path("texts.json").write_text(json.dumps(pairs))
    lines = subprocess.check_output([BUILD / "bin/tokenize", folder, "texts.json", str(most)], text=True).splitlines()
    theirs = oracle(pairs, truncation=True, max_length=most, return_token_type_ids=True)
    for both, line, ids, types in zip(pairs, lines, theirs.input_ids, theirs.token_type_ids, strict=True):
        assert [divmod(int(word), 2**30) for word in line.split()] == list(zip(types, ids, strict=True)), both


def test_random_mixtures_of_them(pair):
    rng = random.Random(0)
    alphabet = sorted(set("".join(SAMPLES))) + [" "] * 20
    assert_same_ids(*pair, ["".join(rng.choices(alphabet, k=rng.randrange(30))) for _ in range(5000)])


def test_every_character_that_unicode_has_long_had(pair):
    """Hugging Face's tables are years older than utf8proc's, so only what has kept its category can agree."""
    characters = [chr(number) for number in range(0x30000)]
    settled = [
        c for c in characters if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs")
    ]
    assert_same_ids(*pair, [f"a{character}b {character}" for character in settled])


def test_a_folder_with_only_the_older_files(pair):
    folder, oracle = pair
    shutil.copytree(folder, "old", ignore=shutil.ignore_patterns("tokenizer.json", "*.safetensors"))
    assert_same_ids("old", oracle, SAMPLES)


def test_a_folder_that_transformers_saved_with_added_tokens(pair):
    oracle = AutoTokenizer.from_pretrained(pair[0])
    oracle.add_tokens(["Zorblax", "zorb", "<url>"])
    oracle.save_pretrained("saved")
    assert_same_ids("saved", oracle, [*SAMPLES, "a Zorblax zorblaxes zorbing x<url>y"])
