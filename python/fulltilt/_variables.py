"""The crossing of a Keras model's variables to the engine, and back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from fulltilt._arrays import Array
from fulltilt._frameworks import framework_named
from fulltilt._keras_objects import keras_of


class Variables(ABC):
    """Keras owns the variables, except while a call has lent them to the engine.

    It holds the model's variables but not the model, so that the model can be garbage collected.
    """

    # Whether evaluation and prediction change any.
    change_in_passes = False

    def __init__(self, model: Any) -> None:
        self._keras = keras_of(model)
        self._weights = model.weights
        self._framework = framework_named(self._keras.backend.backend())
        # By the id of each variable that the engine has the same value of: the version of that value.
        self._shared_versions: dict[int, Any] = {}
        # Whether the engine may have newer values than Keras.
        self._is_lent = False
        self._stay_in_jax = False

    def keep_in_jax(self, stays: bool) -> None:
        """Says whether the engine runs on JAX's devices, so that values need not go through the host."""
        self._stay_in_jax = stays

    def platform(self) -> str:
        """Where the framework keeps the weights: "cpu", "gpu" or "tpu"."""
        place = self._framework.place(self._weights[0]).lower() if self._weights else ""
        return "tpu" if "tpu" in place else "gpu" if "gpu" in place or "cuda" in place else "cpu"

    def learning_rate(self) -> float | None:
        """The optimizer's rate, if the engine keeps it apart from the other variables."""
        return None

    @property
    def is_lent(self) -> bool:
        return self._is_lent

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The engine owns the variables within this block. However it ends, Keras gets the newest values."""
        was_lent, self._is_lent = self._is_lent, True
        try:
            yield
        finally:
            self._is_lent = was_lent
            self.to_keras()
        self._framework.settle()

    @contextmanager
    def returned(self) -> Iterator[None]:
        """Within `lent`, lets a callback own the variables. Even one that fails keeps the changes that it made."""
        self._is_lent = False
        try:
            yield
        finally:
            self._is_lent = True
            self.all_to_engine()

    @abstractmethod
    def to_engine(self) -> None:
        """Sends those that have changed in Keras since the engine last had them. It may leave out the optimizer's."""

    def all_to_engine(self) -> None:
        self.to_engine()

    def to_keras(self) -> None:
        """Fetches all that the steps change. On Ctrl-C it fetches again first, so no model is half written."""
        try:
            variables, values = self._newest()
            for variable in variables:
                self._shared_versions.pop(id(variable), None)
            self._framework.write(variables, values)
            for variable in variables:
                self._mark_shared(variable)
        except KeyboardInterrupt:
            self.to_keras()
            raise

    def assign(self, variables: Sequence[Any], values: Sequence[Array]) -> None:
        """Sets Keras variables that `to_keras` does not, such as those of metrics."""
        self._framework.write(variables, values)

    def gathered(self) -> AbstractContextManager[None]:
        """On the first host, within this block, the variables that the engine has gathered there are whole."""
        return self._framework.gathered()

    @abstractmethod
    def _newest(self) -> tuple[Sequence[Any], Sequence[Array]]:
        """The variables that the steps change, and the engine's values of them."""

    def unshared(self, variables: Sequence[Any]) -> list[Any]:
        """Those whose values the engine may not have."""
        return [variable for variable in variables if not self._is_shared(variable)]

    def _for_engine(self, variables: Sequence[Any]) -> list[Any]:
        return (self._framework.hand_over if self._stay_in_jax else self._framework.read)(variables)

    def _is_shared(self, variable: Any) -> bool:
        version = self._shared_versions.get(id(variable))
        return version is not None and version is self._framework.version(variable)

    def _mark_shared(self, variable: Any) -> None:
        self._shared_versions[id(variable)] = self._framework.version(variable)
