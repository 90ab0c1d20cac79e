"""Under `fulltilt.enable()`, Keras's own methods run in Fulltilt, and what it refuses runs in Keras as if untried."""

import gc
import inspect
import os
import subprocess
import sys
import threading
import weakref
from contextlib import contextmanager

import keras
import numpy as np
import pytest
from test_callbacks import Recorder
from twins import classifier, expect_close, expect_same_results, expect_same_variables, labelled, twins

import fulltilt
from fulltilt._attempt import Attempt
from fulltilt._replay import Replayable

X, Y = labelled(64)
QUIET = {"verbose": 0}
IN_ORDER = QUIET | {"shuffle": False}
EXPORTS = keras.backend.backend() != "torch"

pytestmark = pytest.mark.filterwarnings("error::fulltilt.FallbackWarning")


@contextmanager
def enabled(**options):
    fulltilt.enable(**{"device": "cpu"} | options)
    try:
        yield
    finally:
        fulltilt.disable()


def refused(reason):
    return pytest.warns(fulltilt.FallbackWarning, match=f"(?s)runs in Keras, not in Fulltilt: .*{reason}")


def ran_in_keras(model, task):
    """Keras keeps the function that it has made for a task."""
    return getattr(model, f"{task}_function") is not None


def batches(count=4):
    """It fills the same arrays for each batch, as loaders do that want to save allocations."""
    x, y = np.empty_like(X[:16]), np.empty_like(Y[:16])
    for number in range(count):
        rows = slice(16 * (number % 4), 16 * (number % 4 + 1))
        x[:], y[:] = X[rows], Y[rows]
        yield x, y


def fresh_batches(count=4):
    return ((x.copy(), y.copy()) for x, y in batches(count))


class CallsPython(keras.layers.Layer):
    """No compiled step can hold it, which shows only when the step is traced."""

    traces = 0

    def call(self, x):
        type(self).traces += 1
        if keras.backend.backend() == "jax":
            return sys.modules["jax"].pure_callback(np.tanh, sys.modules["jax"].ShapeDtypeStruct(x.shape, x.dtype), x)
        if keras.backend.backend() == "tensorflow":
            tf = sys.modules["tensorflow"]
            return tf.ensure_shape(tf.numpy_function(np.tanh, [x], x.dtype), x.shape)
        return x.tanh() if x.isfinite().all() else x

    def compute_output_shape(self, shape):
        return shape


def uncompilable():
    model = keras.Sequential([keras.Input((6,)), CallsPython(), keras.layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    return model


UNCOMPILABLE = "back into Python" if EXPORTS else "branches on a tensor"


def test_the_three_methods_run_in_fulltilt_with_the_results_of_keras():
    def use(model):
        history = model.fit(X, Y, 16, 2, validation_split=0.25, **IN_ORDER)
        return history, model.evaluate(X, Y, return_dict=True, **QUIET), model.predict(X, **QUIET)

    ours, theirs = twins(classifier)
    with enabled(steps_per_execution=1, memory_limit="1GiB"):
        history, scores, outputs = use(ours)
    expected = use(theirs)
    assert (history.run.device, history.run.executions) == ("cpu", 6)
    expect_same_results(history.history, expected[0].history)
    expect_same_results(scores, expected[1])
    expect_close(outputs, expected[2])
    expect_same_variables(ours, theirs)
    for task in ("train", "test", "predict"):
        assert not ran_in_keras(ours, task)
        assert ran_in_keras(theirs, task)


def test_disable_leaves_no_trace():
    def state():
        return keras.Model.fit, keras.Model.evaluate, keras.Model.predict, list(sys.meta_path)

    before, model = state(), classifier()
    with enabled():
        fulltilt.enable()
        kept = model.predict
        assert state() != before
        assert inspect.signature(keras.Model.fit) == inspect.signature(before[0])
    fulltilt.disable()
    assert state() == before
    kept(X, **QUIET)
    assert ran_in_keras(model, "predict")


def test_a_wrapper_that_another_library_adds_survives(monkeypatch):
    trainer, calls = next(base for base in keras.Model.__mro__ if "fit" in vars(base)), []
    with enabled():
        inner = trainer.fit
        monkeypatch.setattr(trainer, "fit", lambda *given, **named: calls.append(1) or inner(*given, **named))
    with enabled():
        assert classifier().fit(X, Y, **QUIET).run.steps == 2
    assert calls == [1]
    monkeypatch.undo()
    fulltilt.disable()
    assert trainer.fit is inner.__wrapped__


@pytest.mark.parametrize("options", [{"precision": "float8"}, {"threads": 0}, {"memory_limit": "much"}, {"device": 0}])
def test_a_bad_keyword_is_an_error_at_once(options):
    before = keras.Model.fit
    with pytest.raises((fulltilt.Error, TypeError)):
        fulltilt.enable(**options)
    assert keras.Model.fit is before


def test_an_overridden_fit_runs_round_fulltilts():
    class Doubling(keras.Sequential):
        def fit(self, x, y, **named):
            return super().fit(np.tile(x, (2, 1)), np.tile(y, 2), **named)

    model = Doubling([keras.Input((6,)), keras.layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    with enabled():
        assert model.fit(X, Y, **QUIET).run.examples == 2 * len(X)


def test_callbacks_and_other_threads_predict_with_the_current_weights():
    def use(model):
        seen = []
        watcher = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(model.predict(X, **QUIET)))
        model.fit(X, Y, epochs=2, callbacks=[watcher], **IN_ORDER)
        threads = [threading.Thread(target=lambda: seen.append(model.predict(X, **QUIET))) for _ in range(2)]
        for thread in threads:
            thread.start()
            # Keras on JAX takes the variables out of the model while it predicts.
            model is ours or thread.join()
        for thread in threads:
            thread.join()
        return np.array(seen)

    ours, theirs = twins(classifier)
    with enabled():
        seen = use(ours)
    assert len(seen) == 4
    expect_close(seen, use(theirs))
    assert not ran_in_keras(ours, "predict")


@pytest.mark.parametrize("is_stream", [False, True], ids=["arrays", "generator"])
def test_after_a_refusal_keras_gets_every_batch_and_no_callback_gets_a_hook_twice(is_stream):
    def use(model, recorder):
        def data():
            return {"x": fresh_batches()} if is_stream else {"x": X, "y": Y, "batch_size": 16}

        named = QUIET | {"callbacks": [recorder]}
        validation = (
            {"validation_data": fresh_batches(), "validation_steps": 2} if is_stream else {"validation_split": 0.25}
        )
        history = model.fit(**data(), **validation, **named, steps_per_epoch=3, shuffle=False).history
        steps = {"steps": 4} if is_stream else {}
        loss = model.evaluate(**data(), **named, **steps)
        return history, loss, model.predict(data()["x"], **named, **steps)

    ours, theirs = twins(uncompilable)
    own, other = Recorder(), Recorder()
    attributes = dict(vars(own))
    with enabled(), refused(UNCOMPILABLE) as caught:
        history, loss, outputs = use(ours, own)
    expected = use(theirs, other)
    said = [each for each in caught if each.category is fulltilt.FallbackWarning]
    assert [(str(each.message).split()[0], each.filename) for each in said] == [
        (method, __file__) for method in ("fit", "evaluate", "predict")
    ]
    assert own.calls == other.calls
    expect_close(own.values, other.values)
    expect_same_results(history, expected[0])
    expect_close(loss, expected[1])
    expect_close(outputs, expected[2])
    expect_same_variables(ours, theirs)
    assert all(vars(own)[name] is hook for name, hook in attributes.items() if name.startswith("on_"))
    assert vars(own).keys() == attributes.keys()


def test_batches_that_were_read_ahead_are_replayed_as_they_were_yielded():
    source = batches(9)
    replayable = Replayable(source, Attempt())
    for _ in range(3):
        next(replayable)
    replay = replayable.replay()
    expect_close(np.concatenate([next(replay)[0] for _ in range(4)]), X)
    replay.close()
    assert len(list(source)) == 5


def test_a_backup_is_restored_once_when_keras_takes_over():
    def use(model, folder):
        def interrupt(epoch, _):
            if epoch == 1:
                raise KeyboardInterrupt

        backup = keras.callbacks.BackupAndRestore(folder)
        with pytest.raises(KeyboardInterrupt):
            callbacks = [backup, keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)]
            model.fit(X, Y, epochs=3, callbacks=callbacks, **IN_ORDER)
        model = uncompilable()
        return model, model.fit(X, Y, epochs=3, callbacks=[keras.callbacks.BackupAndRestore(folder)], **IN_ORDER)

    first, second = twins(uncompilable)
    with enabled(), refused(UNCOMPILABLE):
        ours, history = use(first, "ours")
    theirs, expected = use(second, "theirs")
    assert history.epoch == expected.epoch == [1, 2]
    expect_same_variables(ours, theirs)


def test_a_step_that_cannot_be_compiled_is_tried_and_reported_once():
    model = uncompilable()
    with enabled():
        with refused(UNCOMPILABLE):
            model.predict(X, **QUIET)
        traces = CallsPython.traces
        model.predict(X, **QUIET)
    # PyTorch runs the layer's Python for each of the two batches.
    assert CallsPython.traces == traces + (0 if EXPORTS else 2)


def test_a_refusal_of_the_data_does_not_keep_the_model_in_keras():
    def build():
        model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3)])
        model.compile("sgd", "mse")
        return model

    ours, theirs = twins(build)
    # Keras broadcasts these targets.
    with enabled():
        with refused("shape"):
            ours.fit(X, X[:, :1], **IN_ORDER)
        assert ours.fit(X, X[:, :3], **IN_ORDER).run.steps == 2
    theirs.fit(X, X[:, :1], **IN_ORDER)
    theirs.fit(X, X[:, :3], **IN_ORDER)
    expect_same_variables(ours, theirs)


class OwnEvaluate(keras.Sequential):
    def evaluate(self, *given, **named):
        return super().evaluate(*given, **named) | {"own": 1.0}


class OwnFunction(keras.Sequential):
    def make_train_function(self, force=False):
        super().make_train_function(force)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (OwnEvaluate, "overrides evaluate"),
        (OwnFunction, "overrides make_train_function"),
        (keras.Sequential, "run_eagerly"),
        (keras.Sequential, "max_epochs"),
    ],
)
def test_a_change_to_the_loop_of_keras_is_left_to_keras(kind, reason, monkeypatch):
    model = kind([keras.Input((6,)), keras.layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=reason == "run_eagerly")
    monkeypatch.setattr(keras.src.backend.config, "_MAX_EPOCHS", 5 if reason == "max_epochs" else None)
    with enabled(), refused(reason) as caught:
        history = model.fit(X, Y, validation_split=0.5, **QUIET).history
    assert [each.category for each in caught].count(fulltilt.FallbackWarning) == 1
    assert ran_in_keras(model, "train")
    assert ("val_own" in history) == (kind is OwnEvaluate)


def test_after_a_refusal_keras_prints_its_own_progress(capsys):
    with enabled(), refused(UNCOMPILABLE):
        uncompilable().fit(X, Y, epochs=2, validation_split=0.5, verbose=2)
    printed = capsys.readouterr().out
    assert printed.count("Epoch ") == printed.count("- val_loss: ") == 2


def test_no_model_is_kept_alive():
    model = classifier()
    with enabled():
        model.fit(fresh_batches(), **QUIET)
        model.predict(fresh_batches(), **QUIET)
        reference, model = weakref.ref(model), None
        gc.collect()
        assert reference() is None


def test_the_warning_can_be_made_an_error():
    model = uncompilable()
    with enabled():
        for _ in range(2):
            with pytest.raises(fulltilt.FallbackWarning):
                model.fit(X, Y, **QUIET)
    assert not ran_in_keras(model, "train")


@pytest.mark.parametrize("hook", ["on_train_begin", "on_epoch_begin", "on_train_batch_end", "on_train_end"])
def test_an_error_of_a_callback_is_not_a_refusal(hook):
    def fail(*_, **__):
        raise fulltilt.Error("the callback's own")

    model = classifier()
    with enabled(), pytest.raises(fulltilt.Error, match="the callback's own"):
        model.fit(X, Y, callbacks=[keras.callbacks.LambdaCallback(**{hook: fail})], **QUIET)


def test_an_error_of_a_generator_is_not_a_refusal():
    def failing():
        yield from batches(1)
        raise TypeError("the generator's own")

    with enabled(), pytest.raises(TypeError, match="the generator's own"):
        classifier().predict(failing(), **QUIET)


@pytest.mark.parametrize("method", ["fit", "evaluate"])
def test_an_error_after_the_first_step_is_not_a_refusal(method):
    def stream():
        yield from batches(3)
        yield X[:16], Y[:16] + 7

    with enabled(steps_per_execution=1), pytest.raises(fulltilt.Error, match="batch 3"):
        getattr(classifier(), method)(stream(), **QUIET)


def test_a_loss_that_diverges_is_not_a_refusal():
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e20), "mse")
    with enabled(), pytest.raises(fulltilt.Error, match="the loss became"):
        model.fit(X, Y, batch_size=8, **QUIET)


def run_script(script, **environment):
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    subprocess.run([sys.executable, "-c", script], env=settings, check=True)


IMPORTED_LATER = """
import sys, fulltilt
fulltilt.enable(device="cpu")
assert not {"keras", "jax", "tensorflow", "torch"} & sys.modules.keys()
from twins import classifier, labelled
assert classifier().fit(*labelled(), verbose=0).run.steps == 3
"""


@pytest.mark.slow
def test_keras_may_be_imported_after_enable():
    run_script(IMPORTED_LATER)


KERAS_2 = """
import fulltilt, numpy as np, pytest
fulltilt.enable()
import tf_keras
model = tf_keras.Sequential([tf_keras.layers.Dense(1, input_shape=(2,))])
model.compile("sgd", "mse")
with pytest.warns(fulltilt.FallbackWarning, match="must be a Keras 3 model") as caught:
    model.fit(np.ones((8, 2)), np.ones(8), validation_split=0.5, verbose=0)
assert [each.category for each in caught].count(fulltilt.FallbackWarning) == 1
assert model.optimizer.iterations == 1
"""


@pytest.mark.peers
def test_a_model_of_keras_2_runs_in_keras_2_with_a_warning():
    run_script(KERAS_2)


IN_IPYTHON = """
from IPython.core.interactiveshell import InteractiveShell
from twins import classifier, labelled
shell, model = InteractiveShell(), classifier()
for magic, is_enabled in (("%load_ext fulltilt", True), ("%unload_ext fulltilt", False)):
    shell.run_cell(magic).raise_error()
    assert hasattr(model.fit(*labelled(), verbose=0), "run") == is_enabled
"""


@pytest.mark.slow
def test_the_extension_of_ipython_enables_and_disables(tmp_path):
    run_script(IN_IPYTHON, IPYTHONDIR=str(tmp_path))
