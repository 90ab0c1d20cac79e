"""Times one rival's passes of prediction and of evaluation over a workload's data, and prints one JSON line."""

import argparse
import json
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

from time_peer import import_keras
from workloads import WORKLOADS, keras_model, random_data

# By task.
Passes = dict[str, Callable[[], Any]]
REPEATS = 5


def keras_passes(name: str, precision: str, backend: str) -> Passes:
    keras = import_keras(backend, precision)
    model = keras_model(name)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = random_data(name)
    options = {"batch_size": WORKLOADS[name].batch, "verbose": 0}
    return {"predict": partial(model.predict, x, **options), "evaluate": partial(model.evaluate, x, y, **options)}


def pytorch_passes(name: str, precision: str, compiled: bool) -> Passes:
    """Compiled, the weights are frozen: PyTorch then folds batch normalisation into them, and packs them once."""
    import torch
    from torch_models import torch_model

    model = torch_model(name).eval()
    x, y = (torch.from_numpy(a) for a in random_data(name))
    if x.ndim == 4:
        x, model = x.permute(0, 3, 1, 2), model.to(memory_format=torch.channels_last)
    if compiled:
        model = torch.compile(model, options={"freezing": True})

    def predict() -> Any:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            return torch.cat([model(batch) for batch in x.split(WORKLOADS[name].batch)])

    return {"predict": predict, "evaluate": lambda: torch.nn.functional.cross_entropy(predict(), y.long())}


RIVALS: dict[str, Callable[[str, str], Passes]] = {
    "keras-jax": partial(keras_passes, backend="jax"),
    "keras-tf": partial(keras_passes, backend="tensorflow"),
    "torch-eager": partial(pytorch_passes, compiled=False),
    "torch-compile": partial(pytorch_passes, compiled=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rival", choices=RIVALS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("precision", choices=("float32", "bfloat16"))
    args = parser.parse_args()
    passes = RIVALS[args.rival](args.workload, args.precision)
    # The first pass compiles.
    times = {task: timeit.repeat(run, number=1, repeat=1 + REPEATS)[1:] for task, run in passes.items()}
    print(json.dumps({task: statistics.median(seconds) for task, seconds in times.items()}))


if __name__ == "__main__":
    main()
