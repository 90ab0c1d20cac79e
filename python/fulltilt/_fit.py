"""Training a Keras model: the arguments of `fit`, and what they ask of the engine."""

import os
import time
from collections.abc import Collection, Mapping
from typing import Any, Literal

from fulltilt import _native
from fulltilt._arguments import Verbose, count, optional_count, optional_steps, require_no_keywords, verbosity
from fulltilt._bridge import Steps
from fulltilt._data import Source, is_stream, unpack
from fulltilt._fit_call import FitCall, validation_rule
from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision
from fulltilt._keras_objects import overrides
from fulltilt._modules import also_for_modules
from fulltilt._native import Error
from fulltilt._run_folder import RunFolder
from fulltilt._sources import has_host_work, hold_out_tail, prepare
from fulltilt._step import StepFunction
from fulltilt._time_limit import TimeLimit, limit_in_seconds


def _class_weights(given: Mapping[Any, float] | None) -> dict[int, float]:
    if given is not None and not hasattr(given, "items"):
        raise TypeError(
            f"class_weight must be a dictionary from class numbers to weights, not a {type(given).__name__}"
        )
    pairs = () if given is None else given.items()
    return {
        count("a class in class_weight", int(key) if isinstance(key, str) else key, -(2**31)): float(weight)
        for key, weight in pairs
    }


def _sources(
    model: Any, given: tuple[Any, Any, Any], validation_data: Any, split: float
) -> tuple[Source, Source | None]:
    """The training data, and the validation data unless the engine is to split that off."""
    source = Source(model, "train", given, "the data")
    if validation_data is not None:
        parts = (
            (validation_data, None, None) if is_stream(validation_data) else unpack(validation_data, "validation_data")
        )
        return source, Source(model, "test", parts, "the validation data")
    if split and source.is_stream:
        raise Error("validation_split needs arrays; for a stream of batches, pass validation_data")
    return hold_out_tail(model, source, split) if split and has_host_work(model, source) else (source, None)


@also_for_modules("fit")
def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: Auto = None,
    epochs: int = 1,
    verbose: Verbose = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool | Literal["batch"] = True,
    class_weight: Mapping[Any, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | Collection[int] = 1,
    *,
    augment: str | None = None,
    train_step: StepFunction | None = None,
    test_step: StepFunction | None = None,
    device: str = "auto",
    threads: int | None = None,
    steps_per_execution: Auto = None,
    replicas: Auto = "auto",
    batch_size_per_replica: int | None = None,
    precision: Precision = None,
    matmul_precision: MatmulPrecision = "default",
    scale_lr: bool = False,
    seed: int | None = None,
    memory_limit: int | str | None = None,
    accumulate: int | None = None,
    profile: bool = False,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: int | None = None,
    time_limit: TimeLimit = None,
    **for_modules: Any,
) -> Any:
    """Trains a compiled Keras model as `model.fit` would, and returns a Keras History.

    The weights and the optimizer's state are written back into the model, also if the run fails or is interrupted.
    The arguments up to `validation_freq` are Keras's, but `batch_size` may also be "auto": the largest that fits.

    Args:
        augment: Random changes to the training images, such as "flip,rotate=15,cutmix". They are made on the device.
        train_step: Replaces the default step. It is given a `Step` and a `Batch`, and is traced.
        test_step: Replaces the default step of validation, in the same way.
        device: "auto" for a TPU, else a GPU, else the CPU; or "tpu", "gpu", "cpu", "reference" or "pjrt:PATH".
        threads: For the CPU. By default, one for each core.
        steps_per_execution: By default the model's, of which 1 means "auto". It never changes the weights.
        replicas: Each batch is split over so many. By default, all of an accelerator's devices.
        batch_size_per_replica: In place of `batch_size`, which is that of the whole batch.
        precision: "float32"; "bfloat16" or "float16", with float32 weights; or "mixed" for the device's fastest.
            By default, what the model's policy says.
        matmul_precision: For float32 products on a GPU or a TPU: "default", as in Keras, or "highest" for every digit.
        scale_lr: Multiplies the learning rate by the replicas, for this call.
        seed: For shuffling, dropout and augmentation. By default that of `keras.utils.set_random_seed`, or else 0.
        memory_limit: For each device, in bytes or as in "2GiB". By default, what the device has.
        accumulate: Works through each batch in at least so many parts. Batch normalisation then sees one at a time.
        profile: Times each layer, into `history.run.layer_seconds`.
        out: A run folder, for checkpoints, the history, a report and the trained model.
        resume: Goes on with the run in `out`, exactly as if it had not stopped. If there is none, begins one.
        overwrite: Replaces the run in `out`.
        checkpoint_every: The steps between checkpoints, besides the one after each epoch.
        time_limit: Stops in time to have saved everything within so long: "8h30m", a timedelta, or seconds.
        for_modules: For a PyTorch module, which docs/pytorch.md describes: `optimizer`, `loss`, `metrics`,
            `step_scheduler`, `epoch_scheduler`, `clip_grad_norm` and `early_stop`.
    """
    require_no_keywords("fit", for_modules)
    start, seconds = time.monotonic(), limit_in_seconds(time_limit)
    split = float(validation_split or 0)
    source, held_out = _sources(model, (x, y, sample_weight), validation_data, split)
    if not model.compiled or (model.optimizer is None and not overrides(model, "train_step")):
        raise Error("the model must be compiled with an optimizer before it is trained")
    hardware = Hardware.of(
        model,
        device,
        threads,
        steps_per_execution,
        replicas,
        batch_size_per_replica,
        precision,
        matmul_precision,
        seed,
        scale_lr,
        memory_limit,
    )
    loudness = verbosity(verbose)
    folder = RunFolder.of(out, resume, overwrite, checkpoint_every, bool(loudness))
    if folder is not None:
        hardware = folder.with_its_seed(hardware)
    epochs, first_epoch = count("epochs", epochs, 0 if folder is None else 1), count("initial_epoch", initial_epoch, 0)
    is_automatic = isinstance(batch_size, str) and batch_size == "auto"
    size = None if is_automatic else optional_count("batch_size", batch_size)
    validation_batch_size = optional_count("validation_batch_size", validation_batch_size)
    if held_out is not None and not held_out.is_stream:
        validation_batch_size = validation_batch_size or size
    is_used = source.is_stream and held_out is not None and not held_out.is_stream
    if isinstance(shuffle, str) and shuffle != "batch":
        raise Error(f'shuffle must be True, False or "batch", not {shuffle!r}')
    if shuffle:
        source.shuffle(hardware.seed + first_epoch)
    prepare(model, source, size)
    if held_out is not None:
        prepare(model, held_out, validation_batch_size)
        validation_batch_size = held_out.batch_size(validation_batch_size, "validation_batch_size")
    if is_automatic and source.is_stream:
        raise Error('batch_size="auto" is for arrays of numbers; a stream brings its own batches')

    options = _native.FitOptions()
    options.batch_size = 0 if is_automatic else None if is_used else source.batch_size(size, "batch_size")
    options.accumulate = optional_count("accumulate", accumulate)
    options.profile = bool(profile)
    options.steps_per_epoch = optional_steps("steps_per_epoch", steps_per_epoch)
    # "batch" shuffles only within each batch of arrays, which changes no update.
    options.shuffle = bool(shuffle) and shuffle != "batch"
    options.class_weight = _class_weights(class_weight)
    if augment is not None:
        if not isinstance(augment, str):
            raise TypeError(f'augment must be text such as "flip,rotate=15", not a {type(augment).__name__}')
        options.augment(augment)
    options.validates_after = validation_rule(validation_freq)
    if seconds is not None:
        _native.limit_time(options, seconds, time.monotonic() - start)
    validates = held_out is not None or bool(split)
    steps: Steps = {"train": train_step, "test": test_step} if validates else {"train": train_step}
    call = FitCall(
        model=model,
        source=source,
        held_out=held_out,
        split=split,
        validation_batch_size=validation_batch_size,
        validation_steps=optional_steps("validation_steps", validation_steps),
        validation_freq=validation_freq,
        steps=steps,
        hardware=hardware,
        epochs=epochs,
        first_epoch=first_epoch,
        loudness=loudness,
        folder=folder,
    )
    return call.train(options, callbacks)
