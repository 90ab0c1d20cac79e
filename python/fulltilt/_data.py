"""The data that Keras takes, as the engine's data sets: arrays, or any iterable of batches."""

import itertools
import random
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fulltilt import _native
from fulltilt._arguments import warn
from fulltilt._arrays import as_array, is_array
from fulltilt._attempt import attempt_of, came_through_keras
from fulltilt._callbacks import Visit
from fulltilt._keras_objects import Task, has_preprocessor, keras_of, overrides
from fulltilt._native import Error
from fulltilt._sparse import is_sparse, sparse_rows
from fulltilt._strategies import strategy_scope
from fulltilt._structure import Structure

if TYPE_CHECKING:
    from fulltilt._export.host_layers import HostLayers

# The inputs, the targets and the sample weights, as the engine's arrays or as sparse ones.
Roles = list[list[Any]]


def unpack(batch: Any, what: str) -> tuple[Any, Any, Any]:
    parts = tuple(batch) if isinstance(batch, list | tuple) else (batch,)
    if not 1 <= len(parts) <= 3:
        raise Error(f"{what} must be x, (x, y) or (x, y, sample_weight), but has {len(parts)} parts")
    x, y, weights = (*parts, None, None)[:3]
    return x, y, weights


def is_stream(x: Any, y: Any = None) -> bool:
    if isinstance(x, list):
        return y is None and bool(x) and all(isinstance(item, tuple) for item in x)
    if is_array(x) or isinstance(x, tuple | Mapping | str | bytes):
        return False
    return isinstance(x, Iterable) or hasattr(x, "__getitem__")


def _is_sparse_matrix(leaf: Any) -> bool:
    return is_sparse(leaf) and len(leaf.shape) == 2


def _joined_shares(leaf: Any) -> Any:
    """A `tf.distribute` data set has a share of each array for each of its replicas."""
    return np.concatenate(leaf.values) if type(leaf).__name__ == "PerReplica" else leaf


def length_of(batches: Any) -> int | None:
    try:
        length: int | None = batches.num_batches if hasattr(batches, "num_batches") else len(batches)
    except (TypeError, NotImplementedError):
        return None
    return length


def _read_ahead(dataset: Any, read: Callable[[int], Any], order: Iterable[int]) -> Iterator[Any]:
    """Reads a PyDataset on its number of workers, in order."""
    pool = ThreadPoolExecutor(dataset.workers)
    pending: deque[Future[Any]] = deque()
    try:
        for index in order:
            pending.append(pool.submit(read, index))
            if len(pending) > max(dataset.max_queue_size, dataset.workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Source:
    """The data of one task. Arrays count as a single batch of `(x, y, sample_weight)`."""

    def __init__(self, model: Any, task: Task, given: tuple[Any, Any, Any], name: str) -> None:
        x, y, weights = self.given = given
        if x is None:
            raise Error(f"{name} is missing: x is None")
        self.task = task
        self.name = name
        self.is_stream = self._came_as_stream = is_stream(x, y)
        if self.is_stream and (y is not None or weights is not None):
            raise Error(f"{name} is a {type(x).__name__} of batches, so its targets and sample weights must be in them")
        self._is_py_dataset = isinstance(x, keras_of(model).utils.PyDataset)
        self.needs_preprocessor = has_preprocessor(model) and not came_through_keras(x)
        self._attempt = attempt_of(model, task)
        self.seed: int | None = None
        self._shuffler: random.Random | None = None
        self._first: Any = None
        # The rest of a pass that was begun in order to see the first batch.
        self._begun: Iterator[Any] | None = None
        # The same for a PyDataset: by its index, the batch that need not be read again.
        self._read_early: dict[int, Any] = {}
        self._mapping: Callable[[Any], Any] = lambda batch: batch
        if type(x).__module__.startswith("tensorflow.python.distribute"):
            self._mapping = partial(keras_of(model).tree.map_structure, _joined_shares)
        self.host_layers: HostLayers | None = None
        self.batches = length_of(x) if self.is_stream else None
        self.examples = 0
        self.target_shapes: list[tuple[int, ...]] = []
        # Sees each pass over a stream, on its way to the engine.
        self.watch: Callable[[Iterator[Roles]], Iterator[Roles]] = iter
        # For a DataLoader, the batches of indices that its latest pass has yet to read.
        self._indices: Iterable[Any] = ()
        # The engine's data set owns it.
        self._open_pass: weakref.ref[Callable[[], Callable[[], Roles | None]]] | None = None

    def shuffle(self, seed: int) -> None:
        """As in Keras, of streams only a PyDataset is shuffled, and batch by batch."""
        self.seed, self._shuffler = seed, random.Random(seed)

    def become_stream(self, batches: Iterable[Any]) -> None:
        self.given, self.is_stream, self.batches = (batches, None, None), True, length_of(batches)

    def map_batches(self, function: Callable[[Any], Any]) -> None:
        """For a stream whose first batch has not been asked for."""
        first = self._mapping
        self._mapping = lambda batch: function(first(batch))

    def first_batch(self) -> Any:
        if not self.is_stream:
            return self.given
        if self._first is None:
            if self._is_py_dataset and self.batches != 0:
                dataset = self.given[0]
                self._first = self._mapping(first := dataset[0])
                # That hook may change every batch.
                self._read_early = {} if overrides(dataset, "on_epoch_begin") else {0: first}
            else:
                self._begun = self._pass()
                self._first = next(self._begun, None)
            if self._first is None:
                raise Error(f"{self.name} gave no batches")
        return self._first

    def build(self, model: Any) -> None:
        """Gives a Sequential model that has no input layer its weights."""
        if model.built or not isinstance(model, keras_of(model).Sequential):
            return
        x = unpack(self.first_batch(), f"a batch of {self.name}")[0]
        leaves = Structure(["input", 0, 0]).flatten(x, "x")
        with strategy_scope(model):
            model.build((None, *(leaves[0] if is_sparse(leaves[0]) else as_array(leaves[0], "x")).shape[1:]))

    def dataset(self, roles_of: Callable[[Any], Roles]) -> _native.Dataset:
        if not self.is_stream:
            roles = roles_of(self.given)
            if any(map(_is_sparse_matrix, roles[0])):
                return self._sparse_dataset(roles)
            return _native.Dataset.of_arrays(self._dense(roles), self.name)

        def open_pass() -> Callable[[], Roles | None]:
            batches = self._pass() if self._begun is None else itertools.chain([self._first], self._begun)
            self._begun = None
            all_roles = self.watch(self._dense(roles_of(batch)) for batch in batches)

            def read() -> Roles | None:
                self._attempt.note_read()
                return next(all_roles, None)

            return read

        self._open_pass = weakref.ref(open_pass)
        return _native.Dataset.of_stream(open_pass, self.name, self.batches)

    def skip_pass(self) -> None:
        """Begins a pass over the latest `dataset`, and leaves it after one batch."""
        open_pass = None if self._open_pass is None else self._open_pass()
        assert open_pass is not None
        open_pass()()
        # A DataLoader's sampler draws once more at its end. Running it that far reads no example.
        deque(itertools.islice(self._indices, (self.batches or 0) + 1), maxlen=0)
        self._read_early = {}

    def describe_stream(self) -> str:
        """What can be told of it without reading it, as a setting of a run."""
        if self._came_as_stream:
            return "a stream" if self.batches is None else f"a stream of {self.batches} batches"
        return str(self.given[0])

    def batch_size(self, given: int | None, name: str) -> int | None:
        if self._came_as_stream and given is not None:
            warn(f"{name} has no effect on {self.name}, which brings its own batches")
        return None if self.is_stream else given

    def steps(self, limit: int | None, batch_size: int | None) -> int | None:
        """In an epoch, as callbacks are told."""
        return limit or (
            self.batches if self.is_stream else -(-self.examples // (batch_size or _native.default_batch_size))
        )

    def begin_epoch(self, visit: Visit) -> None:
        self._notify("on_epoch_begin", visit)

    def end_epoch(self, visit: Visit) -> None:
        self._notify("on_epoch_end", visit)

    def has_epoch_hooks(self) -> bool:
        return self._is_py_dataset and any(overrides(self.given[0], f"on_epoch_{edge}") for edge in ("begin", "end"))

    def _notify(self, hook: str, visit: Visit) -> None:
        if self._is_py_dataset and overrides(self.given[0], hook):
            with visit():
                getattr(self.given[0], hook)()

    def _pass(self) -> Iterator[Any]:
        x = self.given[0]
        if not self._is_py_dataset:
            iterator = iter(x)
            self._indices = getattr(iterator, "_sampler_iter", ())
            return map(self._mapping, iterator)
        length = length_of(x)
        order: Iterable[int] = itertools.count() if length is None else range(length)
        if self._shuffler is not None and length is not None:
            order = self._shuffler.sample(range(length), length)

        def read(index: int) -> Any:
            return self._read_early.pop(index) if index in self._read_early else x[index]

        return map(self._mapping, _read_ahead(x, read, order) if x.workers > 1 else map(read, order))

    def _sparse_dataset(self, roles: Roles) -> _native.Dataset:
        inputs, widths = [], []
        for leaf in roles[0]:
            rows = sparse_rows(leaf) if _is_sparse_matrix(leaf) else None
            inputs.append([rows.values, rows.columns, rows.starts] if rows else [as_array(leaf, f"x of {self.name}")])
            widths.append(rows.shape[1] if rows else 0)
        _, targets, weights = self._dense([[], *roles[1:]])
        self.examples = roles[0][0].shape[0]
        return _native.Dataset.of_sparse(inputs, widths, targets, weights, self.name)

    def _dense(self, roles: Roles) -> Roles:
        """It also notes the sizes."""
        inputs, targets, weights = (
            [as_array(leaf, self.name) if is_sparse(leaf) else leaf for leaf in role] for role in roles
        )
        self.examples = len(inputs[0]) if inputs and inputs[0].ndim else 0
        self.target_shapes = [target.shape for target in targets]
        return [inputs, targets, weights]
