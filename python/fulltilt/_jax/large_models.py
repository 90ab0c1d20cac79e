"""Building the optimizer of a model whose state may not fit one device."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from fulltilt._export.patches import patched
from fulltilt._jax.replicas import Replicas, laid_out, spread_sharding
from fulltilt._jax.runtime import free_bytes
from fulltilt._keras_objects import build_optimizer, keras_of, overrides


def build_optimizer_in_shards(model: Any, replica_count: int, memory_limit: int | None) -> None:
    """Keras would put every slot on the first device. If they may not fit there, each is spread as it is made.

    One that the devices do not divide waits on the host.
    """
    if not model.built or model.optimizer is None or model.optimizer.built or overrides(model, "train_step"):
        return
    replicas = Replicas(replica_count)
    if len(replicas.devices) == 1:
        return
    limits = [limit for limit in (memory_limit, free_bytes(replicas.local, ())) if limit is not None]
    # Most optimizers have up to two slots for each weight, and a step adds the gradients.
    if not limits or 3 * sum(weight.value.nbytes for weight in model.trainable_variables) < min(limits):
        return

    def add_variable(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        slot = original(*args, **kwargs)
        if slot._layout is None and isinstance(slot._value, jax.Array):
            sharding = spread_sharding(replicas.replicated.mesh, slot.shape)
            if not sharding.is_fully_replicated:
                slot._value = laid_out(slot._value, tuple(slot.shape), sharding)
            elif slot.ndim > 1:
                slot._value = np.array(slot._value)
        return slot

    with patched(keras_of(model).Optimizer, "add_variable", add_variable):
        build_optimizer(model)
