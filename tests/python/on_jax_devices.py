"""Trains on JAX's CPU devices in a process of its own, alone or as one of several hosts, and saves the outcome.

usage: on_jax_devices.py NAME SETTINGS, where SETTINGS is JSON. test_jax_hosts.py runs it.
"""

import json
import os
import signal
import sys
import warnings

import jax
import numpy as np
import pytest

NAME, SETTINGS = sys.argv[1], json.loads(sys.argv[2])
HOST, HOSTS = SETTINGS.pop("host", 0), SETTINGS.pop("hosts", 1)
if HOSTS > 1:
    address = SETTINGS.pop("address")
    jax.distributed.initialize(
        address,
        HOSTS,
        HOST,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=30,
    )

# Keras would take seconds to import it.
sys.modules["tensorflow"] = None
import keras  # noqa: E402
from jax.experimental import multihost_utils  # noqa: E402
from jax_models import MODELS, data_for  # noqa: E402

import fulltilt  # noqa: E402


class Ender(keras.callbacks.Callback):
    fulltilt_state = ()

    def __init__(self, host=None, epoch=None, how=None):
        super().__init__()
        self.host, self.epoch, self.how = host, epoch, how

    def on_epoch_begin(self, epoch, logs=None):
        if (self.host, self.epoch) == (HOST, epoch):
            os.kill(os.getpid(), signal.SIGKILL) if self.how == "kill" else sys.exit(0)


def whole(variable):
    value = variable.value
    is_here = getattr(value, "is_fully_addressable", True)
    return np.asarray(value if is_here else multihost_utils.process_allgather(value, tiled=True))


warnings.filterwarnings("error", "a Python value")
kind = SETTINGS.pop("model")
# Only the first host has the seed that a single process would.
model = MODELS[kind](seed=HOST)
x, y = data_for(model)
callbacks = [Ender(*SETTINGS.pop("end", ()))]
common = {key: SETTINGS[key] for key in ("device", "memory_limit") if key in SETTINGS} | {"verbose": 0}
if HOST == 0 and "out" not in SETTINGS:
    # Only this host then hands the variables to Keras after each epoch.
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: None)]
elif "out" not in SETTINGS:
    callbacks = []
if SETTINGS.pop("diverges_first", False):
    # With such weights the loss overflows.
    with pytest.raises(fulltilt.Error, match=r"NaN|infinite"):
        fulltilt.fit(model, x, y, sample_weight=np.full(len(x), 3e38), batch_size=16, **common)
history = fulltilt.fit(model, x, y, batch_size=16, validation_data=(x, y), callbacks=callbacks, **common | SETTINGS)
variables = model.weights + model.optimizer.variables
np.savez(
    f"{NAME}-{HOST}.npz",
    *map(whole, variables),
    losses=history.history["loss"] + history.history["val_loss"],
    predictions=fulltilt.predict(model, x, **common),
    remedies=np.array(history.run.remedies, str),
    device=history.run.device,
    planned_bytes=history.run.peak_bytes,
    largest_share=max(
        each.value.addressable_shards[0].data.nbytes for each in variables if isinstance(each.value, jax.Array)
    ),
)
