"""Arrays and prepared records, whose examples were given their form before Fulltilt reads them."""

from pathlib import Path

import numpy as np
import pandas as pd
from command import error_of, pictures, run, save_pictures


def predictions_on(data):
    run(f"predict run --data {data} --out out.npy")
    return np.load("out.npy")


def test_a_run_on_prepared_images_pads_new_ones_alike():
    x, y = pictures(6, (8, 16, 3), 2)
    save_pictures("photos", x, y)
    run("prepare photos --image-size 16 --resize pad --folds 2 --out ready")
    run("train mlp --data ready --steps 1 --out run")
    padded = np.full((6, 16, 16, 3), (124, 116, 104), "uint8")
    padded[:, 4:12] = x
    np.save("x.npy", padded)
    np.testing.assert_array_equal(predictions_on("photos"), predictions_on("x.npy"))
    assert "was prepared with --resize pad" in error_of("train mlp --data ready --resize crop")


def test_images_that_were_stretched_when_prepared_cannot_be_padded():
    save_pictures("photos", *pictures(6, (8, 16, 3), 2))
    run("prepare photos --image-size 16 --folds 2 --out ready")
    assert "was prepared with --resize stretch" in error_of("train mlp --data ready --resize pad")


def test_a_run_on_pairs_takes_their_ids():
    pd.DataFrame({"text": ["a", "b"], "text_pair": ["b a", "a"], "label": [0, 1]}).to_csv("a.csv", index=False)
    run("train bert --data a.csv --steps 2 --out run")
    tokens = Path("run/model/vocab.txt").read_text().split()
    rows = ["[CLS] a [SEP] b a [SEP]", "[CLS] b [SEP] a [SEP] [PAD]"]
    ids = np.array([[tokens.index(token) for token in row.split()] for row in rows])
    np.save("x.npy", ids)
    np.save("marked.npy", ids + np.array([[0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0]]) * 2**30)
    for data in ("x.npy", "marked.npy"):
        np.testing.assert_allclose(predictions_on(data), predictions_on("a.csv"), atol=1e-5)


def test_arrays_have_no_columns_and_are_not_resized():
    np.savez("a.npz", x=np.zeros((4, 3)), y=np.arange(4) % 2)
    for flag in ("--time day", "--text-pair answer", "--resize pad"):
        assert "holds arrays" in error_of(f"train mlp --data a.npz {flag}")
