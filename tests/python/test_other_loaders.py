"""TensorFlow's and PyTorch's own sources of batches."""

import numpy as np
import pytest
from twins import classifier, expect_close, expect_same_fit, labelled

import fulltilt

pytestmark = pytest.mark.peers

X, Y = labelled()


def tf_data():
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(16)


def data_loader():
    import torch

    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)), 16)


@pytest.mark.parametrize("make", [tf_data, data_loader])
def test_training_and_prediction(make, device):
    ours, theirs = expect_same_fit(classifier, make, validation_data=make, epochs=2, device=device)
    expect_close(fulltilt.predict(ours, make(), verbose=0, device=device), theirs.predict(X, verbose=0))


def test_endless_and_unknown_lengths():
    expect_same_fit(classifier, lambda: tf_data().repeat(), steps_per_epoch=3, epochs=3)
    filtered = tf_data().filter(lambda x, _: len(x) == 16)
    assert fulltilt.fit(classifier(), filtered, epochs=2, verbose=0).run.steps == 8


def test_tensors_of_narrow_floats():
    import tensorflow as tf
    import torch

    model = classifier()
    x = np.round(X)
    for narrow in (torch.tensor(x, requires_grad=True).bfloat16(), tf.constant(x, tf.bfloat16)):
        expect_close(fulltilt.predict(model, narrow, verbose=0), model.predict(x, verbose=0))
