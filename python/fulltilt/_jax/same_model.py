"""Keeping a Keras model the same on all hosts, and usable on each."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fulltilt._arguments import warn
from fulltilt._jax.hosts import join
from fulltilt._keras_objects import keras_of
from fulltilt._native import Error


def _is_whole_here(variable: Any) -> bool:
    value = variable.value
    return not hasattr(value, "resident") and (
        getattr(value, "is_fully_addressable", True) or value.is_fully_replicated
    )


def take_first_hosts_weights(weights: Sequence[Any], may_have_changed: bool) -> None:
    """A script that sets no seed builds other weights on each host. Those that differ cross one at a time."""
    hosts = join()
    shapes = zlib.crc32(str([(tuple(weight.shape), weight.dtype) for weight in weights]).encode())
    reports = [json.loads(each) for each in hosts.all_gather(json.dumps([shapes, may_have_changed]).encode())]
    if any(other != shapes for other, _ in reports):
        raise Error("the hosts have built different models; each needs the same script")
    if not any(has_changed for _, has_changed in reports):
        return
    own = [zlib.crc32(np.asarray(each.numpy()).tobytes()) if _is_whole_here(each) else None for each in weights]
    checksums = zip(*map(json.loads, hosts.all_gather(json.dumps(own).encode())), strict=True)
    for weight, of_hosts in zip(weights, checksums, strict=True):
        if None not in of_hosts and len(set(of_hosts)) > 1:
            values = np.array(weight.numpy(), order="C")
            hosts.broadcast(values.reshape(-1).view(np.uint8))
            weight.assign(values)


def require_no_need_for_whole(model: Any, remedies: Sequence[str], callbacks: Sequence[Any], is_kept: bool) -> None:
    """Keras cannot read a variable whose shards lie on other hosts."""
    if not any(remedy.startswith("sharded") for remedy in remedies):
        return
    stock = keras_of(model).callbacks
    shards_weights = any(remedy.startswith("sharded weights") for remedy in remedies)
    for callback in callbacks:
        copies_weights = shards_weights and getattr(callback, "restore_best_weights", False)
        if copies_weights or isinstance(callback, stock.ModelCheckpoint | stock.BackupAndRestore):
            raise Error(
                f"{type(callback).__name__} needs the model whole on one host, but to fit the memory it is sharded "
                'over all of them. Pass out="run" instead, which keeps the last checkpoints and the best one'
            )
    if not is_kept:
        warn('to fit the memory, the model is sharded over the hosts, where `model.save` fails; pass out="run"')
