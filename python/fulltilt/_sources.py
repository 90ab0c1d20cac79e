"""Getting a call's data ready for its model."""

from typing import Any

from fulltilt._data import Source
from fulltilt._keras_objects import is_built_in, is_lookup, keras_of


def has_host_work(model: Any, source: Source) -> bool:
    """Whether a preprocessor or layers that work on strings come before the device."""
    keras = keras_of(model)
    layers = model._flatten_layers()
    if not any(is_lookup(each) or not is_built_in(each) or isinstance(each, keras.layers.Lambda) for each in layers):
        return False
    # It imports Keras, which the package itself must not.
    from fulltilt._export.host_work import needs_host_layers

    return source.needs_preprocessor or needs_host_layers(model, source)


def hold_out_tail(model: Any, source: Source, fraction: float) -> tuple[Source, Source]:
    from fulltilt._export.host_work import split_tail

    return split_tail(model, source, fraction)


def prepare(model: Any, source: Source, batch_size: int | None) -> None:
    """After this, a source that was arrays may be a stream."""
    if has_host_work(model, source):
        from fulltilt._export.host_work import set_up_host_work

        set_up_host_work(model, source, batch_size)
    source.build(model)
