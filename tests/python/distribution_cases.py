"""Models under `keras.distribution` or a `tf.distribute` strategy. test_distribution.py runs these."""

import keras
import numpy as np
import pytest
from keras import layers
from twins import expect_close, expect_same_results, expect_same_variables, labelled, twins

import fulltilt

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if IS_TENSORFLOW:
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    MIRRORED = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

# The last batch is short, and every replica still has an equal share of it.
X, Y = labelled(80)
BATCH = 32


def compiled(model):
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def dense(units, activation, name):
    """The weights do not depend on when the layer is built."""
    kernel = keras.initializers.Constant(np.random.default_rng(units).normal(size=({8: 6, 3: 8}[units], units)) / 3)
    return layers.Dense(units, activation, kernel_initializer=kernel, name=name)


def native():
    return compiled(keras.Sequential([keras.Input((6,)), dense(8, "tanh", "wide"), dense(3, "softmax", "last")]))


def native_without_input():
    return compiled(keras.Sequential([dense(8, "tanh", "wide"), dense(3, "softmax", "last")]))


def constrained_sine(x):
    if distribution := keras.distribution.distribution():
        x = keras.distribution.distribute_tensor(x, distribution.get_data_layout(x.shape))
    return keras.ops.sin(x)


def exported():
    middle = [dense(8, "tanh", "wide"), layers.Lambda(constrained_sine, output_shape=(8,))]
    return compiled(keras.Sequential([keras.Input((6,)), *middle, dense(3, "softmax", "last")]))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.wide, self.last = dense(8, "tanh", "wide"), dense(3, "softmax", "last")

    def call(self, x):
        return self.last(self.wide(x))


def unbuilt_subclass():
    return compiled(Subclassed())


def model_parallel():
    mesh = keras.distribution.DeviceMesh((2, 4), ["batch", "model"], keras.distribution.list_devices())
    layouts = keras.distribution.LayoutMap(mesh)
    layouts["wide.*kernel"], layouts["wide.*bias"] = (None, "model"), ("model",)
    layouts[".*wide/output"] = ("batch", "model")
    return keras.distribution.ModelParallel(layout_map=layouts, batch_dim_name="batch")


def arrays():
    return {"x": X, "y": Y, "batch_size": BATCH}


def dataset():
    import tensorflow as tf

    return {"x": tf.data.Dataset.from_tensor_slices((X, Y)).batch(BATCH)}


def distributed_dataset():
    return {"x": MIRRORED.experimental_distribute_dataset(dataset()["x"])}


def dataset_from_function():
    def shares(context):
        return tf.data.Dataset.from_tensor_slices((X[:64], Y[:64])).batch(context.get_per_replica_batch_size(BATCH))

    return {"x": MIRRORED.distribute_datasets_from_function(shares)}


def placement(variable):
    if IS_TENSORFLOW:
        return type(variable.value).__name__, [copy.device for copy in getattr(variable.value, "values", ())]
    return [(shard.device, shard.index) for shard in variable.value.addressable_shards]


def placements(model):
    variables = model.weights + model.optimizer.variables + model.metrics_variables
    return [(variable.name, placement(variable)) for variable in variables]


def cases():
    models = [native, native_without_input, exported, unbuilt_subclass]
    if IS_TENSORFLOW:
        spreads, streams = {"mirrored": lambda: MIRRORED}, [dataset, distributed_dataset, dataset_from_function]
    else:
        spreads, streams = {"data": keras.distribution.DataParallel, "model": model_parallel}, [dataset]
    pairs = [(build, arrays) for build in models] + [(build, data) for build in (native, exported) for data in streams]
    for name, spread in spreads.items():
        for build, data in pairs:
            yield pytest.param(spread, build, data, id=f"{name}-{build.__name__}-{data.__name__}")


@pytest.mark.parametrize(("spread", "build", "data"), list(cases()))
def test_it_trains_as_in_keras_and_keras_can_go_on(spread, build, data):
    def build_within():
        if not IS_TENSORFLOW:
            keras.distribution.set_distribution(spread())
            return build()
        with spread().scope():
            return build()

    ours, theirs = twins(build_within)
    options = {"verbose": 0, "shuffle": False}
    history = fulltilt.fit(ours, **data(), **options, epochs=2, device="cpu")
    expect_same_results(history.history, theirs.fit(**data(), **options, epochs=2).history)
    assert history.run.batch_size == BATCH
    expect_same_variables(ours, theirs)
    assert placements(ours) == placements(theirs)
    for variable in ours.weights + ours.optimizer.variables if IS_TENSORFLOW else ():
        for copy in variable.value.values:
            np.testing.assert_array_equal(copy.numpy(), variable.numpy())

    scores = fulltilt.evaluate(ours, **data(), verbose=0, return_dict=True, device="cpu")
    expect_same_results(scores, theirs.evaluate(**data(), verbose=0, return_dict=True))
    expect_same_results(ours.get_metrics_result(), scores)
    expect_close(fulltilt.predict(ours, data()["x"], verbose=0, device="cpu"), theirs.predict(data()["x"], verbose=0))

    expect_same_results(ours.fit(**data(), **options).history, theirs.fit(**data(), **options).history)
    expect_same_variables(ours, theirs)
