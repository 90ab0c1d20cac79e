"""The data that PyTorch's users have, as the engine's data sets: tensors, arrays, a Dataset, or a DataLoader."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from fulltilt import _native
from fulltilt._arguments import warn
from fulltilt._arrays import Array, as_array, from_any_library, is_array
from fulltilt._data import is_stream, length_of
from fulltilt._native import Error

_LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class _Form:
    """How the inputs or the targets of a batch are nested, and the kinds of their elements."""

    nesting: Any
    kinds: tuple[str, ...]


def _flattened(part: Any, what: str) -> tuple[_Form, list[Array]]:
    # Lists in a dictionary, as a tokenizer gives them, are arrays.
    if isinstance(part, Mapping):
        part = {
            key: from_any_library(each, f"'{key}' of {what}") if isinstance(each, list) else each
            for key, each in part.items()
        }
    elif isinstance(part, list) and part and not is_array(part[0]):
        part = from_any_library(part, what)
    leaves, nesting = pytree.tree_flatten(() if part is None else part)
    given = [from_any_library(leaf, what) for leaf in leaves]
    arrays = [as_array(each, what) for each in given]
    if any(each.dtype.kind in "iu" and own.dtype.kind == "f" for each, own in zip(given, arrays, strict=True)):
        raise Error(f"{what} has integers beyond 32 bits, which Fulltilt does not compute with")
    return _Form(nesting, tuple(each.dtype.name for each in arrays)), arrays


def _split(x: Any, y: Any) -> tuple[Any, Any]:
    """As in transformers, a dictionary may hold the targets too."""
    key = next((key for key in _LABEL_KEYS if isinstance(x, Mapping) and key in x), None)
    return (x, y) if key is None or y is not None else ({name: x[name] for name in x if name != key}, x[key])


def split_batch(batch: Any, are_inputs: Callable[[int], bool] = lambda _: False) -> tuple[Any, Any]:
    """Of several parts, the last is the targets, unless `are_inputs` says that so many are all inputs."""
    if not isinstance(batch, list | tuple):
        return _split(batch, None)
    if len(batch) > 1 and are_inputs(len(batch)):
        return tuple(batch), None
    if len(batch) <= 2:
        return _split(batch[0], batch[1] if len(batch) == 2 else None)
    return tuple(batch[:-1]), batch[-1]


def are_batches(x: Any, y: Any = None) -> bool:
    if isinstance(x, list) and x and y is None:
        return all(
            isinstance(each, Mapping) or (isinstance(each, list | tuple) and each and not np.isscalar(each[0]))
            for each in x
        )
    return is_stream(x, y)


@contextmanager
def _drawing_from(generator: Any) -> Iterator[None]:
    """Makes PyTorch's default generator draw from another's state, and then gives both their own."""
    outer = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(outer)


class Batches:
    """The data of one task."""

    def __init__(
        self,
        x: Any,
        y: Any,
        name: str,
        batch_size: int | None,
        seed: int,
        shuffles: bool = False,
        are_inputs: Callable[[int], bool] = lambda _: False,
    ) -> None:
        """`shuffles` is for a Dataset, which gets a loader. See `split_batch` for `are_inputs`."""
        self._are_inputs = are_inputs
        self.name, self._seed, self._passes = name, seed, 0
        self._examples = 0
        self._forms: tuple[_Form, _Form] | None = None
        if x is None:
            raise Error(f"{name} is missing: x is None")
        if type(x) is torch.utils.data.TensorDataset and y is None:
            x, y = split_batch(x.tensors, are_inputs)
        is_iterable = isinstance(x, torch.utils.data.IterableDataset)
        is_indexed = hasattr(x, "__getitem__") and not hasattr(x, "__iter__") and not is_array(x)
        is_dataset = isinstance(x, torch.utils.data.Dataset) or hasattr(x, "__getitems__") or is_indexed
        self.is_stream = is_dataset or are_batches(x, y)
        if self.is_stream and y is not None:
            raise Error(f"{name} is a {type(x).__name__}, so its targets must be in it")
        if is_dataset:
            if batch_size == 0:
                raise Error('batch_size="auto" is for tensors and arrays')
            x = torch.utils.data.DataLoader(
                x, batch_size or _native.default_batch_size, shuffle=shuffles and not is_iterable
            )
        elif self.is_stream and batch_size is not None:
            warn(f"batch_size has no effect on {name}, which brings its own batches")
        self.batch_size = None if self.is_stream else batch_size
        self.count = length_of(x) if self.is_stream else None
        self._given = x, y

    def dataset(self, has_targets: bool = True) -> _native.Dataset:
        if not self.is_stream:
            return _native.Dataset.of_arrays(self._roles(*_split(*self._given), has_targets), self.name)

        def open_pass() -> Callable[[], list[list[Array]] | None]:
            batches = (self._roles(*split_batch(batch, self._are_inputs), has_targets) for batch in self._pass())
            return lambda: next(batches, None)

        return _native.Dataset.of_stream(open_pass, self.name, self.count)

    def steps(self, batch_size: int) -> int | None:
        """In a pass, at most."""
        return self.count if self.is_stream else -(-self._examples // batch_size)

    def skip_passes(self, count: int) -> None:
        """For a run that resumes. A loader with a generator of its own must draw what it drew before."""
        loader, self._passes = self._given[0], self._passes + count
        owners = (
            loader,
            getattr(loader, "sampler", None),
            getattr(getattr(loader, "batch_sampler", None), "sampler", None),
        )
        if any(getattr(owner, "generator", None) is not None for owner in owners):
            for _ in range(count):
                deque(itertools.islice(iter(loader)._sampler_iter, (self.count or 0) + 1), maxlen=0)

    def examples(self, shapes: Sequence[Sequence[int]], floats: Any, device: Any) -> list[Any]:
        """Tensors to export with, for the engine's inputs and then its targets."""
        assert self._forms is not None
        kinds = [kind for form in self._forms for kind in form.kinds]
        dtypes = [
            {"float32": floats, "bool": torch.bool, "uint8": torch.uint8}.get(kind, torch.int64) for kind in kinds
        ]
        return [torch.zeros(shape, dtype=dtype, device=device) for shape, dtype in zip(shapes, dtypes, strict=True)]

    def packed(self, leaves: Sequence[Any]) -> tuple[Any, Any]:
        """The inputs and the targets, nested as they were given. The targets may be None."""
        assert self._forms is not None
        inputs, targets = self._forms
        count = len(inputs.kinds)
        x = pytree.tree_unflatten(leaves[:count], inputs.nesting)
        return x, pytree.tree_unflatten(leaves[count:], targets.nesting) if targets.kinds else None

    def _roles(self, x: Any, y: Any, has_targets: bool) -> list[list[Array]]:
        of_inputs, inputs = _flattened(x, f"x of {self.name}")
        of_targets, targets = _flattened(y if has_targets else None, f"y of {self.name}")
        self._forms = self._forms or (of_inputs, of_targets)
        if self._forms != (of_inputs, of_targets):
            raise Error(f"the batches of {self.name} differ in their parts or in the types of their elements")
        self._examples = len(inputs[0]) if inputs and inputs[0].ndim else 0
        return [inputs, targets, []]

    def _pass(self) -> Iterator[Any]:
        """What a pass draws from PyTorch's generator depends only on the seed and its number, so a run can resume."""
        entropy = np.random.SeedSequence([self._seed, self._passes]).generate_state(1)
        generator, self._passes = torch.Generator().manual_seed(int(entropy[0])), self._passes + 1
        source: Iterable[Any] = self._given[0]
        with _drawing_from(generator):
            batches = iter(source)
        while True:
            with _drawing_from(generator):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
