"""What is particular to running on JAX's own client. make test-jax runs the other comparisons there."""

import subprocess
import time

import keras
import numpy as np
import pytest
from jax_models import Gate
from keras import layers
from twins import classifier, expect_same_fit, expect_same_variables, labelled, twins

import fulltilt
from fulltilt._command import PROGRAM

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.skipif(keras.backend.backend() != "jax", reason="the variables are JAX's only there")
X, Y = labelled()
QUIET = {"verbose": 0, "shuffle": False}


def gated():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(8), Gate(), layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    return model


@pytest.fixture
def crossings(monkeypatch):
    """The shapes of all that goes between the host and the devices."""
    from fulltilt._jax.resident import Resident
    from fulltilt._jax.runtime import JaxRuntime

    shapes = set()

    def watch(owner, name, arrays_in):
        original = getattr(owner, name)

        def watched(*arguments):
            shapes.update(tuple(each.shape) for each in arrays_in(*arguments))
            return original(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(JaxRuntime, "upload", lambda _, arrays: arrays)
    watch(JaxRuntime, "download", lambda _, buffers: buffers)
    watch(Resident, "_host_parts", lambda resident: [resident])
    monkeypatch.setattr("fulltilt._jax.resident._LEAST_BYTES_CHECKED_ON_DEVICE", 0)
    return shapes


@pytest.mark.parametrize("build", [classifier, gated])
def test_weights_stay_on_the_device_between_keras_and_the_engine(build, crossings):
    ours, theirs = twins(build)
    before = ours.weights[0].value
    copy = np.array(before)
    for fit in (fulltilt.fit, keras.Model.fit, fulltilt.fit):
        watcher = keras.callbacks.EarlyStopping("loss", patience=9)
        fit(ours, X, Y, epochs=2, callbacks=[watcher], **QUIET, **({"device": "jax"} if fit is fulltilt.fit else {}))
    theirs.fit(X, Y, epochs=6, **QUIET)
    expect_same_variables(ours, theirs)
    assert X.shape in crossings
    assert (6, 8) not in crossings
    np.testing.assert_array_equal(before, copy)


def wide():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(256), layers.Dense(256), layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.SGD(0.01, 0.9), "sparse_categorical_crossentropy")
    return model


def test_with_no_room_for_a_copy_the_steps_take_over_the_variables_memory(crossings):
    own = {"memory_limit": 1_500_000, "replicas": 1}
    ours, _ = expect_same_fit(wide, X, Y, epochs=2, device="jax", own=own)
    assert (256, 256) in crossings
    before = ours.get_weights()
    ours.optimizer.learning_rate = 1e30
    with pytest.raises(fulltilt.Error, match=r"NaN|infinite"):
        fulltilt.fit(ours, X, Y, device="jax", **own, **QUIET)
    keras.tree.map_structure(np.testing.assert_array_equal, ours.get_weights(), before)


def test_a_state_that_is_slow_to_move_to_the_host_is_not_kept_after_every_epoch(monkeypatch):
    from fulltilt._jax.runtime import JaxRuntime

    moves, unshare = [], JaxRuntime.unshare

    def slow_unshare(runtime, buffers, sources, may_copy):
        if not may_copy:
            moves.append(len(sources))
            time.sleep(0.3)
        return unshare(runtime, buffers, sources, may_copy)

    monkeypatch.setattr(JaxRuntime, "unshare", slow_unshare)
    # The copy itself, which only checks the values where they are, then takes next to no time.
    monkeypatch.setattr(JaxRuntime, "are_finite", lambda _, sources: [True] * len(sources))
    fulltilt.fit(wide(), X, Y, epochs=8, device="jax", memory_limit=1_500_000, replicas=1, **QUIET)
    # The initial state moves, and that after the first epoch. The next would be due after 30 seconds.
    assert len(moves) == 2


def test_a_model_moves_between_jax_and_the_cpu():
    ours, theirs = twins(classifier)
    for device in ("jax", "cpu", "jax"):
        fulltilt.fit(ours, X, Y, device=device, **QUIET)
    theirs.fit(X, Y, epochs=3, **QUIET)
    expect_same_variables(ours, theirs)


@pytest.mark.parametrize(
    ("platform", "device", "taken"), [("cpu", "auto", "cpu"), ("tpu", "auto", "jax"), ("gpu", "gpu", "jax")]
)
def test_the_client_is_taken_when_jax_holds_an_accelerator(monkeypatch, platform, device, taken):
    model = classifier()
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    assert fulltilt.fit(model, X, Y, device=device, **QUIET).run.device == taken


def test_too_many_replicas_are_refused():
    with pytest.raises(fulltilt.Error, match="99 replicas were asked for, and JAX has"):
        fulltilt.fit(classifier(), X, Y, device="jax", replicas=99)


@pytest.mark.parametrize("flags", ["--device jax", "--hosts auto"])
def test_the_bare_command_says_what_it_lacks(flags):
    np.savez("data.npz", x=X, y=Y)
    command = [PROGRAM, "train", "mlp", "--data", "data.npz", *flags.split()]
    assert "pip install fulltilt jax" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
