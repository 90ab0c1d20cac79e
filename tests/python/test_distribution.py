"""Models that were built for several devices. A framework sets those up once, so each back end gets a process."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from twins import classifier, labelled

import fulltilt

CASES = Path(__file__).with_name("distribution_cases.py")


@pytest.mark.peers
@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_a_distributed_model_trains_with_its_batch_unchanged(backend):
    settings = {"KERAS_BACKEND": backend, "JAX_NUM_CPU_DEVICES": "8"}
    subprocess.run([sys.executable, "-m", "pytest", CASES], env=os.environ | settings, check=True)


def under_strategy(class_name, has_workers):
    """The real ones would look for a TPU or for other hosts."""
    members = {"num_replicas_in_sync": 8, "extended": SimpleNamespace(_in_multi_worker_mode=lambda: has_workers)}
    model = classifier()
    vars(model)["_distribute_strategy"] = type(class_name, (), members)()
    return model


def test_a_tpu_strategy_is_an_error_that_shows_the_lines_to_replace():
    with pytest.raises(fulltilt.Error, match=r"(?s)replace.*TPUStrategy\(resolver\).*with.*get_strategy\(\).*write 8"):
        fulltilt.fit(under_strategy("TPUStrategyV2", False), *labelled())


def test_a_strategy_of_several_workers_is_an_error_that_shows_the_lines_to_replace():
    with pytest.raises(fulltilt.Error, match=r"(?s)replace.*MultiWorkerMirroredStrategy\(.*get_strategy\(\).*write 8"):
        fulltilt.predict(under_strategy("CollectiveAllReduceStrategy", True), labelled()[0])
