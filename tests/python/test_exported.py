"""A model with code of its own gets every feature, and never meets a stale program. See also test_corpus.py."""

import gc
import inspect
import weakref
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from keras import layers, ops
from twins import classifier, expect_close, expect_same_fit, expect_same_variables, labelled, normal, twins

import fulltilt

BACKEND = keras.backend.backend()
X, Y = labelled(64)
QUIET = {"verbose": 0, "shuffle": False}
SETTINGS = {"shift": 0.0}
OPTIMIZERS = ["adadelta", "adafactor", "adagrad", "adamax", "adamw", "ftrl", "lamb", "lion", "nadam", "rmsprop", "sgd"]

pytestmark = pytest.mark.skipif(BACKEND == "torch", reason="only JAX and TensorFlow export steps")


class Annealer(keras.callbacks.Callback):
    share = 1.0


@dataclass(slots=True)
class Options:
    annealer: Annealer
    gain: float = 1.0


class Scale(layers.Layer):
    def __init__(self, factor=2.0, **options):
        super().__init__(**options)
        self.factor = factor
        self.table = np.ones(8, "float32")
        self.traces = []
        self._initial_options = Options(Annealer())

    def call(self, x):
        self.traces.append(None)
        x *= self._initial_options.gain * self._initial_options.annealer.share
        return x * self.factor * self.table + SETTINGS["shift"]


def network(*middle, width=8, **compiled):
    head = layers.Dense(3, "softmax", name="head")
    model = keras.Sequential([keras.Input((6,)), layers.Dense(width, "tanh", name="body"), *middle, head])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", **compiled)
    return model


def scaled():
    return network(Scale(name="scale"), metrics=["accuracy"])


def test_many_steps_run_in_one_execution_and_a_second_call_traces_nothing(monkeypatch):
    model = scaled()
    run = fulltilt.fit(model, X, Y, batch_size=2, epochs=2, verbose=0).run
    assert run.executions < run.steps / 4
    traces = len(model.get_layer("scale").traces)
    # A global that only has the name of an attribute.
    monkeypatch.setitem(globals(), "factor", 5)
    fulltilt.fit(model, X, Y, batch_size=2, verbose=0)
    assert len(model.get_layer("scale").traces) == traces


def test_each_steps_own_loss_is_kept():
    model = scaled()
    model.optimizer.learning_rate = 0.0
    losses = fulltilt.fit(model, X, Y, batch_size=16, **QUIET).run.step_losses
    expect_close(losses, np.reshape(keras.losses.sparse_categorical_crossentropy(Y, model(X)), (4, 16)).mean(1))


@pytest.mark.parametrize(
    "change",
    [
        lambda layer, _: setattr(layer, "factor", 3.0),
        lambda layer, _: layer.table.__setitem__(2, -4.0),
        lambda _, patch: patch.setitem(SETTINGS, "shift", 0.5),
        lambda _, patch: patch.setattr(Scale, "call", lambda self, x: -x),
        lambda layer, _: setattr(layer._initial_options, "gain", -1.0),
        lambda layer, _: setattr(layer._initial_options.annealer, "share", 0.1),
    ],
    ids=["attribute", "array", "global", "method", "slot", "callback"],
)
def test_a_change_between_calls_takes_effect(change, monkeypatch):
    model = scaled()
    before = fulltilt.predict(model, X, batch_size=64, verbose=0)
    change(model.get_layer("scale"), monkeypatch)
    after = fulltilt.predict(model, X, batch_size=64, verbose=0)
    assert np.abs(after - before).max() > 0.01
    expect_close(after, np.asarray(model(X)))


def test_a_change_during_a_run_takes_effect_in_the_next():
    model = scaled()
    change = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(model.get_layer("scale"), "factor", 0.0))
    fulltilt.fit(model, X, Y, callbacks=[change], validation_data=(X, Y), verbose=0)
    loss = fulltilt.evaluate(model, X, Y, verbose=0)[0]
    expect_close(loss, np.mean(keras.losses.sparse_categorical_crossentropy(Y, model(X))))


def test_a_value_that_the_first_epoch_begins_with_holds_for_every_batch():
    class Setting(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            assert not any(variable.numpy().any() for variable in self.model.metrics_variables)
            self.model.get_layer("scale").factor = 0.5

    expect_same_fit(scaled, X, Y, batch_size=24, epochs=2, callbacks=lambda: [Setting()])


def test_how_a_model_trains_does_not_depend_on_earlier_calls():
    class Predicting(keras.Model):
        def predict_step(self, *arguments):
            return super().predict_step(*arguments)

    def build():
        inner = network(layers.Dropout(0.5))
        model = Predicting(inner.inputs[0], inner.outputs[0])
        model.compile("sgd", inner.loss)
        return model

    fresh, used = twins(build)
    fulltilt.predict(used, X, verbose=0)
    assert fulltilt.fit(fresh, X, Y, **QUIET).history == fulltilt.fit(used, X, Y, **QUIET).history


def test_the_first_batch_of_a_py_dataset_is_read_once():
    class Cursor(keras.utils.PyDataset):
        batches = iter(np.split(X, 4))

        def __len__(self):
            return 4

        def __getitem__(self, _):
            return next(self.batches)

    model = scaled()
    expect_close(fulltilt.predict(model, Cursor(), verbose=0), np.asarray(model(X)))


def test_integers_that_would_be_changed_are_refused():
    model = keras.Sequential([layers.Lambda(lambda x: x % 1000)])
    with pytest.raises(fulltilt.Error, match="has int32 where the first had uint8"):
        fulltilt.predict(model, iter([np.ones((2, 1), "uint8"), np.full((2, 1), 300, "int32")]), verbose=0)
    if BACKEND == "jax":
        with pytest.raises(fulltilt.Error, match="beyond 32 bits"):
            fulltilt.predict(model, np.array([[2**32 + 5]]), verbose=0)


@pytest.mark.parametrize(("policy", "precision"), [("mixed_bfloat16", None), ("float32", "bfloat16")])
def test_mixed_precision_keeps_the_digits_of_positions(policy, precision):
    def angles(_):
        positions, rates = ops.arange(1024, dtype="float32"), ops.convert_to_tensor([1.0, 0.37])
        outer = ops.einsum("i,j->ij", positions, rates)
        return ops.cos(outer if precision else ops.matmul(outer, ops.eye(2, dtype="float32")))[None]

    model = keras.Sequential([layers.Lambda(angles, output_shape=(1024, 2), dtype=policy)])
    ours = fulltilt.predict(model, X[:1], precision=precision, device="reference", verbose=0)
    expect_close(ours[0], np.cos(np.outer(np.arange(1024), [1.0, 0.37])), bound=0.01)


@pytest.mark.corpus
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_takes_the_gradient_of_an_embedding(name):
    def build():
        model = keras.Sequential(
            [keras.Input((3,)), layers.Embedding(9, 8), Scale(), layers.Flatten(), layers.Dense(1)]
        )
        model.compile(name, "mse")
        return model

    expect_same_fit(build, np.random.default_rng(0).integers(0, 7, (16, 3)), normal(16, 1), batch_size=8)


def test_a_callback_may_change_a_variable_that_the_loss_closes_over():
    scale = keras.Variable(1.0, trainable=False)
    model = classifier(lambda: keras.optimizers.SGD(0.0), lambda y, p: scale * ops.mean(p**2, -1), metrics=None)
    halve = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: scale.assign(scale / 2))
    first, second = fulltilt.fit(model, X, Y, epochs=2, callbacks=[halve], verbose=0).history["loss"]
    expect_close(second, first / 2)


def test_callbacks_see_and_change_what_they_would_in_keras():
    seen = []

    class Watching(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            seen.append(float(logs["accuracy"]))

        def on_test_end(self, logs):
            seen.append(float(self.model.get_metrics_result()["loss"]))

        def on_epoch_end(self, epoch, logs):
            self.model.set_weights([weight * 0.9 for weight in self.model.get_weights()])

    def callbacks():
        return [keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2), Watching()]

    expect_same_fit(
        scaled, X, Y, epochs=2, callbacks=callbacks, validation_split=0.5, class_weight={0: 2.0, 1: 1.0, 2: 0.5}
    )
    expect_close(seen[len(seen) // 2 :], seen[: len(seen) // 2])


def test_a_run_resumes_exactly_from_a_backup():
    class Failing(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            if epoch == 2:
                raise KeyboardInterrupt

    def build():
        return network(Scale(), layers.BatchNormalization(), layers.Dropout(0.3))

    whole, broken = twins(build)
    fulltilt.fit(whole, X, Y, epochs=3, verbose=0)
    with pytest.raises(KeyboardInterrupt):
        fulltilt.fit(broken, X, Y, epochs=3, verbose=0, callbacks=[Failing(), keras.callbacks.BackupAndRestore("kept")])
    resumed = twins(build)[0]
    history = fulltilt.fit(resumed, X, Y, epochs=3, verbose=0, callbacks=[keras.callbacks.BackupAndRestore("kept")])
    assert history.epoch == [2]
    keras.tree.map_structure(np.testing.assert_array_equal, resumed.get_weights(), whole.get_weights())


def test_the_seed_decides_dropout():
    def trained(seed):
        model = twins(lambda: network(Scale(), layers.Dropout(0.5)))[0]
        return fulltilt.fit(model, X, Y, seed=seed, **QUIET).history["loss"]

    assert trained(1) == trained(1) != trained(2)


def test_replicas_draw_for_their_own_examples():
    class Noise(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(1)

        def call(self, x):
            return keras.random.normal(ops.shape(x), seed=self.seeds)

    one, four = (fulltilt.predict(keras.Sequential([Noise()]), X, verbose=0, replicas=count) for count in (1, 4))
    assert len(np.unique(four, axis=0)) == len(X)
    expect_close(four, one)


@pytest.mark.parametrize("options", [{"accumulate": 4}, {"replicas": 2, "accumulate": 2}])
def test_accumulation_changes_no_result(options):
    expect_same_fit(scaled, X, Y, epochs=2, own=options)


def test_the_planner_finds_remedies():
    def build():
        blocks = [layer for _ in range(6) for layer in (layers.Dense(64), layers.Lambda(lambda x: x * ops.tanh(x)))]
        return network(*blocks, width=64)

    x, y = labelled(4096)
    free, limited = twins(build)
    plain = fulltilt.fit(free, x, y, batch_size=4096, **QUIET).run
    tight = fulltilt.fit(limited, x, y, batch_size=4096, memory_limit=plain.peak_bytes // 2, **QUIET).run
    assert tight.remedies
    assert tight.peak_bytes <= plain.peak_bytes // 2
    expect_close(tight.step_losses, plain.step_losses)
    expect_close(limited.optimizer.variables[2].numpy(), free.optimizer.variables[2].numpy())


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_rounds_a_little(precision):
    exact, rounded = twins(scaled)
    wanted = fulltilt.fit(exact, X, Y, **QUIET).history["loss"][0]
    history = fulltilt.fit(rounded, X, Y, precision=precision, device="reference", **QUIET)
    assert history.run.precision == precision
    assert 0 < abs(history.history["loss"][0] - wanted) < 0.02


def test_the_profile_names_the_layers():
    seconds = fulltilt.fit(scaled(), X, Y, epochs=3, profile=True, verbose=0).run.layer_seconds
    assert {"body", "head"} <= seconds.keys()


def test_scale_lr_multiplies_the_rate_for_the_call():
    ours, theirs = twins(scaled)
    theirs.optimizer.learning_rate = 0.02
    theirs.fit(X, Y, **QUIET)
    fulltilt.fit(ours, X, Y, replicas=2, scale_lr=True, **QUIET)
    keras.tree.map_structure(expect_close, ours.get_weights(), theirs.get_weights())
    expect_close(float(ours.optimizer.learning_rate.numpy()), 0.01)


def test_every_kind_of_data_gives_the_same():
    expected = scaled()
    weights = expected.get_weights()
    fulltilt.fit(expected, X, Y, **QUIET)
    stream = [(X[:32], Y[:32]), (X[32:], Y[32:])]
    for data in [(pd.DataFrame(X), pd.Series(Y)), (scipy.sparse.csr_matrix(X), Y.tolist()), (iter(stream),)]:
        model = scaled()
        model.set_weights(weights)
        fulltilt.fit(model, *data, **QUIET)
        expect_same_variables(model, expected)


def test_metrics_that_have_their_variables_from_the_start_are_reset():
    def build():
        model = network(Scale())
        model.compile("sgd", "categorical_crossentropy", metrics=[keras.metrics.RootMeanSquaredError()])
        return model

    expect_same_fit(build, X, np.eye(3)[Y], epochs=2, validation_split=0.5)


def test_a_metric_may_be_an_array():
    def build():
        model = network(Scale())
        model.compile("sgd", "categorical_crossentropy", metrics=[keras.metrics.F1Score()])
        return model

    expect_same_fit(build, X, np.eye(3)[Y])


def test_a_diverging_run_keeps_its_last_good_weights():
    model = network(Scale(), layers.Lambda(lambda x: ops.log(x - 5)))
    before = model.get_weights()
    with pytest.raises(fulltilt.Error, match="NaN"):
        fulltilt.fit(model, X, Y, verbose=0)
    keras.tree.map_structure(np.testing.assert_array_equal, model.get_weights(), before)


def test_a_step_that_needs_targets_says_that_there_are_none():
    with pytest.raises(fulltilt.Error, match="The data has no targets"):
        fulltilt.fit(network(Scale()), X, verbose=0)


def test_an_id_beyond_an_embedding_does_not_train():
    model = keras.Sequential([layers.Embedding(5, 8), Scale(), layers.Flatten(), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(fulltilt.Error, match=r"NaN(?s:.*)takes ids from 0 to 4"):
        fulltilt.fit(model, np.array([[0, 4], [5, 1]]), normal(2, 1), verbose=0)


def test_a_class_beyond_the_outputs_does_not_train():
    model = network(Scale())
    before = model.get_weights()
    with pytest.raises(fulltilt.Error, match="takes class numbers from 0 to 2"):
        fulltilt.fit(model, X, Y + 1, verbose=0)
    keras.tree.map_structure(np.testing.assert_array_equal, model.get_weights(), before)


@pytest.mark.corpus
@pytest.mark.parametrize(("batch", "shape"), [(6, (3,)), (7, (4,)), (7, (3,)), (5, (9, 3)), (8, ())])
def test_replicas_draw_the_normal_numbers_of_one_device(batch, shape):
    class Noise(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(1)

        def call(self, x):
            return x + keras.random.normal(ops.shape(x), seed=self.seeds)

    ours, theirs = (keras.Sequential([keras.Input(shape), Noise()]) for _ in range(2))
    theirs.compile(jit_compile=True)
    x = normal(batch, *shape)
    expect_close(fulltilt.predict(ours, x, replicas=3, verbose=0), theirs.predict(x, verbose=0), "draws")


def test_a_trained_model_can_be_collected():
    model = scaled()
    fulltilt.fit(model, X, Y, verbose=0)
    reference = weakref.ref(model)
    del model
    keras.utils.clear_session()
    gc.collect()
    assert reference() is None


def test_keras_still_trains_a_model_that_has_been_exported():
    ours, theirs = twins(lambda: network(Scale(), layers.BatchNormalization(center=False), layers.LayerNormalization()))
    fulltilt.evaluate(ours, X, Y, verbose=0)
    for model in (ours, theirs):
        model.fit(X, Y, **QUIET)
    expect_same_variables(ours, theirs)


def calling_python(x):
    if BACKEND == "jax":
        import jax

        return x + jax.pure_callback(np.sin, x, jax.lax.stop_gradient(x))
    import tensorflow as tf

    return x + tf.ensure_shape(tf.numpy_function(np.sin, [x], tf.float32), x.shape)


def shaped_by_values(x):
    return x + ops.mean(x[x > 0])


def branching_in_python(x):
    return x if ops.sum(x) > 0 else -x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (calling_python, "calls? back into Python"),
        (shaped_by_values, "boolean indices|depends on values"),
        (branching_in_python, "bool"),
    ],
)
def test_what_no_compiler_takes_is_named_with_its_layer_and_line(function, cause):
    model = network(layers.Lambda(function, output_shape=(8,), name="culprit"))
    with pytest.raises(fulltilt.Error, match=cause) as refusal:
        fulltilt.fit(model, X, Y, verbose=0)
    lines, first = inspect.getsourcelines(function)
    places = [f"in 'culprit' (Lambda), at {__file__}, line {first + i}: `return" for i in range(len(lines))]
    assert any(place in str(refusal.value) for place in places), refusal.value


def test_soft_targets_are_refused_for_code_of_the_users():
    model = keras.Sequential([keras.Input((4, 4, 8)), Scale(), layers.Flatten(), layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    assert fulltilt.fit(model, normal(64, 4, 4, 8), Y, augment="flip", verbose=0).run.steps == 2
    with pytest.raises(fulltilt.Error, match="limited to its own layers with mixup"):
        fulltilt.fit(model, normal(64, 4, 4, 8), Y, augment="mixup", verbose=0)


def test_a_random_crop_takes_a_new_window_in_each_step():
    class Cropping(keras.Model):
        def __init__(self):
            super().__init__()
            self.crop = layers.RandomCrop(3, 2, seed=1)

        def call(self, x):
            return self.crop(x, training=True)

    x = normal(8, 6, 5, 2)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 2), (1, 2)).transpose(0, 1, 2, 4, 5, 3)
    crops = fulltilt.predict(Cropping(), x, batch_size=1, verbose=0)
    places = [np.argwhere((own == crop).all((2, 3, 4))).tolist() for own, crop in zip(windows, crops, strict=True)]
    assert all(len(place) == 1 for place in places)
    assert len(set(map(str, places))) > 2
