"""Public data sets, from the folder that FULLTILT_TEST_DATA names."""

import os
from pathlib import Path

import keras
import numpy as np
import pytest
from command import result_of, run

DATA = Path(os.environ.get("FULLTILT_TEST_DATA", "")).resolve()
pytestmark = pytest.mark.skipif(not (DATA / "tabular").is_dir(), reason="FULLTILT_TEST_DATA names no folder of data")


@pytest.mark.parametrize(
    ("model", "data", "flags", "least_accuracy"),
    [
        ("mlp", "tabular/penguins.csv", "--label species --epochs 10", 0.95),
        ("mlp", "tabular/penguins_raw.csv", "--label Species --epochs 10", 0.95),
        ("convnet", "tfrecord/mnist.tfrecord", "--epochs 3", 0.8),
        # The largest class is a fifth of them.
        ("convnet", "clothing", "--image-size 32 --epochs 10 --augment flip", 0.3),
    ],
)
def test_it_generalises(model, data, flags, least_accuracy):
    result = result_of(f"train {model} --data {DATA / data} {flags} --validation 0.25")
    assert result["validation"]["metrics"]["accuracy"] >= least_accuracy


def test_cifar_validates_on_its_test_file():
    result = result_of(f"train convnet --data '{DATA}/tfrecord/cifar10_*' --epochs 15")
    assert result["validation"]["examples"] == 128
    assert result["metrics"]["accuracy"] > 0.8


def test_taxi_fares_are_learnt_from_scalars_with_gaps():
    flags = "--label fare --epochs 30 --validation 0.25 --metrics r2_score"
    assert result_of(f"train mlp --data {DATA}/tfrecord/taxi-00000-of-00012.gz {flags}")["metrics"]["r2_score"] > 0.8


def test_a_rotated_photograph_reaches_the_model_upright():
    keras.Sequential([keras.Input((12, 18, 3)), keras.layers.Flatten()]).save("pixels.keras")
    run(f"predict pixels.keras --data {DATA}/exif --out pixels.npy")
    upright, rotated = np.load("pixels.npy").astype(float)
    assert abs(upright - rotated).mean() < 2
    assert abs(upright - rotated[::-1]).mean() > 20
