"""Variables that TensorFlow keeps on several devices. Those are set up once in a process, so this has its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import keras
from twins import classifier, expect_same_variables, labelled, twins
import fulltilt

def split():
    x = keras.Input((6,))
    with tf.device("CPU:0"):
        hidden = keras.layers.Dense(8)(x)
    with tf.device("CPU:1"):
        model = keras.Model(x, keras.layers.Dense(3, "softmax")(hidden))
    model.compile("adam", "sparse_categorical_crossentropy")
    return model

ours, theirs = twins(split)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    mirrored = classifier()
plain = classifier()
plain.set_weights(mirrored.get_weights())
for own, other in ((ours, theirs), (mirrored, plain)):
    for _ in range(2):
        fulltilt.fit(own, *labelled(), verbose=0, shuffle=False, device="cpu")
        other.fit(*labelled(), verbose=0, shuffle=False)
    expect_same_variables(own, other)
"""


@pytest.mark.peers
def test_a_model_that_is_split_or_mirrored_trains_as_a_plain_one():
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "KERAS_BACKEND": "tensorflow"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | settings, check=True)
