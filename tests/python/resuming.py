"""Stopping a run, resuming it in a model that is built anew, and comparing it with one that never stopped."""

import signal

import keras
import numpy as np
import pytest
from numpy.testing import assert_equal

import fulltilt


class CrashError(Exception):
    pass


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def crash():
    raise CrashError


class Stopper(keras.callbacks.Callback):
    """Calls `action` after a step, which is counted from the start of the run."""

    def __init__(self, step=None, action=press_ctrl_c):
        super().__init__()
        self.step, self.action, self.steps = step, action, 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        if self.steps == self.step:
            self.action()


def seeded(build, seed=0):
    """Keras's names go on counting, as in a notebook whose cell runs again."""
    keras.utils.set_random_seed(seed)
    return build()


def values_of(model):
    optimizers = [each for each in vars(model).values() if isinstance(each, keras.optimizers.Optimizer)]
    return [np.array(each.numpy()) for owner in (model, *optimizers) for each in owner.variables]


def expect_same_run(model, history, unbroken, expected):
    """Metrics are compared by their position, as their names may differ by Keras's count."""
    assert history.epoch == expected.epoch
    assert_equal(list(history.history.values()), list(expected.history.values()))
    assert_equal(history.run.step_losses, expected.run.step_losses)
    assert_equal(values_of(model), values_of(unbroken))


def expect_exact_resume(build, data, stops, callbacks=list, action=press_ctrl_c, **options):
    """`data` and `callbacks` make their arguments anew. Returns the last model, its History, and the unbroken one's."""
    options = {"verbose": 0, "device": "cpu"} | options
    every = options.pop("checkpoint_every", None)
    unbroken = seeded(build)
    expected = fulltilt.fit(unbroken, **data(), callbacks=[*callbacks(), Stopper()], **options)
    options |= {"out": "run", "resume": True, "checkpoint_every": every}
    for stop in stops:
        with pytest.raises(KeyboardInterrupt if action is press_ctrl_c else CrashError):
            fulltilt.fit(seeded(build), **data(), callbacks=[*callbacks(), Stopper(stop, action)], **options)
    model = seeded(build)
    # Nothing may come from the new model's own weights.
    for weight in model.weights:
        weight.assign(weight + 1)
    history = fulltilt.fit(model, **data(), callbacks=[*callbacks(), Stopper()], **options)
    expect_same_run(model, history, unbroken, expected)
    return model, history, expected
