"""The bridge to a model that runs in the engine's own layers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fulltilt import _native
from fulltilt._arrays import Array, as_array
from fulltilt._bridge import Bridge, Steps
from fulltilt._data import Roles, Source, unpack
from fulltilt._description import Description
from fulltilt._hardware import Hardware
from fulltilt._keras_objects import Task
from fulltilt._layer_variables import LayerVariables
from fulltilt._native import Error
from fulltilt._sparse import is_sparse
from fulltilt._step import native_step


class LayerBridge(Bridge):
    variables: LayerVariables

    def __init__(self, model: Any, description: Description) -> None:
        super().__init__()
        self.identity = description.identity
        self.architecture = description.architecture
        self.inputs, self.outputs = self.architecture.inputs, self.architecture.outputs
        self.native = description.native_model()
        description.require_support(self.native)
        # Asked for once: during a run, the native model first fetches all its state from the device.
        self.outputs_with_loss = self.native.outputs_with_loss()
        self.variables = LayerVariables(model, self.native)

    def dataset(self, model: Any, source: Source) -> _native.Dataset:
        def roles(batch: Any) -> Roles:
            x, y, weights = unpack(batch, f"a batch of {source.name}")
            leaves = self.inputs.flatten(x, "x")
            inputs = [leaf if is_sparse(leaf) else as_array(leaf, f"x of {source.name}") for leaf in leaves]
            if source.task == "predict":
                return [inputs, [], []]
            return [inputs, *self._labels(y, weights, inputs[0].shape[:1] if inputs else (0,), source.name)]

        return source.dataset(roles)

    @contextmanager
    def trainer(
        self, model: Any, hardware: Hardware, steps: Steps, sources: Mapping[Task, Source]
    ) -> Iterator[_native.Trainer]:
        self._hand_over_weights(model, hardware, "train" in sources)
        trainer = self._find_trainer(hardware, steps)
        if trainer is None:
            both: Steps = {"train": None, "test": None, **steps}
            natives = [step and native_step(step, self.inputs, self.outputs) for step in both.values()]
            trainer = self._open_trainer(model, hardware, both, *natives)
        if "train" in sources:
            self.variables.take_optimizer(model)
        yield trainer

    def in_keras_order(self, model: Any, logs: Mapping[str, Any]) -> Any:
        known = ["loss", *self.native.metric_names(), *(f"{name}_loss" for name in self.outputs.names)]
        values = [logs[name] for name in dict.fromkeys([*known, *sorted(logs)]) if name in logs]
        return values[0] if len(values) == 1 else values

    def packed(self, model: Any, source: Source, outputs: Sequence[Array]) -> Any:
        return self.outputs.pack(outputs)

    def _labels(self, y: Any, weights: Any, examples: tuple[int, ...], name: str) -> Roles:
        """The targets and the sample weights."""
        needed = self.outputs_with_loss
        leaves = self.outputs.flatten(y, "y", needed)
        # An output that has no loss may have None for its targets.
        kept = [i for i, leaf in enumerate(leaves) if leaf is not None]
        targets = [as_array(leaves[i], f"y of {name}") for i in kept]
        if isinstance(weights, Mapping):
            names = self.outputs.names
            if unknown := weights.keys() - set(names):
                raise Error(f"sample_weight is for {', '.join(map(repr, unknown))}, but the outputs are {names}")
            given = [weights.get(names[i]) for i in (range(len(names)) if len(leaves) == len(names) else needed)]
        else:
            given = self.outputs.flatten(weights, "sample_weight")
        given = [given[i] for i in kept] if len(given) == len(leaves) else given
        filled = [np.ones(examples, np.float32) if leaf is None else leaf for leaf in given]
        return [targets, [as_array(leaf, f"sample_weight of {name}") for leaf in filled]]
