"""What a `tf.distribute` strategy means to Fulltilt: it holds the variables, unless it has the TPU or other hosts."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fulltilt._native import Error

_ON_TPU = """\
the model was built under TPUStrategy, so TensorFlow holds the TPU, which cannot be shared. Restart, and replace

    resolver = tf.distribute.cluster_resolver.TPUClusterResolver(...)
    tf.config.experimental_connect_to_cluster(resolver)
    tf.tpu.experimental.initialize_tpu_system(resolver)
    strategy = tf.distribute.TPUStrategy(resolver)

with

    tf.config.set_visible_devices([], "TPU")
    strategy = tf.distribute.get_strategy()

Fulltilt then splits each batch over the TPU's devices itself. To keep the size of your batch, write {replicas} in \
place of strategy.num_replicas_in_sync, which will be 1."""

_ON_SEVERAL_HOSTS = """\
the model was built under {name}, whose workers Fulltilt would each train apart. To train on one host, replace

    strategy = {name}(...)

with

    strategy = tf.distribute.get_strategy()

To keep the size of your batch, write {replicas} in place of strategy.num_replicas_in_sync, which will be 1.
To train on all the hosts, also call jax.distributed.initialize() first on each."""


def strategy_of(model: Any) -> Any:
    return getattr(model, "_distribute_strategy", None)


def strategy_scope(model: Any) -> AbstractContextManager[Any]:
    """Any variable of the model must be made in it, or Keras could not run the model afterwards."""
    strategy = strategy_of(model)
    return nullcontext() if strategy is None else strategy.scope()


def require_usable_strategy(model: Any) -> None:
    if (strategy := strategy_of(model)) is None:
        return
    replicas = strategy.num_replicas_in_sync
    if any(base.__name__.startswith("TPUStrategy") for base in type(strategy).__mro__):
        raise Error(_ON_TPU.format(replicas=replicas))
    if strategy.extended._in_multi_worker_mode():
        # This is the class's name within TensorFlow.
        name = type(strategy).__name__.replace("CollectiveAllReduce", "MultiWorkerMirrored").removesuffix("V2")
        raise Error(_ON_SEVERAL_HOSTS.format(name=name, replicas=replicas))
