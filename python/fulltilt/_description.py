"""Describing a Keras model to the engine: its configuration, its code, and what of it cannot be run."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fulltilt import _native
from fulltilt._architecture import Architecture
from fulltilt._keras_objects import (
    Task,
    build_optimizer,
    is_built_in,
    keras_of,
    named_only,
    optimizer_of,
    overrides,
    remembered,
    scales_loss,
)
from fulltilt._traced import traced_schedule, traced_score

_HOW_TO_PORT = """\
the model overrides {task}_step, which Fulltilt cannot trace. Port it, and pass it as {task}_step={task}_step:

    def {task}_step(step, batch):               # was {task}_step(self, data)
        outputs = step.forward(batch.x)         # was self(x, training={is_training})
        loss = step.loss(batch, outputs)        # was self.compute_loss; or compute one with fulltilt.ops
{update}        step.log_metrics(batch, outputs)        # was self.compute_metrics
        return {{"loss": loss}}
"""
_UPDATE = "        step.apply(fulltilt.grad(loss, step.parameters()))  # was the tape and optimizer.apply\n"


class Description:
    def __init__(self, model: Any, task: Task, has_step: Mapping[Task, bool], known: Architecture | None) -> None:
        self._keras = keras_of(model)
        # Those that matter to this task.
        self._problems: list[str] = []
        self._task = task
        self._scores: list[Callable[[_native.Value, _native.Value], _native.Value]] = []
        self._schedule: Callable[[_native.Value], _native.Value] | None = None
        self._undecayed: list[int] = []
        self._check_methods(model, has_step)
        if overrides(model, "call") or not isinstance(model, self._keras.Sequential | self._keras.Function):
            name = type(model).__name__
            raise self._refusal(
                [f"the class {name} wires its layers in Python; rebuild it as Sequential or Functional"]
            )
        self.architecture = known if known is not None and known.is_of(model) else Architecture(model)
        self._config = self.architecture.json_with(self._compile_config(model) if model.compiled else None)
        # As in Keras, the user's code is traced again once the model has been compiled again.
        compilation = model._compile_config if self._scores or self._schedule else None
        schedule = optimizer_of(model)._learning_rate if self._schedule else None
        self.identity = (self._config, tuple(self._undecayed), compilation, schedule, self.architecture.imported)

    @property
    def has_user_code(self) -> bool:
        """Whether the task would run a loss, a metric or a schedule of the user's."""
        return self._task != "predict" and bool(self._scores or (self._schedule and self._task == "train"))

    def native_model(self) -> _native.Model:
        try:
            return _native.Model.from_keras(
                self._config,
                self._keras.__version__,
                self._scores,
                self._schedule,
                self._undecayed,
                self.architecture.imported,
            )
        except _native.Error as error:
            raise _native.Error("\n  ".join([str(error), *self._problems])) from None

    def require_support(self, model: _native.Model) -> None:
        problems = [] if self._task == "predict" else model.unsupported_settings(self._task == "train")
        if problems or self._problems:
            raise self._refusal(problems)

    def _refusal(self, problems: list[str]) -> _native.Error:
        return _native.Error(
            "\n  ".join(["the model: it uses what Fulltilt does not support:", *problems, *self._problems])
        )

    def _check_methods(self, model: Any, has_step: Mapping[Task, bool]) -> None:
        for task in (task for task, is_given in has_step.items() if not is_given):
            if overrides(model, f"{task}_step"):
                is_training = task == "train"
                self._problems.append(
                    _HOW_TO_PORT.format(task=task, is_training=is_training, update=_UPDATE * is_training)
                )
            self._problems += [
                f"the model overrides {method}; pass a {task}_step that does its work"
                for method in ("compute_loss", "compute_metrics")
                if overrides(model, method)
            ]
        if self._task == "predict" and overrides(model, "predict_step"):
            self._problems.append("the model overrides predict_step; apply its changes to the inputs or the results")

    def _compile_config(self, model: Any) -> dict[str, Any]:
        # Keras has no public record of what `compile` was given, but for one that would serialise the user's code.
        given = model._compile_config.config
        config = {key: self._entries(given.get(key), key != "loss") for key in ("loss", "metrics", "weighted_metrics")}
        config["loss_weights"] = given.get("loss_weights")
        if self._task != "predict" and any(
            hasattr(each, "assign") for each in self._keras.tree.flatten(config["loss_weights"])
        ):
            self._problems.append("loss_weights holds a variable; use numbers")
            config["loss_weights"] = None
        if model.optimizer is not None:
            config["optimizer"] = self._optimizer(model)
            if scales_loss(model):
                config["optimizer"] = _with_loss_scaling(model.optimizer, config["optimizer"])
        return config

    def _entries(self, given: Any, is_metric: bool) -> Any:
        if given is None or isinstance(given, str):
            return given
        if isinstance(given, Mapping):
            return {key: self._entries(part, is_metric) for key, part in given.items()}
        if isinstance(given, list | tuple):
            return [self._entries(part, is_metric) for part in given]
        return self._metric(given) if is_metric else self._loss(given)

    def _loss(self, loss: Any) -> Any:
        if is_built_in(loss) and is_built_in(getattr(loss, "fn", loss)):
            return self._stock(loss)
        if not isinstance(loss, self._keras.losses.Loss):
            return self._traced(loss, "loss", _name_of(loss), as_floats=True, of_one_rank=True)
        is_wrapper = not overrides(loss, "call") and hasattr(loss, "fn")
        function = partial(loss.fn, **loss._fn_kwargs) if is_wrapper else loss.call
        entry = self._traced(function, "loss", loss.name, as_floats=True, of_one_rank=is_wrapper)
        entry["config"]["reduction"] = loss.reduction
        return entry

    def _metric(self, metric: Any) -> Any:
        keras = self._keras
        if isinstance(metric, keras.losses.Loss):
            return self._loss(metric)
        if is_built_in(metric) and is_built_in(getattr(metric, "_fn", None) or metric):
            return self._stock(metric)
        if not isinstance(metric, keras.metrics.Metric):
            return self._traced(metric, "metric", _name_of(metric))
        if isinstance(metric, keras.metrics.MeanMetricWrapper) and not (
            overrides(metric, "update_state") or overrides(metric, "result")
        ):
            return self._traced(partial(metric._fn, **metric._fn_kwargs), "metric", metric.name)
        if self._task != "predict":
            self._problems.append(
                f"the metric {type(metric).__name__} keeps its own state; write it as a function of y_true and y_pred"
            )
        return None

    def _stock(self, score: Any) -> Any:
        """Before 3.16, Keras's own entry for a function does not say whose it is."""
        describe = partial(self._keras.saving.serialize_keras_object, score)
        entry = remembered(score, describe) if isinstance(score, self._keras.losses.Loss) else describe()
        if entry["class_name"] == "MeanMetricWrapper":
            entry["config"]["fn"] = self._stock(score._fn)
        # Earlier versions also leave options out, such as Huber's delta.
        if isinstance(score, self._keras.losses.Loss) and "fn" not in entry["config"]:
            entry = entry | {"config": entry["config"] | getattr(score, "_fn_kwargs", {})}
        return entry | {"module": score.__module__}

    def _traced(
        self, function: Any, role: str, name: str, as_floats: bool = False, of_one_rank: bool = False
    ) -> dict[str, Any]:
        self._scores.append(traced_score(function, f"the {role} {name}", as_floats, of_one_rank))
        return {"class_name": "__traced__", "config": {"index": len(self._scores) - 1, "name": name}}

    def _optimizer(self, model: Any) -> dict[str, Any]:
        optimizer = optimizer_of(model)
        entry = {"module": type(optimizer).__module__, "class_name": type(optimizer).__name__, "config": {}}
        if not is_built_in(optimizer) or hasattr(optimizer, "inner_optimizer") or hasattr(optimizer, "optimizers"):
            return entry
        rate = optimizer._learning_rate
        is_code = not isinstance(rate, self._keras.Variable) and not is_built_in(rate)
        if isinstance(rate, self._keras.Variable):
            # Its value is no part of the description, so a change to it compiles nothing.
            config = remembered(optimizer, lambda: optimizer.get_config() | {"learning_rate": 0.0})
        else:
            with named_only([rate] if is_code and hasattr(rate, "get_config") else []):
                config = optimizer.get_config()
        if is_code:
            self._schedule = traced_schedule(rate)
            config["learning_rate"] = {"class_name": "__traced__"}
        if (
            is_code
            and not isinstance(rate, self._keras.optimizers.schedules.LearningRateSchedule)
            and self._task == "train"
        ):
            self._problems.append("the learning rate is a function; make it a LearningRateSchedule")
        if optimizer.weight_decay and (optimizer.built or self._task == "train"):
            build_optimizer(model)
            trained = {id(variable) for variable in optimizer._trainable_variables}
            self._undecayed = [
                i
                for i, weight in enumerate(model.weights)
                if id(weight) in trained and not optimizer._use_weight_decay(weight)
            ]
        return entry | {"config": config}


def _with_loss_scaling(wrapper: Any, inner: dict[str, Any]) -> dict[str, Any]:
    config = {
        "inner_optimizer": inner,
        "initial_scale": float(wrapper.initial_scale),
        "dynamic_growth_steps": int(wrapper.dynamic_growth_steps),
    }
    return {"module": type(wrapper).__module__, "class_name": type(wrapper).__name__, "config": config}


def _name_of(function: Any) -> str:
    name = getattr(function, "name", None) or getattr(function, "__name__", type(function).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", re.sub(r"\W", "", name)).lower()
