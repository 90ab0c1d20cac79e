"""Calling a module on a batch, and scoring what it gives."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from fulltilt._native import Error

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class ObjectiveError(Error):
    """The loss, a metric or the targets do not suit the module, which may itself export well."""


def _require_integer_classes(loss: Any, outputs: Any, targets: Any) -> None:
    """Floats in the shape of the outputs are probabilities, which cross-entropy takes too."""
    functions = torch.nn.functional.cross_entropy, torch.nn.functional.nll_loss
    takes_classes = type(loss) in (torch.nn.CrossEntropyLoss, torch.nn.NLLLoss) or loss in functions
    are_tensors = isinstance(outputs, torch.Tensor) and isinstance(targets, torch.Tensor)
    if takes_classes and are_tensors and targets.is_floating_point() and targets.ndim < outputs.ndim:
        raise ObjectiveError(f"the loss takes classes as integers, but the targets are {targets.dtype}; use .long()")


def _threshold_of(loss: Any) -> float | None:
    """For a binary cross-entropy, the output from which on the answer is yes."""
    if isinstance(loss, torch.nn.BCEWithLogitsLoss) or loss is torch.nn.functional.binary_cross_entropy_with_logits:
        return 0
    return 0.5 if isinstance(loss, torch.nn.BCELoss) or loss is torch.nn.functional.binary_cross_entropy else None


def _accuracy(threshold: float | None, outputs: Any, targets: Any) -> Any:
    """A class of -100 does not count."""
    if threshold is not None:
        return ((outputs > threshold) == (targets > 0.5)).float().mean()
    targets = targets.argmax(1) if outputs.shape == targets.shape and outputs.ndim > 1 else targets
    # A language model has its classes last, and its labels may have to be shifted.
    if outputs.ndim < 2 or outputs.shape[1] < 2 or outputs.shape[:1] + outputs.shape[2:] != targets.shape:
        raise ObjectiveError(
            '"accuracy" is for classes along the second axis, or a binary cross-entropy; pass a function instead'
        )
    return (outputs.argmax(1) == targets).sum() / (targets != -100).sum()


def _named_metrics(metrics: Any, loss: Any) -> dict[str, Callable[..., Any]]:
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics or ())
        metrics = {each if isinstance(each, str) else name_of(each): each for each in listed}
        if len(metrics) < len(listed):
            raise Error("two metrics have one name; pass a dictionary from names to functions")
    for name, metric in metrics.items():
        if metric != "accuracy" and (not callable(metric) or hasattr(metric, "compute")):
            raise Error(f"the metric '{name}' must be \"accuracy\", or a function of the outputs and the targets")
    accuracy = partial(_accuracy, _threshold_of(loss))
    return {name: accuracy if metric == "accuracy" else metric for name, metric in metrics.items()}


def takes_as_inputs(module: Any, count: int) -> bool:
    """Whether the last of so many parts of a batch is an argument of the module, and not its targets."""
    parameters = list(inspect.signature(module.forward).parameters.values())
    if len(parameters) < count or parameters[count - 1].kind not in _POSITIONAL:
        return False
    is_needed = parameters[count - 1].default is inspect.Parameter.empty
    return is_needed or parameters[count - 1].name not in ("y", "label", "labels", "target", "targets")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def only_tensors(outputs: Any) -> Any:
    """Dictionaries and tuples of tensors, without anything else that a module returns, such as a cache."""
    if isinstance(outputs, Mapping):
        return {key: kept for key, each in outputs.items() if (kept := only_tensors(each)) is not None}
    if isinstance(outputs, list | tuple):
        return tuple(kept for each in outputs if (kept := only_tensors(each)) is not None)
    return outputs if isinstance(outputs, torch.Tensor) else None


def called(module: Any, x: Any, *more: Any, **named: Any) -> Any:
    if isinstance(x, Mapping):
        return module(**x, **named)
    return module(*(x if isinstance(x, list | tuple) else [x]), *more, **named)


class Objective:
    def __init__(self, module: Any, loss: Any, metrics: Any) -> None:
        if loss is not None and (not callable(loss) or isinstance(loss, type)):
            raise TypeError(
                f"loss must be a function of the outputs and the targets, such as nn.MSELoss(), not {loss!r}"
            )
        self._module, self.loss, self.metrics = module, loss, _named_metrics(metrics, loss)

    def modules(self) -> list[Any]:
        return [each for each in (self.loss, *self.metrics.values()) if isinstance(each, torch.nn.Module)]

    def scores(self, x: Any, y: Any) -> list[Any]:
        """The loss, and then the metrics."""
        outputs = called(self._module, x) if self.loss is not None or y is None else self._called_with_targets(x, y)
        has_logits = isinstance(outputs, Mapping) and "logits" in outputs
        operands: Sequence[Any] = [outputs["logits"] if has_logits else outputs, *([] if y is None else [y])]
        if self.loss is not None:
            _require_integer_classes(self.loss, operands[0], y)
            loss = self.loss(*operands)
        else:
            loss = (
                outputs.get("loss")
                if isinstance(outputs, Mapping)
                else outputs[0]
                if isinstance(outputs, tuple)
                else outputs
            )
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            source = "pass loss=, as the module does not return" if self.loss is None else "the loss must give"
            raise ObjectiveError(f"{source} one number for the batch")
        return [loss.float(), *(metric(*operands).float() for metric in self.metrics.values())]

    def _called_with_targets(self, x: Any, y: Any) -> Any:
        config = getattr(self._module, "config", None)
        has_classes = isinstance(y, torch.Tensor) and y.ndim == 1 and not y.is_floating_point()
        if has_classes and getattr(config, "problem_type", "") is None and getattr(config, "num_labels", 0) > 1:
            # The classifiers of transformers set this themselves, but for DeBERTa, whose loss then does not export.
            config.problem_type = "single_label_classification"  # type: ignore[union-attr]
        signature = inspect.signature(self._module.forward)
        if isinstance(x, Mapping) or "labels" in signature.parameters:
            return called(self._module, x, labels=y)
        try:
            signature.bind(*(x if isinstance(x, list | tuple) else [x]), y)
        except TypeError:
            raise ObjectiveError("pass loss=, as the module does not take the targets") from None
        return called(self._module, x, y)
