"""`fit` with a run folder: a resumed run is the unbroken one, bit for bit, and no run is lost or mixed with another."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from command import BUILD, DEVICES, error_of, rows_of
from corpus import PROGRAMS
from corpus.parts import BATCH
from corpus.registry import BACKEND
from keras import callbacks, layers
from numpy.testing import assert_equal
from resuming import CrashError, Stopper, crash, expect_exact_resume, expect_same_run, press_ctrl_c, seeded, values_of
from twins import classifier, expect_same_variables, labelled, twins

import fulltilt

X, Y = labelled(40)
QUIET = {"verbose": 0, "device": "cpu"}
slow = pytest.mark.slow


def arrays():
    """Four steps an epoch."""
    return {"x": X, "y": Y % 2, "batch_size": 8, "validation_split": 0.2}


class Noise(layers.Layer):
    """It draws in validation too."""

    def __init__(self, level=0.1):
        super().__init__()
        self.level, self.seeds = level, keras.random.SeedGenerator()

    def call(self, x):
        return x + self.level * keras.random.uniform(keras.ops.shape(x), seed=self.seeds)


def around(middle, rate=0.05):
    frozen = layers.Dense(4, "tanh", trainable=False)
    model = keras.Sequential([keras.Input((6,)), frozen, layers.Dense(4), middle, layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(rate), "binary_crossentropy", metrics=[keras.metrics.Precision()])
    return model


def native():
    return around(layers.Dropout(0.2))


def exported():
    return around(Noise())


both_kinds = pytest.mark.parametrize("build", [native, exported])
native_first = pytest.mark.parametrize("build", [native, pytest.param(exported, marks=slow)])


def stateful_callbacks():
    return [
        callbacks.LearningRateScheduler(lambda _, rate: 0.9 * rate),
        callbacks.ReduceLROnPlateau(patience=1, factor=0.5, min_delta=10),
        callbacks.EarlyStopping(patience=3, min_delta=10, restore_best_weights=True),
    ]


@both_kinds
def test_a_run_resumes_exactly_within_an_epoch_with_its_callbacks(build):
    model, history, _ = expect_exact_resume(build, arrays, [10], stateful_callbacks, epochs=9)

    # Only the first epoch counts as an improvement.
    assert history.epoch == [0, 1, 2, 3]
    name = model.metrics[1].metrics[0].name
    assert set(history.history) == {"loss", name, "val_loss", f"val_{name}", "learning_rate"}
    rows = rows_of("run/history.csv")
    assert [float(row["loss"]) for row in rows] == pytest.approx(history.history["loss"], 1e-7)
    assert all(all(row.values()) for row in rows)
    assert json.loads(Path("run/run.json").read_text())["kept_epoch"] == 1
    assert "val_loss" not in Path("run/steps.csv").read_text() and Path("run/report.html").exists()
    if build is native:
        saved = keras.saving.load_model("run/model.keras")
    else:
        saved = build()
        saved.optimizer.build(saved.trainable_variables)
        saved.load_weights("run/model.weights.h5")
        assert "load_weights" in error_of("predict run --data x.npy --out y.npy")
    assert_equal(saved.get_weights(), model.get_weights())


@slow
@both_kinds
@pytest.mark.parametrize(("action", "every"), [(press_ctrl_c, None), (crash, None), (crash, 1)])
def test_a_run_resumes_exactly_after_any_step(build, action, every, device):
    stops = [1, 3, 4, 5, 8, 9, 13]
    expect_exact_resume(
        build, arrays, stops, stateful_callbacks, action, epochs=9, checkpoint_every=every, device=device
    )


@slow
@both_kinds
@pytest.mark.parametrize(
    "options",
    [
        {"replicas": 2, "scale_lr": True},
        {"precision": "float16", "seed": 3, "device": DEVICES[1]},
        {"accumulate": 2, "initial_epoch": 1},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_run_resumes_exactly_with_other_keywords(build, options):
    expect_exact_resume(build, arrays, [6], epochs=4, **options)


@slow
@both_kinds
def test_ctrl_c_around_an_epochs_steps_repeats_no_hook(build):
    for hook in ("on_epoch_begin", "on_test_begin", "on_epoch_end"):
        calls = []

        def interrupt(*_, calls=calls):
            calls.append(None)
            if len(calls) == 2:
                press_ctrl_c()

        def given(action, hook=hook):
            return [*stateful_callbacks(), callbacks.LambdaCallback(**{hook: action})]

        options = arrays() | QUIET | {"epochs": 3}
        unbroken = seeded(build)
        expected = fulltilt.fit(unbroken, callbacks=given(lambda *_: None), **options)
        with pytest.raises(KeyboardInterrupt):
            fulltilt.fit(seeded(build), callbacks=given(interrupt), out=hook, **options)
        model = seeded(build)
        history = fulltilt.fit(model, callbacks=given(lambda *_: None), out=hook, resume=True, **options)
        expect_same_run(model, history, unbroken, expected)


@native_first
def test_the_same_objects_resume_and_a_finished_run_is_only_loaded(build):
    unbroken = seeded(build)
    expected = fulltilt.fit(unbroken, callbacks=stateful_callbacks(), epochs=3, **arrays(), **QUIET)
    model, given = seeded(build), stateful_callbacks()
    for epochs in (2, 3):
        history = fulltilt.fit(model, callbacks=given, epochs=epochs, out="run", resume=True, **arrays(), **QUIET)
    expect_same_run(model, history, unbroken, expected)

    model = seeded(build)
    history = fulltilt.fit(model, callbacks=stateful_callbacks(), epochs=3, out="run", resume=True, **arrays(), **QUIET)
    expect_same_run(model, history, unbroken, expected)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.keras_hub if program.needs_hub else pytest.mark.corpus)
        for name, program in PROGRAMS.items()
        if BACKEND in program.backends
    ],
)
def test_each_program_of_the_corpus_resumes_exactly(name):
    def start(stop=None, **options):
        job = seeded(PROGRAMS[name].make)
        data = {"x": job.x, "y": job.y, "sample_weight": job.sample_weight}
        if job.validates:
            data["validation_data"] = keras.utils.pack_x_y_sample_weight(*data.values())
        data |= {} if hasattr(job.x, "element_spec") else {"batch_size": BATCH}
        given = [*job.options.get("callbacks", ()), Stopper(stop)]
        return job, fulltilt.fit(job.model, **data, **job.options | {"callbacks": given}, **options, **QUIET, epochs=3)

    unbroken, expected = start()
    with pytest.raises(KeyboardInterrupt):
        start(4, out="run")
    job, history = start(out="run", resume=True)
    expect_same_run(job.model, history, unbroken.model, expected)
    assert_equal([each.numpy() for each in job.outside], [each.numpy() for each in unbroken.outside])


SCRIPT = """
import os, sys
import numpy as np
import fulltilt
import test_run_folder as test
from resuming import Stopper, seeded, values_of

kind, out, stop, number = sys.argv[1:]
model = seeded(getattr(test, kind))
stopper = Stopper(int(stop), lambda: os.kill(os.getpid(), int(number)))
options = test.arrays() | test.QUIET | {"out": out, "resume": True, "checkpoint_every": 3, "epochs": 9}
history = fulltilt.fit(model, callbacks=[*test.stateful_callbacks(), stopper], **options)
np.savez(f"{out}.npz", history.run.step_losses, *history.history.values(), *values_of(model))
"""


@slow
@pytest.mark.parametrize("kind", ["native", "exported"])
def test_a_killed_process_resumes_in_another(kind):
    def status(*arguments):
        folders = [BUILD / "python", Path(__file__).parent, Path(__file__).parents[1] / "cli"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
        command = [sys.executable, "-c", SCRIPT, kind, *map(str, arguments)]
        return subprocess.run(command, env=environment, check=False).returncode

    assert status("unbroken", 0, 0) == 0
    assert status("run", 5, signal.SIGTERM.value) == -signal.SIGTERM
    assert max(Path("run/checkpoints").iterdir()).name == "step-000000000005.safetensors"
    assert status("run", 11, signal.SIGKILL.value) == -signal.SIGKILL
    assert status("run", 0, 0) == 0
    assert_equal(dict(np.load("run.npz")), dict(np.load("unbroken.npz")))


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_is_neither_replaced_unasked_nor_resumed_with_other_settings():
    def fit(build=native, **changes):
        options = arrays() | QUIET | {"epochs": 2, "out": "run", "callbacks": [callbacks.CSVLogger("log.csv")]}
        return fulltilt.fit(seeded(build), **options | changes)

    fit()
    before = files_in(".")
    with pytest.raises(fulltilt.Error, match=r"already holds a run; pass resume=True .* overwrite=True"):
        fit()
    for changes, difference in [
        ({"x": X + 1}, "data was"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"validation_freq": 2}, "validation_freq was 1, and is now 2"),
        ({"callbacks": [callbacks.EarlyStopping()]}, "callbacks was none, and is now EarlyStopping"),
        ({"build": lambda: around(layers.Dropout(0.3))}, "model was"),
        ({"build": lambda: around(layers.Dropout(0.2), rate=0.5)}, "learning_rate was 0.05, and is now 0.5"),
        ({"epochs": 1}, "resume it with more epochs"),
    ]:
        with pytest.raises(fulltilt.Error, match=difference):
            fit(resume=True, **changes)
    assert files_in(".") == before

    assert fit(overwrite=True, epochs=1).epoch == [0]
    assert len(rows_of("run/history.csv")) == 1


@slow
def test_an_exported_model_with_other_options_is_refused():
    fulltilt.fit(seeded(exported), out="run", **arrays(), **QUIET)
    with pytest.raises(fulltilt.Error, match="model was"):
        fulltilt.fit(seeded(lambda: around(Noise(0.2))), out="run", resume=True, **arrays(), **QUIET)
    model = seeded(exported)
    model.compile(keras.optimizers.Adam(0.05, beta_1=0.5), "mse")
    with pytest.raises(fulltilt.Error, match=r"(?s)loss was binary_crossentropy, and is now mse.*beta_1=0\.5"):
        fulltilt.fit(model, out="run", resume=True, **arrays(), **QUIET)

    fulltilt.fit(seeded(native), out="run", overwrite=True, **arrays(), **QUIET)
    assert not Path("run/model.weights.h5").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": True}, "need a run folder"),
        ({"out": "run", "resume": "run"}, "must be True or False"),
        ({"out": "run", "resume": True, "overwrite": True}, "not both"),
        ({"out": "gs://bucket/run"}, "on this machine"),
        ({"out": 3}, "path of a folder"),
        ({"out": "run", "checkpoint_every": 0}, "checkpoint_every must be from 1"),
        ({"out": "run", "callbacks": [callbacks.BackupAndRestore("backup")]}, "drop the callback"),
    ],
)
def test_mistaken_keywords_are_errors(options, message):
    with pytest.raises((fulltilt.Error, TypeError), match=message):
        fulltilt.fit(classifier(), X, Y, **QUIET, **options)
    assert not Path("run").exists()


class Tally:
    def __init__(self):
        self.total = 0.0


class Perturb(callbacks.Callback):
    """Its effect on the weights depends on every kind of state that it has."""

    def __init__(self):
        super().__init__()
        self.random, self.tally, self.count = np.random.default_rng(0), Tally(), keras.Variable(0.0)
        self.losses, self.data = {}, np.zeros(100_000)

    def on_train_begin(self, logs=None):
        self.first, self.weight = self.model.get_weights(), self.model.weights[-1]

    def on_epoch_end(self, epoch, logs=None):
        self.losses[epoch] = np.float32(logs["loss"])
        self.tally.total += self.random.normal()
        self.count.assign_add(1.0)
        change = sum(self.losses.values()) + self.tally.total + self.count.numpy() + self.first[-1]
        self.weight.assign_add(0.01 * change)
        logs["change"] = change


def test_a_users_callback_and_the_loggers_resume_after_a_crash():
    saved = []

    class Best(callbacks.ModelCheckpoint):
        def _save_model(self, epoch, batch, logs):
            saved.extend([epoch] * self._should_save_model(epoch, batch, logs, ""))

    def given():
        # The rate only falls, so only the first epoch's is the best.
        best = Best("best.keras", "learning_rate", save_best_only=True, mode="max")
        return [Perturb(), stateful_callbacks()[0], best, callbacks.CSVLogger("log.csv")]

    expect_exact_resume(native, arrays, [10], given, crash, epochs=4)
    assert saved == [0, 0]
    assert [row["epoch"] for row in rows_of("log.csv")] == ["0", "1", "2", "3"]
    assert max(Path("run/checkpoints").iterdir()).stat().st_size < Perturb().data.nbytes / 10


def test_a_log_loses_the_epoch_that_no_checkpoint_has():
    def fit(on_epoch_end):
        given = [callbacks.CSVLogger("log.csv"), callbacks.LambdaCallback(on_epoch_end=on_epoch_end)]
        fulltilt.fit(seeded(native), callbacks=given, epochs=3, out="run", resume=True, **arrays(), **QUIET)

    with pytest.raises(CrashError):
        fit(lambda epoch, _: epoch == 1 and crash())
    fit(lambda *_: None)
    rows = rows_of("log.csv")
    assert [row["epoch"] for row in rows] == ["0", "1", "2"]
    assert "NA" not in rows[2].values()


def test_state_that_cannot_be_stored_is_refused_by_name():
    class Chooser(callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.rule = lambda: epoch

    def fit(callback, epochs):
        return fulltilt.fit(
            seeded(native), callbacks=[callback], epochs=epochs, out="run", resume=True, **arrays(), **QUIET
        )

    with pytest.warns(UserWarning, match="Chooser keeps a function in `rule`"):
        fit(Chooser(), 1)
    with pytest.raises(fulltilt.Error, match=r"Chooser had something in `rule`.*fulltilt_state"):
        fit(Chooser(), 2)
    declared = Chooser()
    declared.fulltilt_state = []
    assert fit(declared, 2).epoch == [0, 1]


class Batches(keras.utils.PyDataset):
    def __init__(self, seed=0):
        super().__init__()
        self.random, self.order = np.random.default_rng(seed), np.arange(32)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        rows = self.order[8 * index : 8 * index + 8]
        return X[rows], Y[rows] % 2

    def on_epoch_end(self):
        self.random.shuffle(self.order)


def endless():
    generator = np.random.default_rng(0)
    while True:
        rows = generator.integers(0, len(X), 8)
        yield X[rows], Y[rows] % 2


def shuffled_by_tensorflow():
    import tensorflow as tf

    tf.random.set_seed(0)
    return {"x": tf.data.Dataset.from_tensor_slices((X[:32], Y[:32] % 2)).shuffle(32, seed=1).batch(8).prefetch(2)}


def shuffled_by_torch():
    import torch

    data = torch.utils.data.TensorDataset(torch.tensor(X[:32]), torch.tensor(Y[:32] % 2))
    return {"x": torch.utils.data.DataLoader(data, 8, shuffle=True, generator=torch.Generator().manual_seed(0))}


@native_first
@pytest.mark.filterwarnings("error:.*other batches")
@pytest.mark.parametrize(
    "data",
    [
        pytest.param(lambda: {"x": Batches(), "validation_data": (X, Y % 2)}, id="dataset"),
        pytest.param(lambda: {"x": Batches(), "steps_per_epoch": 4}, id="counted", marks=slow),
        pytest.param(lambda: {"x": endless(), "steps_per_epoch": 4}, id="generator", marks=slow),
        pytest.param(shuffled_by_tensorflow, marks=pytest.mark.peers),
        pytest.param(shuffled_by_torch, marks=pytest.mark.peers),
    ],
)
def test_a_seeded_stream_resumes_exactly(build, data):
    model, _, _ = expect_exact_resume(build, data, [4, 10], epochs=4)
    finished = seeded(build)
    fulltilt.fit(finished, **data(), callbacks=[Stopper()], epochs=4, out="run", resume=True, **QUIET)
    assert_equal(values_of(finished), values_of(model))


def test_a_stream_that_gives_other_batches_is_noticed():
    fulltilt.fit(seeded(native), Batches(), epochs=2, out="run", **QUIET)
    with pytest.warns(UserWarning, match="gives other batches than before"):
        fulltilt.fit(seeded(native), Batches(seed=1), epochs=3, out="run", resume=True, **QUIET)


@slow
def test_outputs_with_automatic_names_resume_after_many_epochs():
    def build():
        x = keras.Input((6,))
        model = keras.Model(x, [layers.Dense(1, "sigmoid")(2 * x), layers.Dense(1, "sigmoid")(x)])
        optimizer = keras.optimizers.AdamW(0.01)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        model.compile(optimizer, ["mse", "mae"], metrics=[[keras.metrics.AUC()], [keras.metrics.AUC()]])
        return model

    expect_exact_resume(build, lambda: arrays() | {"y": [Y % 2, Y // 2]}, [150, 155], epochs=40)
    rows = rows_of("run/history.csv")
    assert len(rows) == 40 and all(all(row.values()) for row in rows)
    # An older checkpoint and the newest both fit the folder's architecture.
    np.savez("data.npz", x=X, y_0=Y % 2, y_1=Y // 2)
    assert all(fulltilt.evaluate(path, "data.npz", **QUIET)["loss"] > 0 for path in Path("run/checkpoints").iterdir())


@slow
@both_kinds
def test_a_run_that_diverges_keeps_its_last_checkpoint(build):
    def poison(epoch, _):
        if epoch == 2:
            model.weights[-1].assign([np.nan])

    expected = seeded(build)
    fulltilt.fit(expected, epochs=2, **arrays(), **QUIET)
    model = seeded(build)
    with pytest.raises(fulltilt.Error, match="NaN"):
        fulltilt.fit(model, callbacks=[callbacks.LambdaCallback(poison)], epochs=3, out="run", **arrays(), **QUIET)
    assert_equal(model.get_weights(), expected.get_weights())


@slow
@pytest.mark.parametrize("first", [layers.Identity, Noise], ids=["native", "exported"])
def test_a_checkpoint_that_its_last_step_ruined_is_passed_over(first):
    def build():
        model = keras.Sequential([keras.Input(X.shape[1:]), first(), layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    def fit(model, epochs, **options):
        rates = callbacks.LearningRateScheduler(lambda epoch, _: 1e30 if epoch == 2 else 0.01 / (epoch + 1))
        fulltilt.fit(model, X, Y % 2, len(X), epochs, callbacks=[rates], **options, **QUIET)

    expected = seeded(build)
    fit(expected, 2)
    model = seeded(build)
    with pytest.raises(fulltilt.Error, match="of step 2, which"):
        fit(model, 6, out="run")
    assert_equal(model.get_weights(), expected.get_weights())


@slow
def test_code_in_our_own_operations_resumes(without_export):
    def build():
        model = native()
        model.compile("adam", lambda truth, guess: fulltilt.ops.mean(fulltilt.ops.square(truth - guess), axis=-1))
        return model

    model, _, _ = expect_exact_resume(build, arrays, [6], epochs=3)
    assert_equal(keras.saving.load_model("run/model.keras", compile=False).get_weights(), model.get_weights())


@slow
def test_a_drawn_seed_is_kept_by_the_run(monkeypatch):
    """Older versions of Keras do not remember their seed."""
    monkeypatch.delattr("keras.src.utils.rng_utils.get_random_seed")
    unbroken = seeded(native)
    expected = fulltilt.fit(unbroken, epochs=2, **arrays(), **QUIET)
    fulltilt.fit(seeded(native), out="run", **arrays(), **QUIET)
    model = seeded(native)
    random.seed(1)
    history = fulltilt.fit(model, epochs=2, out="run", resume=True, **arrays(), **QUIET)
    expect_same_run(model, history, unbroken, expected)


def test_keras_goes_on_training_the_saved_model_of_a_sequential_run():
    ours, theirs = twins(classifier)
    x, y = labelled()
    fulltilt.fit(ours, x, y, out="run", shuffle=False, verbose=0)
    loaded = keras.saving.load_model("run/model.keras")
    loaded.fit(x, y, shuffle=False, verbose=0)
    theirs.fit(x, y, epochs=2, shuffle=False, verbose=0)
    expect_same_variables(loaded, theirs)
