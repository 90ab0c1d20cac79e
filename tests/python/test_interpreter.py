"""Living in someone's notebook: output, threads, interrupts and memory."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import nbclient
import nbformat
import numpy as np
import pytest
from command import ROOT
from twins import classifier, expect_same_variables, labelled, twins

import fulltilt

X, Y = labelled()


@pytest.mark.slow
def test_the_example_notebook_runs_with_a_bar_that_updates_in_place(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(fulltilt.__file__).parents[1]))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / "examples/python/quick_start.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.text for output in outputs if output.get("name") == "stdout")
    first_epoch = next(line for line in text.split("\n") if "epoch 1/" in line).split("\r")
    assert "░" in first_epoch[1]
    assert "val_accuracy" in first_epoch[-1]
    assert "\x1b" not in "".join(first_epoch)


@pytest.mark.parametrize(("verbose", "lines"), [(0, 0), (2, 3), ("auto", 3)])
def test_elsewhere_there_is_a_line_for_each_epoch(verbose, lines, capfd):
    fulltilt.fit(classifier(), X, Y, epochs=2, verbose=verbose, device="cpu")
    out, err = capfd.readouterr()
    assert (out.count("\n"), "\r" in out, err) == (lines, False, "")
    assert not verbose or out.startswith("device   cpu")


@pytest.mark.parametrize("steps_per_execution", ["auto", 100_000])
def test_another_thread_runs_and_its_interrupt_leaves_the_weights_so_far(steps_per_execution, device):
    ours, again = twins(classifier)
    x, y = np.tile(X, (100_000, 1)), np.tile(Y, 100_000)
    options = {"batch_size": 1, "verbose": 0, "shuffle": False, "device": device}

    def steps_until_interrupt(seconds):
        # The engine calls no Python within an epoch, so only a released lock lets the timer go on.
        timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
        callback = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: timer.start())
        with pytest.raises(KeyboardInterrupt):
            fulltilt.fit(ours, x, y, callbacks=[callback], steps_per_execution=steps_per_execution, **options)
        return int(ours.optimizer.iterations.numpy())

    # No one delay falls after the first step and before the last on every machine.
    steps = next(filter(None, (steps_until_interrupt(0.02 * 2**i) for i in range(12))))
    assert steps < len(x)
    fulltilt.fit(again, x[:steps], y[:steps], **options)
    expect_same_variables(ours, again)


def test_threads_take_turns_at_one_model():
    model = classifier()
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: fulltilt.fit(model, X, Y, 1, verbose=0).run, range(8)))
    assert int(model.optimizer.iterations.numpy()) == sum(run.steps for run in runs) == 8 * 70


def test_a_loaders_thread_that_calls_back_is_an_error_and_no_deadlock():
    class Mining(keras.utils.PyDataset):
        num_batches = 2

        def __getitem__(self, index):
            return X, fulltilt.predict(model, X, verbose=0).argmax(1)

    model = classifier()
    with pytest.raises(fulltilt.Error, match="another thread is training"):
        fulltilt.fit(model, Mining(workers=2), verbose=0)


def test_an_interrupt_in_the_write_back_leaves_a_whole_model(monkeypatch):
    ours, theirs = twins(classifier)
    fulltilt.fit(theirs, X, Y, verbose=0)
    # Making a variable assigns to it too.
    ours.optimizer.build(ours.trainable_variables)
    assign, calls = type(ours.weights[0])._direct_assign, itertools.count()

    def interrupted(variable, value):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return assign(variable, value)

    monkeypatch.setattr(type(ours.weights[0]), "_direct_assign", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fulltilt.fit(ours, X, Y, verbose=0)
    expect_same_variables(ours, theirs)


def test_the_interpreter_may_end_while_a_daemon_trains():
    code = """if True:
        import threading, keras, fulltilt, twins
        began = threading.Event()
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: began.set())]
        arguments = (twins.classifier(), *twins.labelled(), 1, 10**8, 0, callbacks)
        threading.Thread(target=fulltilt.fit, args=arguments, daemon=True).start()
        began.wait()
    """
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True)


def peak_memory():
    return (
        int(
            next(
                line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
            ).split()[1]
        )
        * 1024
    )


def test_arrays_are_not_copied():
    model = keras.Sequential([keras.Input((5000,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    x, y = np.full((20_000, 5000), 1e-3, "float32"), np.zeros(20_000, "float32")
    x.flags.writeable = False
    # This sets the peak to the present use.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    fulltilt.fit(model, x, y, verbose=0, validation_split=0.5, device="cpu")
    assert peak_memory() - before < x.nbytes / 4


def test_neither_the_data_nor_the_model_is_kept_alive(device):
    model, x = classifier(), X.copy()
    fulltilt.fit(model, x, Y, verbose=0, validation_split=0.2, device=device)
    fulltilt.predict(model, x, verbose=0, device=device)
    references = [weakref.ref(model), weakref.ref(x)]
    del x
    assert references[1]() is None
    del model
    keras.utils.clear_session()
    gc.collect()
    assert references[0]() is None
