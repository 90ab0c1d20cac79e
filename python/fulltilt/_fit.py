"""Training a Keras model."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Any, Literal

from fulltilt import _native
from fulltilt._arguments import Verbose, count, live_columns, optional_count, optional_steps, verbosity, warn, write
from fulltilt._bridge import Bridge, Steps
from fulltilt._bridges import bridge_to
from fulltilt._callbacks import Callbacks
from fulltilt._data import Source, is_stream, unpack
from fulltilt._fit_hooks import FitHooks
from fulltilt._hardware import Auto, Hardware, MatmulPrecision, Precision, device_line
from fulltilt._keras_objects import Task, optimizer_of, overrides
from fulltilt._layer_bridge import LayerBridge
from fulltilt._native import Error
from fulltilt._run import advice_lines, compile_notice, plan_lines, run_of
from fulltilt._sources import has_host_work, hold_out_tail, prepare
from fulltilt._step import StepFunction


def _validation_rule(frequency: int | Collection[int]) -> Callable[[int], bool]:
    if isinstance(frequency, Collection):
        epochs = {count("validation_freq", epoch) for epoch in frequency}
        return lambda epoch: epoch + 1 in epochs
    period = count("validation_freq", frequency)
    return lambda epoch: (epoch + 1) % period == 0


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


def _datasets(
    model: Any, bridge: Bridge, source: Source, held_out: Source | None, split: float, options: _native.FitOptions
) -> _native.Dataset:
    """Returns the training data, and puts any validation data in `options`."""
    data = bridge.dataset(model, source)
    if held_out is not None:
        options.validation = bridge.dataset(model, held_out)
    elif split:
        data, options.validation = data.hold_out_tail(split, warn)
        source.examples = int(source.examples * (1 - split))
    return data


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
    """
    source = Source(model, "train", (x, y, sample_weight), "the data")
    held_out = None
    if validation_data is not None:
        parts = (
            (validation_data, None, None) if is_stream(validation_data) else unpack(validation_data, "validation_data")
        )
        held_out = Source(model, "test", parts, "the validation data")
    elif validation_split and source.is_stream:
        raise Error("validation_split needs arrays; for a stream of batches, pass validation_data")
    elif validation_split and has_host_work(model, source):
        source, held_out = hold_out_tail(model, source, float(validation_split))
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
    loudness, epochs, first_epoch = (
        verbosity(verbose),
        count("epochs", epochs, 0),
        count("initial_epoch", initial_epoch, 0),
    )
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
    options.validates_after = _validation_rule(validation_freq)
    validation_steps = optional_steps("validation_steps", validation_steps)
    validates = held_out is not None or bool(validation_split)
    steps: Steps = {"train": train_step, "test": test_step} if validates else {"train": train_step}
    sources: dict[Task, Source] = {task: held_out if task == "test" and held_out else source for task in steps}
    softens_targets = options.softens_targets()

    with ExitStack() as stack:
        bridge = stack.enter_context(bridge_to(model, "train", steps, softens_targets))
        data = _datasets(model, bridge, source, held_out, float(validation_split or 0), options)
        trainer = stack.enter_context(bridge.trainer(model, hardware, steps, sources))
        options.batch_size = hardware.batch_size(options.batch_size, trainer, source.is_stream)
        planned = options.steps_per_epoch if is_automatic else source.steps(options.steps_per_epoch, options.batch_size)
        given = Callbacks(
            model, callbacks, "train", hardware.steps_per_execution, verbose=loudness, epochs=epochs, steps=planned
        )
        bridge.complete(model, given.all)
        model.stop_training = False
        given.all.on_train_begin()
        # BackupAndRestore leaves its epoch here.
        first_epoch = getattr(model, "_initial_epoch", None) or first_epoch
        # Keras traces the user's code only after this hook, and the engine would do it before.
        begins_early = not isinstance(bridge, LayerBridge) and given.looks_at_model("on_epoch_begin")
        begins_early = begins_early and first_epoch < epochs
        if begins_early:
            model.reset_metrics()
            given.all.on_epoch_begin(first_epoch)
        if given.looks_at_model("on_train_begin") or begins_early:
            # Until now, a callback may change anything.
            kind = type(bridge)
            bridge = stack.enter_context(bridge_to(model, "train", steps, softens_targets))
            if type(bridge) is not kind:
                data = _datasets(model, bridge, source, held_out, float(validation_split or 0), options)
            trainer = stack.enter_context(bridge.trainer(model, hardware, steps, sources))
        variables = bridge.variables
        options.epochs, options.initial_epoch = max(epochs, 1), first_epoch if epochs else 1
        variables.all_to_engine()
        if (rate := variables.learning_rate()) is not None:
            trainer.set_learning_rate(rate)

        hooks = FitHooks(model, bridge, given, source, rate, begins_early)
        bars = [_native.Callback.progress_bar(write, live_columns(loudness))] if loudness else []
        options.callbacks = [*bars, *hooks.of_training()]
        options.validation_options = _native.PassOptions(
            validation_batch_size, validation_steps, hooks.of_validation(held_out)
        )

        def announce(plan: _native.Plan) -> None:
            hooks.note_plan()
            if is_automatic:
                given.set_steps(source.steps(planned, plan.batch_size))
            if loudness and (lines := plan_lines(plan)):
                write(lines)

        options.on_plan(announce)
        if loudness:
            write(device_line(trainer))
            options.on_compile(compile_notice(model))
        bridge.is_streaming = source.is_stream or (held_out is not None and held_out.is_stream)
        try:
            with variables.lent():
                history = trainer.fit(data, options, warn)
        finally:
            bridge.is_streaming = False
            hooks.write_metrics()
            # Ends an unfinished progress line, and lets go of the user's arrays.
            del bars, data, options
        if epochs and getattr(optimizer_of(model), "use_ema", False) and model.optimizer.built:
            model.optimizer.finalize_variable_values(model.trainable_weights)
        model.history.run = run_of(trainer, history)
        if loudness and (advice := advice_lines(model.history.run)):
            write(advice)
        given.all.on_train_end(hooks.last_logs)
    return model.history
