"""Real training on real data."""

import pytest
from command import FASHION_MNIST, result_of


@pytest.mark.usefixtures("default_plugin")
def test_mlp_reaches_88_percent_in_10_epochs(device):
    result = result_of(f"train mlp --data {FASHION_MNIST} --epochs 10 --batch-size 128 --device {device}")
    assert (result["steps"], result["validation"]["examples"]) == (4690, 10_000)
    assert result["validation"]["metrics"]["accuracy"] >= 0.88


def test_the_demo_reaches_90_percent():
    result = result_of(f"train convnet --data {FASHION_MNIST} --epochs 3 --batch-size 128 --device cpu")
    assert result["validation"]["metrics"]["accuracy"] >= 0.90
