"""Times one KerasTuner search with and without `fulltilt.enable()`, each in a fresh process, and checks the target."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from statistics import median
from typing import Any

import numpy as np
from time_peer import import_keras
from timing import BUILD, last_line_of

LEAST_LEAD = 3.0
EXAMPLES, FEATURES, CLASSES = 20_000, 32, 10
UNITS, RATES = [16, 32, 64], [1e-2, 1e-3, 1e-4]
EPOCHS = 10


def labelled_data() -> tuple[Any, Any]:
    """A random network of 64 units gives the labels, so the trials differ in how well they can do."""
    random = np.random.default_rng(0)
    x = random.normal(size=(EXAMPLES, FEATURES)).astype("float32")
    hidden = np.tanh(x @ random.normal(size=(FEATURES, 64)) / np.sqrt(FEATURES))
    return x, (hidden @ random.normal(size=(64, CLASSES))).argmax(1)


def search_here(backend: str, is_enabled: bool) -> dict[str, float]:
    keras = import_keras(backend, "float32")
    import keras_tuner

    def build(choices: Any) -> Any:
        keras.utils.set_random_seed(0)
        units = choices.Choice("units", UNITS)
        hidden = [keras.layers.Dense(units, "relu") for _ in range(2)]
        model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(CLASSES, "softmax")])
        optimizer = keras.optimizers.Adam(choices.Choice("rate", RATES))
        model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    x, y = labelled_data()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        # This builds a first model, at which Keras finishes importing.
        tuner = keras_tuner.GridSearch(build, "val_loss", directory=folder)
        started = time.perf_counter()
        if is_enabled:
            import fulltilt

            fulltilt.enable(device="cpu")
        tuner.search(x, y, epochs=EPOCHS, validation_split=0.2, shuffle=False, verbose=0)
        seconds = time.perf_counter() - started
        best = tuner.oracle.get_best_trials()[0]
    return {"seconds": seconds, "val_loss": best.score, **best.hyperparameters.values}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", default=["jax", "tensorflow"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["keras", "fulltilt"], help="search in this process, on the first back end")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(search_here(args.backends[0], args.only == "fulltilt")))
        return 0

    path = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))

    def search(backend: str, trainer: str) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "--backends", backend, "--only", trainer]
            return last_line_of(command, PYTHONPATH=path, FULLTILT_CACHE=cache)

    def choice(result: dict[str, float]) -> str:
        return f"{result['units']} units, rate {result['rate']}"

    print("| Keras on | alone, s | enabled, s | speed-up | picked alone (val_loss) | picked when enabled |")
    print("|---|---:|---:|---:|---|---|")
    is_met = True
    for backend in args.backends:
        pairs = [(search(backend, "keras"), search(backend, "fulltilt")) for _ in range(args.rounds)]
        lead = median(alone["seconds"] / enabled["seconds"] for alone, enabled in pairs)
        seconds = [f"{median(pair[side]['seconds'] for pair in pairs):.1f}" for side in (0, 1)]
        picks = [f"{choice(result)} ({result['val_loss']:.4f})" for result in pairs[0]]
        print(f"| {' | '.join([backend, *seconds, f'{lead:.1f}x', *picks])} |", flush=True)
        is_met &= lead >= LEAST_LEAD and all(choice(alone) == choice(enabled) for alone, enabled in pairs)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
