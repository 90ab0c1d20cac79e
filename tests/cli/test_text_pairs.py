"""Pairs of texts: which columns they are, and that both count. tests/pretrained has the oracles."""

import numpy as np
import pandas as pd
import pytest
from command import error_of, run

PLAN = "plan bert --data a.csv --target tpu-v5e-8"


def pairs(first="premise", second="hypothesis", count=24):
    rows = range(count)
    columns = {first: [f"card {row} is lost" for row in rows], second: [f"the zebra has fee {row}" for row in rows]}
    return pd.DataFrame(columns | {"label": np.arange(count) % 2})


def predictions_of(model, table, flags=""):
    table.to_csv("b.csv", index=False)
    run(f"predict {model} --data b.csv --out out.npy {flags}")
    return np.load("out.npy")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    pairs("left", "right").to_csv(folder / "a.csv", index=False)
    run(f"train bert --data {folder}/a.csv --text left --text-pair right --steps 2 --out {folder}/run")
    return folder / "run"


def test_a_run_finds_its_pair_by_name_and_reads_both_texts(trained):
    table = pairs("left", "right")
    expected = predictions_of(trained, table)
    assert "zebra" in (trained / "model/vocab.txt").read_text().split()
    np.testing.assert_array_equal(predictions_of(trained / "model", table[["right", "left"]]), expected)
    np.testing.assert_array_equal(predictions_of(trained, pairs("Sentence1", "Sentence2")), expected)
    assert (predictions_of(trained, table.assign(right="card")) != expected).all()
    table.drop(columns="right").to_csv("b.csv", index=False)
    assert "name it with --text-pair" in error_of(f"predict {trained} --data b.csv --out out.npy")


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (pairs("text_a", "text_b"), "", "'text_a', 'text_b' as a pair of texts"),
        (pairs(), "--text-pair hypothesis", "'premise', 'hypothesis' as a pair of texts"),
        (pairs(), "--text premise", "'hypothesis' (the model takes one text; --text chooses it, and --text-pair"),
        (pairs("question", "answer").assign(text="hello"), "", "'text' as text"),
        (pairs("question", "passage").assign(answer=["yes", "no"] * 12).drop(columns="label"), "", "'answer': 2 class"),
    ],
)
def test_the_names_or_the_flags_choose_the_texts(table, flags, message):
    table.to_csv("a.csv", index=False)
    assert message in run(f"{PLAN} {flags}").stderr


def test_only_pairs_with_both_texts_alike_are_duplicates():
    table = pairs(count=10)
    table.to_csv("a.csv", index=False)
    moved = {"premise": "card 2 is lostthe", "hypothesis": " zebra has fee 2", "label": 0}
    pd.concat([table[:1], table[1:2].assign(hypothesis="other"), pd.DataFrame([moved])]).to_csv("b.csv", index=False)
    assert "1 of the examples of a.csv are left out" in run(f"{PLAN} --validation b.csv").stderr


def test_an_unclear_pair_is_refused():
    pairs().to_csv("a.csv", index=False)
    pairs("left", "right").to_csv("b.csv", index=False)
    pairs().join(pairs("query", "passage").drop(columns="label")).to_csv("c.csv", index=False)
    for arguments, message in {
        "bert --data b.csv": "any second text with --text-pair",
        "bert --data c.csv": "could be 'premise', 'hypothesis', or 'query', 'passage'",
        "bert --data a.csv --text-pair body": "no column 'body' for --text-pair",
        "bert --data a.csv --max-length 4": "at least 5",
        "mlp --data a.csv --categorical premise --text-pair hypothesis": "--text-pair is for models of text",
    }.items():
        assert message in error_of(f"train {arguments}")
