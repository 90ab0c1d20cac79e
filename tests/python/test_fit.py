"""`fit`, `evaluate` and `predict` take Keras's arguments, and give its results."""

import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from twins import (
    classifier,
    expect_close,
    expect_same_fit,
    expect_same_results,
    expect_same_variables,
    labelled,
    normal,
    twins,
)

import fulltilt

X, Y = labelled()
WEIGHTS = np.abs(normal(70))
pytestmark = pytest.mark.filterwarnings("ignore:.*(ran out|shuffle=True)")


def batches(size=16):
    return [(X[i : i + size], Y[i : i + size]) for i in range(0, len(X), size)]


class Batches(keras.utils.PyDataset):
    def __init__(self, **options):
        super().__init__(**options)
        self.asked = []
        self.epochs_ended = 0

    def __len__(self):
        return len(batches())

    def __getitem__(self, index):
        self.asked.append(index)
        return batches()[index]

    def on_epoch_end(self):
        self.epochs_ended += 1


def test_keras_carries_on_from_the_weights_and_the_optimizer(device):
    ours, theirs = expect_same_fit(classifier, X, Y, device=device, epochs=2, batch_size=16, validation_split=0.2)
    for model in (ours, theirs):
        model.fit(X, Y, verbose=0, shuffle=False)
    theirs.fit(X, Y, verbose=0, shuffle=False)
    fulltilt.fit(ours, X, Y, verbose=0, shuffle=False, device=device)
    expect_same_variables(ours, theirs)
    expect_close(fulltilt.evaluate(ours, X, Y, verbose=0, device=device), theirs.evaluate(X, Y, verbose=0))
    expect_close(fulltilt.predict(ours, X, verbose=0, device=device), theirs.predict(X, verbose=0))


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": WEIGHTS, "validation_split": 0.33},
        {"class_weight": {0: 0.5, np.float32(2): 3, np.True_: 2}, "validation_data": (X[:30], Y[:30], WEIGHTS[:30])},
        {
            "initial_epoch": 2,
            "validation_data": (X, Y),
            "validation_freq": 2,
            "validation_batch_size": 9,
            "validation_steps": 3,
        },
        {"steps_per_epoch": 2, "batch_size": 16, "validation_data": [X, Y], "validation_freq": [1, 3]},
        {"steps_per_epoch": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(options):
    expect_same_fit(lambda: classifier(weighted_metrics=["accuracy"]), X, Y, epochs=4, **options)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (Batches, {"class_weight": {1: 2.0}, "validation_data": Batches}),
        (Batches, {"steps_per_epoch": 5}),
        (lambda: (batch for batch in itertools.cycle(batches())), {"steps_per_epoch": 3, "validation_data": (X, Y)}),
    ],
    ids=["dataset", "all-steps", "generator"],
)
def test_streams(make, options, device):
    expect_same_fit(classifier, make, epochs=3, device=device, **options)


def test_workers_keep_the_order():
    runs = [
        fulltilt.fit(model, Batches(workers=workers), epochs=2, verbose=0).history
        for model, workers in zip(twins(classifier), (1, 3), strict=True)
    ]
    assert runs[0] == runs[1]


def test_a_py_dataset_is_shuffled_and_told_of_each_epoch():
    data = Batches()
    fulltilt.fit(classifier(), data, epochs=3, verbose=0)
    orders = np.reshape(data.asked, (3, 5))
    assert (np.sort(orders) == np.arange(5)).all()
    assert len(np.unique(orders, axis=0)) > 1
    assert data.epochs_ended == 3


def test_a_generator_may_reuse_its_buffer():
    def reusing():
        buffer = np.empty((10, 6), "float32")
        for x, _ in batches(10):
            buffer[:] = x
            yield buffer

    model = classifier()
    expect_close(fulltilt.predict(model, reusing(), verbose=0), model(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype("float64" if a.dtype == "float32" else "uint16"),
        lambda a: np.asfortranarray(a).astype(a.dtype.newbyteorder()),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
        lambda a: pd.DataFrame(a).astype({0: object}) if a.ndim == 2 else pd.Series(a),
        keras.ops.convert_to_tensor,
        np.ndarray.tolist,
    ],
    ids=["wide", "fortran-big-endian", "strided", "unaligned", "pandas", "tensor", "lists"],
)
def test_arrays_of_any_make_give_the_same(convert):
    model = classifier()
    assert fulltilt.evaluate(model, convert(X), convert(Y), verbose=0) == fulltilt.evaluate(model, X, Y, verbose=0)


def forked(keyed):
    wide, deep = keras.Input((6,), name="wide"), keras.Input((2,), name="deep")
    hidden = layers.Dense(5, "tanh")(layers.Concatenate()([wide, deep]))
    outputs = {name: layers.Dense(units, name=name)(hidden) for name, units in (("price", 1), ("kind", 3), ("code", 2))}
    model = (
        keras.Model({"wide": wide, "deep": deep}, outputs)
        if keyed
        else keras.Model([wide, deep], list(outputs.values()))
    )
    loss = {"price": "mse", "kind": keras.losses.SparseCategoricalCrossentropy(from_logits=True), "code": "mae"}
    model.compile(
        "sgd", loss, {"price": 0.5, "kind": 2.0, "code": 1.0}, metrics={"price": ["mae"], "kind": ["accuracy"]}
    )
    return model


@pytest.mark.parametrize(("keyed", "named"), [(False, False), (False, True), (True, True)])
def test_several_inputs_and_outputs(keyed, named):
    x = {"wide": X, "deep": normal(70, 2)}
    y = {"price": normal(70, 1), "kind": Y, "code": normal(70, 2, seed=1)}
    weights = {"price": WEIGHTS, "kind": WEIGHTS**2, "code": 1 + WEIGHTS}
    if not named:
        x, y = list(x.values()), list(y.values())
    weights = weights if keyed else None if named else list(weights.values())
    # On TensorFlow, Keras counts a short batch as a whole one in each output's loss.
    size = 14 if keras.backend.backend() == "tensorflow" else 32
    options = {"sample_weight": weights, "batch_size": size, "epochs": 2, "validation_split": 0.2}
    ours, theirs = expect_same_fit(lambda: forked(keyed), x, y, **options)
    expect_same_results(
        *(
            way(x, y, size, verbose=0, return_dict=True)
            for way in (lambda *a, **k: fulltilt.evaluate(ours, *a, **k), theirs.evaluate)
        )
    )
    if not keyed:
        expect_close(fulltilt.evaluate(ours, x, y, size, verbose=0), theirs.evaluate(x, y, size, verbose=0))
    keras.tree.map_structure(expect_close, fulltilt.predict(ours, x, verbose=0), theirs.predict(x, verbose=0))


def test_an_output_without_a_loss_needs_no_targets():
    def build():
        model = forked(keyed=True)
        model.compile("sgd", {"price": "mse"})
        return model

    ours, theirs = twins(build)
    x, y = {"wide": X, "deep": X[:, :2], "unused": Y}, {"price": normal(70, 1)}
    expected = keras.losses.MeanSquaredError()(y["price"], theirs({"wide": X, "deep": X[:, :2]})["price"])
    expect_close(fulltilt.evaluate(ours, x, y, verbose=0), expected)


def test_weights_for_each_position():
    def build():
        model = keras.Sequential([keras.Input((5, 6)), layers.Dense(3, "softmax")])
        model.compile("sgd", "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
        return model

    expect_same_fit(build, X.reshape(14, 5, 6), Y.reshape(14, 5), sample_weight=WEIGHTS.reshape(14, 5), batch_size=4)


@pytest.mark.parametrize("data", [lambda: (X, Y), lambda: (iter(batches()),)], ids=["arrays", "one-pass"])
def test_a_sequential_model_is_built_from_its_data(data):
    model = keras.Sequential([layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    assert fulltilt.fit(model, *data(), verbose=0).run.examples == len(X)


def with_dropout():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(8), layers.Dropout(0.3), layers.Dense(3, "softmax")])
    model.compile(
        "adam", "sparse_categorical_crossentropy", metrics=[keras.metrics.MeanIoU(3, sparse_y_pred=False, name="iou")]
    )
    return model


def test_steps_per_execution_and_a_pause_change_nothing(device):
    whole, parts = twins(with_dropout)
    options = {"batch_size": 4, "verbose": 0, "device": device}
    expected = fulltilt.fit(whole, X, Y, epochs=4, **options).history
    fulltilt.fit(parts, X, Y, epochs=2, steps_per_execution=1, **options)
    history = fulltilt.fit(parts, X, Y, epochs=4, initial_epoch=2, steps_per_execution=7, **options).history
    assert history == {name: values[2:] for name, values in expected.items()}
    keras.tree.map_structure(np.testing.assert_array_equal, parts.get_weights(), whole.get_weights())


def test_an_option_that_is_changed_in_place_takes_effect():
    x = np.random.default_rng(0).normal(size=(len(Y), 4)).astype("float32")
    ours, theirs = (
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, kernel_initializer="ones")]) for _ in "ab"
    )
    loss, optimizer = keras.losses.Huber(1.0), keras.optimizers.SGD(0.0)
    ours.compile(optimizer, loss)
    fulltilt.fit(ours, x, Y, verbose=0)
    optimizer.weight_decay, optimizer.learning_rate, loss._fn_kwargs["delta"] = 0.5, 0.1, 0.25
    theirs.compile(keras.optimizers.SGD(0.1, weight_decay=0.5), keras.losses.Huber(0.25))
    fulltilt.fit(ours, x, Y, verbose=0, shuffle=False)
    theirs.fit(x, Y, verbose=0, shuffle=False)
    np.testing.assert_allclose(ours.get_weights()[0], theirs.get_weights()[0], rtol=1e-5)


def test_a_second_call_compiles_nothing_and_sees_every_change(device):
    ours, theirs = twins(classifier)
    x = X.copy()
    options = {"verbose": 0, "shuffle": False}
    assert fulltilt.fit(ours, x, Y, device=device, **options).run.compile_seconds > 0
    theirs.fit(x, Y, **options)
    x *= -2
    for model in (ours, theirs):
        model.layers[0].bias.assign(np.ones(8))
        model.optimizer.variables[2].assign(np.ones((6, 8)))
        model.optimizer.learning_rate = 0.003
    assert fulltilt.fit(ours, x, Y, device=device, **options).run.compile_seconds == 0
    theirs.fit(x, Y, **options)
    expect_same_variables(ours, theirs)

    for model in (ours, theirs):
        model.layers[0].trainable = False
        model.compile("rmsprop", "sparse_categorical_crossentropy")
    fulltilt.fit(ours, x, Y, device=device, **options)
    theirs.fit(x, Y, **options)
    expect_same_variables(ours, theirs)


def test_a_change_to_a_layers_option_is_seen():
    model = classifier()
    fulltilt.predict(model, X, verbose=0)
    model.layers[-1].activation = keras.activations.linear
    expect_close(fulltilt.predict(model, X, verbose=0), model(X))


def test_a_weights_own_regularizer_and_constraint_count():
    def build():
        model = classifier()
        model.layers[0].kernel_regularizer = model.layers[1].kernel.regularizer = keras.regularizers.L2(0.1)
        return model

    ours, theirs = expect_same_fit(build, X, Y)
    for model in (ours, theirs):
        model.layers[0].bias.constraint = keras.constraints.NonNeg()
    theirs.make_train_function(force=True)
    theirs.fit(X, Y, shuffle=False, verbose=0)
    fulltilt.fit(ours, X, Y, shuffle=False, verbose=0)
    expect_same_variables(ours, theirs)


def test_a_change_within_a_wrapper_counts():
    recurrent = keras.layers.Bidirectional(keras.layers.SimpleRNN(2))
    model = keras.Sequential([keras.Input((3, 2)), recurrent])
    model.compile("sgd", "mse")
    x, y = X.reshape(-1, 3, 2), X[:, :4]
    before = fulltilt.evaluate(model, x, y, verbose=0)
    weight = recurrent.backward_layer.cell.recurrent_kernel
    weight.regularizer = keras.regularizers.L2(0.5)
    expect_close(fulltilt.evaluate(model, x, y, verbose=0) - before, 0.5 * np.sum(weight.numpy() ** 2))


def test_no_epochs_change_nothing():
    ours, theirs = twins(classifier)
    for options in ({"epochs": 0}, {"epochs": 2, "initial_epoch": 2}):
        assert fulltilt.fit(ours, X, Y, verbose=0, **options).history == {}
    keras.tree.map_structure(np.testing.assert_array_equal, ours.get_weights(), theirs.get_weights())


def test_validation_split_warns_of_classes_that_it_leaves_untrained():
    order = np.argsort(Y)
    with pytest.warns(UserWarning, match="none to train on for class 2; shuffle") as caught:
        fulltilt.fit(classifier(), X[order], Y[order], validation_split=0.5, verbose=0)
    assert caught[0].filename == __file__


def test_data_that_runs_out_is_a_warning():
    with pytest.warns(UserWarning, match="ran out after 5 of the 9 steps"):
        assert fulltilt.fit(classifier(), Batches(), steps_per_epoch=9, epochs=2, verbose=0).run.steps == 10
