"""The bridge to a model whose steps its framework exports."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import keras

from fulltilt import _native
from fulltilt._arrays import Array
from fulltilt._bridge import Bridge, Steps
from fulltilt._data import Source
from fulltilt._export.batch_adapter import BatchAdapter
from fulltilt._export.elements import from_engine
from fulltilt._export.exporter import Exporter
from fulltilt._export.scopes import policy_of
from fulltilt._export.seed_backup import add_seed_backups
from fulltilt._export.variables import ExportedVariables, reseed
from fulltilt._hardware import Hardware
from fulltilt._keras_objects import Task


class ExportedBridge(Bridge):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._exporter = Exporter(model)
        self.native = _native.exported_model(self._exporter.export_step, policy_of(model))
        self.variables = ExportedVariables(model, self.native, self._exporter.names)

    def is_current(self) -> bool:
        """Whether the model's code and attributes are still those that its steps were traced with."""
        return self._exporter.is_current()

    def explain_nan(self, message: str) -> str:
        return self._exporter.limits.explained(message)

    def dataset(self, model: Any, source: Source) -> _native.Dataset:
        return source.dataset(BatchAdapter(model, source).roles)

    @contextmanager
    def trainer(
        self, model: Any, hardware: Hardware, steps: Steps, sources: Mapping[Task, Source]
    ) -> Iterator[_native.Trainer]:
        layouts = {task: BatchAdapter(model, source).layout for task, source in sources.items()}
        if hardware.is_seed_given:
            reseed(model, hardware.seed)
        with self._exporter.building_optimizer() if "train" in sources else nullcontext():
            self._hand_over_weights(model, hardware, "train" in sources)
        with self._exporter.serving(layouts, hardware.seed if hardware.is_seed_given else None):
            yield self._find_trainer(hardware, layouts) or self._open_trainer(model, hardware, layouts)

    def variables_read(self, model: Any, sources: Mapping[Task, Source]) -> dict[str, Any]:
        """Those of the current call's steps, by name. It traces a step that the engine has not asked for yet."""
        names: list[str] = []
        for task, source in sources.items():
            if (step := self._exporter.first_step(task)) is None:
                most = sys.maxsize if source.is_stream else _native.default_batch_size
                specs = [
                    tuple((each.dtype.name, (min(each.shape[0], most), *each.shape[1:])) for each in role)
                    for role in BatchAdapter(model, source).roles(source.first_batch())
                ]
                step = self._exporter.export_step(task, specs[0], specs[1], specs[2], 1.0)
                _native.set_exported_variables(self.native, step.new_variables)
            names += step.read
        variables = self._exporter.names.variables
        return {name: variables[name] for name in names if hasattr(variables[name], "assign")}

    def complete(self, model: Any, callbacks: Any) -> None:
        add_seed_backups(model, callbacks)

    def in_keras_order(self, model: Any, logs: Mapping[str, Any]) -> Any:
        return model._flatten_metrics_in_order(logs)

    def packed(self, model: Any, source: Source, outputs: Sequence[Array]) -> Any:
        rest = iter(outputs)

        def fill(dtype: str | None) -> Array | None:
            return None if dtype is None else from_engine(next(rest), "float32" if "float" in dtype else dtype)

        return keras.tree.map_structure(fill, self._exporter.outputs[BatchAdapter(model, source).layout])
