"""Adapters for a pretrained language model, against peft."""

import shutil

import pytest
import torch
from command import rows_of
from language_oracle import CAUSAL, losses_of, mean_loss, whole_texts, with_adapters
from numpy.testing import assert_allclose
from oracles import DATA, folder_of, needs_data
from small_hub import edit_json, write_table
from torch_loop import loop

import fulltilt


@needs_data
def test_a_small_gpt2_follows_pefts_losses():
    """Each step takes all the texts. The two start from the same adapters, and have no dropout."""
    shutil.copytree(folder_of("distilbert/distilgpt2"), "base")
    edit_json("base/config.json", attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)
    column = [row["text"] for row in rows_of(DATA / "text/banking77_train.csv")[::800]]
    table, examples = write_table("train.csv", text=column), whole_texts("base", column)
    options = {"lora": 8, "optimizer": "adam", "lr": 1e-3, "schedule": "constant", "verbose": False}
    fulltilt.train("base", table, out="first", steps=1, **options)
    assert losses_of("first") == pytest.approx(mean_loss(CAUSAL.from_pretrained("base"), examples).item(), 1e-4)
    module = with_adapters("first/model")
    optimizer = torch.optim.Adam([each for each in module.parameters() if each.requires_grad], 1e-3)
    expected = []
    for step in range(1, 11):
        # The command's Adam is Keras's, which adds epsilon before it corrects the bias.
        optimizer.param_groups[0]["eps"] = 1e-7 / (1 - 0.999**step) ** 0.5
        expected += loop(module, [(examples,)], mean_loss, optimizer)
    fulltilt.train("first", table, out="run", steps=10, **options)
    assert expected[-1] < expected[0] - 1
    assert_allclose(losses_of("run"), expected, rtol=1e-3)
